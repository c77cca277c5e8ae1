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
SPEAKER_IOU_POWER, SPEAKER_OTHER_CLASS = 10, 0.3


@dataclass(frozen=True)
class Observations:
    """What the tracker is given of a frame's N boxes.

    Attributes:
        detections: For their corners, angles and given ids.
        classes, scores: (N, H) best first. Classes are indices under `len(protected)`, or -1.
        raw_scores: (N,) the detector's own best.
        protected: A bool for each class, and a last one for -1.
        camera: Names the stream.
        world: Names the world that the view's pose is in.
    """

    detections: Detections
    classes: np.ndarray
    scores: np.ndarray
    raw_scores: np.ndarray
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
            overlap = geometry.paired_iou(members.boxes_xyxy, expected_xyxy.take(of, 0), False)
            merit = members.scores * (overlap + 0.05) ** SPEAKER_IOU_POWER
            merit[members.classes != classes[of]] *= SPEAKER_OTHER_CLASS
            order = merit.argsort(kind="stable")
            speakers[of[order]] = self.rows[order]
        return speakers


def group(frame: Observations) -> Sightings:
    detections, class_count = frame.detections, len(frame.protected)
    upright = detections.upright_xyxy.astype(np.float32)
    rows = strongest_first(upright, frame.classes, frame.scores)[:MAX_TRACKED_BOXES]
    classes, scores = frame.classes.take(rows, 0), frame.scores.take(rows, 0).astype(np.float32)
    members = Members(upright.take(rows, 0), classes[:, 0], scores[:, 0])
    protected, raw_scores = frame.protected[members.classes], frame.raw_scores[rows]
    if detections.angles is None:
        overlap = geometry.iou(members.boxes_xyxy, members.boxes_xyxy)
    else:
        overlap = detections[rows].iou(detections[rows])
    leaders, sighting_of = _clusters(overlap, members.classes, protected, raw_scores)

    by_class = np.zeros((len(leaders), class_count), np.float32)
    cells = sighting_of[:, None] * class_count + classes % class_count
    np.maximum.at(by_class.ravel(), cells.ravel(), scores.ravel())
    by_class[:, -1] = 0
    leader_rows, surfaces = rows[leaders], frame.surfaces
    return Sightings(
        rows,
        members,
        sighting_of,
        leader_rows,
        members.boxes_xyxy.take(leaders, 0),
        members.classes[leaders],
        members.scores[leaders],
        raw_scores[leaders],
        protected[leaders],
        by_class,
        surfaces.distance_m[leader_rows] if surfaces else np.zeros(len(leaders), np.float32),
    )


def _clusters(
    overlap: np.ndarray, classes: np.ndarray, protected: np.ndarray, raw_scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Non-maximum suppression of M boxes. Returns the survivors, and each box's among them.

    A box of a protected class is never taken for a view of something else. A detector that has
    suppressed its duplicates, and is still sure of two boxes, sees two things.
    """
    everyone = np.arange(len(overlap))
    weaker, stronger = np.divmod((overlap >= SAME_CLASS_IOU).ravel().nonzero()[0], len(overlap))
    if (weaker == stronger).all():
        return everyone, everyone
    alike = classes[weaker] == classes[stronger]
    same = np.where(
        overlap[weaker, stronger] >= OTHER_CLASS_IOU,
        alike | ~(protected[weaker] | protected[stronger]),
        alike & (np.minimum(raw_scores[weaker], raw_scores[stronger]) < SURE_SCORE),
    )
    same &= stronger < weaker
    leader_of = everyone.tolist()
    for box, other in zip(weaker[same].tolist(), stronger[same].tolist(), strict=True):
        if leader_of[box] == box and leader_of[other] == other:
            leader_of[box] = other
    leaders = (everyone == leader_of).nonzero()[0]
    return leaders, leaders.searchsorted(leader_of)
