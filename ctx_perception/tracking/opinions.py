"""A second detector's boxes as evidence: for a frame's boxes, or late, for its tracks."""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from ctx_perception.core import geometry
from ctx_perception.tracking import evidence
from ctx_perception.tracking.tracks import Tracks

MAX_DELAY_NS = 5_500_000_000
MAX_SNAPSHOTS = 400
NEAREST_FRAME_NS = 300_000_000  # an opinion of an instant farther from any frame is not used
# A box bids for an opinion with these powers of their IoU and of its own score.
BID_IOU_POWER, BID_SCORE_POWER, BID_OTHER_CLASS = 4, 0.25, 0.3
MIN_SUPPORT = 0.02  # for another class to be considered
MEMORY = 0.85  # what a track's earlier opinions are worth after one more


@dataclass(frozen=True)
class Votes:
    """J boxes of the second detector, in the first's pixels, classes and scale of scores.

    Attributes:
        known: A bool for each class, and a last one for -1: the second detector can report it.
    """

    boxes_xyxy: np.ndarray
    classes: np.ndarray
    scores: np.ndarray
    known: np.ndarray

    def knows(self, classes: np.ndarray) -> np.ndarray:
        return self.known.take(np.where(classes < len(self.known), classes, -1))


@dataclass(frozen=True)
class Snapshot:
    """T tracks as they stood at one stamp. `raw_scores` is 0 for those that were missed."""

    stamp_ns: int
    boxes_xyxy: np.ndarray
    classes: np.ndarray
    scores: np.ndarray
    raw_scores: np.ndarray
    numbers: np.ndarray
    visibility: np.ndarray


def claims(
    boxes_xyxy: np.ndarray, classes: np.ndarray, scores: np.ndarray, votes: Votes
) -> tuple[np.ndarray, np.ndarray]:
    """Return (N, J): each box's IoU with each vote, and its bid over the highest for that vote."""
    overlap = geometry.iou(boxes_xyxy, votes.boxes_xyxy)
    bids = overlap**BID_IOU_POWER * scores[:, None] ** BID_SCORE_POWER
    bids *= np.where(classes[:, None] == votes.classes, 1, BID_OTHER_CLASS)
    return overlap, bids / np.maximum(bids.max(axis=0, initial=0), 1e-12)


class Past:
    """One camera's last few seconds, the newest first."""

    def __init__(self) -> None:
        self._snapshots: deque[Snapshot] = deque(maxlen=MAX_SNAPSHOTS)

    def add(self, snapshot: Snapshot) -> None:
        self._snapshots.appendleft(snapshot)
        while self._snapshots[-1].stamp_ns < snapshot.stamp_ns - MAX_DELAY_NS:
            self._snapshots.pop()

    def at(self, stamp_ns: int) -> Snapshot | None:
        """Between two frames, the boxes are interpolated: the first detector may skip images."""
        by_gap = sorted(self._snapshots, key=lambda item: abs(item.stamp_ns - stamp_ns))
        if not by_gap or abs(gap_ns := stamp_ns - by_gap[0].stamp_ns) > NEAREST_FRAME_NS:
            return None
        near = by_gap[0]
        far = next((item for item in by_gap if (item.stamp_ns - stamp_ns) * gap_ns > 0), None)
        if far is None:
            return near
        _, ours, theirs = np.intersect1d(near.numbers, far.numbers, return_indices=True)
        boxes = near.boxes_xyxy.copy()
        boxes[ours] += (far.boxes_xyxy[theirs] - boxes[ours]) * (
            gap_ns / (far.stamp_ns - near.stamp_ns)
        )
        return replace(near, stamp_ns=stamp_ns, boxes_xyxy=boxes)


def attach(store: Tracks, then: Snapshot, votes: Votes) -> None:
    """Add an opinion to the evidence of the tracks that still live."""
    overlap, claim = claims(then.boxes_xyxy, then.classes, then.scores, votes)
    _, rows, alive = np.intersect1d(store.number, then.numbers, return_indices=True)
    # The last column stands for no vote.
    support = np.pad((overlap * overlap * votes.scores * claim)[alive], ((0, 0), (0, 1)))
    classes, tracks = np.append(votes.classes, -1), store[rows]
    named = support.max(axis=1) > MIN_SUPPORT
    evidence.admit_classes(tracks, np.where(named, classes[support.argmax(axis=1)], tracks.label))
    by_slot = (support[:, None] * (tracks.classes[..., None] == classes)).max(axis=2)
    # A track that was half out of view says little by not being seen.
    weight = np.where(by_slot.max(axis=1) > MIN_SUPPORT, 1, then.visibility[alive] ** 2)
    tracks.opinions[:] = tracks.opinions * MEMORY**weight + weight
    tracks.second += (by_slot - tracks.second) * (weight / (tracks.opinions + 1e-9))[:, None]
    store.put(rows, tracks)
