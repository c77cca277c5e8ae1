"""Which frames project and carve the objects' points.

The next few frames show almost the same, so they only move the projected boxes with the camera.
Where cameras take turns, every frame is a keyframe: a track holds one camera's projection.
"""

from typing import NamedTuple

import numpy as np

from ctx_perception.core.view import View, separation

# After any of these, the next keyframe is due.
PERIOD_S, MAX_TRAVEL_M, MAX_TURN_RAD = 0.125, 0.2, 0.15


class Keyframe(NamedTuple):
    camera: int
    stamp_ns: int
    pose: np.ndarray
    had_depth: bool

    @classmethod
    def of(cls, camera: int, stamp_ns: int, view: View) -> "Keyframe":
        assert view.pose is not None
        return cls(camera, stamp_ns, view.pose, view.depth is not None)

    def serves(self, camera: int, stamp_ns: int, view: View) -> bool:
        """Whether a later frame can do without its own look at the points."""
        assert view.pose is not None
        metres, radians = separation(self.pose, view.pose)
        return (
            camera == self.camera
            and 0 < stamp_ns - self.stamp_ns < PERIOD_S * 1e9
            and metres < MAX_TRAVEL_M
            and radians < MAX_TURN_RAD
            and (self.had_depth or view.depth is None)
        )
