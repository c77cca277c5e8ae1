"""What each hypothesis should score, given the labels."""

import numpy as np

from ctx_perception.core import geometry
from ctx_perception.core.frames import GroundTruth
from ctx_perception.core.scene import Scene
from ctx_perception.evaluation.matching import IOU_THRESHOLDS


def hits(scene: Scene, truth: GroundTruth, truth_classes: np.ndarray) -> np.ndarray:
    """Return (N, H, 10): whether each hypothesis is right at each of COCO's IoU thresholds.

    An object goes to the strongest box that has its class. Another hypothesis of a box is right
    if no stronger box has the object. NaN marks hypotheses on a crowd or a difficult object.
    """
    out = np.zeros((*scene.classes.shape, len(IOU_THRESHOLDS)), np.float32)
    if not len(truth_classes):
        return out
    same = scene.classes[:, :, None] == np.where(truth_classes < 0, -2, truth_classes)
    overlap = geometry.iou(scene.boxes_xyxy, truth.boxes_xyxy)
    overlap[:, truth.crowd] = geometry.inside_fraction(
        scene.boxes_xyxy, truth.boxes_xyxy[truth.crowd]
    )
    overlap = overlap[:, None] * same
    ignored = truth.crowd | truth.difficult
    counted = overlap * ~ignored
    target, reach = counted.argmax(axis=2), counted.max(axis=2)[..., None] >= IOU_THRESHOLDS

    rows, levels = np.nonzero(reach[:, 0])
    owner = np.full((len(truth_classes), len(IOU_THRESHOLDS)), len(scene))
    np.minimum.at(owner, (target[rows, 0], levels), rows)
    owners = owner[target]
    out[:] = reach & (np.append(scene.scores[:, 0], -1)[owners] < scene.scores[..., None])
    out[:, 0] = reach[:, 0] & (owners[:, 0] == np.arange(len(scene))[:, None])
    out[((overlap * ignored).max(axis=2) >= 0.5) & (out[..., 0] == 0)] = np.nan
    return out
