"""A track's box in the image: a constant velocity on top of the camera's own motion."""

import numpy as np

from ctx_perception.core.view import View
from ctx_perception.tracking.points import FAR_M
from ctx_perception.tracking.sightings import Sightings
from ctx_perception.tracking.tracks import Tracks

BOX_HALF_LIFE_S = 0.07  # of the prediction's weight against a new box
VELOCITY_HALF_LIFE_S = 0.5  # of the old velocity's weight against a new one
# With a pose, most things stand still, and what is left of their motion is noise.
POSED_GAIN, DRAG_HALF_LIFE_S = 0.3, 0.2
_TO_CORNERS = np.array([0, 1, 0, 1])
# From a box's corners to the x and y of the middles of its left, right, top and bottom sides.
_TO_SIDES = np.array(
    [
        [[1, 0, 0, 0], [0, 0.5, 0, 0.5]],
        [[0, 0, 1, 0], [0, 0.5, 0, 0.5]],
        [[0.5, 0, 0.5, 0], [0, 1, 0, 0]],
        [[0.5, 0, 0.5, 0], [0, 0, 0, 1]],
    ],
    np.float32,
)


def move_with_camera(
    boxes_xyxy: np.ndarray, distance_m: np.ndarray, view: View, step: np.ndarray
) -> np.ndarray:
    """Return where still objects' boxes go when the camera takes a (4, 4) step in its own frame.

    Each is moved as the ellipse within it: by its corners, a box would grow whenever it rolls.
    """
    depth = np.where(distance_m > 0, distance_m, np.float32(FAR_M))
    sides, _ = view.project(view.unproject(_TO_SIDES @ boxes_xyxy.T, depth), step)
    centre, half = sides.sum(axis=0) / 4, np.hypot(sides[1] - sides[0], sides[3] - sides[2]) / 2
    moved = np.concatenate((centre - half, centre + half))
    return (moved * (np.abs(moved).max(axis=0) < 5 * max(view.intrinsics.size_wh))).T


def predict(tracks: Tracks, elapsed_s: float, view: View | None, step: np.ndarray | None) -> None:
    """Move the boxes on. `step` is the camera's, where it is known."""
    shift(tracks, tracks.velocity * elapsed_s)
    if view is None or step is None:
        return
    drag = 0.5 ** (elapsed_s / DRAG_HALF_LIFE_S)
    np.multiply(tracks.velocity, drag, out=tracks.velocity, where=tracks.moving_s[:, None] <= 0)
    boxes = np.concatenate((tracks.box_xyxy, tracks.projected_xyxy))
    distance = np.concatenate((tracks.distance_m, tracks.projected_m))
    moved = move_with_camera(boxes, distance, view, step)
    tracks.box_xyxy[:], tracks.projected_xyxy[:] = moved[: len(tracks)], moved[len(tracks) :]


def shift(tracks: Tracks, pixels: np.ndarray) -> None:
    """`pixels` is (2,), or (T, 2)."""
    tracks.box_xyxy += pixels.take(_TO_CORNERS, axis=-1)


def correct(seen: Tracks, sightings: Sightings, posed: bool) -> None:
    """Let each sighting's track take its box."""
    since, holds = seen.unseen_s + 1e-3, seen.holds[:, None]
    residual = (sightings.boxes_xyxy - seen.box_xyxy) * holds
    # A box much fainter than usual is often of a part of its object, or of two objects.
    trusted_s = since * np.minimum(sightings.scores / (seen.usual + 1e-6), 1) ** 2
    gain = 1 - np.exp2(trusted_s * (-1 / VELOCITY_HALF_LIFE_S))
    gain = np.maximum(gain, np.minimum(2 / seen.hits, 1)) / np.maximum(since, 1 / 60)
    if posed:
        gain[seen.moving_s <= 0] *= POSED_GAIN
    moved = (residual[:, :2] + residual[:, 2:]) / 2
    seen.velocity[:] = seen.velocity * holds + moved * gain[:, None]
    lag = np.exp2(trusted_s * (-1 / BOX_HALF_LIFE_S)) * (seen.hits > 2)
    seen.box_xyxy[:] = sightings.boxes_xyxy - residual * lag[:, None]
