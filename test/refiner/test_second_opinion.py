"""A second detector's boxes as evidence, on stills and late in a stream."""

from dataclasses import replace

import numpy as np
import pytest
from refining_scenes import DESK, SIZE, random_scene, scene
from room import CUP, TABLE, Robot, camera, shoot

from ctx_perception import Detections, Refiner
from ctx_perception.core.labels import COCO_NAMES
from ctx_perception.core.notes import NoteKind
from ctx_perception.core.opinion import Opinion

BOX, OTHER = np.array([100, 100, 180, 260]), np.array([400, 100, 480, 260])
STEP = 10**8


def still(first, second, **settings):
    return Refiner(min_score=0, **settings).refine(first, SIZE, second_opinion=second)


def stream(frames, opinions, **settings):
    """`opinions` has, by the frame that it arrives with, each one's boxes and own frame."""
    refiner, results = Refiner(min_score=0, **settings), []
    for index, frame in enumerate(frames):
        found, of = opinions.get(index, (None, 0))
        opinion = found and Opinion(found, round(of * STEP))
        results.append(refiner.refine(frame, SIZE, stamp_ns=index * STEP, second_opinion=opinion))
    return results


@pytest.mark.parametrize("score", [0.999, 0.85, 0.35], ids=["overconfident", "usual", "timid"])
def test_it_confirms_what_the_first_barely_sees_whatever_its_scale(score):
    first = scene((BOX, "dog", 0.05), (OTHER, "dog", 0.4))
    confirmed, passed_over = still(first, scene((BOX + 2, "dog", score))).scores
    assert confirmed > 0.5 and passed_over < 0.2


def test_it_relabels_to_a_class_that_the_first_never_proposed():
    first, second = (
        scene((BOX, "16", 0.1), (OTHER, "16", 0.9)),
        scene((BOX, "cat", 0.95), (OTHER, "dog", 0.9)),
    )
    result = still(first, second, class_ids="coco_index")
    assert result.detections.best_labels.tolist() == [str(COCO_NAMES.index("cat")), "16"]
    assert still(first, second, class_ids="coco_index", relabel=False).labels[0] == "16"


def test_protection_holds():
    first = scene((BOX, "person", 0.3), (OTHER, "person", 0.9))
    second = scene((BOX, "teddy bear", 0.95), (OTHER, "person", 0.95))
    result = Refiner().refine(first, SIZE, second_opinion=second)
    assert result.detections.best_labels.tolist() == ["person", "person"]


def test_its_silence_counts_only_against_classes_that_it_knows(tmp_path):
    first, names = scene((BOX, "dog", 0.5), (OTHER, "cup", 0.5)), tmp_path / "names.txt"
    names.write_text("dog\ncat\n")
    alone = still(first, None).scores
    listed = still(first, scene(([0, 0, 9, 9], "1", 0.9)), second_label_file=str(names)).scores
    assert listed[0] < alone[0] / 2 and listed[1] == alone[1]
    assert still(first, scene(([0, 0, 9, 9], "cat", 0.9))).scores.tolist() == alone.tolist()


def test_it_has_its_own_numbering_and_size():
    first = scene((BOX, "dog", 0.1))
    same = still(first, scene((BOX, "dog", 0.9))).scores
    square = Opinion(scene((BOX * [0.5, 2 / 3, 0.5, 2 / 3], "18", 0.9)), size_wh=(320, 320))
    assert still(first, square, second_class_ids="coco_id").scores == pytest.approx(same)


@pytest.mark.parametrize(
    ("opinion", "kind"),
    [
        (scene((BOX, "18", 0.9)), NoteKind.OPINION_NUMBERS),
        (scene((OTHER * 3, "dog", 0.9)), NoteKind.OPINION_DOES_NOT_FIT),
        (Opinion(scene((BOX, "dog", 0.9)), stamp_ns=5), NoteKind.OPINION_UNMATCHED),
    ],
)
def test_an_opinion_that_cannot_be_used_is_named_and_changes_nothing(opinion, kind):
    first = scene((BOX, "dog", 0.1))
    result = Refiner().refine(first, SIZE, stamp_ns=10**10, second_opinion=opinion)
    assert [note.kind for note in result.notes] == [kind]
    assert result.scores.tolist() == still(first, None).scores.tolist()


def test_a_detector_that_misses_what_the_first_is_sure_of_comes_to_count_for_little():
    refiner, first = Refiner(min_score=0), scene(*DESK, (BOX, "cup", 0.5))
    scores = [refiner.refine(first, SIZE, second_opinion=scene(*DESK[2:])[[0, 1]]).scores[-1]]
    for _ in range(30):
        knows_all = scene(DESK[3], *(([0, 0, 5, 5], box[1], 0.05) for box in DESK))
        scores.append(refiner.refine(first, SIZE, second_opinion=knows_all).scores[-1])
    assert scores[0] < 0.5 * scores[-1] and scores[-1] > 0.7 * still(first, None).scores[-1]


@pytest.mark.parametrize("of", [3, 3.5])
def test_a_late_opinion_goes_to_the_object_that_was_there_then_and_lasts(of):
    def at(time):
        return np.array([1, 0, 1, 0]) * 30 * time + (20, 100, 70, 200)

    # By frame 8 the second dog is where the first was.
    frames = [scene((at(t + 5), "dog", 0.3), (at(t), "dog", 0.3)) for t in range(14)]
    second = scene((at(of + 5), "cat", 0.95), (at(of), "dog", 0.95))
    results, alone = stream(frames, {8: (second, of)}), stream(frames, {})
    assert [r.scores.tolist() for r in results[:8]] == [r.scores.tolist() for r in alone[:8]]
    for result in results[8:]:
        assert result.labels.tolist() == ["cat", "dog"] and result.scores[1] > 0.6


def test_an_opinion_that_is_ahead_of_the_first_detector_waits_for_its_frame():
    results = stream([scene((BOX, "dog", 0.1))] * 6, {1: (scene((BOX, "dog", 0.9)), 3)})
    assert [result.scores[0] > 0.4 for result in results] == [False] * 3 + [True] * 3


def test_it_corrects_the_map():
    robot = Robot(Refiner())
    things = [TABLE, replace(CUP, label="vase", score=0.3)]
    robot.look(things, frames=5)
    _, second = shoot([TABLE, CUP, replace(CUP, label="vase", centre=(2.1, -0.4, 0.8))], camera())
    robot.look(things, second_opinion=Opinion(second, robot.stamp_ns - STEP))
    assert len(robot.objects("cup")) == 1 and not robot.objects("vase")


@pytest.mark.parametrize("seed", range(6))
def test_every_term_is_listed_and_they_add_up(seed):
    refiner, used = Refiner(iterations=1 + seed % 2), set()
    depth = np.random.default_rng(seed).uniform(1, 3, (1, 1)).repeat(48, 0).repeat(64, 1)
    raw = random_scene(seed, 30)
    for index in range(4):
        frame = Detections(raw.boxes_xyxy, raw.labels, np.roll(raw.scores, index, axis=0))
        more = {"second_opinion": random_scene(seed, 10)} if index % 2 else {}
        result = refiner.refine(
            frame, SIZE, stamp_ns=index * STEP, intrinsics=(500, 500, 320, 240), depth=depth, **more
        )
        for node in result.scene_graph()["nodes"]:
            old, new = (np.log(p / (1 - p)) for p in (node["old_score"], node["score"]))
            assert sum(node["terms"].values()) == pytest.approx(new - old, abs=1e-3)
            effects = sum(item["effect"] for item in node["influences"])
            assert effects == pytest.approx(node["terms"]["neighbours"], abs=1e-3)
            used |= {name for name, value in node["terms"].items() if value}
    assert used == {"own", "neighbours", "geometry", "history", "second_opinion"}


def test_a_boxs_own_term_is_what_it_scores_alone():
    together = Refiner().refine(scene(*DESK), SIZE).graph.nodes[2].terms
    assert together.own == pytest.approx(
        still(scene(DESK[2]), None).graph.nodes[0].terms.own, abs=0.01
    )
    assert together.neighbours != 0


def test_a_duplicate_is_called_one():
    boxes = (BOX, "cup", 0.9), (BOX + 3, "cup", 0.3), (OTHER, "cup", 0.01)
    nodes = Refiner().refine(scene(*boxes), SIZE).graph.nodes
    assert [(node.state, node.duplicate_of) for node in nodes] == [
        ("kept", None),
        ("removed", 0),
        ("removed", None),
    ]
