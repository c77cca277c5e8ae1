"""A short recording with depth and poses, as the demo plays it."""

from dataclasses import dataclass

import numpy as np

from ctx_perception.core.camera import Intrinsics

WORLD = "odom"
PERIOD_NS = 200_000_000
STANDING_FRAMES = 5


@dataclass(frozen=True)
class Shot:
    """What an RGB-D camera gives. The fields are as in `Frame`, and depth is in metres."""

    rgb: np.ndarray
    depth: np.ndarray
    intrinsics: Intrinsics
    pose: np.ndarray


@dataclass(frozen=True)
class Clip:
    """`titles` are those of its last shots, which are drawn."""

    name: str
    shots: list[Shot]
    titles: tuple[str, ...]


def looking_down(pitch_rad: float, position: tuple[float, float, float]) -> np.ndarray:
    """Return the pose of a camera that faces along x."""
    (x, y, z), sin, cos = position, np.sin(pitch_rad), np.cos(pitch_rad)
    return np.array([[0, -sin, cos, x], [-1, 0, 0, y], [0, -cos, -sin, z], [0, 0, 0, 1]])
