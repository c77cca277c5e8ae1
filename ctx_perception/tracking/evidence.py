"""A track's evidence for each class, and the label that follows from it.

Evidence is a mean over time, at two speeds. A frame in which the object was in view and not seen
counts as 0, and time out of view does not count. So the same view again adds nothing.
"""

import numpy as np

from ctx_perception.tracking.prediction import GONE_FRACTION
from ctx_perception.tracking.sightings import Sightings
from ctx_perception.tracking.tracks import Tracks

FAST_HALF_LIFE_S, SLOW_HALF_LIFE_S = 0.3, 1.5
ANCHORED_HALF_LIFE_S = 15.0  # in place of the slow one, where a pose says that it is one object
NOVELTY_HALF_LIFE_S = 0.1
SECOND_SAY = 1.0  # of each of the first two opinions in the label, beside the first detector
LABEL_MARGIN = 1.6  # another class must have this many times the evidence to take a track over
NEW_VIEW_SHIFT = 0.25  # of its size: a box that has moved this far shows another view
RESIDUE_FRACTION = 0.1  # of its usual score
SURE_SCORE = 0.9  # a box of this score keeps its own label
LONGEST_FRAME_S = 0.25  # that one frame counts for


def observe(tracks: Tracks, seen: Tracks, sightings: Sightings, elapsed_s: float) -> None:
    """Take in a frame. `seen` is the head of `tracks`, with a row for each sighting."""
    count = len(sightings)
    admit_classes(seen, sightings.classes)
    scores, sighted = np.zeros(tracks.fast.shape, np.float32), np.zeros(len(tracks), np.float32)
    scores[:count], sighted[:count] = sightings.by_class[np.arange(count)[:, None], seen.classes], 1
    # A faint box on a place that depth shows empty is what the object has left behind.
    if np.count_nonzero(left := seen.projected & (seen.gone > GONE_FRACTION)):
        left &= sightings.scores < RESIDUE_FRACTION * seen.fast.max(axis=1)
        seen.fast_weight_s[left] = seen.slow_weight_s[left] = seen.views[left] = 0
    in_view = np.maximum(tracks.visibility, sighted)
    _accumulate(tracks, scores, sighted, in_view * min(elapsed_s, LONGEST_FRAME_S))
    tracks.missed_s += np.maximum(in_view, ~tracks.anchored) * elapsed_s
    tracks.novelty[tracks.hits > 1] *= 0.5 ** (elapsed_s / NOVELTY_HALF_LIFE_S)
    _count_views(seen, sightings.boxes_xyxy)


def labels_of(seen: Tracks, sightings: Sightings) -> np.ndarray:
    """Return (S,): the class that each sighting is published under."""
    settled = sightings.protected | (sightings.scores >= SURE_SCORE)
    return np.where(settled, sightings.classes, seen.label)


def admit_classes(tracks: Tracks, classes: np.ndarray) -> None:
    """Give each track a slot for one of (T,) classes, in place of its weakest."""
    rows = (tracks.classes != classes[:, None]).all(axis=1).nonzero()[0]
    if len(rows):
        is_label = tracks.classes == tracks.label[:, None]
        slots = (tracks.slow + tracks.fast + tracks.second + 2 * is_label).argmin(axis=1)[rows]
        tracks.classes[rows, slots] = classes[rows]
        tracks.fast[rows, slots] = tracks.slow[rows, slots] = tracks.second[rows, slots] = 0


def _accumulate(
    tracks: Tracks, scores: np.ndarray, sighted: np.ndarray, in_view_s: np.ndarray
) -> None:
    """Take in (T, slots) scores, which tracks were `sighted`, and for how long each counts."""
    slow_half_life = np.where(
        tracks.anchored, np.float32(ANCHORED_HALF_LIFE_S), np.float32(SLOW_HALF_LIFE_S)
    )
    for mean, weight, half_life in (
        (tracks.fast, tracks.fast_weight_s, FAST_HALF_LIFE_S),
        (tracks.slow, tracks.slow_weight_s, slow_half_life),
    ):
        weight[:] = weight * np.exp2(in_view_s / -half_life) + in_view_s
        gain = in_view_s / (weight + 1e-9)
        mean += (scores - mean) * gain[:, None]
    tracks.usual[:] = tracks.slow.max(axis=1)
    tracks.presence += (sighted - tracks.presence) * gain


def choose_labels(tracks: Tracks, second_trust: np.ndarray | None) -> None:
    """A second detector has a say only on an object whose label it knows."""
    evidence = tracks.slow
    if second_trust is not None:
        say = SECOND_SAY * second_trust[tracks.label] ** 2 * np.minimum(tracks.opinions, 2)
        evidence = evidence + say[:, None] * tracks.second
    evidence = np.where(tracks.classes == tracks.label[:, None], evidence * LABEL_MARGIN, evidence)
    tracks.label[:] = tracks.classes[np.arange(len(tracks)), evidence.argmax(axis=1)]


def _count_views(seen: Tracks, boxes_xyxy: np.ndarray) -> None:
    """A detector's jitter stays near the last view's box, and so never makes a new view."""
    left, top, right, bottom = boxes_xyxy.T
    size = (right - left + bottom - top) / 2
    new = np.abs(boxes_xyxy - seen.view_box_xyxy).sum(axis=1) / 2 > NEW_VIEW_SHIFT * size + 8
    seen.views += new
    np.copyto(seen.view_box_xyxy, boxes_xyxy, where=new[:, None])
