"""A sighting's score, from its own and its track's evidence.

History is a sum of terms in log-odds. Every term is 0 for a box that stays as it is, so standing
still never raises a score. Only different views of an object with a known place do.
"""

from typing import NamedTuple

import numpy as np

from ctx_perception.core.odds import logit, sigmoid
from ctx_perception.tracking.sightings import Sightings
from ctx_perception.tracking.tracks import Tracks


class Weights(NamedTuple):
    """Attributes:
    slow, fast: On the step from the box's own log-odds to those of its track's mean scores.
    novelty: On a track's being new, where the frame before showed nothing.
    """

    slow: float
    fast: float
    novelty: float


class SecondWeights(NamedTuple):
    """Attributes:
    own: On the log-odds so far: with a second source, they count for less.
    support: On the logarithm of the mean support in the second detector's opinions.
    """

    bias: float
    own: float
    support: float


IN_IMAGE = Weights(slow=0.5, fast=0.25, novelty=-0.8)
ANCHORED = Weights(slow=0.7, fast=0.18, novelty=0.0)
# On how well an object is known from different views, and on that times the fraction of its
# evidence that is for its class.
VIEWS, AGREEMENT = -0.5, 2.4
HALF_KNOWN_VIEWS = 5
SECOND = SecondWeights(bias=1.9, own=-0.55, support=0.7)
NAMED_SUPPORT = 0.1
HALF_KNOWN_OPINIONS = 0.3
MISSED_HALF_LIFE_S = 2.0  # of the score of an object that is usually seen, and now is not
MIN_EVIDENCE, MIN_SUPPORT = 0.002, 0.005
# A faint box where something was may be all that is left of it. Only its points can tell.
MAX_LIFT, MAX_LIFT_IF_PLACED = 1.5, 6.0
SURE_FLOOR = 0.65  # a score stays over its square or this, so that a sure box shows at once


def fuse(tracks: Tracks, rows: np.ndarray, slots: np.ndarray, sightings: Sightings) -> np.ndarray:
    """Return (S,) scores for the sightings of the tracks at `rows`, as the classes in `slots`."""
    own, first = sightings.scores, _first_slots(tracks, rows, slots)
    means = np.array([own, tracks.slow[rows, first], tracks.fast[rows, first]])
    odds = logit(np.maximum(means, MIN_EVIDENCE))
    terms = np.array([*(odds[1:] - odds[0]), tracks.novelty[rows]])
    in_image, anchored = np.array([IN_IMAGE, ANCHORED]) @ terms
    change = np.where(tracks.anchored[rows], anchored + _for_views(tracks, rows, first), in_image)
    ceiling = np.where(tracks.placed[rows], MAX_LIFT_IF_PLACED, MAX_LIFT)
    scores = sigmoid(logit(own) + np.minimum(change, ceiling))
    floor = np.minimum(own * own, SURE_FLOOR)
    return np.maximum(scores, floor * (tracks.classes[rows, slots] == sightings.classes))


def with_opinions(
    scores: np.ndarray, tracks: Tracks, rows: np.ndarray, slots: np.ndarray, trust: np.ndarray
) -> np.ndarray:
    """Add the second detector's evidence. `trust` is how far it counts for each class."""
    odds, opinions = logit(np.maximum(scores, MIN_EVIDENCE)), tracks.opinions[rows]
    support = np.log(tracks.second[rows, slots] + MIN_SUPPORT)
    change = SECOND.bias + SECOND.own * odds + SECOND.support * support
    change *= opinions / (opinions + HALF_KNOWN_OPINIONS) * trust[tracks.classes[rows, slots]]
    return np.where(change == 0, scores, sigmoid(logit(scores) + change))


def object_scores(tracks: Tracks, trust: np.ndarray | None) -> np.ndarray:
    """Return (T,): what each track would score with a box as good as its usual ones."""
    rows, slots = np.arange(len(tracks)), (tracks.classes == tracks.label[:, None]).argmax(axis=1)
    first = _first_slots(tracks, rows, slots)
    scores = tracks.slow[rows, first]
    if tracks.anchored.any():
        scores = sigmoid(logit(scores) + _for_views(tracks, rows, first))
    if trust is not None:
        scores = with_opinions(scores, tracks, rows, slots, trust)
    return scores * np.exp2(tracks.missed_s * tracks.presence * (-1 / MISSED_HALF_LIFE_S))


def _first_slots(tracks: Tracks, rows: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """Where a second detector names the object, the first's evidence counts, whatever its class."""
    named = tracks.second[rows, slots] > NAMED_SUPPORT
    return np.where(named, tracks.slow[rows].argmax(axis=1), slots) if named.any() else slots


def _for_views(tracks: Tracks, rows: np.ndarray, slots: np.ndarray) -> np.ndarray | float:
    anchored = tracks.anchored[rows]
    if not anchored.any():
        return 0.0
    further = np.maximum(tracks.views[rows] - 1, 0) * anchored
    agreement = tracks.slow[rows, slots] / (tracks.slow[rows].sum(axis=1) + 1e-9)
    return further / (further + HALF_KNOWN_VIEWS) * (VIEWS + AGREEMENT * agreement)
