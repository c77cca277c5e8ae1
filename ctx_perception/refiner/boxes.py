"""The value that goes through the refiner's stages."""

from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from ctx_perception.core.detections import Detections
from ctx_perception.refiner.class_map import ClassMap


class Stage(Enum):
    DETECTOR = "detector"
    SCENE = "scene"
    GEOMETRY = "geometry"
    HISTORY = "history"
    SECOND_OPINION = "second_opinion"


@dataclass(frozen=True)
class Boxes:
    """A frame's N boxes in input order, each with its H hypotheses best first.

    Attributes:
        raw: The boxes as they came.
        labels, scores: (N, H) as they now stand.
        classes: (N, H) the ClassMap's index of each label; -1 for padding.
        columns: (N, H) the hypothesis of `raw` that each one is.
        ids: (N,) the ids to publish.
        after: Each box's best score (N,) after each stage that ran, in their order.
    """

    raw: Detections
    labels: np.ndarray
    scores: np.ndarray
    classes: np.ndarray
    columns: np.ndarray
    ids: np.ndarray
    after: dict[Stage, np.ndarray]

    @classmethod
    def of(cls, raw: Detections, class_map: ClassMap) -> "Boxes":
        columns = np.empty(raw.scores.shape, np.int64)
        columns[:] = np.arange(raw.scores.shape[1])
        unsorted = cls(
            raw, raw.labels, raw.scores, class_map.indices(raw.labels), columns, raw.ids, {}
        )
        return unsorted.with_scores(Stage.DETECTOR, raw.scores)

    def __len__(self) -> int:
        return len(self.ids)

    def with_scores(self, stage: Stage, scores: np.ndarray) -> "Boxes":
        """Take (N, H) new scores, and sort the hypotheses by them."""
        tables: tuple[np.ndarray, ...] = self.labels, scores, self.classes, self.columns
        if scores.shape[1] > 1 and (scores[:, 1:] > scores[:, :-1]).any():
            starts = np.arange(0, scores.size, scores.shape[1])[:, None]
            order = starts + np.argsort(-scores, axis=1, kind="stable")
            tables = tuple(table.take(order) for table in tables)
        labels, scores, classes, columns = tables
        after = self.after | {stage: scores[:, 0]}
        return Boxes(self.raw, labels, scores, classes, columns, self.ids, after)

    def with_best_scores(self, stage: Stage, best: np.ndarray) -> "Boxes":
        """Take (N,) new scores for the labels. The other hypotheses fall with them, never rise."""
        scores = self.scores * np.minimum(best / (self.scores[:, 0] + 1e-12), 1)[:, None]
        scores[:, 0] = best
        return self.with_scores(stage, scores)

    def with_classes(self, classes: np.ndarray, class_map: ClassMap) -> "Boxes":
        """Put (N,) classes first, at each box's best score. One that it lacks replaces its best."""
        changed = np.flatnonzero(classes != self.classes[:, 0]).tolist()
        if not changed:
            return self
        labels, indices, columns = self.labels.copy(), self.classes.copy(), self.columns.copy()
        for row in changed:
            new, listed = int(classes[row]), indices[row].tolist()
            if new in listed:
                order = [at := listed.index(new), *range(at)]
                for table in (labels, indices, columns):
                    table[row, : at + 1] = table[row, order]
            else:
                labels[row, 0], indices[row, 0] = class_map.label(new), new
        return replace(self, labels=labels, classes=indices, columns=columns)
