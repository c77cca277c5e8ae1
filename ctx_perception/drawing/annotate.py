"""The annotated image: what context kept, relabelled and removed, and why."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ctx_perception.core.scene_graph import SceneGraph
from ctx_perception.drawing.canvas import Canvas
from ctx_perception.drawing.scene import LINK_COLOUR, MIN_REMOVED_SCORE, Colour, select


def draw_boxes(
    rgb: np.ndarray, boxes_xyxy: ArrayLike, captions: Sequence[str], colours: Sequence[Colour]
) -> np.ndarray:
    """Return a copy of the image with captioned boxes. Earlier captions get the better places."""
    canvas = Canvas(rgb)
    boxes = np.reshape(boxes_xyxy, (-1, 4))
    for box, colour in zip(boxes, colours, strict=True):
        canvas.box(box, colour)
    for box, caption, colour in zip(boxes, captions, colours, strict=True):
        canvas.caption([caption], box, colour)
    return canvas.rgb


def annotate(
    rgb: np.ndarray, scene_graph: SceneGraph, min_removed_score: float = MIN_REMOVED_SCORE
) -> np.ndarray:
    """Return a copy of the image with the boxes and the strongest relations of its graph."""
    canvas = Canvas(rgb)
    boxes, links = select(scene_graph, min_removed_score)
    for box in reversed(boxes):
        canvas.box(box.xyxy, box.colour, box.removed)
    for link in links:
        canvas.arrow(link.start, link.end)
    for box in boxes:
        canvas.caption([box.caption, box.details, box.relation], box.xyxy, box.colour)
    for link in links:
        canvas.caption([link.caption], link.middle * 2, LINK_COLOUR)
    return canvas.rgb
