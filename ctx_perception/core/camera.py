"""A camera's image size and pinhole model, as a CameraInfo gives them."""

import re
from dataclasses import dataclass
from math import inf, isfinite
from typing import Any

import numpy as np

MATRICES = ("auto", "K", "P")


@dataclass(frozen=True)
class Intrinsics:
    """Focal lengths and principal point, in the pixels of an image of `size_wh`."""

    fx: float
    fy: float
    cx: float
    cy: float
    size_wh: tuple[int, int]

    @property
    def matrix(self) -> np.ndarray:
        """(3, 3): K."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], float)


@dataclass(frozen=True)
class Camera:
    """`size_wh` is None where the driver gives none.

    Attributes:
        intrinsics: Those of its raw images (K). None if it is not calibrated.
        rectified: Those of its rectified images (P).
    """

    frame_id: str
    size_wh: tuple[int, int] | None
    intrinsics: Intrinsics | None
    rectified: Intrinsics | None = None

    @classmethod
    def from_info(cls, info: Any) -> "Camera":
        """Read a sensor_msgs/CameraInfo, applying its region of interest and binning."""
        frame_id, roi = info.header.frame_id, info.roi
        bin_x, bin_y = info.binning_x or 1, info.binning_y or 1
        size_wh = (roi.width or info.width) // bin_x, (roi.height or info.height) // bin_y
        if not all(size_wh):
            return cls(frame_id, None, None)

        def pinhole(fx: float, cx: float, fy: float, cy: float) -> Intrinsics | None:
            if not (0 < fx < inf and 0 < fy < inf and isfinite(cx + cy)):
                return None
            centre = (cx - roi.x_offset) / bin_x, (cy - roi.y_offset) / bin_y
            return Intrinsics(fx / bin_x, fy / bin_y, *centre, size_wh)

        raw = pinhole(*(float(info.k[index]) for index in (0, 2, 4, 5)))
        rectified = pinhole(*(float(info.p[index]) for index in (0, 2, 5, 6)))
        return cls(frame_id, size_wh, raw, raw and (rectified or raw))


def is_rectified(matrix: str, topics: list[str]) -> bool:
    """Whether boxes lie in rectified images. `auto` goes by the names of the camera's topics."""
    if matrix != "auto":
        return matrix == "P"
    return any(re.search("(?<![a-z])rect", name) for name in topics)
