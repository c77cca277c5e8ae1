"""Tells from a stream of boxes that they lie in a network's pixels and not in the camera's.

Single frames of such boxes often fit the image, and their depth would be read in the wrong place.
"""

import numpy as np

MIN_BOXES = 4  # different ones, that must show it
MAX_CAMERAS = 64
_OUTSIDE = 1.05  # of the image's side
_EDGE_PX, _CELL_PX = 0.75, 24


class _Signs:
    def __init__(self) -> None:
        self.outside: set[tuple[float, ...]] = set()
        self.right = 0.0
        self.at_right: set[tuple[float, ...]] = set()


class BoxPixels:
    def __init__(self) -> None:
        self._cameras: dict[tuple[str, tuple[int, int]], _Signs] = {}

    def are_foreign(self, boxes_xyxy: np.ndarray, camera: str, size_wh: tuple[int, int]) -> bool:
        """Return whether the boxes' centres leave the image, or a network's edge cuts them.

        Such an edge lies at a multiple of 32 pixels, well inside the image, and none passes it.
        """
        if len(self._cameras) >= MAX_CAMERAS:
            self._cameras.clear()
        signs = self._cameras.setdefault((camera, size_wh), _Signs())
        if len(boxes_xyxy) and len(signs.outside) < MIN_BOXES:
            _, _, right, bottom = boxes_xyxy.max(axis=0).tolist()
            if right > size_wh[0] * _OUTSIDE or bottom > size_wh[1] * _OUTSIDE:
                middles = (boxes_xyxy[:, :2] + boxes_xyxy[:, 2:]) / 2
                outside = (middles > np.multiply(size_wh, _OUTSIDE)).any(axis=1)
                signs.outside |= _cells(boxes_xyxy[outside])
            if right > signs.right + _EDGE_PX:
                signs.right, signs.at_right = right, set()
            on_grid = (signs.right + _EDGE_PX) % 32 < 2 * _EDGE_PX
            is_edge = on_grid and signs.right < 0.9 * size_wh[0]
            if is_edge and len(signs.at_right) < MIN_BOXES:
                signs.at_right |= _cells(boxes_xyxy[boxes_xyxy[:, 2] > signs.right - _EDGE_PX])
        return max(len(signs.outside), len(signs.at_right)) >= MIN_BOXES


def _cells(boxes_xyxy: np.ndarray) -> set[tuple[float, ...]]:
    return set(map(tuple, (boxes_xyxy // _CELL_PX).tolist()))
