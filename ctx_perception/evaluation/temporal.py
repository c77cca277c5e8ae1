"""How steady detections are along a stream, with labelled tracks or without."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from ctx_perception.core.detections import Detections
from ctx_perception.core.geometry import iou
from ctx_perception.core.labels import canonical
from ctx_perception.evaluation.matching import Matching
from ctx_perception.evaluation.ranking import REFERENCE_THRESHOLD, Ranking

SAME_OBJECT_IOU = 0.5
LONGEST_STEP_NS = 10**9
MOST_LINKED = 1000  # boxes a frame; linking takes memory in their square


def track_figures(
    matching: Matching, raw: Matching, detections: Sequence[Detections], cameras: Sequence[str]
) -> dict[str, float]:
    """Count dropouts and label changes along labelled tracks; empty where there are none.

    Both are counted at the recall that `raw` has at a score of 0.5, so that showing more boxes or
    fewer wins nothing. A dropout is a track found in one labelled frame and missed in its next. A
    label change is a change in the class of the best box on a track.
    """
    objects = matching.objects
    tracks = defaultdict(list)
    for row in np.flatnonzero(objects.required & (objects.track_ids >= 0)):
        tracks[cameras[objects.frames[row]], objects.track_ids[row]].append(row)
    if all(len(track) < 2 for track in tracks.values()):
        return {}

    ranking = Ranking(matching)
    shown = ranking.boxes_to_find(Ranking(raw).found_at(REFERENCE_THRESHOLD))
    found = np.isin(np.arange(len(objects.frames)), ranking.claims[:shown])
    threshold = ranking.scores[:shown].min(initial=np.inf)
    seen_as = np.full(len(objects.frames), None, object)
    starts = np.searchsorted(objects.frames, np.arange(len(detections) + 1))
    for start, end, frame in zip(starts, starts[1:], detections, strict=False):
        boxes = frame[frame.best_scores >= threshold]
        if len(boxes) and end > start:
            on_object = iou(objects.boxes_xyxy[start:end], boxes.boxes_xyxy) >= SAME_OBJECT_IOU
            best = np.where(on_object, boxes.best_scores, -1).argmax(axis=1)
            seen_as[start:end] = np.where(on_object.any(axis=1), _classes(boxes)[best], None)

    dropouts = changes = 0
    for track in tracks.values():
        dropouts += int((found[track[:-1]] & ~found[track[1:]]).sum())
        labels = [label for label in seen_as[track] if label is not None]
        changes += sum(a != b for a, b in pairwise(labels))
    return {"dropouts": dropouts, "label changes": changes}


@dataclass
class _Recent:
    """One camera's last frame, and the boxes of the frame before that it had lost."""

    stamp_ns: int
    boxes_xyxy: np.ndarray
    classes: np.ndarray
    lost_xyxy: np.ndarray


@dataclass
class Flicker:
    """Counts flicker without labels, by linking boxes that overlap from frame to frame.

    Attributes:
        steps: Frames that followed another of their camera. Without any, nothing was measured.
        blinks: Boxes that went missing for exactly one frame.
        switches: Boxes whose class differs from the frame before.
    """

    boxes: int = 0
    steps: int = 0
    blinks: int = 0
    switches: int = 0
    _cameras: dict[str, _Recent] = field(default_factory=dict, repr=False)

    def add(self, shown: Detections, stamp_ns: int, camera: str) -> None:
        """Take the next frame's boxes, already cut at a threshold."""
        if len(shown) > MOST_LINKED:
            shown = shown[np.argsort(-shown.best_scores, kind="stable")[:MOST_LINKED]]
        boxes, classes = shown.boxes_xyxy, _classes(shown)
        self.boxes += len(boxes)
        last, lost = self._cameras.get(camera), boxes[:0]
        if last and 0 <= stamp_ns - last.stamp_ns <= LONGEST_STEP_NS:
            self.steps += 1
            # One object may carry boxes of two classes; each should follow its own.
            old, new = _link(last.boxes_xyxy, boxes, last.classes[:, None] == classes)
            self.switches += int((last.classes[old] != classes[new]).sum())
            self.blinks += len(_link(last.lost_xyxy, np.delete(boxes, new, axis=0))[0])
            lost = np.delete(last.boxes_xyxy, old, axis=0)
        self._cameras[camera] = _Recent(stamp_ns, boxes, classes, lost)


def _classes(detections: Detections) -> np.ndarray:
    return np.array([canonical(label) for label in detections.best_labels], object)


def _link(
    old_xyxy: np.ndarray, new_xyxy: np.ndarray, preferred: np.ndarray | bool = False
) -> tuple[list[int], list[int]]:
    """Pair boxes one to one, preferred pairs first and then the closest."""
    overlap = iou(old_xyxy, new_xyxy)
    old, new = np.nonzero(overlap >= SAME_OBJECT_IOU)
    order = np.argsort(-(overlap + preferred)[old, new], kind="stable")
    links: dict[int, int] = {}
    taken = set()
    for a, b in zip(old[order].tolist(), new[order].tolist(), strict=True):
        if a not in links and b not in taken:
            links[a] = b
            taken.add(b)
    return list(links), list(links.values())
