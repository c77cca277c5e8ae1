"""A frame's boxes, grouped into one sighting for each thing that they show."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ctx_perception.core import geometry
from ctx_perception.core.detections import Detections
from ctx_perception.core.scene import strongest_first
from ctx_perception.core.view import View
from ctx_perception.tracking.surfaces import Surfaces

MAX_TRACKED_BOXES = 200  # of a frame
SAME_CLASS_IOU, OTHER_CLASS_IOU = 0.55, 0.7  # from these on, two boxes show one thing
SURE_SCORE = 0.5
SPEAKER_IOU_POWER = 10


@dataclass(frozen=True)
class Observations:
    """What the tracker is given of a frame's N boxes.

    Attributes:
        detections: For their corners, angles and given ids.
        classes, scores: (N, H) best first. Classes are indices under `len(protected)`, or -1.
        protected: A bool for each class, and a last one for -1.
        camera: Names the stream.
        world: Names the world that the view's pose is in.
    """

    detections: Detections
    classes: np.ndarray
    scores: np.ndarray
    protected: np.ndarray
    stamp_ns: int
    camera: str
    size_wh: tuple[int, int] | None
    world: str
    view: View | None
    surfaces: Surfaces | None


class Members(NamedTuple):
    boxes_xyxy: np.ndarray
    classes: np.ndarray
    scores: np.ndarray


@dataclass(frozen=True)
class Sightings:
    """S things seen in a frame, strongest first.

    Attributes:
        rows, members: (M,) the boxes that are tracked, strongest first.
        sighting_of: (M,) the sighting that each of those belongs to.
        leaders: (S,) each sighting's strongest box. The next five fields are that box's.
        by_class: (S, classes + 1) the best score that any of its boxes gives each class.
        distance_m: (S,) 0 where it is unknown.
    """

    rows: np.ndarray
    members: Members
    sighting_of: np.ndarray
    leaders: np.ndarray
    boxes_xyxy: np.ndarray
    classes: np.ndarray
    scores: np.ndarray
    raw_scores: np.ndarray
    protected: np.ndarray
    by_class: np.ndarray
    distance_m: np.ndarray

    def __len__(self) -> int:
        return len(self.leaders)

    def speakers(self, classes: np.ndarray, expected_xyxy: np.ndarray) -> np.ndarray:
        """Return (S,): each sighting's box that best fits its track's class and expected box."""
        speakers = self.leaders.copy()
        if len(self.rows) > len(speakers):
            members, of = self.members, self.sighting_of
            overlap = geometry.paired_iou(members.boxes_xyxy, expected_xyxy[of], False)
            merit = members.scores * (overlap + 0.05) ** SPEAKER_IOU_POWER
            order = np.argsort(
                merit * np.where(members.classes == classes[of], 1, 0.3), kind="stable"
            )
            speakers[of[order]] = self.rows[order]
        return speakers


def group(seen: Observations) -> Sightings:
    """A box of a protected class is never taken for a view of something else."""
    detections = seen.detections
    upright = detections.upright_xyxy.astype(np.float32)
    rows = strongest_first(upright, seen.classes, seen.scores)[:MAX_TRACKED_BOXES]
    boxes, classes, scores = upright[rows], seen.classes[rows], seen.scores[rows]
    best, protected = classes[:, 0], seen.protected[classes[:, 0]]
    turned = detections.angles is not None
    overlap = detections[rows].iou(detections[rows]) if turned else geometry.iou(boxes, boxes)
    same = (overlap >= OTHER_CLASS_IOU) & ~(protected[:, None] | protected)
    same |= (overlap >= SAME_CLASS_IOU) & (best[:, None] == best)
    # A detector that has suppressed its duplicates and is still sure of both sees two things.
    raw_scores = detections.best_scores[rows]
    sure = raw_scores >= SURE_SCORE
    same &= ~(sure[:, None] & sure & (overlap < OTHER_CLASS_IOU))
    leaders, sighting_of = _clusters(same)

    by_class = np.zeros((len(leaders), len(seen.protected)), np.float32)
    weakest_first = np.argsort(scores, axis=None)
    cells = (sighting_of[:, None] * len(seen.protected) + classes % len(seen.protected)).ravel()
    by_class.put(cells[weakest_first], scores.take(weakest_first))
    by_class[:, -1] = 0
    distance = seen.surfaces.distance_m[rows[leaders]] if seen.surfaces else np.zeros(len(leaders))
    return Sightings(
        rows,
        Members(boxes, best, scores[:, 0]),
        sighting_of,
        rows[leaders],
        boxes[leaders],
        best[leaders],
        scores[leaders, 0],
        raw_scores[leaders],
        protected[leaders],
        by_class,
        distance,
    )


def _clusters(same: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Non-maximum suppression on (M, M) bool. Returns the survivors, and each box's among them."""
    everyone = np.arange(len(same))
    if not len(same):
        return everyone, everyone
    np.fill_diagonal(same, True)
    leads = np.ones(len(same), bool)
    while True:
        first = (same & (leads | np.eye(len(same), dtype=bool))).argmax(axis=1)
        if ((now := first == everyone) == leads).all():
            return leads.nonzero()[0], leads.cumsum()[first] - 1
        leads = now
