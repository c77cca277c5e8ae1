"""Which labelled object each box claims, by COCO's rule and by PASCAL VOC's."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ctx_perception.core.detections import Detections
from ctx_perception.core.frames import GroundTruth
from ctx_perception.core.geometry import areas, paired_iou
from ctx_perception.evaluation.tables import ObjectTable, positions_in_runs, ranks_in_groups

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
AREA_RANGES = {
    "all": (0.0, np.inf),
    "small": (0.0, 32.0**2),
    "medium": (32.0**2, 96.0**2),
    "large": (96.0**2, np.inf),
}
COCO_MAX_BOXES = 100  # of one class in one frame
_PAIRS_AT_ONCE = 500_000


@dataclass(frozen=True)
class Judgement:
    """Whether each of N boxes is right or wrong at each of T thresholds. It may be neither.

    Attributes:
        right, wrong: (T, N) bool.
        required: (M,) bool: the objects that have to be found.
    """

    right: np.ndarray
    wrong: np.ndarray
    required: np.ndarray


class Matching:
    """Boxes matched to labels. Every metric is read from one of these."""

    def __init__(self, detections: Sequence[Detections], objects: ObjectTable) -> None:
        self.objects = objects
        self.boxes = objects.tabulate(detections)
        stride = len(objects.names) + 1
        self._groups = self.boxes.frames * stride + self.boxes.classes
        self._pair_boxes, self._pair_objects, self._pair_overlaps = self._overlapping_pairs(
            objects.frames * stride + objects.classes
        )

    @cached_property
    def claims(self) -> np.ndarray:
        """(N,): the object that each box claims at IoU 0.5, or -1."""
        return self._claims_any_size[0]

    @property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The box and the object of each pair of one class that overlaps enough, best box first."""
        return self._pair_boxes, self._pair_objects

    @cached_property
    def right(self) -> np.ndarray:
        """(N,): at IoU 0.5, the box is the first to find a required object."""
        return np.append(self.objects.required, False)[self.claims]

    @cached_property
    def judged(self) -> np.ndarray:
        """(N,): the box is right or wrong at IoU 0.5, and not on a crowd or a difficult object."""
        return self.right | (self.claims < 0)

    def coco(self, size: str = "all") -> Judgement:
        """Judge at IOU_THRESHOLDS, counting only objects in one of AREA_RANGES."""
        low, high = AREA_RANGES[size]
        required = self.objects.required & (self.objects.areas >= low)
        required &= self.objects.areas <= high
        claims = self._claims_any_size if size == "all" else self._claim(required)
        box_areas = areas(self.boxes.boxes_xyxy)
        right = np.append(required, False)[claims] & self._within_coco_limit
        wrong = (claims < 0) & (self._within_coco_limit & (box_areas >= low) & (box_areas <= high))
        return Judgement(right, wrong, required)

    def voc(self) -> Judgement:
        """Judge at IoU 0.5. A box whose closest object is taken does not try the next closest."""
        objects = self.objects
        closest = np.full(len(self.boxes.scores), -1)
        order = np.lexsort(
            (self._pair_overlaps, ~objects.crowd[self._pair_objects], self._pair_boxes)
        )
        last = order[np.diff(self._pair_boxes[order], append=-1) != 0]
        closest[self._pair_boxes[last]] = self._pair_objects[last]
        on_required = np.append(objects.required, False)[closest]
        right = on_required & (ranks_in_groups(closest) == 0)
        wrong = (closest < 0) | (on_required & ~right)
        return Judgement(right[None], wrong[None], objects.required)

    @cached_property
    def _within_coco_limit(self) -> np.ndarray:
        return ranks_in_groups(self._groups) < COCO_MAX_BOXES

    @cached_property
    def _claims_any_size(self) -> np.ndarray:
        return self._claim(self.objects.required)

    def _overlapping_pairs(self, object_groups: np.ndarray) -> list[np.ndarray]:
        """Return the box, object and overlap of each pair of one frame and class that may match."""
        order = np.argsort(object_groups, kind="stable")
        first = np.searchsorted(object_groups[order], self._groups)
        counts = np.searchsorted(object_groups[order], self._groups, side="right") - first
        breaks = np.flatnonzero(np.diff(np.cumsum(counts) // _PAIRS_AT_ONCE)) + 1
        found = []
        for rows in np.split(np.arange(len(counts)), breaks):
            boxes = np.repeat(rows, counts[rows])
            objects = order[first[boxes] + positions_in_runs(counts[rows])]
            overlaps = paired_iou(
                self.boxes.boxes_xyxy[boxes],
                self.objects.boxes_xyxy[objects],
                self.objects.crowd[objects],
            )
            close = overlaps >= IOU_THRESHOLDS[0]
            found.append((boxes[close], objects[close], overlaps[close]))
        return [np.concatenate(column) for column in zip(*found, strict=True)]

    @cached_property
    def _rounds(self) -> list[np.ndarray]:
        """Split the pairs so that no two boxes of a round compete for an object.

        Round r has the r-th best box of every frame and class. Its pairs are sorted by box, then
        from the worst overlap to the best.
        """
        boxes, inverse = np.unique(self._pair_boxes, return_inverse=True)
        turns = ranks_in_groups(self._groups[boxes])[inverse]
        order = np.lexsort((self._pair_objects, self._pair_overlaps, self._pair_boxes, turns))
        return np.split(order, np.flatnonzero(np.diff(turns[order])) + 1) if len(order) else []

    def _claim(self, required: np.ndarray) -> np.ndarray:
        """(T, N): each box in turn takes the closest free object, a required one if it can."""
        claims = np.full((len(IOU_THRESHOLDS), len(self.boxes.scores)), -1, np.int32)
        free = np.ones((len(IOU_THRESHOLDS), len(required)), bool)
        for pairs in self._rounds:
            boxes, objects = self._pair_boxes[pairs], self._pair_objects[pairs]
            allowed = free[:, objects] & (self._pair_overlaps[pairs] >= IOU_THRESHOLDS[:, None])
            preference = np.arange(len(pairs)) + len(pairs) * required[objects]
            starts = np.flatnonzero(np.diff(boxes, prepend=-1))
            best = np.maximum.reduceat(np.where(allowed, preference, -1), starts, axis=1)
            threshold = np.nonzero(best >= 0)[0]
            chosen = best[best >= 0] % len(pairs)
            claims[threshold, boxes[chosen]] = objects[chosen]
            # Crowds and difficult objects take any number of boxes.
            free[threshold, objects[chosen]] = ~self.objects.required[objects[chosen]]
        return claims


def match(
    detections: Sequence[Detections],
    truths: Sequence[GroundTruth],
    classes: Iterable[str] | None = None,
) -> Matching:
    """Match each frame's boxes to its labels. `classes` is as in ObjectTable."""
    return Matching(detections, ObjectTable(truths, classes))
