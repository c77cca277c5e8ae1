"""A cup on a table, until the light goes out: scikit-image's coffee photo, with modelled depth."""

from dataclasses import replace

import numpy as np
from skimage import data

from ctx_perception.core.camera import Intrinsics
from ctx_perception.demo.clips import STANDING_FRAMES, Clip, Shot, looking_down

# A camera and a cup whose outline matches the photo's. The saucer and the spoon count as flat.
_CAMERA = Intrinsics(1300.0, 1300.0, 300.0, 200.0, (600, 400))
_POSITION, _PITCH_RAD = (0, 0, 0.43), 0.9
_CUP_XY, _CUP_HEIGHT_M, _FOOT_RADIUS_M, _RIM_RADIUS_M = (0.332, 0.004), 0.07, 0.03, 0.046
_DIMMING = 13


def table() -> Clip:
    """The world's origin is in the table's plane, under the camera."""
    pose = looking_down(_PITCH_RAD, _POSITION)
    lit = Shot(data.coffee(), _depth(pose), _CAMERA, pose)
    dark = replace(lit, rgb=lit.rgb // _DIMMING)
    return Clip("table", [lit] * STANDING_FRAMES + [dark], ("With depth", "The light goes out"))


def _depth(pose: np.ndarray) -> np.ndarray:
    """Draw the table, and then the cup as a stack of discs."""
    rows, columns = np.indices(_CAMERA.size_wh[::-1])
    pixels = np.dstack([columns, rows, np.ones_like(rows)])
    rays = pixels @ (pose[:3, :3] @ np.linalg.inv(_CAMERA.matrix)).T
    depth = -pose[2, 3] / rays[..., 2]
    for height, radius in np.linspace((0, _FOOT_RADIUS_M), (_CUP_HEIGHT_M, _RIM_RADIUS_M), 15):
        level = (height - pose[2, 3]) / rays[..., 2]
        away = pose[:2, 3] + rays[..., :2] * level[..., None] - _CUP_XY
        depth = np.where(np.linalg.norm(away, axis=2) < radius, level, depth)
    return depth.astype(np.float32)
