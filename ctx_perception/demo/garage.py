"""A garage seen from two places, with real depth: scikit-image's stereo pair from Middlebury."""

import numpy as np
from skimage import data

from ctx_perception.core.camera import Intrinsics
from ctx_perception.demo.clips import STANDING_FRAMES, Clip, Shot, looking_down

# The calibration that `skimage.data.stereo_motorcycle` documents.
_FOCAL_PX, _CX, _CY = 994.978, 311.193, 254.877
_CX_SHIFT_PX, _BASELINE_M = 31.086, 0.193001  # from the left camera to the right
# From a plane fitted to the depth of the floor, in the lowest 60 rows.
_HEIGHT_M, _PITCH_RAD = 1.046, 0.246


def garage() -> Clip:
    """The camera stands at the left view, then steps to the right one.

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
        pose = looking_down(_PITCH_RAD, (0, -side * _BASELINE_M, _HEIGHT_M))
        shots.append(Shot(rgb, depth, intrinsics, pose))
    title = "With measured depth, after a step to the right"
    return Clip("garage", [shots[0]] * STANDING_FRAMES + [shots[1]], (title,))
