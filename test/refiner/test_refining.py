import json

import numpy as np
import pytest
from refining_scenes import DESK, SIZE, random_scene, scene

from ctx_perception import CtxError, Detections, Refiner, RefinerSettings
from ctx_perception.core.geometry import iou
from ctx_perception.core.labels import COCO_NAMES

KEYBOARD = [220, 310, 420, 370]


@pytest.fixture(scope="module", params=["generic", "detr_resnet50"])
def refiner(request):
    return Refiner(model=request.param, min_score=0)


def test_zero_iterations_change_nothing_whatever_else_is_set():
    raw = random_scene(0)
    result = Refiner(iterations=0, min_score=0.9, classes=["cup"]).refine(raw, SIZE, stamp_ns=1)
    assert result.detections is raw
    assert [node["state"] for node in result.scene_graph()["nodes"]] == ["kept"] * len(raw)


def test_an_empty_frame_gives_an_empty_frame(refiner):
    result = refiner.refine(Detections.empty(), SIZE, stamp_ns=1)
    assert (len(result.detections), result.scene_graph()["edges"]) == (0, [])


@pytest.mark.parametrize("seed", range(12))
def test_order_does_not_matter_and_output_is_well_formed(refiner, seed):
    raw = random_scene(seed, 150 if seed == 0 else None)
    size = SIZE if seed % 2 else None
    order = np.random.default_rng(seed).permutation(len(raw))
    result, shuffled = refiner.refine(raw, size), refiner.refine(raw[order], size)
    assert shuffled.labels.tolist() == result.labels[order].tolist()
    assert shuffled.scores.tolist() == result.scores[order].tolist()

    out = result.detections
    assert (out.boxes_xyxy == raw.boxes_xyxy).all()
    assert (np.take_along_axis(raw.labels, result.columns, 1) == out.labels).all()
    assert (np.diff(out.scores) <= 0).all()
    assert 0 <= out.scores.min() <= out.scores.max() <= 1
    json.dumps(result.scene_graph(), allow_nan=False)


@pytest.mark.parametrize("twin", ["cup", "bottle"])
@pytest.mark.parametrize("score", [0.1, 0.5, 0.6, 0.95])
def test_boxes_on_one_object_do_not_vouch_for_each_other(refiner, twin, score):
    boxes = ([100, 100, 200, 220], "cup", 0.6), ([102, 101, 203, 221], twin, score)
    alone = [refiner.refine(scene(box), SIZE).scores[0] for box in boxes]
    assert (refiner.refine(scene(*boxes), SIZE).scores <= np.add(alone, 1e-6)).all()


@pytest.mark.parametrize("seed", range(20))
def test_no_scene_lowers_or_relabels_a_person(refiner, seed):
    others = random_scene(seed, hypotheses=1)
    boxes = zip(others.boxes_xyxy, others.best_labels, others.best_scores, strict=True)
    score = (seed + 1) / 21
    person = ([60, 60, 180, 260], {"person": score, "dog": score * 0.95})
    result = refiner.refine(scene(person, *(box for box in boxes if box[1] != "person")), SIZE)
    assert result.labels[0] == "person"
    assert result.scores[0] >= refiner.refine(scene(person), SIZE).scores[0] - 1e-6


@pytest.mark.parametrize(
    ("box", "partner"),
    [
        (([300, 250, 350, 310], "cup"), ([100, 260, 560, 470], "dining table")),
        (([430, 330, 475, 360], "mouse"), ([170, 170, 410, 370], "laptop")),
    ],
)
@pytest.mark.parametrize("score", [0.1, 0.3, 0.6, 0.9])
def test_a_usual_partner_in_its_usual_place_never_lowers_a_box(refiner, box, partner, score):
    alone = refiner.refine(scene((*box, score)), SIZE).scores[0]
    for its_score in (0.3, 0.6, 0.99):
        together = refiner.refine(scene((*box, score), (*partner, its_score)), SIZE)
        assert together.scores[0] >= alone - 1e-6


def test_a_duplicate_person_is_lowered(refiner):
    best, second = ([100, 50, 200, 300], "person", 0.98), ([104, 52, 206, 290], "person", 0.7)
    alone = refiner.refine(scene(second), SIZE).scores[0]
    assert refiner.refine(scene(best, second), SIZE).scores[1] < alone * 0.7


def test_protection_is_what_holds_the_score_up():
    odd = scene((KEYBOARD, "elephant", 0.6), *DESK)
    plain, guarded = (
        Refiner(protected_classes=names).refine(odd, SIZE).scores[0] for names in ([], ["Elephant"])
    )
    assert plain < guarded - 0.02


DOUBTFUL = (KEYBOARD, {"surfboard": 0.26, "Keyboard": 0.25})


def test_a_desk_relabels_a_surfboard_as_a_keyboard():
    result = Refiner(min_score=0).refine(scene(DOUBTFUL, *DESK), SIZE)
    assert result.detections.labels[0].tolist() == ["Keyboard", "surfboard"]
    assert result.columns[0].tolist() == [1, 0]
    assert result.scene_graph()["nodes"][0]["state"] == "relabelled"


@pytest.mark.parametrize(
    "setting", [{"relabel": False}, {"relabel_below": 0.01}, {"protected_classes": ["surfboard"]}]
)
def test_settings_that_stop_relabelling(setting):
    assert Refiner(**setting).refine(scene(DOUBTFUL, *DESK), SIZE).labels[0] == "surfboard"


def test_two_boxes_are_not_relabelled_into_duplicates():
    twin = ([222, 311, 421, 372], {"skateboard": 0.24, "Keyboard": 0.23})
    labels = Refiner().refine(scene(DOUBTFUL, twin, *DESK), SIZE).labels.tolist()
    assert labels.count("Keyboard") == 1


def test_relabelling_never_makes_a_duplicate(refiner):
    changed = 0
    for seed in range(60):
        raw = random_scene(seed)
        labels = refiner.refine(raw, SIZE).labels
        twins = (iou(raw.boxes_xyxy, raw.boxes_xyxy) >= 0.5) & (labels[:, None] == labels)
        np.fill_diagonal(twins, False)
        assert not twins[labels != raw.best_labels].any()
        changed += (labels != raw.best_labels).sum()
    assert changed


def test_a_sure_object_in_an_odd_place_is_flagged_not_erased(refiner):
    def node(label):
        graph = refiner.refine(scene((KEYBOARD, label, 0.99), *DESK), SIZE).scene_graph()
        return graph["nodes"][0]

    odd, usual = node("elephant"), node("keyboard")
    assert odd["out_of_context"] and odd["score"] > 0.5
    assert odd["fit_influences"][0]["effect"] < 0
    assert not usual["out_of_context"] and usual["fit"] > 0.7


def test_fit_does_not_depend_on_the_boxes_own_score(refiner):
    scenes = (scene((KEYBOARD, "elephant", score), *DESK) for score in (0.1, 0.99))
    low, high = (refiner.refine(one, SIZE).scene_graph()["nodes"][0]["fit"] for one in scenes)
    assert low == pytest.approx(high, abs=1e-5)


def test_edges_carry_relations_and_effects(refiner):
    graph = refiner.refine(scene(*DESK), SIZE).scene_graph()
    edges = {(edge["source"], edge["target"]): edge for edge in graph["edges"]}
    assert len(edges) == 12
    assert {"co_occurs", "larger", "above", "left", "near"} <= set(edges[0, 2]["relations"])
    for influence in graph["nodes"][2]["influences"]:
        assert edges[2, influence["index"]]["effect"] == influence["effect"] != 0


def test_an_unknown_class_passes_through_even_under_min_score():
    raw = scene((KEYBOARD, {"pallet": 0.01, "forklift": 0.02}), (KEYBOARD, "cup", 0.01), *DESK)
    result = Refiner().refine(raw, SIZE, stamp_ns=1)
    assert result.source.tolist() == [0, 2, 3, 4, 5]
    assert result.detections.labels[0].tolist() == ["pallet", "forklift"]
    assert result.detections.scores[0].tolist() == [0.01, 0.02]


def test_numbers_pass_through_until_a_setting_says_what_they_mean(tmp_path):
    named = Refiner().refine(scene(*DESK), SIZE).scores
    names = tmp_path / "names.txt"
    names.write_text("tvmonitor\nLaptop\nmouse\ncup\n")
    indices = [COCO_NAMES.index(box[1]) for box in DESK]
    for labels, setting in [
        (map(str, indices), {"class_ids": "coco_index"}),
        (map(chr, indices), {"class_ids": "coco_byte"}),
        (["72", "73", "74", "47"], {"class_ids": "coco_id"}),
        ("0123", {"class_ids": "label_file", "label_file": str(names)}),
    ]:
        raw = scene(*((box[0], label, box[2]) for box, label in zip(DESK, labels, strict=True)))
        result = Refiner(**setting).refine(raw, SIZE)
        assert result.scores.tolist() == named.tolist()
        assert result.labels.tolist() == raw.best_labels.tolist()
    unsettled = Refiner().refine(raw, SIZE)
    assert unsettled.scores.tolist() == raw.best_scores.tolist()
    assert "class_ids" in str(unsettled.notes[0])


def test_the_class_filter_comes_after_context():
    everything = Refiner().refine(scene(*DESK), SIZE)
    cups = Refiner(classes=["Cup"]).refine(scene(*DESK), SIZE).detections
    assert (cups.best_labels.tolist(), cups.best_scores[0]) == (["cup"], everything.scores[3])


def test_boxes_that_do_not_fit_the_size_are_refined_without_it(refiner):
    result = refiner.refine(scene(*DESK), (320, 240))
    assert "320x240" in str(result.notes[0])
    assert result.scores.tolist() == refiner.refine(scene(*DESK)).scores.tolist()


def test_past_the_most_refined_no_box_is_lost(refiner):
    raw = random_scene(1, 1200, hypotheses=1)
    result = refiner.refine(raw, SIZE, stamp_ns=1)
    refiner.reset()
    assert len(set(result.detections.ids)) == 1200 and "1000" in str(result.notes[0])
    unchanged = result.scores == raw.best_scores
    assert unchanged.sum() == 200
    assert raw.best_scores[unchanged].max() <= raw.best_scores[~unchanged].min()


def test_a_failed_swap_keeps_the_old_model():
    refiner = Refiner(min_score=0.1)
    with pytest.raises(CtxError, match="no model 'nowhere'"):
        refiner.configure(RefinerSettings(model="nowhere"))
    assert (refiner.model.name, refiner.settings.min_score) == ("generic", 0.1)
