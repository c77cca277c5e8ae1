"""Noticing labels that are still the detector's own boxes, as `frames` drafts them."""

from collections.abc import Callable, Sequence

import numpy as np

from ctx_perception.core.detections import Detections
from ctx_perception.core.geometry import areas
from ctx_perception.core.labels import canonical
from ctx_perception.formats.image_list import Id
from ctx_perception.formats.labels import Labels

DRAFT_NOTE = (
    "The labels in {} are exactly the detector's most confident boxes. If they are an "
    "uncorrected draft, the detector is being compared with itself."
)
_ROUNDING_PIXELS = 0.05


def is_draft(
    keys: Sequence[Id],
    detections: Sequence[Detections],
    labels: Labels,
    name_of: Callable[[str], str] = str,
) -> bool:
    """Whether the frames' objects are their boxes above some score, with nothing changed."""
    lowest_taken, highest_left = np.inf, -np.inf
    for key, boxes in zip(keys, detections, strict=True):
        if (image := labels.images.find(key)) is None:
            continue
        truth = labels.truths[image.id]
        corners = boxes.boxes_xyxy.clip(0, (image.size_wh or (np.inf, np.inf)) * 2)
        names = np.array([canonical(name_of(label)) for label in boxes.best_labels], object)
        left = np.where(areas(corners) > 0, boxes.best_scores, -np.inf)
        for box, label in zip(truth.boxes_xyxy, truth.labels, strict=True):
            same = np.abs(corners - box).max(axis=1) <= _ROUNDING_PIXELS
            scores = np.where(same & (names == canonical(label)), left, -np.inf)
            if scores.max(initial=-np.inf) == -np.inf:
                return False
            lowest_taken, left[scores.argmax()] = min(lowest_taken, scores.max()), -np.inf
        highest_left = max(highest_left, left.max(initial=-np.inf))
    return bool(highest_left < lowest_taken < np.inf)
