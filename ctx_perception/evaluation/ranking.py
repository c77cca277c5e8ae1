"""Figures read from the judged boxes in order of score, at IoU 0.5. Fractions are in percent."""

from dataclasses import dataclass

import numpy as np

from ctx_perception.evaluation.matching import Matching
from ctx_perception.evaluation.tables import rows_by_value

REFERENCE_THRESHOLD = 0.5
CALIBRATION_FLOOR = 0.1
CALIBRATION_BINS = 10


@dataclass(frozen=True)
class OperatingPoint:
    """What a robot gets from the boxes that score `threshold` or more."""

    threshold: float
    precision: float
    recall: float
    f1: float
    false_positives: int


class Ranking:
    """The boxes that are right or wrong, best first."""

    def __init__(self, matching: Matching) -> None:
        judged = matching.judged
        self.scores = matching.boxes.scores[judged]
        self.right = matching.right[judged]
        self.claims = matching.claims[judged]
        self.classes = matching.boxes.classes[judged]
        self.class_count = len(matching.objects.names)
        self.objects = int(matching.objects.required.sum())
        self._found = np.append(0, np.cumsum(self.right))  # by the first k boxes

    def found_at(self, threshold: float) -> int:
        """How many objects the boxes at or above a threshold find."""
        return int(self.right[self.scores >= threshold].sum())

    def at(self, threshold: float) -> OperatingPoint:
        shown, found = int((self.scores >= threshold).sum()), self.found_at(threshold)
        return OperatingPoint(
            threshold,
            100 * found / max(shown, 1),
            100 * found / max(self.objects, 1),
            200 * found / max(shown + self.objects, 1),
            shown - found,
        )

    def best_f1(self) -> OperatingPoint:
        if not len(self.scores):
            return self.at(0.0)
        shown = self._cuts()
        best = shown[np.argmax(self._found[shown] / (shown + self.objects))]
        return self.at(float(self.scores[best - 1]))

    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the recall and the precision at every threshold."""
        shown = self._cuts()
        return 100 * self._found[shown] / max(self.objects, 1), 100 * self._found[shown] / shown

    def boxes_to_find(self, objects: int) -> int | None:
        """How many of the best boxes find that many objects. None if all of them do not."""
        return int(np.searchsorted(self._found, objects)) if objects <= self._found[-1] else None

    def reliability(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each score bin that has boxes: their number, mean score and precision."""
        shown = self.scores >= CALIBRATION_FLOOR
        scores = self.scores[shown]
        bins = np.minimum(scores * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
        counts = np.bincount(bins)
        used = counts > 0
        claimed, actual = np.bincount(bins, scores), np.bincount(bins, self.right[shown])
        return counts[used], 100 * claimed[used] / counts[used], 100 * actual[used] / counts[used]

    def calibration_error(self) -> float:
        counts, claimed, actual = self.reliability()
        return float((counts * np.abs(claimed - actual)).sum() / max(counts.sum(), 1))

    def class_auc(self) -> np.ndarray:
        """(C,): how well scores part each class's right boxes from its wrong ones."""
        return class_auc(self.scores, self.right, self.classes, self.class_count)

    def _cuts(self) -> np.ndarray:
        """The numbers of boxes that a threshold can let through: it cannot part equal scores."""
        return np.flatnonzero(np.diff(self.scores, append=-1.0)) + 1


def auc(scores: np.ndarray, positive: np.ndarray) -> float:
    """The area under the ROC curve in percent; NaN without both positives and negatives."""
    negatives, positives = np.sort(scores[~positive]), scores[positive]
    if not len(negatives) or not len(positives):
        return np.nan
    below = np.searchsorted(negatives, positives) + np.searchsorted(negatives, positives, "right")
    return float(50 * below.mean() / len(negatives))


def class_auc(
    scores: np.ndarray, positive: np.ndarray, classes: np.ndarray, class_count: int
) -> np.ndarray:
    return np.array([auc(scores[r], positive[r]) for r in rows_by_value(classes, class_count)])
