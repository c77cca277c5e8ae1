"""The annotated image: what context kept, relabelled and removed, and why."""

from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np
from numpy.typing import ArrayLike

from ctx_perception.core.scene_graph import SceneGraph
from ctx_perception.drawing.scene import LINK_COLOUR, MIN_REMOVED_SCORE, Colour, select

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_MAX_CAPTIONS = 100  # more would only hide the image


class _Canvas:
    """A copy of an image. Strokes and letters grow with it, and captions never overlap."""

    def __init__(self, rgb: np.ndarray) -> None:
        self.rgb = np.array(rgb, order="C")
        self._height, self._width = rgb.shape[:2]
        unit = max(np.hypot(self._width, self._height) / 800, 0.8)  # 1 at 640 x 480
        self.stroke = round(2 * unit)
        self._font = (_FONT, 0.45 * unit, max(1, round(0.8 * unit)))
        self._margin = round(3 * unit)
        self._taken: list[tuple[int, int, int, int]] = []

    def corners(self, box_xyxy: ArrayLike) -> list[int]:
        limits = (self._width - 1, self._height - 1) * 2
        return np.clip(np.rint(box_xyxy), 0, limits).astype(int).tolist()

    def box(self, box_xyxy: ArrayLike, colour: Colour, faint: bool = False) -> None:
        x1, y1, x2, y2 = self.corners(box_xyxy)
        cv2.rectangle(self.rgb, (x1, y1), (x2, y2), colour, self.stroke // (2 if faint else 1))

    def arrow(self, start: Sequence[int], end: Sequence[int]) -> None:
        tip = min(0.5, 5 * self.stroke / max(np.hypot(end[0] - start[0], end[1] - start[1]), 1))
        thin = self.stroke // 2
        for colour, stroke in (((0, 0, 0), thin + 2), (LINK_COLOUR, thin)):
            cv2.arrowedLine(self.rgb, start, end, colour, stroke, cv2.LINE_AA, tipLength=tip)

    def caption(self, text: str, box_xyxy: ArrayLike, colour: Colour) -> None:
        """Write at the first free place by a corner; where none is free, not at all."""
        if not text or len(self._taken) >= _MAX_CAPTIONS:
            return
        text = text.encode(errors="replace").decode()  # a stray byte in a name crashes OpenCV
        (width, ascent), descent = cv2.getTextSize(text, *self._font)
        width, height = width + 2 * self._margin, ascent + descent + self._margin
        x1, y1, x2, y2 = self.corners(box_xyxy)
        for x, y in product((x1, x2 - width), (y1 - height, y1, y1 + height, y2, y2 - height)):
            x, y = max(0, min(x, self._width - width)), max(0, min(y, self._height - height))
            right, bottom = x + width, y + height
            if any(x < r and a < right and y < b and t < bottom for a, t, r, b in self._taken):
                continue
            self._taken.append((x, y, right, bottom))
            cv2.rectangle(self.rgb, (x, y), (right - 1, bottom - 1), colour, cv2.FILLED)
            ink = (0, 0, 0) if np.dot(colour, (0.3, 0.59, 0.11)) > 128 else (255, 255, 255)
            font, scale, weight = self._font
            origin = (x + self._margin, y + ascent + self._margin)
            cv2.putText(self.rgb, text, origin, font, scale, ink, weight, cv2.LINE_AA)
            return


def draw_boxes(
    rgb: np.ndarray, boxes_xyxy: ArrayLike, captions: Sequence[str], colours: Sequence[Colour]
) -> np.ndarray:
    """Return a copy of the image with captioned boxes. Earlier captions get the better places."""
    canvas = _Canvas(rgb)
    boxes = np.reshape(boxes_xyxy, (-1, 4))
    for box, colour in zip(boxes, colours, strict=True):
        canvas.box(box, colour)
    for box, caption, colour in zip(boxes, captions, colours, strict=True):
        canvas.caption(caption, box, colour)
    return canvas.rgb


def annotate(
    rgb: np.ndarray, scene_graph: SceneGraph, min_removed_score: float = MIN_REMOVED_SCORE
) -> np.ndarray:
    """Return a copy of the image with the boxes and the strongest relations of its graph."""
    canvas = _Canvas(rgb)
    boxes, links = select(scene_graph, min_removed_score)
    for box in reversed(boxes):
        canvas.box(box.xyxy, box.colour, box.removed)
    for link in links:
        x1, y1, x2, y2 = canvas.corners((*link.start, *link.end))
        canvas.arrow((x1, y1), (x2, y2))
    for box in boxes:
        canvas.caption(box.caption, box.xyxy, box.colour)
    for link in links:
        canvas.caption(link.caption, link.middle * 2, LINK_COLOUR)
    return canvas.rgb
