"""The stage that finds each box's object in the depth image, and weighs its size in metres."""

import numpy as np

from ctx_perception.core.odds import logit, sigmoid
from ctx_perception.core.view import View
from ctx_perception.refiner.boxes import Boxes, Stage
from ctx_perception.refiner.class_map import ClassMap
from ctx_perception.tracking.surfaces import Surfaces, find_surfaces

# Sizes are compared as natural logarithms, and the weights are in log-odds.
SPREAD = 0.45  # within a class's range, sizes this near either end start to count against a box
UNUSUAL_WEIGHT = 0.55  # on the square of that
TOO_LARGE_WEIGHT = 2.0  # on the excess: an object can be half hidden, but never look too large
MAX_PENALTY = 4.0


def locate(boxes: Boxes, view: View | None) -> Surfaces | None:
    if view is None or view.depth is None:
        return None
    return find_surfaces(boxes.raw.upright_xyxy, view)


def rescore_by_size(boxes: Boxes, surfaces: Surfaces | None, class_map: ClassMap) -> Boxes:
    """A class with no typical size, and a box with no depth, keep their scores."""
    if surfaces is None:
        return boxes
    size = np.log(surfaces.size_m.max(axis=1) + 1e-6)
    least, most = class_map.log_sizes[boxes.classes[:, 0]].T
    small = np.maximum(least + SPREAD - size, 0) * ~surfaces.truncated
    unusual = np.maximum(small, size - most + SPREAD)
    penalty = UNUSUAL_WEIGHT * unusual**2 + TOO_LARGE_WEIGHT * np.maximum(size - most, 0)
    penalty = np.minimum(penalty, MAX_PENALTY) * (surfaces.distance_m > 0)
    best = boxes.scores[:, 0]
    lowered = np.minimum(sigmoid(logit(best) - penalty), best)
    return boxes.with_best_scores(Stage.GEOMETRY, np.where(penalty > 0, lowered, best))
