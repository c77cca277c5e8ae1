"""Tracks in the world: which a view may show, and what a sighting does to their points."""

import numpy as np

from ctx_perception.core.view import View, transform
from ctx_perception.tracking import points
from ctx_perception.tracking.association import Pairs
from ctx_perception.tracking.points import FAR_M, Projection
from ctx_perception.tracking.prediction import GONE_FRACTION
from ctx_perception.tracking.sightings import Sightings
from ctx_perception.tracking.surfaces import SAMPLES, Surfaces, lattice_points
from ctx_perception.tracking.tracks import Clouds, Tracks

MAX_IN_VIEW = 300
RANGE_FACTOR, RANGE_MARGIN_M = 2.0, 1.0  # beyond the farthest sighting, a track is not looked for
TRAVEL_HALF_LIFE_S = 1.0
# The travel that makes a thing a mover: fixed, and as fractions of its width and its distance.
MOVING_M, MOVING_SIZE, MOVING_DISTANCE = 0.3, 0.2, 0.03
MOVING_FOR_S = 3.0
MAX_SPEED_M_S = 4.0  # a faster step is the depth of something else
COUNTED_SPEED_M_S = 1.5  # so that one jump to an occluder's depth makes no mover
STEADY_SUPPORT = 0.3  # with less of its box at one depth, a distance jumps between surfaces
MERGE_FIT, MERGE_AFTER_S = 0.2, 0.29
NUDGE_M = 0.4
MIN_CARVING_WEIGHT = 0.1


def in_view(store: Tracks, view: View) -> np.ndarray:
    """Return the rows of the tracks whose points may lie in the image, the nearest first."""
    assert view.pose is not None
    local = (store.centre - view.pose[:3, 3].astype(np.float32)) @ view.pose[:3, :3].astype(
        np.float32
    )
    z = local[:, 2]
    reach = np.where(store.placed, store.range_m * RANGE_FACTOR + RANGE_MARGIN_M, 2 * FAR_M)
    rows = np.flatnonzero(store.anchored & (z > -store.radius_m) & (z < reach))
    radius, z = store.radius_m[rows], z[rows]
    slopes = np.maximum(view.matrix[:2, 2], view.size[:, 0] - view.matrix[:2, 2]) / view.focal[:, 0]
    rows_z = (np.abs(local[rows, :2]) < slopes * z[:, None] + 1.5 * radius[:, None]).all(axis=1)
    rows, z = rows[rows_z], z[rows_z]
    return rows[np.argsort(z)[:MAX_IN_VIEW]] if len(rows) > MAX_IN_VIEW else rows


def observe(
    seen: Tracks, clouds: Clouds, sightings: Sightings, surfaces: Surfaces | None, view: View
) -> None:
    """Carve and extend the points of the tracks that a keyframe's sightings are of."""
    assert view.pose is not None
    boxes, measured = sightings.boxes_xyxy, sightings.distance_m > 0
    # A faint box on a well-known object is often only a part of it, or more than it.
    weight = np.clip(sightings.scores / (seen.usual + 1e-6), MIN_CARVING_WEIGHT, 1)
    shown = Projection.of(clouds, seen.placed, view)
    points.carve(clouds, shown.visible, points.in_boxes(shown.pixels, boxes) & ~shown.gone, weight)

    if surfaces:
        in_image = shown.body & view.contains(shown.pixels)
        still_there = 2 * (shown.there & shown.body).sum(axis=1) > in_image.sum(axis=1)
        _note_travel(seen, sightings, surfaces, still_there, view)
    fresh = np.where(measured, (seen.moving_s > 0) | ~seen.placed, ~seen.anchored)
    clouds.seen[fresh] = clouds.inside[fresh] = clouds.key[fresh] = 0
    seen.placed |= measured
    # Without depth, a box gives directions, unless its track already has a place.
    depth = np.full((len(boxes), SAMPLES), FAR_M, np.float32)
    usable, distance = ~seen.placed[:, None], np.where(measured, sightings.distance_m, FAR_M)
    if surfaces:
        depth[measured] = surfaces.depth_m[measured]
        usable = usable | surfaces.on_object
    local = lattice_points(boxes, depth, view)
    size = np.hypot(*((boxes[:, 2:] - boxes[:, :2]) / view.focal.T).T) * distance
    size = np.where(fresh, size, np.maximum(size, seen.radius_m))
    usable = np.broadcast_to(usable, depth.shape)
    points.add_points(clouds, transform(view.pose, local), usable, size, weight)
    clouds.body_size[:] = 0

    body = points.body_points(clouds)
    low, high = points.extent(clouds.points, body)
    seen.anchored[:] = body.any(axis=1)
    seen.placed &= seen.anchored
    seen.centre[:] = (low + high) / 2 * seen.anchored[:, None]
    seen.radius_m[:] = _length(high - low) / 2 * seen.anchored
    np.maximum(seen.range_m, sightings.distance_m, out=seen.range_m)
    seen.seen_from[:], seen.uncarved_s[:] = view.pose[:3, 3], 0


def note_empty_places(missed: Tracks, elapsed_s: float) -> None:
    """Count the time for which the depth image has seen past each missed object."""
    empty = missed.gone > GONE_FRACTION
    filled = (missed.there > 0.5) & ~empty
    missed.empty_s[:] = (missed.empty_s + empty * min(elapsed_s, 0.2)) * ~filled


def merge_twins(
    seen: Tracks, missed: Tracks, pairs: Pairs, frame_s: float, keyframe_s: float
) -> np.ndarray:
    """Merge each missed track into the one that keeps taking its sightings. Returns those rows.

    Args:
        pairs: Of the rows of `seen` and of `missed`.
        frame_s, keyframe_s: The time since the last frame, and since the last keyframe.
    """
    rows = np.flatnonzero(missed.anchored & (missed.moving_s <= 0))
    if not len(rows) or not len(seen):
        return rows[:0]
    fit = np.zeros((len(seen), len(missed)), np.float32)
    fit[pairs.sightings, pairs.tracks] = pairs.fit
    # Its place is empty, and a new track of its class is close by: a nudge, or a drifting pose.
    if len(empty := rows[missed.empty_s[rows] > 0]):
        vacant = missed[empty]
        distance = np.linalg.norm(seen.centre[:, None] - vacant.centre, axis=2)
        newer = seen.hits[:, None] * frame_s <= vacant.unseen_s
        same = newer & (seen.label[:, None] == vacant.label) & (distance < NUDGE_M)
        fit[:, empty] = np.where(same, 2 - distance, fit[:, empty])
    rows = rows[fit.max(axis=0)[rows] > MERGE_FIT]
    rivals = fit[:, rows].argmax(axis=0)
    same = missed.twin[rows] == seen.number[rivals]
    missed.twin_s[rows] = missed.twin_s[rows] * same + min(keyframe_s, 0.15)
    missed.twin[rows] = seen.number[rivals]
    due = (missed.twin_s[rows] > MERGE_AFTER_S) & (seen.moving_s[rivals] <= 0)
    for gone, stays in zip(rows[due].tolist(), rivals[due].tolist(), strict=True):
        # The id that users have seen the most of lives on.
        if missed.hits[gone] * missed.usual[gone] > seen.hits[stays] * seen.usual[stays]:
            for ours, theirs in ((seen.number, missed.number), (seen.confirmed, missed.confirmed)):
                ours[stays], theirs[gone] = theirs[gone], ours[stays]
        seen.hits[stays] += missed.hits[gone]
        seen.views[stays] = max(seen.views[stays], missed.views[gone])
    return rows[due]


def carry(store: Tracks, clouds: Clouds, jump: np.ndarray) -> None:
    """Move everything by a (4, 4) transform, after the world's origin has jumped."""
    clouds.points[:] = transform(jump, clouds.points)
    clouds.body_size[:] = 0
    for column in (store.centre, store.seen_from, store.last_point):
        column[:] = transform(jump, column.T).T


def _note_travel(
    seen: Tracks, sightings: Sightings, surfaces: Surfaces, still_there: np.ndarray, view: View
) -> None:
    """Follow each sighting's middle through the world, to tell which things move."""
    assert view.pose is not None
    distance, since = sightings.distance_m, seen.uncarved_s
    middle = (sightings.boxes_xyxy[:, :2] + sightings.boxes_xyxy[:, 2:]).T / 2
    point, measured = transform(view.pose, view.unproject(middle, distance)).T, distance > 0
    step = point - seen.last_point
    speed = _length(step) / (since + 1e-3)
    step *= (COUNTED_SPEED_M_S / np.maximum(speed, COUNTED_SPEED_M_S))[:, None]
    counts = measured & seen.placed & (since < 1) & (speed < MAX_SPEED_M_S)
    counts &= surfaces.support > STEADY_SUPPORT
    # The middle of a box that the image's edge cuts slides over its object as the camera turns.
    sliding, fade = surfaces.truncated & still_there, np.exp2(-since / TRAVEL_HALF_LIFE_S)
    seen.travel[:] = seen.travel * fade[:, None] + step * (counts & ~sliding)[:, None]
    # Seen from another side, a still object shows another middle.
    turn = _length(seen.seen_from - view.pose[:3, 3]) / np.maximum(distance, 0.1)
    seen.slack_m[:] = seen.slack_m * fade + seen.radius_m * turn * counts
    seen.last_point[measured] = point[measured]
    jitter = MOVING_SIZE * surfaces.size_m.min(axis=1) + MOVING_DISTANCE * distance
    moving = measured & (_length(seen.travel) > MOVING_M + jitter + seen.slack_m)
    seen.moving_s[:] = np.where(moving, MOVING_FOR_S, seen.moving_s - since)


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(vectors).sum(axis=1))
