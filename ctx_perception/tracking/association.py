"""Which sighting continues which track."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ctx_perception.core import geometry
from ctx_perception.tracking.sightings import Sightings
from ctx_perception.tracking.tracks import Tracks

MIN_IOU, MIN_IOU_UNLIKE = 0.14, 0.55  # for a link, with the same classes and with none in common
PADDING_PER_S = 0.8  # of a side: at a low frame rate, things move farther than they overlap
SCORE_POWER, STRENGTH_POWER, AGE_POWER = 0.4, 0.4, 0.27
LOST_PENALTY_PER_S = 1.5
DEPTH_GATE, DEPTH_GATE_RADII = 0.3, 1.0  # a fraction of the distance, plus the object's radii
GIVEN_ID_IOU, GIVEN_ID_BONUS = 0.01, 100.0
FAINT_IOU = 0.18  # needed on top, by a box much fainter than its track
_VOTERS = 12


class Pairs(NamedTuple):
    """Sightings and tracks that overlap. `fit` is positive where one may continue the other."""

    sightings: np.ndarray
    tracks: np.ndarray
    fit: np.ndarray


@dataclass(frozen=True)
class Links:
    """Attributes:
    tracks: (S,) the track that each sighting continues, or -1.
    continuity: How much of what the frame shows continues a track, from 0 to 1.
    shift: (2,) pixels by which the whole image had moved beyond what was expected.
    """

    tracks: np.ndarray
    pairs: Pairs
    continuity: float
    shift: np.ndarray | None = None


def associate(
    sightings: Sightings, given_ids: np.ndarray | None, tracks: Tracks, elapsed_s: float
) -> Links:
    """Link by overlap and the likeness of classes. Strong sightings and old tracks go first.

    A given id (S,) decides between the tracks near a sighting. It never links across the image.
    """
    usual = tracks.usual + 1e-4
    preference = usual**STRENGTH_POWER * np.minimum(tracks.hits, 30) ** AGE_POWER
    preference /= 1 + LOST_PENALTY_PER_S * tracks.missed_s
    padding = PADDING_PER_S * min(max(elapsed_s - 0.1, 0), 0.6)
    least, stakes = MIN_IOU if given_ids is None else GIVEN_ID_IOU, sightings.scores**2

    def attempt(boxes_xyxy: np.ndarray) -> Links:
        overlaps = geometry.iou(
            _padded(boxes_xyxy, padding), _padded(tracks.expected_xyxy, padding)
        )
        if np.count_nonzero(tracks.projected):
            projected = tracks.projected_xyxy * tracks.projected[:, None]
            overlaps = np.maximum(overlaps, geometry.iou(boxes_xyxy, projected))
        rows, columns = np.divmod(cells := (overlaps > least).ravel().nonzero()[0], len(tracks))
        overlap, scores = overlaps.take(cells), sightings.scores[rows]
        likeness = _likeness(sightings, tracks, rows, columns)
        needed = MIN_IOU_UNLIKE - (MIN_IOU_UNLIKE - MIN_IOU) * likeness
        needed += _incompatible(sightings, tracks, rows, columns)
        needed += FAINT_IOU * np.maximum(1 - scores / usual[columns], 0) * ~tracks.anchored[columns]
        priority = (scores + 1e-4) ** SCORE_POWER * preference[columns]
        priority *= _level(boxes_xyxy.take(rows, 0), tracks.expected_xyxy.take(columns, 0))
        if given_ids is not None:
            named = (given_ids[rows] == tracks.given_id[columns]) & (given_ids[rows] != 0)
            needed[named] = GIVEN_ID_IOU
            priority[named] *= 1 + GIVEN_ID_BONUS
        pairs = Pairs(rows, columns, overlap - needed)
        chosen = _assign(pairs, priority)
        linked, continued = rows[chosen], np.full(len(sightings), -1)
        continued[linked] = columns[chosen]
        continuity = (stakes[linked] * overlap[chosen]).sum() / (stakes.sum() + 1e-9)
        return Links(continued, pairs, float(continuity))

    links = attempt(sightings.boxes_xyxy)
    if links.continuity < 0.5:  # the camera may have jerked, or its pose have drifted
        boxes = tracks.expected_xyxy
        strong = np.argsort(-preference * (geometry.areas(boxes) > 0))[:_VOTERS]
        voters = np.arange(min(len(sightings), _VOTERS))[:, None]
        alike = _likeness(sightings, tracks, voters, strong) > 0.7
        shift = _common_shift(sightings.boxes_xyxy, boxes[strong], alike)
        if shift is not None:
            shifted = attempt(sightings.boxes_xyxy - np.tile(shift, 2))
            if shifted.continuity > links.continuity + 0.2:
                return replace(shifted, shift=shift)
    return links


def _likeness(
    sightings: Sightings, tracks: Tracks, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """For each pair, the Bhattacharyya coefficient of the two sides' scores over classes."""
    ours = sightings.by_class[rows[..., None], tracks.classes.take(columns, 0)]
    totals = sightings.by_class.sum(axis=1)[rows] * tracks.slow.sum(axis=1)[columns]
    return np.sqrt(ours * tracks.slow.take(columns, 0)).sum(axis=-1) / np.sqrt(totals + 1e-18)


def _incompatible(
    sightings: Sightings, tracks: Tracks, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """For each pair: one side is protected and the other not, or their distances differ."""
    apart = sightings.protected[rows] != tracks.protected[columns]
    if np.count_nonzero(sightings.distance_m):
        ours, theirs = sightings.distance_m[rows], tracks.expected_m[columns]
        allowed = DEPTH_GATE * theirs + DEPTH_GATE_RADII * tracks.radius_m[columns]
        apart |= (np.abs(ours - theirs) > allowed) & (ours * theirs > 0)
    return apart


def _level(boxes_xyxy: np.ndarray, others_xyxy: np.ndarray) -> np.ndarray:
    """The IoU of heights alone: things that pass each other differ most in tops and bottoms."""
    ours, theirs = boxes_xyxy.T, others_xyxy.T
    first, last = np.minimum(ours, theirs), np.maximum(ours, theirs)
    return np.maximum(first[3] - last[1], 0) / (last[3] - first[1] + 1e-6) + 0.01


def _padded(boxes_xyxy: np.ndarray, fraction: float) -> np.ndarray:
    if not fraction:
        return boxes_xyxy
    margin = fraction * (boxes_xyxy[:, 2:] - boxes_xyxy[:, :2])
    return np.hstack((boxes_xyxy[:, :2] - margin, boxes_xyxy[:, 2:] + margin))


def _assign(pairs: Pairs, priority: np.ndarray) -> np.ndarray:
    """Return the pairs that are linked: greedily, from the highest fit times priority down."""
    order = (pairs.fit > 0).nonzero()[0]
    order = order[(pairs.fit * -priority)[order].argsort(kind="stable")]
    by_sighting: dict[int, int] = {}
    taken = set()
    rows, columns = pairs.sightings[order].tolist(), pairs.tracks[order].tolist()
    for pair, row, column in zip(order.tolist(), rows, columns, strict=True):
        if row not in by_sighting and column not in taken:
            by_sighting[row] = pair
            taken.add(column)
    return np.fromiter(by_sighting.values(), np.int64)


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
