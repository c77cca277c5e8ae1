"""The last stage: which boxes are published."""

import numpy as np

from ctx_perception.core.detections import Detections
from ctx_perception.refiner.boxes import Boxes, Stage
from ctx_perception.refiner.class_map import ClassMap

DUPLICATE_IOU = 0.5
_OWN_FRAME = Stage.GEOMETRY, Stage.SCENE, Stage.DETECTOR  # the last of these that ran


def select(
    boxes: Boxes, class_map: ClassMap, min_score: float, guaranteed: float | None
) -> np.ndarray:
    """Return (N,) bool: the boxes that are not background.

    A threshold says nothing of a class that the model does not know, so its boxes stay.

    Args:
        guaranteed: A protected box that the detector gave this score stays, unless a published
            box stands for it.
    """
    classes = boxes.classes[:, 0]
    kept = (boxes.scores[:, 0] >= min_score) | (class_map.of_model(classes) < 0)
    at_risk = class_map.protected[classes] & ~kept
    if not at_risk.any():
        return kept
    own_frame = next(boxes.after[stage] for stage in _OWN_FRAME if stage in boxes.after)
    kept |= at_risk & (own_frame >= min_score)
    if guaranteed is None:
        return kept
    raw_scores = boxes.after[Stage.DETECTOR]
    owed = np.flatnonzero(at_risk & ~kept & (raw_scores >= guaranteed))
    for row in owed[np.argsort(-raw_scores[owed], kind="stable")].tolist():
        rivals = boxes.raw[kept & (classes == classes[row])]
        kept[row] = not (boxes.raw[row].iou(rivals) >= DUPLICATE_IOU).any()
    return kept


def published(
    boxes: Boxes, kept: np.ndarray, known: np.ndarray, coasted: Detections | None
) -> tuple[Detections, np.ndarray, np.ndarray]:
    """Return the kept and then the coasted boxes, with their source rows and columns.

    A box whose class the model does not know, and that no stage changed, is as it came.
    """
    raw, rows = boxes.raw, kept.nonzero()[0]
    corners, labels, scores, ids, columns = (
        table.take(rows, 0)
        for table in (raw.boxes_xyxy, boxes.labels, boxes.scores, boxes.ids, boxes.columns)
    )
    angles = None if raw.angles is None else raw.angles[rows]
    if not known.all():
        same = (boxes.scores[:, 0] == raw.best_scores) & (boxes.labels[:, 0] == raw.best_labels)
        plain = (same & ~known)[rows]
        labels[plain], scores[plain] = raw.labels[rows[plain]], raw.scores[rows[plain]]
        columns[plain] = np.arange(columns.shape[1])
    if coasted:
        shape = len(coasted), labels.shape[1]
        labels, scores = (
            np.vstack((labels, np.full(shape, None))),
            np.vstack((scores, np.zeros(shape))),
        )
        labels[len(rows) :, :1], scores[len(rows) :, :1] = coasted.labels, coasted.scores
        corners, ids = np.vstack((corners, coasted.boxes_xyxy)), np.append(ids, coasted.ids)
        columns, rows = (
            np.vstack((columns, np.full(shape, -1))),
            np.append(rows, [-1] * len(coasted)),
        )
        angles = None if angles is None else np.append(angles, np.zeros(len(coasted)))
    return Detections.unchecked(corners, labels, scores, ids, angles), rows, columns
