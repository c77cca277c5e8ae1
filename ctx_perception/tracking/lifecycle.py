"""When a track is confirmed, how long it waits, and when it ends."""

import numpy as np

from ctx_perception.core import geometry
from ctx_perception.core.view import View
from ctx_perception.tracking.sightings import Sightings
from ctx_perception.tracking.tracks import Tracks

MIN_HITS = 3  # under this a track is tentative
TENTATIVE_AGE_S = 0.3  # that a tentative track waits
CONFIRM_SCORE, KEEP_SCORE = 0.3, 0.22  # of the object: to be confirmed, and to stay so
MIN_PRESENCE = 0.08
EMPTY_S = 0.5  # for which a place must be seen empty
DIRECTION_BASELINE_M = 1.0  # a bare direction holds until the camera has moved this far
FRESH_S = 0.3  # after this, a still object's points place it better than its last box
COAST_VISIBILITY, COAST_HALF_LIFE_S, COVERED_IOU = 0.3, 0.7, 0.5


def box_holds(tracks: Tracks, camera: int, max_age_s: float, posed: bool) -> np.ndarray:
    """Return (T,) bool: the track's last box, moved on, is worth looking for in this image."""
    holds = (tracks.camera == camera) & (tracks.unseen_s <= max_age_s)
    if posed:
        holds &= ~tracks.anchored | (tracks.unseen_s <= FRESH_S) | (tracks.moving_s > 0)
    return holds


def confirmed(tracks: Tracks, scale: float) -> np.ndarray:
    """`scale` is that of the detector's scores."""
    needed = np.where(tracks.confirmed, KEEP_SCORE * scale, CONFIRM_SCORE * scale)
    return (tracks.hits >= MIN_HITS) & (tracks.score >= needed)


def expired(tracks: Tracks, max_age_s: float, elapsed_s: float, view: View | None) -> np.ndarray:
    """Return (T,) bool: the tracks that time has ended. A still object with points outlives it."""
    tentative = tracks.hits < MIN_HITS
    late = tracks.unseen_s > np.where(tentative, max(TENTATIVE_AGE_S, 1.5 * elapsed_s), max_age_s)
    if not np.count_nonzero(late):
        return late
    waits = tracks.placed
    if view is not None and view.pose is not None:
        moved = np.square(tracks.seen_from - view.pose[:3, 3].astype(np.float32)).sum(axis=1)
        waits = waits | tracks.anchored & (moved < DIRECTION_BASELINE_M**2)
    return late & ~(waits & ~tentative & (tracks.moving_s <= 0))


def refuted(tracks: Tracks) -> np.ndarray:
    """Return (T,) bool: the tracks that have been looked for and are not there."""
    return (tracks.presence < MIN_PRESENCE) | (tracks.empty_s > EMPTY_S)


def coasting(
    tracks: Tracks, sightings: Sightings, coast_s: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows, boxes and scores of the missed objects that no sighting stands for."""
    boxes = tracks.expected_xyxy
    missed = tracks.confirmed & (tracks.unseen_s > 0) & (tracks.missed_s <= coast_s + 1e-4)
    shown = (tracks.visibility > COAST_VISIBILITY) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    rows = np.flatnonzero(missed & shown & (tracks.empty_s == 0))
    scores = tracks.score[rows] * np.exp2(-tracks.missed_s[rows] / COAST_HALF_LIFE_S)
    rivals = (tracks.label[rows, None] == sightings.classes) & (
        sightings.scores >= scores[:, None] / 2
    )
    covered = (rivals & (geometry.iou(boxes[rows], sightings.boxes_xyxy) >= COVERED_IOU)).any(
        axis=1
    )
    return rows[~covered], boxes[rows[~covered]], scores[~covered]
