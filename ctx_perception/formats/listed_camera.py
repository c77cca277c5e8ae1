"""The `intrinsics` and `pose` of an image list's entry. Faults are raised as ValueError."""

from typing import Any

import numpy as np

from ctx_perception.core.arrays import as_floats
from ctx_perception.core.camera import Intrinsics
from ctx_perception.core.view import is_rigid

_MAX_DISTANCE_M = 1e8  # earth-centred coordinates pass


def listed_intrinsics(values: Any, size_wh: tuple[int, int] | None) -> Intrinsics:
    numbers = as_floats(values)
    if numbers.shape != (4,) or not np.isfinite(numbers).all() or numbers[:2].min() <= 0:
        raise ValueError(
            "`intrinsics` must be the four numbers [fx, fy, cx, cy], with fx and fy above 0, not "
            f"{values!s:.80}"
        )
    if size_wh is None:
        raise ValueError("`intrinsics` need the `width` and `height` that they were measured at")
    fx, fy, cx, cy = numbers.tolist()
    if max(fx, fy, cx, cy) < 5 < min(size_wh):
        raise ValueError(f"`intrinsics` must be in pixels, not fractions of the image: {values}")
    return Intrinsics(fx, fy, cx, cy, size_wh)


def listed_pose(values: Any) -> np.ndarray | None:
    """Return (4, 4), or None for NaN and infinity, by which SLAM tools mark a lost camera."""
    pose = as_floats(values)
    if pose.shape != (4, 4):
        raise ValueError(f"`pose` must be four rows of four numbers, not {values!s:.80}")
    if not np.isfinite(pose).all():
        return None
    if np.abs(pose[3] - (0, 0, 0, 1)).max() > 1e-6:
        raise ValueError(
            f"the last row of `pose` must be [0, 0, 0, 1], not {pose[3].tolist()}; if it is "
            "listed column by column, transpose it"
        )
    if np.abs(pose).max() > _MAX_DISTANCE_M:
        raise ValueError(f"`pose` has a number over {_MAX_DISTANCE_M:g}; it must be in metres")
    pose[3] = 0, 0, 0, 1
    if not is_rigid(pose):
        raise ValueError("the upper left 3x3 of `pose` must be a rotation, with no scale or mirror")
    return pose
