"""Tracks in the world: which a view may show, and what a sighting does to their points."""

import numpy as np

from ctx_perception.core.view import View, transform
from ctx_perception.tracking import points
from ctx_perception.tracking.association import Links
from ctx_perception.tracking.points import FAR_M, Projection
from ctx_perception.tracking.prediction import GONE_FRACTION, Expectation
from ctx_perception.tracking.sightings import Sightings
from ctx_perception.tracking.surfaces import SAMPLES, Surfaces, sample_pixels
from ctx_perception.tracking.tracks import Clouds, Tracks

MAX_IN_VIEW = 300
RANGE_FACTOR, RANGE_MARGIN_M = 2.0, 1.0  # beyond the farthest sighting, a track is not looked for
TRAVEL_HALF_LIFE_S = 1.0
# The travel that makes a thing a mover: fixed, and as fractions of its width and its distance.
MOVING_M, MOVING_SIZE, MOVING_DISTANCE = 0.3, 0.2, 0.03
MOVING_FOR_S = 3.0
MAX_SPEED_M_S = 4.0  # a faster step is the depth of something else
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
    tracks: Tracks,
    clouds: Clouds,
    projection: Projection,
    rows: np.ndarray,
    sightings: Sightings,
    surfaces: Surfaces | None,
    view: View,
) -> None:
    """Carve and extend the points of the tracks at `rows` (S,), one for each sighting."""
    assert view.pose is not None
    boxes, measured = sightings.boxes_xyxy, sightings.distance_m > 0
    # A faint box on a well-known object is often only a part of it, or more than it.
    usual = tracks.slow[rows].max(axis=1)
    weight = np.clip(sightings.scores / (usual + 1e-6), MIN_CARVING_WEIGHT, 1).astype(np.float32)
    own, seen = clouds[rows], projection[rows]
    points.carve(own, seen.visible, points.in_boxes(seen.pixels, boxes) & ~seen.gone, weight)

    still_there = 2 * (seen.there & seen.body).sum(axis=1) > (
        seen.body & view.contains(seen.pixels)
    ).sum(axis=1)
    moving = _note_travel(tracks, rows, sightings, surfaces, still_there, view)
    placed = tracks.placed[rows]
    fresh = (measured & (moving | ~placed)) | ~(placed | measured) & (tracks.radius_m[rows] == 0)
    own.seen[fresh] = own.inside[fresh] = 0
    own.key[fresh] = 0
    tracks.placed[rows] = placed = placed | measured
    distance = np.where(measured, sightings.distance_m, FAR_M).astype(np.float32)
    if surfaces and measured.all():
        local, usable = surfaces.points, surfaces.on_object
    else:
        local = view.unproject(sample_pixels(boxes), distance[:, None].repeat(SAMPLES, 1))
        usable = ~placed[:, None].repeat(SAMPLES, 1)
        if surfaces:
            local[measured], usable[measured] = (
                surfaces.points[measured],
                surfaces.on_object[measured],
            )
    size = np.hypot(*((boxes[:, 2:] - boxes[:, :2]) / view.focal.T).T) * distance
    size = np.where(fresh, size, np.maximum(size, tracks.radius_m[rows]))
    points.add_points(own, transform(view.pose, local), usable, size, weight)
    own.body_size[:] = 0
    clouds.put(rows, own)

    body = points.body_points(own)
    low, high = points.extent(own.points, body)
    tracks.anchored[rows] = anchored = np.count_nonzero(body, axis=1) > 0
    tracks.placed[rows] = placed & anchored
    tracks.centre[rows] = (low + high) / 2 * anchored[:, None]
    tracks.radius_m[rows] = np.sqrt(np.square(high - low).sum(axis=1)) / 2 * anchored
    tracks.range_m[rows] = np.maximum(tracks.range_m[rows], sightings.distance_m)
    tracks.seen_from[rows] = view.pose[:3, 3]


def note_empty_places(tracks: Tracks, expected: Expectation, elapsed_s: float) -> None:
    """Count the time for which the depth image has seen past each missed object."""
    empty = (expected.gone > GONE_FRACTION) & (tracks.unseen_s > 0)
    filled = (expected.there > 0.5) & ~empty | (tracks.unseen_s == 0)
    tracks.empty_s[:] = (tracks.empty_s + empty * min(elapsed_s, 0.2)) * ~filled


def merge_twins(tracks: Tracks, links: Links, elapsed_s: float) -> np.ndarray:
    """Merge each missed track into the one that keeps taking its sightings. Returns those rows."""
    tracks.twin_s[links.tracks] = 0
    missed = np.flatnonzero(tracks.anchored & (tracks.unseen_s > 0) & (tracks.moving_s <= 0))
    if not len(missed) or not len(links.tracks):
        return missed[:0]
    fit = links.fit[links.sightings[:, None], missed]
    # Its place is empty, and a new track of its class is close by: a nudge, or a drifting pose.
    if (empty := tracks.empty_s[missed] > 0).any():
        seen, vacant = tracks[links.tracks], tracks[missed[empty]]
        distance = np.linalg.norm(seen.centre[:, None] - vacant.centre, axis=2)
        newer = seen.hits[:, None] * elapsed_s <= vacant.unseen_s
        same = newer & (seen.label[:, None] == vacant.label) & (distance < NUDGE_M)
        fit[:, empty] = np.where(same, 2 - distance, fit[:, empty])
    close = fit.max(axis=0) > MERGE_FIT
    missed, rivals = missed[close], links.tracks[fit.argmax(axis=0)[close]]
    same = tracks.twin[missed] == tracks.number[rivals]
    tracks.twin_s[missed] = tracks.twin_s[missed] * same + min(elapsed_s, 0.15)
    tracks.twin[missed] = tracks.number[rivals]
    due = (tracks.twin_s[missed] > MERGE_AFTER_S) & (tracks.moving_s[rivals] <= 0)
    for gone, stays in zip(missed[due].tolist(), rivals[due].tolist(), strict=True):
        # The id that users have seen the most of lives on.
        known = tracks.hits[[gone, stays]] * tracks.slow[[gone, stays]].max(axis=1)
        if known[0] > known[1]:
            for column in (tracks.number, tracks.confirmed):
                column[[gone, stays]] = column[[stays, gone]]
        tracks.hits[stays] += tracks.hits[gone]
        tracks.views[stays] = max(tracks.views[stays], tracks.views[gone])
    return missed[due]


def carry(store: Tracks, clouds: Clouds, jump: np.ndarray) -> None:
    """Move everything by a (4, 4) transform, after the world's origin has jumped."""
    clouds.points[:] = transform(jump, clouds.points)
    clouds.body_size[:] = 0
    for column in (store.centre, store.seen_from, store.last_point):
        column[:] = transform(jump, column.T).T


def _note_travel(
    tracks: Tracks,
    rows: np.ndarray,
    sightings: Sightings,
    surfaces: Surfaces | None,
    still_there: np.ndarray,
    view: View,
) -> np.ndarray:
    """Follow each sighting's middle through the world. Returns (S,): it counts as a mover."""
    if surfaces is None or view.pose is None:
        return np.zeros(len(rows), bool)
    middle = (sightings.boxes_xyxy[:, :2] + sightings.boxes_xyxy[:, 2:]).T / 2
    point = transform(view.pose, view.unproject(middle, sightings.distance_m)).T
    measured, since = sightings.distance_m > 0, tracks.unseen_s[rows]
    step = point - tracks.last_point[rows]
    # The middle of a box that the image's edge cuts slides over its object as the camera turns.
    sliding = surfaces.truncated & still_there
    counts = measured & tracks.placed[rows] & (since < 1) & (_length(step) < MAX_SPEED_M_S * since)
    counts &= surfaces.support > STEADY_SUPPORT
    fade = np.exp2(-since / TRAVEL_HALF_LIFE_S)
    travel = tracks.travel[rows] * fade[:, None] + step * (counts & ~sliding)[:, None]
    # Seen from another side, a still object shows another middle.
    turn = _length(tracks.seen_from[rows] - view.pose[:3, 3]) / np.maximum(
        sightings.distance_m, 0.1
    )
    slack = tracks.slack_m[rows] * fade + tracks.radius_m[rows] * turn * counts
    tracks.travel[rows], tracks.slack_m[rows] = travel, slack
    tracks.last_point[rows[measured]] = point[measured]
    jitter = MOVING_SIZE * surfaces.size_m.min(axis=1) + MOVING_DISTANCE * sightings.distance_m
    moving = measured & (_length(travel) > MOVING_M + jitter + slack)
    tracks.moving_s[rows] = np.where(moving, MOVING_FOR_S, tracks.moving_s[rows] - since)
    return tracks.moving_s[rows] > 0


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(vectors).sum(axis=1))
