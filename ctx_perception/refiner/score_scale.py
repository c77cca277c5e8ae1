"""How high a detector's scores go, for a model that was not fitted to it."""

import numpy as np

USUAL_CEILING = 0.9  # a YOLO scores this much on one image in two
MIN_SCALE = 0.25
DIFFERENT_BOXES = 100  # that must have been seen before a low ceiling is believed
_CELL_PX = 32
_MIN_COUNTED = 0.05


class ScoreScale:
    """Open-vocabulary detectors never score high, and a threshold must come down to meet them.

    A dull view scores low as well, so the same box again does not count.
    """

    def __init__(self) -> None:
        self._ceiling = 0.0
        self._seen: set[tuple[float, ...]] = set()

    @property
    def value(self) -> float:
        """The detector's highest score over the usual one's, at most 1."""
        if len(self._seen) < DIFFERENT_BOXES:
            return 1.0
        return min(max(self._ceiling / USUAL_CEILING, MIN_SCALE), 1.0)

    def update(self, boxes_xyxy: np.ndarray, scores: np.ndarray) -> None:
        if self._ceiling >= USUAL_CEILING:
            return
        self._ceiling = float(scores.max(initial=self._ceiling))
        if len(self._seen) < DIFFERENT_BOXES:
            cells = boxes_xyxy[scores >= _MIN_COUNTED] // _CELL_PX
            self._seen.update(map(tuple, cells.tolist()))
