"""A frame's boxes in an order that does not depend on the order they came in."""

from dataclasses import dataclass, replace

import numpy as np

from ctx_perception.core import geometry
from ctx_perception.core.detections import Detections

HYPOTHESES = 5
MAX_SCENE_BOXES = 1000


@dataclass(frozen=True)
class Scene:
    """Boxes strongest first, each with its hypotheses best first.

    Attributes:
        boxes_xyxy: (N, 4) float32. A turned box stands here as the upright box around it.
        classes: (N, H) indices into a model's classes; -1 for padding and unknown classes.
        scores: (N, H) float32, the detector's.
        rows: (N,) the input row of each box.
        turned: The boxes as they came, if some are turned: only those say what overlaps.
    """

    boxes_xyxy: np.ndarray
    classes: np.ndarray
    scores: np.ndarray
    rows: np.ndarray
    size_wh: tuple[int, int] | None
    turned: Detections | None = None

    @classmethod
    def of(
        cls,
        detections: Detections,
        classes: np.ndarray,
        scores: np.ndarray,
        size_wh: tuple[int, int] | None,
    ) -> "Scene":
        """Take the strongest boxes of known class. `classes` and `scores` are best first."""
        classes, scores = classes[:, :HYPOTHESES], scores[:, :HYPOTHESES]
        upright = detections.upright_xyxy
        rows = strongest_first(upright, classes, scores)
        rows = rows[classes[rows, 0] >= 0][:MAX_SCENE_BOXES]
        return cls(
            upright.take(rows, 0).astype(np.float32),
            classes.take(rows, 0),
            scores.take(rows, 0).astype(np.float32),
            rows,
            size_wh,
            None if detections.angles is None else detections[rows],
        )

    def __len__(self) -> int:
        return len(self.rows)

    def head(self, boxes: int, hypotheses: int = HYPOTHESES) -> "Scene":
        """Keep so many of the strongest boxes, with so many hypotheses."""
        return replace(
            self,
            boxes_xyxy=self.boxes_xyxy[:boxes],
            classes=self.classes[:boxes, :hypotheses],
            scores=self.scores[:boxes, :hypotheses],
            rows=self.rows[:boxes],
            turned=self.turned and self.turned[:boxes],
        )

    def iou(self, rows: np.ndarray | slice, columns: np.ndarray | slice) -> np.ndarray:
        if self.turned:
            return self.turned[rows].iou(self.turned[columns])
        return geometry.iou(self.boxes_xyxy[rows], self.boxes_xyxy[columns])


def strongest_first(boxes_xyxy: np.ndarray, classes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the rows by best score. Ties are settled by the boxes, never by their order."""
    rows = (-scores[:, 0]).argsort()
    best = scores[rows, 0]
    if np.count_nonzero(best[1:] == best[:-1]):
        return np.lexsort((*scores.T, *classes.T, *boxes_xyxy.T, -scores[:, 0]))
    return rows
