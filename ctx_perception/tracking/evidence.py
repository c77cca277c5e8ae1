"""A track's evidence for each class, and the label that follows from it.

Evidence is a mean over time, at two speeds. A frame in which the object was in view and not seen
counts as 0, and time out of view does not count. So the same view again adds nothing.
"""

import numpy as np

from ctx_perception.tracking.prediction import GONE_FRACTION, Expectation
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


def observe(
    tracks: Tracks,
    rows: np.ndarray,
    sightings: Sightings,
    expected: Expectation,
    elapsed_s: float,
) -> None:
    """Take in a frame. `rows` (S,) are the tracks of its sightings."""
    admit_classes(tracks, rows, sightings.classes)
    scores, seen = np.zeros(tracks.fast.shape, np.float32), np.zeros(len(tracks), np.float32)
    scores[rows] = sightings.by_class[np.arange(len(rows))[:, None], tracks.classes[rows]]
    seen[rows] = 1
    # A faint box on a place that depth shows empty is what the object has left behind.
    faint = sightings.scores < RESIDUE_FRACTION * tracks.fast[rows].max(axis=1)
    left = rows[faint & (expected.gone[rows] > GONE_FRACTION)]
    tracks.fast_weight_s[left] = tracks.slow_weight_s[left] = tracks.views[left] = 0
    in_view = np.maximum(expected.visibility, seen)
    _accumulate(tracks, scores, seen, in_view * np.float32(min(elapsed_s, LONGEST_FRAME_S)))
    tracks.missed_s += np.where(tracks.anchored, in_view, 1) * np.float32(elapsed_s)
    tracks.novelty *= np.where(tracks.hits > 1, 0.5 ** (elapsed_s / NOVELTY_HALF_LIFE_S), 1)
    _count_views(tracks, rows, sightings.boxes_xyxy)


def labels_of(tracks: Tracks, rows: np.ndarray, sightings: Sightings) -> np.ndarray:
    """Return (S,): the class that each sighting is published under."""
    settled = sightings.protected | (sightings.scores >= SURE_SCORE)
    return np.where(settled, sightings.classes, tracks.label[rows])


def admit_classes(tracks: Tracks, rows: np.ndarray, classes: np.ndarray) -> None:
    """Give these tracks a slot for these classes, in place of their weakest."""
    lacking = ~(tracks.classes[rows] == classes[:, None]).any(axis=1)
    if lacking.any():
        rows = rows[lacking]
        is_label = tracks.classes[rows] == tracks.label[rows, None]
        slots = (tracks.slow[rows] + tracks.fast[rows] + tracks.second[rows] + 2 * is_label).argmin(
            axis=1
        )
        tracks.classes[rows, slots] = classes[lacking]
        tracks.fast[rows, slots] = tracks.slow[rows, slots] = tracks.second[rows, slots] = 0


def _accumulate(
    tracks: Tracks, scores: np.ndarray, seen: np.ndarray, in_view_s: np.ndarray
) -> None:
    """Take in (T, slots) scores, which tracks were `seen`, and for how long each counts."""
    slow_half_life = np.where(
        tracks.anchored, np.float32(ANCHORED_HALF_LIFE_S), np.float32(SLOW_HALF_LIFE_S)
    )
    for mean, weight, half_life in (
        (tracks.fast, tracks.fast_weight_s, np.float32(FAST_HALF_LIFE_S)),
        (tracks.slow, tracks.slow_weight_s, slow_half_life),
    ):
        weight[:] = weight * np.exp2(in_view_s * (-1 / half_life)) + in_view_s
        gain = in_view_s / (weight + 1e-9)
        mean += (scores - mean) * gain[:, None]
    tracks.presence += (seen - tracks.presence) * gain


def choose_labels(tracks: Tracks, second_trust: np.ndarray | None) -> None:
    """A second detector has a say only on an object whose label it knows."""
    evidence = tracks.slow
    if second_trust is not None:
        say = SECOND_SAY * second_trust[tracks.label] ** 2 * np.minimum(tracks.opinions, 2)
        evidence = evidence + say[:, None] * tracks.second
    evidence = evidence * (1 + (LABEL_MARGIN - 1) * (tracks.classes == tracks.label[:, None]))
    tracks.label[:] = tracks.classes[np.arange(len(tracks)), evidence.argmax(axis=1)]


def _count_views(tracks: Tracks, rows: np.ndarray, boxes_xyxy: np.ndarray) -> None:
    """A detector's jitter stays near the last view's box, and so never makes a new view."""
    size = (boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]).sum(axis=1) / 2
    shift = np.abs(boxes_xyxy - tracks.view_box_xyxy[rows]).sum(axis=1) / 2
    new = shift > NEW_VIEW_SHIFT * size + 8
    tracks.views[rows[new]] += 1
    tracks.view_box_xyxy[rows[new]] = boxes_xyxy[new]
