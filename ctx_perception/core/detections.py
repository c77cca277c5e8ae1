"""One frame's boxes, as parallel arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ctx_perception.core import geometry, limits
from ctx_perception.core.errors import InputError

_ROUNDING = 1e-3  # by which a score may leave 0 to 1, or a side fall under 0, and be clamped


class Detections:
    """Boxes with their class hypotheses, checked when built.

    `labels` and `scores` hold one value a box, or a list of hypotheses a box:

        Detections([[10, 20, 50, 80]], ["cup"], [0.9])
        Detections([[10, 20, 50, 80]], [["cup", "vase"]], [[0.6, 0.3]])

    Attributes:
        boxes_xyxy: (N, 4) float64, in pixels.
        labels: (N, H) object array of str, in the order given; None pads the end of short rows.
        scores: (N, H) float64; 0 where the label is None.
        ids: (N,) object array of str; empty where a box has no tracking id.
        angles: (N,) radians by which each box is turned about its centre, from x toward y. None
            where all are upright.
        left_out: Why `usable` left boxes out, one reason each.
    """

    __slots__ = ("angles", "boxes_xyxy", "ids", "labels", "left_out", "scores")

    def __init__(
        self,
        boxes_xyxy: ArrayLike,
        labels: Any,
        scores: Any,
        ids: ArrayLike | None = None,
        angles: ArrayLike | None = None,
    ) -> None:
        if faults := self._fill(boxes_xyxy, labels, scores, ids, angles):
            raise InputError(next(iter(faults.values())))

    @classmethod
    def usable(
        cls,
        boxes_xyxy: ArrayLike,
        labels: Any,
        scores: Any,
        ids: ArrayLike | None = None,
        angles: ArrayLike | None = None,
    ) -> tuple["Detections", np.ndarray]:
        """Return the boxes that can be used, and their rows. A bad box costs only itself."""
        self = object.__new__(cls)
        faults = self._fill(boxes_xyxy, labels, scores, ids, angles)
        rows = np.arange(len(self))
        if faults:
            rows = np.delete(rows, list(faults))
            self = self[rows]
            self.left_out = tuple(faults.values())
        return self, rows

    @classmethod
    def empty(cls) -> "Detections":
        return cls([], [], [])

    @classmethod
    def unchecked(
        cls,
        boxes_xyxy: np.ndarray,
        labels: np.ndarray,
        scores: np.ndarray,
        ids: np.ndarray,
        angles: np.ndarray | None = None,
    ) -> "Detections":
        """Wrap arrays that were derived from checked ones."""
        self = object.__new__(cls)
        self.boxes_xyxy, self.labels, self.scores, self.ids = boxes_xyxy, labels, scores, ids
        self.angles, self.left_out = angles, ()
        return self

    def __len__(self) -> int:
        return len(self.boxes_xyxy)

    def __getitem__(self, rows: Any) -> "Detections":
        """Select boxes by index, slice, mask or list of indices."""
        if isinstance(rows, int | np.integer):
            rows = [rows]
        angles = None if self.angles is None else self.angles[rows]
        return self.unchecked(
            self.boxes_xyxy[rows], self.labels[rows], self.scores[rows], self.ids[rows], angles
        )

    def __repr__(self) -> str:
        best = zip(self.best_labels[:8], self.best_scores, strict=False)
        shown = ", ".join(f"{label} {score:.2f}" for label, score in best)
        return f"Detections({shown}{f', ... {len(self)} in all' if len(self) > 8 else ''})"

    @property
    def best_labels(self) -> np.ndarray:
        """(N,): the label of each box's highest-scoring hypothesis."""
        return self.labels[np.arange(len(self)), self.scores.argmax(axis=1)]

    @property
    def best_scores(self) -> np.ndarray:
        """(N,): each box's highest score."""
        return self.scores.max(axis=1)

    @property
    def upright_xyxy(self) -> np.ndarray:
        """(N, 4): the smallest upright box around each box."""
        if self.angles is None:
            return self.boxes_xyxy
        return geometry.enclosing(self.boxes_xyxy, self.angles)

    def iou(self, other: "Detections") -> np.ndarray:
        """(N, M): the overlap with each of another's boxes, as they are turned."""
        overlap = geometry.iou(self.upright_xyxy, other.upright_xyxy)
        if self.angles is not None or other.angles is not None:
            rows, columns = overlap.nonzero()
            common, area, other_area = self.paired_areas(rows, other, columns)
            overlap[rows, columns] = geometry.iou_of(common, area, other_area)
        return overlap

    def paired_areas(
        self, rows: np.ndarray, other: "Detections", other_rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For pairs of boxes as they are turned: the area that they share, and each one's own."""
        ours, theirs = self.boxes_xyxy[rows], other.boxes_xyxy[other_rows]
        angles = np.zeros(rows.shape) if self.angles is None else self.angles[rows]
        other_angles = np.zeros(1) if other.angles is None else other.angles[other_rows]
        common = geometry.turned_intersections(ours, angles, theirs, other_angles)
        return common, geometry.areas(ours), geometry.areas(theirs)

    def best_first(self) -> tuple["Detections", np.ndarray]:
        """Sort each box's hypotheses by score. Also returns (N, H), the column that each had."""
        columns = np.argsort(-self.scores, axis=1, kind="stable")
        rows = np.arange(len(self))[:, None]
        labels, scores = self.labels[rows, columns], self.scores[rows, columns]
        return self.unchecked(self.boxes_xyxy, labels, scores, self.ids, self.angles), columns

    def _fill(
        self,
        boxes_xyxy: ArrayLike,
        labels: Any,
        scores: Any,
        ids: ArrayLike | None,
        angles: ArrayLike | None,
    ) -> dict[int, str]:
        """Set the attributes, and return what is wrong with each box that cannot be used."""
        try:
            self.boxes_xyxy: np.ndarray = np.asarray(boxes_xyxy, np.float64)
            self.scores: np.ndarray = _table(scores, np.float64, 0.0)
            self.labels: np.ndarray = _table(labels, object, None)
            self.angles: np.ndarray | None = None if angles is None else np.asarray(angles, float)
        except InputError:
            raise
        except (TypeError, ValueError) as error:
            raise InputError(f"Boxes and scores must be arrays of numbers: {error}") from error
        if not self.boxes_xyxy.size:
            self.boxes_xyxy = self.boxes_xyxy.reshape(0, 4)
        self.ids: np.ndarray = np.full(len(self.labels), "", object) if ids is None else _ids(ids)
        self.left_out: tuple[str, ...] = ()
        self._check_shapes()
        if self.angles is not None and not np.count_nonzero(self.angles):
            self.angles = None
        if not len(self) or self._is_clean():
            return {}
        with np.errstate(all="ignore"):
            faults, boxes = self._faults(), self.boxes_xyxy
            self.boxes_xyxy = np.hstack((boxes[:, :2], np.maximum(boxes[:, :2], boxes[:, 2:])))
            self.scores = self.scores.clip(0, 1)
        return faults

    def _check_shapes(self) -> None:
        count = len(self.labels)
        if (
            self.boxes_xyxy.shape != (count, 4)
            or self.labels.ndim != 2
            or self.scores.shape != self.labels.shape
            or self.ids.shape != (count,)
        ):
            raise InputError(
                "Expected boxes (N, 4), labels and scores (N,) or (N, H), and ids (N,); got "
                f"{self.boxes_xyxy.shape}, {self.labels.shape}, {self.scores.shape} and "
                f"{self.ids.shape}."
            )
        if self.angles is not None and self.angles.shape != (count,):
            raise InputError(f"Expected one angle a box, ({count},); got {self.angles.shape}.")
        check_counts(*self.labels.shape)

    def _is_clean(self) -> bool:
        boxes, scores = self.boxes_xyxy, self.scores
        return bool(
            np.abs(boxes).max() <= limits.MAX_COORDINATE
            and (boxes[:, 2:] >= boxes[:, :2]).all()
            and 0 <= scores.min() <= scores.max() <= 1
            and None not in self.labels[:, 0].tolist()
            and (self.angles is None or np.isfinite(self.angles).all())
        )

    def _faults(self) -> dict[int, str]:
        boxes, scores = self.boxes_xyxy, self.scores
        finite = (np.abs(boxes) <= limits.MAX_COORDINATE).all(axis=1)
        if self.angles is not None:
            finite &= np.isfinite(self.angles)
        negative = (boxes[:, 2:] < boxes[:, :2] - _ROUNDING).any(axis=1)
        in_range = np.abs(scores - 0.5) <= 0.5 + _ROUNDING
        empty = np.equal(self.labels[:, 0], None)  # type: ignore[call-overload]
        faults = {}
        for row in np.flatnonzero(~finite | negative | ~in_range.all(axis=1) | empty).tolist():
            if not finite[row]:
                fault = (
                    f"a NaN, infinite or huge coordinate: {boxes[row].tolist()}. "
                    "Boxes must be in pixels."
                )
            elif negative[row]:
                fault = (
                    f"a negative width or height: corners {boxes[row].tolist()}. "
                    "Check that corners and sizes are not mixed up."
                )
            elif empty[row]:
                fault = "no hypothesis. Every box needs a class and a score."
            else:
                score = scores[row, in_range[row].argmin()]
                fault = f"the score {score}. Scores must be between 0 and 1."
            faults[row] = f"Box {row} has {fault}"
        return faults


def check_counts(boxes: int, hypotheses: int) -> None:
    """Refuse a frame past the limits, given its boxes and its longest list of hypotheses."""
    if (
        boxes > limits.MAX_BOXES
        or hypotheses > limits.MAX_HYPOTHESES
        or boxes * hypotheses > limits.MAX_FRAME_HYPOTHESES
    ):
        raise InputError(
            f"A frame has {boxes} boxes with up to {hypotheses} hypotheses; the limits are "
            f"{limits.MAX_BOXES} boxes, {limits.MAX_HYPOTHESES} hypotheses a box and "
            f"{limits.MAX_FRAME_HYPOTHESES} in all. Raise the detector's threshold."
        )


def _ids(given: ArrayLike) -> np.ndarray:
    """Return ids as text. Trackers give integers, of which 0 is as good as any."""
    ids = np.asarray(given, object)
    if ids.ndim != 1 or set(map(type, listed := ids.tolist())) <= {str}:
        return ids
    return np.array(["" if x is None else str(x).removesuffix(".0") for x in listed], object)


def _table(values: Any, dtype: type, padding: float | None) -> np.ndarray:
    """Return (N, H) from one value a box or from rows of any length."""
    if isinstance(values, np.ndarray) and values.ndim == 2 and values.shape[1]:
        return values.astype(dtype, copy=False)
    if not len(values) or isinstance(values[0], str) or not np.iterable(values[0]):
        return np.asarray(values, dtype).reshape(len(values), 1)
    rows: Sequence[Sequence[Any]] = values
    width = max(1, *map(len, rows))
    check_counts(len(rows), width)
    return np.array([[*row, *[padding] * (width - len(row))] for row in rows], dtype)
