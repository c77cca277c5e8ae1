from itertools import pairwise

import numpy as np
import pytest
from refining_scenes import DESK, SIZE, random_scene, scene

from ctx_perception import Refiner, RefinerSettings

BOX = np.array([100, 100, 180, 260])
STEP = 10**9 // 30


def play(frames, hertz=30, **settings):
    """Zero hertz makes every stamp zero."""
    refiner = Refiner(**{"min_score": 0, **settings})
    stamps = [int(index * 1e9 / hertz) if hertz else 0 for index in range(len(frames))]
    return [refiner.refine(f, SIZE, stamp_ns=t) for f, t in zip(frames, stamps, strict=True)]


def ids(results):
    return {tuple(result.detections.ids) for result in results}


@pytest.mark.parametrize("hertz", [0, 2, 10, 30, 60])
@pytest.mark.parametrize("both", [False, True])
def test_cat_and_dog_in_turn_change_label_at_most_once(hertz, both):
    turns = [{"cat": 0.51, "dog": 0.49}, {"dog": 0.51, "cat": 0.49}]
    if not both:
        turns = [{"cat": 0.51}, {"dog": 0.49}]
    results = play([scene((BOX, turns[index % 2])) for index in range(40)], hertz)
    assert sum(a.labels[0] != b.labels[0] for a, b in pairwise(results)) <= 1
    assert len(ids(results)) == 1


def test_a_real_change_of_label_comes_through():
    frames = [scene((BOX, "cat", 0.5))] * 30 + [scene((BOX, "dog", 0.5))] * 30
    assert play(frames)[-1].labels[0] == "dog"


def test_history_never_relabels_a_protected_class():
    frames = [scene((BOX, "dog", 0.5))] * 10 + [scene((BOX, "person", 0.3))]
    assert play(frames)[-1].labels[0] == "person"


def test_a_blink_is_bridged():
    frames = [scene((BOX, "dog", score)) for score in [0.8] * 10 + [0.1]]
    assert play(frames)[-1].scores[0] > 0.2 > play(frames, memory=False)[-1].scores[0]


def test_a_sure_new_object_shows_at_once_even_where_a_faint_one_was():
    frames = [scene((BOX, "cup", score), *DESK) for score in [0.02] * 30 + [0.95]]
    assert play(frames)[-1].scores[0] > 0.6


def test_a_first_frame_scores_as_a_still():
    still = Refiner(min_score=0).refine(scene(*DESK), SIZE)
    assert play([scene(*DESK)])[0].scores == pytest.approx(still.scores)
    assert not any(still.detections.ids)


@pytest.mark.parametrize("hertz", [2, 10, 60])
def test_ids_follow_two_things_that_cross(hertz):
    moves = [np.array([1, 0, 1, 0]) * 100 * index / hertz for index in range(3 * hertz)]
    start = np.add(BOX, (300, 30, 300, 30))
    frames = [scene((BOX + move, "dog", 0.8), (start - move, "dog", 0.8)) for move in moves]
    (only,) = ids(play(frames, hertz))
    assert len(set(only)) == 2


def test_ids_survive_a_jerk_of_the_camera():
    shifts = [0] * 5 + [90] * 5
    frames = [scene(*((np.add(box, shift), *rest) for box, *rest in DESK)) for shift in shifts]
    assert len(ids(play(frames))) == 1


@pytest.mark.parametrize("score", [0.15, 0.37, 0.6])
def test_standing_still_raises_no_score(score):
    results = play([scene((BOX, "person", score))] * 90)
    assert [r.scores[0] for r in results] == pytest.approx([results[0].scores[0]] * 90, abs=1e-4)


def test_what_is_left_where_a_person_stood_is_not_a_person():
    stood = [scene((BOX, "person", 0.9))] * 30
    residue = play(stood + [scene((BOX, "person", 0.03))] * 20, min_score=None)
    assert not any(len(result.detections) for result in residue[30:])
    chair = play(stood + [scene((BOX, "chair", 0.45))] * 6)
    assert {result.labels[0] for result in chair[30:]} == {"chair"}


def test_a_person_who_appears_where_a_faint_box_was_is_published_at_once():
    frames = [scene((BOX, "person", score)) for score in [0.02] * 30 + [0.82]]
    assert play(frames, model="detr_resnet50", min_score=None)[-1].kept[0]


@pytest.mark.parametrize("names", [("cat", "dog"), ("pallet", "crate")])
def test_a_label_follows_all_of_an_objects_views(names):
    frames = [scene((BOX, names[0], 0.6))] * 20 + [scene((BOX, names[1], 0.4))]
    assert play(frames)[-1].detections.labels.tolist() == [[names[0]]]
    assert play(frames, relabel=False)[-1].labels[0] == names[1]


def test_a_track_is_announced_once_confirmed_and_lost_after_max_age():
    results = play([scene((BOX, "dog", 0.8))] * 5 + [scene()] * 10, hertz=10, max_age=0.55)
    (name,) = results[0].detections.ids
    events = [(index, r.graph.appeared, r.graph.lost) for index, r in enumerate(results)]
    assert [event for event in events if any(event[1:])] == [(2, [name], []), (10, [], [name])]


@pytest.mark.parametrize(("max_age", "count"), [(0.3, 2), (1.0, 1)])
def test_max_age_is_how_long_a_lost_track_waits(max_age, count):
    seen = [scene((BOX, "dog", 0.8))] * 10
    assert len(ids(play(seen + [scene()] * 15 + seen, max_age=max_age)) - {()}) == count


def test_a_given_id_is_kept_and_decides_between_neighbours():
    beside = np.add(BOX, (50, 0, 50, 0))
    before = scene((BOX, "dog", 0.9), (beside, "dog", 0.1), ids=[0, 1])
    swapped = scene((beside, "dog", 0.3), (BOX, "dog", 0.3), ids=[0, 1])
    last = play([before] * 10 + [swapped] * 2)[-1]
    assert last.detections.ids.tolist() == ["0", "1"]
    assert last.scores[0] > 2 * last.scores[1]


@pytest.mark.parametrize("name", ["0", "-1", "track 7"])
def test_no_id_carries_evidence_across_the_image(name):
    far = scene((np.add(BOX, 220), "person", 0.05), ids=[name])
    last = play([scene((BOX, "person", 0.9), ids=[name])] * 30 + [far])[-1]
    assert last.scores[0] == pytest.approx(play([far])[0].scores[0])


@pytest.mark.parametrize(("label", "name"), [("dog", "16"), ("dog", "-1"), ("16", "16")])
def test_an_id_that_is_a_class_or_a_constant_is_replaced(label, name):
    two = scene((BOX, label, 0.9), (np.add(BOX, 200), label, 0.8), ids=[name] * 2)
    results = play([two] * 5 + [two[1]], class_ids="coco_index")
    (both,) = ids(results[:5])
    assert len({*both, name}) == 3 and ids(results[5:]) == {both[1:]}


def test_ids_start_where_they_are_told_to():
    assert Refiner(first_id=70).refine(scene(DESK[0]), stamp_ns=1).detections.ids == ["70"]


@pytest.mark.parametrize("event", ["backward", "gap", "camera", "model", "nothing"])
def test_what_clears_memory(event):
    refiner, frame = Refiner(), scene((BOX, "dog", 0.99))
    first = refiner.refine(frame, SIZE, stamp_ns=10 * STEP).detections.ids[0]
    if event == "model":
        refiner.configure(RefinerSettings(model="detr_resnet50"))
    stamp = {"backward": 9, "gap": 100}.get(event, 11) * STEP
    camera = "rear" if event == "camera" else ""
    second = refiner.refine(frame, SIZE, stamp_ns=stamp, camera=camera).detections.ids[0]
    assert (first == second) == (event == "nothing")


def test_coasting_is_off_by_default_marked_and_over_in_time():
    moving = [
        scene((BOX + np.array([3, 0, 3, 0]) * i, {"dog": 0.9, "cat": 0.1})) for i in range(20)
    ]
    frames = moving + [scene()] * 10
    assert not any(len(result.detections) for result in play(frames)[20:])

    results = play(frames, coast=0.2)
    assert [len(result.detections) for result in results[19:]] == [1] * 7 + [0] * 4
    (node,) = results[24].scene_graph()["nodes"]
    assert (node["state"], node["id"]) == ("coasted", results[0].detections.ids[0])
    assert node["box_xyxy"][0] == pytest.approx(BOX[0] + 3 * 24, abs=4)
    assert results[24].source.tolist() == [-1]


def test_random_streams_stay_well_formed_and_small():
    refiner = Refiner(min_score=0, coast=1)
    rng = np.random.default_rng(0)
    for index in range(300):
        frame = random_scene(rng.integers(4), 250 if index % 50 == 0 else None)
        camera = str(index if index > 150 else 0)
        out = refiner.refine(frame, SIZE, stamp_ns=index * STEP, camera=camera).detections
        assert len(set(out.ids) - {""}) == len(out) >= len(frame)
        assert 0 <= out.scores.min() <= out.scores.max() <= 1
        assert (np.diff(out.scores) <= 0).all()
    assert len(refiner._tracker.store.tracks) <= 4096
