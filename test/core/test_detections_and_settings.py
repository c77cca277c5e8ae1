import numpy as np
import pytest

from ctx_perception import CtxError, Detections, RefinerSettings
from ctx_perception.core.labels import COCO_NAMES, canonical

BOX = [0, 0, 5, 5]


def test_empty_is_an_ordinary_value():
    empty = Detections.empty()
    assert (len(empty), empty.boxes_xyxy.shape, empty.best_scores.shape) == (0, (0, 4), (0,))


def test_short_rows_are_padded_and_the_best_need_not_be_first():
    found = Detections([BOX, BOX], [["cup"], ["cat", "dog"]], [[0.5], [0.2, 0.7]])
    assert found.labels.tolist() == [["cup", None], ["cat", "dog"]]
    assert found.best_labels.tolist() == ["cup", "dog"]
    assert found[1].best_scores.tolist() == [0.7]


@pytest.mark.parametrize(
    ("boxes", "labels", "scores", "cause"),
    [
        ([[0, 0, np.nan, 5]], ["cup"], [0.5], "NaN"),
        ([[9, 0, 5, 5]], ["cup"], [0.5], "negative width"),
        ([BOX], ["cup"], [1.5], "between 0 and 1"),
        ([BOX], ["cup"], [np.nan], "between 0 and 1"),
        ([BOX], [[]], [[]], "no hypothesis"),
        ([BOX], ["cup", "cat"], [0.5], "Expected boxes"),
        ([BOX], ["cup"], ["high"], "numbers"),
        ([BOX] * 20_001, ["cup"] * 20_001, [0.5] * 20_001, "limits"),
    ],
)
def test_bad_input_names_its_cause(boxes, labels, scores, cause):
    with pytest.raises(CtxError, match=cause):
        Detections(boxes, labels, scores)


def test_rounding_errors_are_clamped():
    found = Detections([[5, 0, 5 - 1e-6, 5], BOX], ["cup", "cat"], [1.0000001, -1e-9])
    assert (found.scores.ravel().tolist(), found.boxes_xyxy[0, 2]) == ([1, 0], 5)


def test_usable_leaves_out_only_the_bad_boxes():
    boxes = [[0, 0, np.inf, 5], BOX, [9, 0, 5, 5], BOX, BOX, BOX]
    labels = [["cup"], ["person"], ["cup"], [], ["cup"], ["cup"]]
    scores = [[0.5], [0.95], [0.5], [], [85], [0.5]]
    found, rows = Detections.usable(boxes, labels, scores, angles=[0, 0, 0, 0, 0, np.nan])
    assert (rows.tolist(), found.best_labels.tolist(), len(found.left_out)) == ([1], ["person"], 5)


def test_integer_ids_become_text():
    found = Detections([BOX] * 3, ["cup"] * 3, [0.5] * 3, [0, 7.0, None])
    assert found.ids.tolist() == ["0", "7", ""]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("iterations", -1),
        ("iterations", 1.5),
        ("iterations", True),
        ("min_score", float("nan")),
        ("relabel", "yes"),
        ("class_ids", "guess"),
        ("protected_classes", "person"),
    ],
)
def test_a_bad_setting_is_refused_by_name(name, value):
    with pytest.raises(CtxError, match=name):
        RefinerSettings(**{name: value})


def test_settings_take_ros_habits():
    settings = RefinerSettings(min_score=1, protected_classes=[""])
    assert (type(settings.min_score), settings.protected_classes) == (float, ())


def test_spellings_meet_and_classes_stay_apart():
    pairs = [("tvmonitor", "tv"), ("Sofa", "couch"), ("CELL_PHONE", "cell phone")]
    assert all(canonical(one) == canonical(other) for one, other in pairs)
    assert len({canonical(name) for name in COCO_NAMES}) == 80
