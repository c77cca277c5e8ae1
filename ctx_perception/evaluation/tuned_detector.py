"""The fair baseline: the raw detector with its best per-class NMS and score threshold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ctx_perception.core.detections import Detections
from ctx_perception.core.geometry import iou
from ctx_perception.evaluation.matching import Matching
from ctx_perception.evaluation.ranking import Ranking
from ctx_perception.evaluation.tables import ObjectTable

NO_NMS = 1.0
NMS_IOUS = (NO_NMS, 0.7, 0.6, 0.5, 0.4, 0.3)  # of equally good ones, the first is chosen
_MAX_BOXES = 3000  # of one class in a frame; suppression takes memory in their square


@dataclass(frozen=True)
class TunedDetector:
    """The values of best F1.

    Attributes:
        rows: For each frame, the raw boxes that NMS leaves, those under the threshold too.
        matching: Of those boxes.
    """

    nms_iou: float
    threshold: float
    rows: list[np.ndarray]
    matching: Matching


def tune_detector(raw: Sequence[Detections], objects: ObjectTable) -> TunedDetector:
    """Choose on the labels that it will be scored on, which favours it. Boxes have one label."""
    survivors = [_survivors(frame) for frame in raw]
    best, best_f1 = None, -1.0
    for index, nms_iou in enumerate(NMS_IOUS):
        rows = [np.flatnonzero(alive[index]) for alive in survivors]
        matching = Matching([frame[own] for frame, own in zip(raw, rows, strict=True)], objects)
        point = Ranking(matching).best_f1()
        if point.f1 > best_f1:
            best, best_f1 = TunedDetector(nms_iou, point.threshold, rows, matching), point.f1
    assert best
    return best


def _survivors(frame: Detections) -> np.ndarray:
    """(T, N) bool: the boxes that greedy suppression leaves at each of NMS_IOUS."""
    limits = np.array(NMS_IOUS)[:, None]
    alive = np.ones((len(limits), len(frame)), bool)
    order = np.argsort(-frame.scores[:, 0], kind="stable")
    labels = frame.labels[order, 0]
    for label in set(labels.tolist()):
        rows = order[labels == label][:_MAX_BOXES]
        if len(rows) > 1:
            boxes = frame.boxes_xyxy[rows]
            overlaps = np.triu(iou(boxes, boxes), 1)
            own = alive[:, rows]
            for row in np.flatnonzero(overlaps.max(axis=1) > limits.min()):
                own &= ~(own[:, row, None] & (overlaps[row] > limits))
            alive[:, rows] = own
    return alive
