"""The object map, as boxes in a camera's image and from above."""

from itertools import product
from math import floor, log10

import numpy as np

from ctx_perception.core.camera import Intrinsics
from ctx_perception.core.object_map import EDGES, ObjectMap
from ctx_perception.drawing.canvas import BLACK, Canvas
from ctx_perception.drawing.scene import MAP_COLOUR, short_id

_NEAREST_M = 0.05
_MARGIN, _MIN_SPAN_M = 0.15, 0.3
_GRID_COLOUR, _VIEW_COLOUR = (220, 220, 220), (130, 130, 130)


def draw_in_view(
    rgb: np.ndarray, object_map: ObjectMap, camera: Intrinsics, pose: np.ndarray
) -> np.ndarray:
    """Return a copy of the image with the edges of each object that is wholly in front of it."""
    canvas = Canvas(rgb)
    for item in object_map.objects:
        points = (item.corners() - pose[:3, 3]) @ pose[:3, :3]
        if points[:, 2].min() > _NEAREST_M:
            pixels = points[:, :2] / points[:, 2:] * (camera.fx, camera.fy) + (camera.cx, camera.cy)
            for start, end in EDGES:
                canvas.line(pixels[start], pixels[end], MAP_COLOUR, bold=True)
    return canvas.rgb


def draw_from_above(
    object_map: ObjectMap, camera: Intrinsics, pose: np.ndarray, size_wh: tuple[int, int]
) -> tuple[np.ndarray, float]:
    """Draw the objects and the field of view, x up and y left. Also returns the grid's metres."""
    outlines = [item.corners()[:, :2] for item in object_map.objects]
    spot = pose[:2, 3]
    everything = np.vstack([spot, *outlines])
    span_m = max(np.ptp(everything, axis=0).max(), _MIN_SPAN_M)
    low, high = everything.min(axis=0) - _MARGIN * span_m, everything.max(axis=0) + _MARGIN * span_m
    middle, scale = (low + high) / 2, np.divide(size_wh[::-1], high - low).min()
    reach_m, grid_m = max(size_wh) / scale, 10.0 ** floor(log10(span_m / 2))
    lines = int(reach_m / grid_m)

    def pixels(points_xy: np.ndarray) -> np.ndarray:
        return np.divide(size_wh, 2) - scale * (points_xy - middle)[..., ::-1]

    canvas = Canvas(np.full((*size_wh[::-1], 3), 250, np.uint8))
    for step, along in product(range(-lines, lines + 1), np.eye(2)):
        centre = ((middle / grid_m).round() + step * along[::-1]) * grid_m
        start, end = pixels(centre + np.outer((-reach_m, reach_m), along))
        canvas.line(start, end, _GRID_COLOUR)
    for column in (0, camera.size_wh[0]):
        ray = pose[:2, :3] @ ((column - camera.cx) / camera.fx, 0, 1)
        canvas.line(pixels(spot), pixels(spot + 2 * reach_m * ray), _VIEW_COLOUR)
    extents = []
    for outline in map(pixels, outlines):
        extents.append(np.hstack([outline.min(axis=0), outline.max(axis=0)]))
        canvas.keep_clear(extents[-1])
        for start, end in EDGES:
            canvas.line(outline[start], outline[end], MAP_COLOUR, bold=True)
    for item, extent in zip(object_map.objects, extents, strict=True):
        canvas.caption([f"{item.label} {short_id(item.id)}"], extent, MAP_COLOUR)
    canvas.caption(["camera"], np.tile(pixels(spot), 2), BLACK)
    return canvas.rgb, grid_m
