"""An image to draw on, which finds each caption a place where it hides nothing."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike

from ctx_perception.core.geometry import areas, inside_fraction
from ctx_perception.drawing.scene import LINK_COLOUR, Colour

BLACK, WHITE = (0, 0, 0), (255, 255, 255)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_MAX_CAPTIONS = 100  # more would only hide the image
_CROWDED = 0.1  # of the image under captions; further ones get one line
_MAX_HIDDEN = 0.15  # of a box's area, by one caption


class Canvas:
    """A copy of an image. Strokes and letters grow with it. Draw boxes before their captions."""

    def __init__(self, rgb: np.ndarray) -> None:
        self.rgb = np.array(rgb, order="C")
        self._size_wh = np.array(rgb.shape[1::-1])
        unit = max(np.hypot(*self._size_wh) / 800, 0.8)  # 1 at 640 x 480
        self._stroke = round(2 * unit)
        self._font = (_FONT, 0.45 * unit, max(1, round(0.8 * unit)))
        self._margin = round(3 * unit)
        (_, self._ascent), descent = cv2.getTextSize("Ag", *self._font)
        self._line_height = self._ascent + descent
        self._objects = self._captions = np.zeros((0, 4), int)

    def box(self, box_xyxy: ArrayLike, colour: Colour, faint: bool = False) -> None:
        """Draw a box. Captions keep off it, unless it is faint."""
        corners = self._pixels(box_xyxy)
        cv2.rectangle(self.rgb, *corners.tolist(), colour, self._stroke // (2 if faint else 1))
        if not faint:
            self.keep_clear(corners)

    def keep_clear(self, box_xyxy: ArrayLike) -> None:
        self._objects = np.vstack([self._objects, self._pixels(box_xyxy).ravel()])

    def arrow(self, start: ArrayLike, end: ArrayLike) -> None:
        ends = self._pixels(np.array([start, end]))
        tip = min(0.5, 5 * self._stroke / max(np.hypot(*(ends[1] - ends[0])), 1))
        thin = self._stroke // 2
        for colour, stroke in ((BLACK, thin + 2), (LINK_COLOUR, thin)):
            cv2.arrowedLine(self.rgb, *ends.tolist(), colour, stroke, cv2.LINE_AA, tipLength=tip)

    def line(self, start: ArrayLike, end: ArrayLike, colour: Colour, bold: bool = False) -> None:
        """Draw a line, which may leave the image."""
        ends = np.rint(np.clip(np.array([start, end]), -(2**15), 2**15)).astype(int).tolist()
        cv2.line(self.rgb, *ends, colour, self._stroke // (1 if bold else 2), cv2.LINE_AA)

    def caption(self, lines: Sequence[str], box_xyxy: ArrayLike, colour: Colour) -> None:
        """Write by a box. Where there is no room, the last lines are left out, or all of them."""
        # A stray byte in a name crashes OpenCV.
        lines = [line.encode(errors="replace").decode() for line in lines if line]
        if areas(self._captions).sum() > _CROWDED * self._size_wh.prod():
            del lines[1:]
        corners = self._pixels(box_xyxy)
        while lines and len(self._captions) < _MAX_CAPTIONS:
            width = max(cv2.getTextSize(line, *self._font)[0][0] for line in lines)
            size_wh = width + 2 * self._margin, len(lines) * self._line_height + self._margin
            if (place := self._free_place(corners, size_wh)) is not None:
                self._write(lines, place, corners, colour)
                return
            lines.pop()

    def _pixels(self, points: ArrayLike) -> np.ndarray:
        return np.clip(np.rint(points).reshape(-1, 2), 0, self._size_wh - 1).astype(int)

    def _free_place(self, corners: np.ndarray, size_wh: tuple[int, int]) -> np.ndarray | None:
        """Return the first place that covers no caption and no more than a sliver of any object."""
        ((x1, y1), (x2, y2)), (width, height) = corners.tolist(), size_wh
        ends, sides = (x1, x2 - width), (x2, x1 - width)
        origins = [(x, y) for y in (y1 - height, y1, y2, y2 - height) for x in ends]
        origins += [(x, y) for y in (y1, y1 - height, y2) for x in sides]
        origins += [(x, y) for y in (y1 + height, y1 - 2 * height, y2 + height) for x in ends]
        low = np.maximum(np.minimum(origins, self._size_wh - size_wh), 0)
        places = np.hstack([low, low + size_wh])
        free = (inside_fraction(self._objects, places) <= _MAX_HIDDEN).all(axis=0)
        free &= ~inside_fraction(self._captions, places).any(axis=0)
        return places[free.argmax()] if free.any() else None

    def _write(
        self, lines: Sequence[str], place: np.ndarray, corners: np.ndarray, colour: Colour
    ) -> None:
        self._captions = np.vstack([self._captions, place])
        nearest = corners.mean(axis=0).clip(place[:2], place[2:])
        self.line(nearest, nearest.clip(*corners), colour)  # seen only if the two are apart
        x, y, right, bottom = place.tolist()
        cv2.rectangle(self.rgb, (x, y), (right - 1, bottom - 1), colour, cv2.FILLED)
        ink = BLACK if np.dot(colour, (0.3, 0.59, 0.11)) > 128 else WHITE
        font, scale, weight = self._font
        for row, line in enumerate(lines):
            origin = x + self._margin, y + self._margin + self._ascent + row * self._line_height
            cv2.putText(self.rgb, line, origin, font, scale, ink, weight, cv2.LINE_AA)
