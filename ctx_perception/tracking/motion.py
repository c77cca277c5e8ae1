"""A track's box in the image: a constant velocity on top of the camera's own motion."""

import numpy as np

from ctx_perception.core.view import View
from ctx_perception.tracking.prediction import move_with_camera
from ctx_perception.tracking.sightings import Sightings
from ctx_perception.tracking.tracks import Tracks

BOX_HALF_LIFE_S = 0.07  # of the prediction's weight against a new box
VELOCITY_HALF_LIFE_S = 0.5  # of the old velocity's weight against a new one
# With a pose, most things stand still, and what is left of their motion is noise.
POSED_GAIN, DRAG_HALF_LIFE_S = 0.3, 0.2
_TO_CORNERS = np.array([[1, 0, 1, 0], [0, 1, 0, 1]], np.float32)


def predict(tracks: Tracks, elapsed_s: float, view: View | None, step: np.ndarray | None) -> None:
    """Move the boxes on. `step` is the camera's, where it is known."""
    tracks.box_xyxy += tracks.velocity @ (_TO_CORNERS * elapsed_s)
    if view is None or step is None:
        return
    drag = 0.5 ** (elapsed_s / DRAG_HALF_LIFE_S)
    tracks.velocity *= np.where(tracks.moving_s > 0, 1, drag)[:, None]
    tracks.box_xyxy[:] = move_with_camera(tracks.box_xyxy, tracks.distance_m, view, step)


def shift(tracks: Tracks, pixels: np.ndarray) -> None:
    tracks.box_xyxy += pixels @ _TO_CORNERS


def correct(
    tracks: Tracks, rows: np.ndarray, sightings: Sightings, predicted: np.ndarray, posed: bool
) -> None:
    """Take the boxes of the tracks at `rows`. `predicted` marks those whose own box still held."""
    since, hits = tracks.unseen_s[rows, None] + 1e-3, tracks.hits[rows, None]
    residual = (sightings.boxes_xyxy - tracks.box_xyxy[rows]) * predicted[:, None]
    # A box much fainter than usual is often of a part of its object, or of two objects.
    usual = tracks.slow[rows].max(axis=1) + 1e-6
    trusted_s = since * np.minimum(sightings.scores / usual, 1)[:, None] ** 2
    gain = np.maximum(1 - np.exp2(trusted_s * (-1 / VELOCITY_HALF_LIFE_S)), np.minimum(2 / hits, 1))
    if posed:
        gain *= np.where(tracks.moving_s[rows, None] > 0, 1, POSED_GAIN)
    moved = residual @ _TO_CORNERS.T / 2
    velocity = tracks.velocity[rows] + moved * gain / np.maximum(since, 1 / 60)
    tracks.velocity[rows] = velocity * predicted[:, None]
    lag = residual * np.exp2(trusted_s * (-1 / BOX_HALF_LIFE_S))
    tracks.box_xyxy[rows] = sightings.boxes_xyxy - lag * (hits > 2)
