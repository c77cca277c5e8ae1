"""From and to the objects of Ultralytics, supervision and torchvision, which are not imported.

A `to_` function takes the object that was converted, and returns a new one with the published
boxes. Masks, keypoints and other fields stay with their boxes. Coasted boxes have no such fields,
and are left out.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ctx_perception.core.detections import Detections
from ctx_perception.core.errors import InputError
from ctx_perception.core.labels import canonical

if TYPE_CHECKING:
    from ctx_perception.refiner.refinement import Refinement

Names = Sequence[str] | Mapping[int, str]
_NO_ID = -1
_CLASS_NAME = "class_name"  # supervision's key in `data`


def from_ultralytics(result: Any) -> Detections:
    """Convert one `Results`, such as `model(image)[0]`, with upright or turned boxes."""
    boxes = _ultralytics_boxes(result)
    corners, angles = _array(boxes.data)[:, :4], None
    if result.obb is not None:
        centres, halves = corners[:, :2], corners[:, 2:] / 2
        corners, angles = np.hstack((centres - halves, centres + halves)), _array(boxes.data)[:, 4]
    labels = _labels(boxes.cls, result.names)
    return Detections(corners, labels, _array(boxes.conf), _ids(boxes.id), angles)


def to_ultralytics(refinement: "Refinement", result: Any) -> Any:
    """Return a `Results` with the new scores and classes, and in a stream with ids."""
    boxes = _ultralytics_boxes(result)
    new = _Published.of(refinement, boxes.cls, result.names)
    kept, shape_columns = result[new.rows], 4 if result.obb is None else 5
    columns = [] if new.ids is None else [new.ids]
    table = np.column_stack(
        (_array(boxes.data)[new.rows, :shape_columns], *columns, new.scores, new.class_ids)
    )
    # In half precision, ids over 2048 would collide.
    like = boxes.data.float() if hasattr(boxes.data, "float") else boxes.data.astype(np.float32)
    changed = type(boxes)(_like(like, table), boxes.orig_shape)
    setattr(kept, "boxes" if result.obb is None else "obb", changed)
    return kept


def from_supervision(detections: Any, names: Names | None = None) -> Detections:
    """Convert an `sv.Detections`. Without `names`, its `data["class_name"]` is read."""
    _check_supervision(detections)
    if not len(detections):
        return Detections.empty()
    if names is None and _CLASS_NAME not in detections.data:
        raise InputError("These detections have no data['class_name']. Give `names`.")
    labels = (
        list(map(str, detections.data[_CLASS_NAME]))
        if names is None
        else _labels(detections.class_id, names)
    )
    return Detections(detections.xyxy, labels, detections.confidence, _ids(detections.tracker_id))


def to_supervision(refinement: "Refinement", detections: Any, names: Names) -> Any:
    """Return an `sv.Detections`. `names` gives a relabelled box its `class_id`."""
    _check_supervision(detections)
    new = _Published.of(refinement, detections.class_id if len(detections) else [], names)
    kept = detections[new.rows]
    if len(kept):
        kept.confidence, kept.class_id = new.scores.astype(np.float32), new.class_ids
        kept.tracker_id = kept.tracker_id if new.ids is None else new.ids
        kept.data[_CLASS_NAME] = np.array(_labels(new.class_ids, names))
    return kept


def from_torchvision(output: Mapping[str, Any], names: Names) -> Detections:
    """Convert one image's dictionary. `names` is the weights' `meta["categories"]`."""
    _check_torchvision(output)
    labels = _labels(output["labels"], names)
    return Detections(_array(output["boxes"]), labels, _array(output["scores"]))


def to_torchvision(
    refinement: "Refinement", output: Mapping[str, Any], names: Names
) -> dict[str, Any]:
    """Return a dictionary of tensors on the same device. In a stream it gains `ids`."""
    _check_torchvision(output)
    new, count = _Published.of(refinement, output["labels"], names), len(output["labels"])
    kept = {
        key: value[new.rows] if tuple(getattr(value, "shape", ())[:1]) == (count,) else value
        for key, value in output.items()
    }
    kept["scores"] = _like(output["scores"], new.scores)
    kept["labels"] = _like(output["labels"], new.class_ids)
    if new.ids is not None:
        kept["ids"] = _like(output["labels"], new.ids)
    return kept


class _Published(NamedTuple):
    """The input's rows that are published, with their new values. `ids` is None for a still."""

    rows: np.ndarray
    class_ids: np.ndarray
    scores: np.ndarray
    ids: np.ndarray | None

    @classmethod
    def of(cls, refinement: "Refinement", class_ids: Any, names: Names) -> "_Published":
        if not hasattr(refinement, "source"):
            raise _wrong_type(refinement, "what Refiner.refine returns, as the first argument")
        if len(class_ids) != len(refinement.raw):
            raise InputError(
                f"{len(refinement.raw)} boxes were refined, but this has {len(class_ids)}. Give "
                "the object that was converted."
            )
        seen = refinement.source >= 0
        rows, boxes = refinement.source[seen], refinement.detections[seen]
        numbers = _array(class_ids).astype(np.int64)[rows]
        for row in np.flatnonzero(boxes.best_labels != refinement.raw.best_labels[rows]):
            numbers[row] = _number(boxes.best_labels[row], names)
        ids = np.array([int(key) if key.isdecimal() else _NO_ID for key in boxes.ids], np.int64)
        return cls(rows, numbers, boxes.best_scores, ids if any(boxes.ids) else None)


def _ultralytics_boxes(result: Any) -> Any:
    if not all(hasattr(result, name) for name in ("boxes", "obb", "names")):
        raise _wrong_type(result, "one Ultralytics Results, such as model(image)[0]")
    if result.boxes is None and result.obb is None:
        raise InputError("This Results has no boxes. Use a detection model, not a classifier.")
    return result.boxes if result.obb is None else result.obb


def _check_supervision(detections: Any) -> None:
    if not all(hasattr(detections, name) for name in ("xyxy", "confidence", "class_id")):
        raise _wrong_type(detections, "supervision's Detections")
    if len(detections) and (detections.confidence is None or detections.class_id is None):
        raise InputError("These detections need a `confidence` and a `class_id` to be refined.")


def _check_torchvision(output: Any) -> None:
    if not (isinstance(output, Mapping) and {"boxes", "labels", "scores"} <= output.keys()):
        raise _wrong_type(output, "one image's dictionary of boxes, labels and scores: model(x)[0]")


def _wrong_type(given: object, wanted: str) -> InputError:
    return InputError(f"Expected {wanted}; got a {type(given).__name__}.")


def _by_number(names: Names) -> Mapping[int, str]:
    return names if isinstance(names, Mapping) else dict(enumerate(names))


def _labels(class_ids: Any, names: Names) -> list[str]:
    known = _by_number(names)
    try:
        return [str(known[number]) for number in _array(class_ids).astype(np.int64).tolist()]
    except KeyError as error:
        raise InputError(f"Class {error} is not among the {len(known)} names.") from error


def _number(label: str, names: Names) -> int:
    for number, name in _by_number(names).items():
        if canonical(str(name)) == canonical(label):
            return number
    raise InputError(f"A box is now a {label!r}, which is not among the names. Add it to them.")


def _ids(ids: Any) -> list[str] | None:
    if ids is None:
        return None
    return ["" if key == _NO_ID else str(key) for key in _array(ids).astype(np.int64).tolist()]


def _array(values: Any) -> np.ndarray:
    """NumPy values, from a tensor on any device too."""
    return np.asarray(values.detach().cpu().double() if hasattr(values, "detach") else values)


def _like(model: Any, values: np.ndarray) -> Any:
    return model.new_tensor(values) if hasattr(model, "new_tensor") else values.astype(model.dtype)
