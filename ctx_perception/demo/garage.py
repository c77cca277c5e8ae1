"""A garage seen from two places, with real depth: scikit-image's stereo pair from Middlebury."""

from dataclasses import dataclass

import numpy as np
from skimage import data

from ctx_perception.core.camera import Intrinsics

WORLD = "odom"
PERIOD_NS = 200_000_000
_STANDING_FRAMES = 5
# The calibration that `skimage.data.stereo_motorcycle` documents.
_FOCAL_PX, _CX, _CY = 994.978, 311.193, 254.877
_CX_SHIFT_PX, _BASELINE_M = 31.086, 0.193001  # from the left camera to the right
# From a plane fitted to the depth of the floor, in the lowest 60 rows.
_HEIGHT_M, _PITCH_RAD = 1.046, 0.246


@dataclass(frozen=True)
class Shot:
    """What an RGB-D camera gives. The fields are as in `Frame`, and depth is in metres."""

    rgb: np.ndarray
    depth: np.ndarray
    intrinsics: Intrinsics
    pose: np.ndarray


def garage_shots() -> list[Shot]:
    """Return the frames of a camera that stands at the left view, then steps to the right one.

    The world's origin is on the floor, under the left view.
    """
    left, right, disparity = data.stereo_motorcycle()
    rows, columns = np.nonzero(np.isfinite(disparity))
    shifts = disparity[rows, columns]
    distances = _FOCAL_PX * _BASELINE_M / (shifts + _CX_SHIFT_PX)
    shots = []
    for side, rgb in enumerate((left, right)):
        # Only the left view's depth was measured. Each of its points also has a pixel on the right.
        moved = np.rint(columns - side * shifts).astype(int)
        seen = moved >= 0
        depth = np.full(disparity.shape, np.nan, np.float32)
        np.fmin.at(depth, (rows[seen], moved[seen]), distances[seen])
        centre = _CX + side * _CX_SHIFT_PX, _CY
        intrinsics = Intrinsics(_FOCAL_PX, _FOCAL_PX, *centre, (rgb.shape[1], rgb.shape[0]))
        shots.append(Shot(rgb, depth, intrinsics, _pose(side * _BASELINE_M)))
    return [shots[0]] * _STANDING_FRAMES + [shots[1]]


def _pose(rightwards_m: float) -> np.ndarray:
    sin, cos = np.sin(_PITCH_RAD), np.cos(_PITCH_RAD)
    return np.array(
        [[0, -sin, cos, 0], [-1, 0, 0, -rightwards_m], [0, -cos, -sin, _HEIGHT_M], [0, 0, 0, 1]]
    )
