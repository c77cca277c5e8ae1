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
    views: On how well the object is known from different views, from 0 to 1.
    agreement: On that, times the fraction of its evidence that is for this class.
    """

    slow: float
    fast: float
    views: float
    agreement: float


UNPLACED = Weights(slow=0.5, fast=0.25, views=0.0, agreement=0.0)
ANCHORED = Weights(slow=0.7, fast=0.18, views=-0.9, agreement=2.4)
HALF_KNOWN_VIEWS = 5
MIN_EVIDENCE = 0.002
# A faint box where something was may be all that is left of it, unless depth shows it still there.
MAX_LIFT, MAX_LIFT_IF_THERE = 1.5, 6.0
THERE_FRACTION = 0.4
SURE_POWER = 3  # no score falls under this power of its own, so that a sure box shows at once


def fuse(
    tracks: Tracks,
    rows: np.ndarray,
    classes: np.ndarray,
    sightings: Sightings,
    there: np.ndarray,
) -> np.ndarray:
    """Return (S,) scores. `there` is the fraction of each track's points that depth found.

    History never lowers a box of a protected class.
    """
    slots = (tracks.classes[rows] == classes[:, None]).argmax(axis=1)
    own = sightings.scores
    odds = logit(np.maximum(own, MIN_EVIDENCE))
    fused = _log_odds(tracks, rows, slots, odds)
    ceiling = MAX_LIFT + (MAX_LIFT_IF_THERE - MAX_LIFT) * np.minimum(there / THERE_FRACTION, 1)
    scores = sigmoid(logit(own) + np.minimum(fused - odds, ceiling))
    floor = np.where(sightings.protected, own, own**SURE_POWER * (classes == sightings.classes))
    return np.maximum(scores, floor)


def object_scores(tracks: Tracks) -> np.ndarray:
    """Return (T,): what each track would score with a box as good as its usual ones."""
    rows, slots = np.arange(len(tracks)), (tracks.classes == tracks.label[:, None]).argmax(axis=1)
    usual = logit(np.maximum(tracks.slow[rows, slots], MIN_EVIDENCE))
    return sigmoid(usual + _for_views(tracks, rows, slots))


def _log_odds(tracks: Tracks, rows: np.ndarray, slots: np.ndarray, odds: np.ndarray) -> np.ndarray:
    means = np.array([tracks.slow[rows, slots], tracks.fast[rows, slots]])
    steps = logit(np.maximum(means, MIN_EVIDENCE)) - odds
    unplaced, anchored = np.array([UNPLACED[:2], ANCHORED[:2]]) @ steps
    return (
        odds + np.where(tracks.anchored[rows], anchored, unplaced) + _for_views(tracks, rows, slots)
    )


def _for_views(tracks: Tracks, rows: np.ndarray, slots: np.ndarray) -> np.ndarray | float:
    anchored = tracks.anchored[rows]
    if not anchored.any():
        return 0.0
    further = np.maximum(tracks.views[rows] - 1, 0) * anchored
    agreement = tracks.slow[rows, slots] / (tracks.slow[rows].sum(axis=1) + 1e-9)
    return (
        further / (further + HALF_KNOWN_VIEWS) * (ANCHORED.views + ANCHORED.agreement * agreement)
    )
