"""Each camera's clock and motion from frame to frame."""

from dataclasses import dataclass, field

import numpy as np

from ctx_perception.core import geometry
from ctx_perception.core.view import View, inverse, separation
from ctx_perception.tracking.given_ids import GivenIds
from ctx_perception.tracking.motion import move_with_camera
from ctx_perception.tracking.opinions import Past
from ctx_perception.tracking.sightings import Sightings

USUAL_STEP_S = 1 / 15  # for stamps that do not advance
CONTINUITY_GAIN = 0.6
UNRELATED, RELATED = 0.25, 0.5  # continuity at which history counts not at all, and fully
ABRUPT_M, ABRUPT_RAD = 0.15, 0.15  # by which a step differs from the one before


@dataclass
class Stream:
    """Attributes:
    number: Stands for the camera in its tracks.
    pose, step: The last frame's pose, and the camera's step to it, in its own frame.
    sightings: The last frame's.
    continuity: How much of recent frames continued a track: near 0 across unrelated images.
    """

    number: int
    stamp_ns: int
    pose: np.ndarray | None = None
    step: np.ndarray = field(default_factory=lambda: np.eye(4))
    sightings: Sightings | None = None
    continuity: float = 0.0
    past: Past = field(default_factory=Past)
    ids: GivenIds = field(default_factory=GivenIds)

    def advance(self, stamp_ns: int) -> float:
        """Return the seconds since the last frame."""
        elapsed_s, self.stamp_ns = (stamp_ns - self.stamp_ns) / 1e9, stamp_ns
        return max(elapsed_s, 1e-3) if elapsed_s else USUAL_STEP_S

    def step_to(self, view: View | None, sightings: Sightings) -> np.ndarray | None:
        """Move on to a frame. Returns the camera's step, if both frames have a pose."""
        last, self.pose, self.sightings = self.pose, view.pose if view else None, sightings
        if last is None or self.pose is None:
            return None
        self.step = inverse(last) @ self.pose
        return self.step

    def trust(self, continuity: float, posed: bool) -> float:
        """Take a frame's continuity, and return how far history counts in it, from 0 to 1."""
        self.continuity += (continuity - self.continuity) * CONTINUITY_GAIN
        if posed:
            return float(self.continuity > 0)
        level = min(continuity, self.continuity)
        return min(max((level - UNRELATED) / (RELATED - UNRELATED), 0.0), 1.0)

    def pose_jump(self, view: View, sightings: Sightings) -> np.ndarray | None:
        """Return the transform of the world, if the pose has jumped and the camera has not.

        Odometry that is reset looks like a sudden turn, but then the boxes stay where they were.
        """
        if self.pose is None or view.pose is None or not self.sightings or not sightings:
            return None
        step = inverse(self.pose) @ view.pose
        metres, radians = separation(self.step, step)
        if metres < ABRUPT_M and radians < ABRUPT_RAD:
            return None
        last, stakes = self.sightings, sightings.scores**2
        same = sightings.classes[:, None] == last.classes

        def continuity(step: np.ndarray) -> float:
            moved = move_with_camera(last.boxes_xyxy, last.distance_m, view, step)
            overlap = (geometry.iou(sightings.boxes_xyxy, moved) * same).max(axis=1)
            return float(stakes @ overlap / (stakes.sum() + 1e-9))

        smooth = continuity(self.step)
        if smooth < 0.7 or continuity(step) > smooth - 0.3:
            return None
        return view.pose @ inverse(self.pose @ self.step)
