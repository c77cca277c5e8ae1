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
    max_lift: Of the sum. A faint box where something was may be all that is left of it, and only
        its points can tell.
    """

    slow: float
    fast: float
    novelty: float
    max_lift: float


class SecondWeights(NamedTuple):
    """Attributes:
    own: On the log-odds so far: with a second source, they count for less.
    support: On the logarithm of the mean support in the second detector's opinions.
    """

    bias: float
    own: float
    support: float


IN_IMAGE = Weights(slow=0.5, fast=0.25, novelty=-0.8, max_lift=1.5)
ANCHORED = Weights(slow=0.7, fast=0.18, novelty=0.0, max_lift=1.5)
PLACED = ANCHORED._replace(max_lift=6.0)
_WEIGHTS = np.array([IN_IMAGE, ANCHORED, PLACED], np.float32)
# On how well an object is known from different views, and on that times the fraction of its
# evidence that is for its class.
VIEWS, AGREEMENT = -0.5, 2.4
HALF_KNOWN_VIEWS = 5
SECOND = SecondWeights(bias=1.9, own=-0.55, support=0.7)
NAMED_SUPPORT = 0.1
HALF_KNOWN_OPINIONS = 0.3
MISSED_HALF_LIFE_S = 2.0  # of the score of an object that is usually seen, and now is not
MIN_EVIDENCE, MIN_SUPPORT = 0.002, 0.005
SURE_FLOOR = 0.65  # a score stays over its square or this, so that a sure box shows at once


class Belief(NamedTuple):
    """What T tracks hold for one class each.

    Attributes:
        slow, fast: The first detector's mean scores.
        views: Log-odds for agreement between different views.
        support: The mean support in second opinions.
    """

    classes: np.ndarray
    slow: np.ndarray
    fast: np.ndarray
    views: np.ndarray
    support: np.ndarray

    @classmethod
    def of(cls, tracks: Tracks, classes: np.ndarray) -> "Belief":
        rows, slots = np.arange(len(tracks)), (tracks.classes == classes[:, None]).argmax(axis=1)
        support = tracks.second[rows, slots]
        # Where a second detector names the object, the first's evidence counts, whatever its class.
        if np.count_nonzero(named := support > NAMED_SUPPORT):
            slots = np.where(named, tracks.slow.argmax(axis=1), slots)
        slow, views = tracks.slow[rows, slots], np.zeros(len(rows), np.float32)
        if np.count_nonzero(tracks.anchored):
            further = np.maximum(tracks.views - 1, 0) * tracks.anchored
            agreement = slow / (tracks.slow.sum(axis=1) + 1e-9)
            views = further / (further + HALF_KNOWN_VIEWS) * (VIEWS + AGREEMENT * agreement)
        return cls(classes, slow, tracks.fast[rows, slots], views, support)


def fuse(seen: Tracks, belief: Belief, sightings: Sightings) -> np.ndarray:
    """Return (S,) scores for the sightings of the `seen` tracks, as the belief's classes."""
    own = sightings.scores
    odds = logit(np.maximum(np.array([own, belief.slow, belief.fast]), MIN_EVIDENCE))
    slow, fast, novelty, ceiling = _WEIGHTS[seen.anchored.astype(int) + seen.placed].T
    change = slow * (odds[1] - odds[0]) + fast * (odds[2] - odds[0]) + novelty * seen.novelty
    scores = sigmoid(logit(own) + np.minimum(change + belief.views, ceiling))
    floor = np.minimum(own * own, SURE_FLOOR)
    return np.maximum(scores, floor * (belief.classes == sightings.classes))


def with_opinions(
    scores: np.ndarray, tracks: Tracks, belief: Belief, trust: np.ndarray
) -> np.ndarray:
    """Add the second detector's evidence. `trust` is how far it counts for each class."""
    odds, support = logit(np.maximum(scores, MIN_EVIDENCE)), np.log(belief.support + MIN_SUPPORT)
    change = SECOND.bias + SECOND.own * odds + SECOND.support * support
    change *= tracks.opinions / (tracks.opinions + HALF_KNOWN_OPINIONS) * trust[belief.classes]
    return np.where(change == 0, scores, sigmoid(logit(scores) + change))


def object_scores(tracks: Tracks, trust: np.ndarray | None) -> np.ndarray:
    """Return (T,): what each track would score with a box as good as its usual ones."""
    belief = Belief.of(tracks, tracks.label)
    scores = sigmoid(logit(belief.slow) + belief.views)
    if trust is not None:
        scores = with_opinions(scores, tracks, belief, trust)
    return scores * np.exp2(tracks.missed_s * tracks.presence * (-1 / MISSED_HALF_LIFE_S))
