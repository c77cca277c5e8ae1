"""What is learnt of a second detector from its own output: its classes, scale and strength."""

from collections import deque

import numpy as np

from ctx_perception.core import geometry
from ctx_perception.core.frames import Frame
from ctx_perception.core.notes import Note, NoteKind
from ctx_perception.core.odds import logit, sigmoid
from ctx_perception.core.opinion import Opinion
from ctx_perception.refiner import checks
from ctx_perception.refiner.boxes import Boxes
from ctx_perception.refiner.class_map import ClassMap, class_name, is_number, numbering
from ctx_perception.refiner.settings import RefinerSettings
from ctx_perception.tracking.opinions import Votes
from ctx_perception.tracking.tracker import Tracker

MAX_VOTES = 300
MAX_WAITING = 64  # opinions of images that the first detector has not reached
# A frame's best score is usually about this, in log-odds. What lies above is overconfidence.
USUAL_TOP, OVERCONFIDENCE = 2.2, 0.6
USUAL_CEILING, MIN_SCALE = 0.95, 0.25
SURE_SCORE, SEEN_SCORE = 0.5, 0.15  # one detector misses what the other is sure of
MIN_TRUST = 0.1
MEMORY = 0.995  # of the counts of misses, from one opinion to the next


class _UsualScale:
    """Brings one detector's scores to the scale of a YOLO's, by the best scores that it gives."""

    def __init__(self) -> None:
        self._ceiling = 0.0
        self._tops: deque[float] = deque(maxlen=50)

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        if not scores.any():
            return scores
        self._ceiling = max(self._ceiling, scores.max())
        odds = logit(scores / np.clip(self._ceiling / USUAL_CEILING, MIN_SCALE, 1))
        self._tops.append(odds.max())
        return sigmoid(odds - OVERCONFIDENCE * max(np.mean(self._tops) - USUAL_TOP, 0))


class SecondDetector:
    def __init__(self, settings: RefinerSettings) -> None:
        self._numbering = numbering(
            settings.second_class_ids, settings.second_label_file, "second_"
        )
        self._listed = set(self._numbering.values())
        self._known: set[int] = set()
        self._first_scale, self._scale = _UsualScale(), _UsualScale()
        # Misses and sure boxes: the first detector's misses, then the second's. It starts trusted.
        self._misses, self._sure = np.array([3.0, 1.0]), np.array([15.0, 15.0])
        self._waiting: deque[tuple[str, int, Votes]] = deque(maxlen=MAX_WAITING)

    @property
    def trust(self) -> float:
        """From MIN_TRUST to 1. The stronger detector misses less of what the other finds."""
        first, second = (self._misses + 0.5) / self._sure
        return float(np.clip(0.45 + np.log2(first / second), MIN_TRUST, 1))

    def trust_by_class(self, class_map: ClassMap) -> np.ndarray | None:
        """0 for the classes that it does not know. None until it has been heard."""
        return self.trust * self._knows(class_map) if self._known else None

    def _knows(self, class_map: ClassMap) -> np.ndarray:
        """Return a bool for each class, and a last one for -1: it is listed, or was reported."""
        known = np.zeros(len(class_map.protected), bool)
        known[list(self._known)] = True
        known[-1] = False
        return known

    def hear(
        self, frame: Frame, boxes: Boxes, tracker: Tracker, class_map: ClassMap, notes: list[Note]
    ) -> Votes | None:
        """Give a frame's late opinions to their tracks, and return any of the frame itself."""
        own, raw = None, boxes.raw
        for stamp_ns, votes in self._due(frame, class_map, notes):
            if stamp_ns == (frame.stamp_ns or 0):
                own = votes
                self._compare(
                    raw.upright_xyxy, boxes.classes[:, 0], raw.best_scores, votes, class_map
                )
            elif then := tracker.attach(frame.camera, stamp_ns, votes):
                self._compare(then.boxes_xyxy, then.classes, then.raw_scores, votes, class_map)
            else:
                notes.append(NoteKind.OPINION_UNMATCHED.note())
        return own

    def _due(self, frame: Frame, class_map: ClassMap, notes: list[Note]) -> list[tuple[int, Votes]]:
        """Read a frame's opinions. Returns those of it and of earlier frames, with stamps."""
        if not frame.opinions and not self._waiting:
            return []
        now_ns = frame.stamp_ns or 0
        for opinion in frame.opinions:
            if (votes := self._read(opinion, frame, class_map, notes)) is not None:
                its_own = opinion.stamp_ns is None or frame.stamp_ns is None
                stamp_ns = now_ns if its_own else opinion.stamp_ns or 0
                self._waiting.append((frame.camera, stamp_ns, votes))
        due, waiting = [], list(self._waiting)
        self._waiting.clear()
        for camera, stamp_ns, votes in waiting:
            if camera == frame.camera and stamp_ns <= now_ns:
                due.append((stamp_ns, votes))
            else:
                self._waiting.append((camera, stamp_ns, votes))
        return due

    def _compare(
        self,
        boxes_xyxy: np.ndarray,
        classes: np.ndarray,
        scores: np.ndarray,
        votes: Votes,
        class_map: ClassMap,
    ) -> None:
        """Count what each misses of the other's sure boxes, in the classes that both report.

        `scores` are the first detector's own, so that both are judged alike.
        """
        scores = self._first_scale(scores)
        agree = (geometry.iou(boxes_xyxy, votes.boxes_xyxy) >= 0.5) & (
            classes[:, None] == votes.classes
        )
        sure = (
            (votes.scores >= SURE_SCORE) & class_map.reported[votes.classes],
            (scores >= SURE_SCORE) & votes.knows(classes),
        )
        seen = agree.T @ (scores >= SEEN_SCORE), agree @ (votes.scores >= SEEN_SCORE)
        self._sure = MEMORY * self._sure + [side.sum() for side in sure]
        self._misses = MEMORY * self._misses + [
            (a & ~b).sum() for a, b in zip(sure, seen, strict=True)
        ]

    def _read(
        self, opinion: Opinion, frame: Frame, class_map: ClassMap, notes: list[Note]
    ) -> Votes | None:
        found = opinion.detections
        found = found[np.argsort(-found.best_scores, kind="stable")[:MAX_VOTES]]
        size_wh = opinion.size_wh or frame.size_wh
        if size_wh and not checks.fits(found, size_wh):
            notes.append(NoteKind.OPINION_DOES_NOT_FIT.note(width=size_wh[0], height=size_wh[1]))
            return None
        boxes = found.upright_xyxy
        if size_wh and frame.size_wh:
            boxes = boxes * np.tile(np.divide(frame.size_wh, size_wh), 2)
        names = [class_name(label, self._numbering) for label in found.best_labels]
        if any(map(is_number, names)) and not self._numbering and not class_map.has_numbers:
            notes.append(NoteKind.OPINION_NUMBERS.note())
            return None
        classes = np.array([class_map.index_of_name(name) for name in names], np.int64)
        self._known.update(classes.tolist(), map(class_map.index_of_name, self._listed))
        self._listed.clear()
        return Votes(boxes, classes, self._scale(found.best_scores), self._knows(class_map))
