"""Which sighting continues which track."""

from dataclasses import dataclass, replace

import numpy as np

from ctx_perception.core import geometry
from ctx_perception.tracking.prediction import Expectation
from ctx_perception.tracking.sightings import Sightings
from ctx_perception.tracking.tracks import Tracks

MIN_IOU, MIN_IOU_UNLIKE = 0.14, 0.55  # for a link, with the same classes and with none in common
PADDING_PER_S = 0.8  # of a side: at a low frame rate, things move farther than they overlap
SCORE_POWER, STRENGTH_POWER, AGE_POWER = 0.4, 0.4, 0.27
LOST_PENALTY_PER_S = 1.5
DEPTH_GATE, DEPTH_GATE_RADII = 0.3, 1.0  # a fraction of the distance, plus the object's radii
GIVEN_ID_BONUS = 100.0
FAINT_IOU = 0.18  # needed on top, by a box much fainter than its track
_VOTERS = 12


@dataclass(frozen=True)
class Links:
    """L pairs of a sighting and a track.

    Attributes:
        fit: (S, T) how well each sighting would continue each track; positive where it may.
        continuity: How much of what the frame shows continues a track, from 0 to 1.
        shift: (2,) pixels by which the whole image had moved beyond what was expected.
    """

    sightings: np.ndarray
    tracks: np.ndarray
    fit: np.ndarray
    continuity: float
    shift: np.ndarray | None = None


def associate(
    sightings: Sightings,
    given_ids: np.ndarray | None,
    tracks: Tracks,
    expected: Expectation,
    elapsed_s: float,
) -> Links:
    """Link by overlap and the likeness of classes. Strong sightings and old tracks go first.

    A given id (S,) decides between the tracks near a sighting. It never links across the image.
    """
    if not len(sightings) or not len(tracks):
        none = np.zeros(0, np.int64)
        return Links(none, none, np.zeros((len(sightings), len(tracks))), 0.0)
    likeness = _likeness(sightings, tracks)
    needed = MIN_IOU_UNLIKE - (MIN_IOU_UNLIKE - MIN_IOU) * likeness
    needed += _incompatible(sightings, tracks, expected)
    usual = tracks.slow.max(axis=1) + 1e-4
    needed += (
        FAINT_IOU
        * np.maximum(1 - sightings.scores.astype(np.float32)[:, None] / usual, 0)
        * ~tracks.anchored
    )
    preference = usual**STRENGTH_POWER
    preference *= np.minimum(tracks.hits, 30) ** AGE_POWER / (
        1 + LOST_PENALTY_PER_S * tracks.missed_s
    )
    priority = (sightings.scores.astype(np.float32)[:, None] + 1e-4) ** SCORE_POWER * preference
    if given_ids is not None:
        named = (given_ids[:, None] == tracks.given_id) & (tracks.given_id != 0)
        needed, priority = np.where(named, 0.01, needed), priority * (1 + GIVEN_ID_BONUS * named)
    padding = PADDING_PER_S * min(max(elapsed_s - 0.1, 0), 0.6)
    stakes = sightings.scores**2

    def attempt(boxes_xyxy: np.ndarray) -> Links:
        boxes = _padded(boxes_xyxy, padding)
        overlap = geometry.iou(boxes, _padded(expected.moved_xyxy, padding))
        if expected.projected_xyxy is not None:
            overlap = np.maximum(overlap, geometry.iou(boxes_xyxy, expected.projected_xyxy))
        fit = overlap - needed
        rows, columns = _assign(fit * priority, boxes_xyxy, expected.boxes_xyxy)
        linked = overlap[rows, columns]
        return Links(rows, columns, fit, float(stakes[rows] @ linked / (stakes.sum() + 1e-9)))

    links = attempt(sightings.boxes_xyxy)
    if links.continuity < 0.5:  # the camera may have jerked, or its pose have drifted
        boxes = expected.boxes_xyxy
        strong = np.argsort(-preference * (geometry.areas(boxes) > 0))[:_VOTERS]
        alike = likeness[:_VOTERS, strong] > 0.7
        shift = _common_shift(sightings.boxes_xyxy, boxes[strong], alike)
        if shift is not None:
            shifted = attempt(sightings.boxes_xyxy - np.tile(shift, 2))
            if shifted.continuity > links.continuity + 0.2:
                return replace(shifted, shift=shift)
    return links


def _likeness(sightings: Sightings, tracks: Tracks) -> np.ndarray:
    """Return (S, T): the Bhattacharyya coefficient of the two sides' scores over classes."""
    ours = sightings.by_class / (sightings.by_class.sum(axis=1, keepdims=True) + 1e-9)
    theirs = np.zeros((len(tracks), ours.shape[1]), np.float32)
    rows = np.arange(len(tracks))[:, None]
    theirs[rows, tracks.classes] = tracks.slow / (tracks.slow.sum(axis=1, keepdims=True) + 1e-9)
    return np.sqrt(ours) @ np.sqrt(theirs).T


def _incompatible(sightings: Sightings, tracks: Tracks, expected: Expectation) -> np.ndarray:
    """Return (S, T) bool: one side is protected and the other not, or their distances differ."""
    apart = sightings.protected[:, None] != tracks.protected
    if sightings.distance_m.any():
        ours, theirs = sightings.distance_m[:, None], expected.distance_m
        allowed = DEPTH_GATE * theirs + DEPTH_GATE_RADII * tracks.radius_m
        apart |= (np.abs(ours - theirs) > allowed) & (ours > 0) & (theirs > 0)
    return apart


def _padded(boxes_xyxy: np.ndarray, fraction: float) -> np.ndarray:
    if not fraction:
        return boxes_xyxy
    margin = fraction * (boxes_xyxy[:, 2:] - boxes_xyxy[:, :2])
    return np.hstack((boxes_xyxy[:, :2] - margin, boxes_xyxy[:, 2:] + margin))


def _assign(
    affinity: np.ndarray, boxes_xyxy: np.ndarray, expected_xyxy: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pair rows and columns greedily, from the highest positive affinity down.

    Things that pass each other differ most in their tops and bottoms, so those count once more.
    """
    rows, columns = (affinity > 0).nonzero()
    ours, theirs = boxes_xyxy[rows, 1::2].T, expected_xyxy[columns, 1::2].T
    (first_top, first_bottom), (last_top, last_bottom) = (
        np.minimum(ours, theirs),
        np.maximum(ours, theirs),
    )
    level = np.maximum(first_bottom - last_top, 0) / (last_bottom - first_top + 1e-6) + 0.01
    order = np.argsort(-affinity[rows, columns] * level, kind="stable")
    pairs: dict[int, int] = {}
    taken = set()
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if row not in pairs and column not in taken:
            pairs[row] = column
            taken.add(column)
    return np.array(list(pairs), np.int64), np.array(list(pairs.values()), np.int64)


def _common_shift(
    boxes_xyxy: np.ndarray, expected_xyxy: np.ndarray, alike: np.ndarray
) -> np.ndarray | None:
    """Return the (2,) shift that at least two boxes agree on, if there is one.

    Every pair of a box and a track of its class and size votes for the shift between them.
    """
    rows, tracks = alike.nonzero()
    moves = boxes_xyxy[rows] - expected_xyxy[tracks]
    sizes = boxes_xyxy[rows, 2:] - boxes_xyxy[rows, :2]
    same_size = (np.abs(moves[:, 2:] - moves[:, :2]) < 0.15 * sizes).all(axis=1)
    if same_size.sum() < 2:
        return None
    shifts = (moves[same_size, :2] + moves[same_size, 2:]) / 2
    agree = (np.abs(shifts[:, None] - shifts) < 0.2 * sizes[same_size]).all(axis=2)
    votes = agree[agree.sum(axis=1).argmax()]
    if min(len(set(side[same_size][votes].tolist())) for side in (rows, tracks)) < 2:
        return None
    return shifts[votes].mean(axis=0)
