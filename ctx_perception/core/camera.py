"""A camera's image size and pinhole model, as a CameraInfo gives them."""

from dataclasses import dataclass
from math import inf, isfinite
from typing import Any


@dataclass(frozen=True)
class Intrinsics:
    """Focal lengths and principal point, in the pixels of an image of `size_wh`."""

    fx: float
    fy: float
    cx: float
    cy: float
    size_wh: tuple[int, int]


@dataclass(frozen=True)
class Camera:
    """`size_wh` is None where the driver gives none, and `intrinsics` if it is not calibrated."""

    frame_id: str
    size_wh: tuple[int, int] | None
    intrinsics: Intrinsics | None

    @classmethod
    def from_info(cls, info: Any) -> "Camera":
        """Read a sensor_msgs/CameraInfo, applying its region of interest and binning."""
        frame_id, roi = info.header.frame_id, info.roi
        bin_x, bin_y = info.binning_x or 1, info.binning_y or 1
        size_wh = (roi.width or info.width) // bin_x, (roi.height or info.height) // bin_y
        if not all(size_wh):
            return cls(frame_id, None, None)
        fx, _, cx, _, fy, cy = map(float, info.k[:6])
        if not (0 < fx < inf and 0 < fy < inf and isfinite(cx + cy)):
            return cls(frame_id, size_wh, None)
        centre = (cx - roi.x_offset) / bin_x, (cy - roi.y_offset) / bin_y
        return cls(frame_id, size_wh, Intrinsics(fx / bin_x, fy / bin_y, *centre, size_wh))
