"""Labelled streams, as they were recorded and as a worse robot would have seen them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from ctx_perception import Detections, Refiner
from ctx_perception.core.frames import Frame, GroundTruth
from ctx_perception.core.opinion import Opinion
from ctx_perception.evaluation.identity import identity_figures
from ctx_perception.evaluation.matching import Matching
from ctx_perception.evaluation.metrics import summarize
from ctx_perception.evaluation.ranking import Ranking
from ctx_perception.evaluation.tables import ObjectTable
from ctx_perception.evaluation.tuned_detector import tune_detector
from ctx_perception.formats.extras import Extras
from ctx_perception.formats.labels import read_labels
from ctx_perception.formats.sources import read_frames

DETR, YOLOS = "detr_resnet50", ("yolo11n", "yolox_nano")
THRESHOLDS = (0.25, 0.4, 0.6)  # IDF1 is the best over these
RENAMED = "thing called "


@dataclass(frozen=True)
class Stream:
    """`classes` are those that are scored; None is all."""

    frames: list[Frame]
    truths: list[GroundTruth]
    classes: Sequence[str] | None

    def edited(self, **fields: object) -> "Stream":
        return replace(self, frames=[replace(frame, **fields) for frame in self.frames])

    def with_detections(self, detections: Sequence[Detections]) -> "Stream":
        frames = [replace(f, detections=d) for f, d in zip(self.frames, detections, strict=True)]
        return replace(self, frames=frames)

    def one_hypothesis(self) -> "Stream":
        return self.with_detections([best_hypotheses(frame.detections) for frame in self.frames])

    def renamed(self) -> "Stream":
        """Under names that no model knows."""
        rename = np.frompyfunc(lambda label: label and RENAMED + label, 1, 1)
        raw = [frame.detections for frame in self.frames]
        truths = [replace(truth, labels=rename(truth.labels)) for truth in self.truths]
        found = [Detections(d.boxes_xyxy, rename(d.labels), d.scores) for d in raw]
        return replace(self.with_detections(found), truths=truths)

    def drifting(self, fraction: float = 0.02, degrees_per_s: float = 0.1) -> "Stream":
        """Odometry that gains this fraction of the distance travelled sideways, and turns."""
        frames, error, last = [], np.eye(4), self.frames[0]
        for frame in self.frames:
            angle = np.radians(degrees_per_s) * (frame.stamp_ns - last.stamp_ns) / 1e9
            step, position = np.eye(4), (error @ frame.pose)[:3, 3]
            step[:2, :2] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
            step[:3, 3] = position - step[:3, :3] @ position
            step[0, 3] += fraction * np.linalg.norm(frame.pose[:3, 3] - last.pose[:3, 3])
            error, last = step @ error, frame
            frames.append(replace(frame, pose=error @ frame.pose))
        return replace(self, frames=frames)

    def late_opinions(
        self, period_s: float = 1.0, delay_s: float = 0.5
    ) -> Iterator[tuple[Opinion, ...]]:
        """Yield, for each frame, what this detector would deliver as a slow second one."""
        waiting, due_ns, camera = [], 0, None
        for frame in self.frames:
            if frame.camera != camera:
                waiting, due_ns, camera = [], frame.stamp_ns, frame.camera
            if frame.stamp_ns >= due_ns - 10**6:
                waiting.append(Opinion(best_hypotheses(frame.detections), frame.stamp_ns))
                due_ns = frame.stamp_ns + period_s * 1e9
            arrived = sum(item.stamp_ns + delay_s * 1e9 <= frame.stamp_ns for item in waiting)
            yield tuple(waiting[:arrived])
            del waiting[:arrived]

    def with_second(self, second: "Stream") -> "Stream":
        pairs = zip(self.frames, second.late_opinions(), strict=True)
        return replace(self, frames=[replace(frame, opinions=late) for frame, late in pairs])

    def refined(self, refiner: Refiner | None = None) -> list[Detections]:
        refiner = refiner or Refiner(min_score=0)
        return [refiner.refine_frame(frame).detections for frame in self.frames]

    def matching(self, found: Sequence[Detections]) -> Matching:
        return Matching(found, ObjectTable(self.truths, self.classes))

    def idf1(self, found: Sequence[Detections]) -> float:
        cameras = [frame.camera for frame in self.frames]
        return identity_figures(self.matching(found), found, cameras).get("IDF1", 0.0)

    def figures(self, found: Sequence[Detections]) -> dict[str, float]:
        """Best F1 is over the tuned detector's, and AP over raw."""
        raw = [best_hypotheses(frame.detections) for frame in self.frames]
        before, after = self.matching(raw), self.matching(found)
        old, new = summarize(before), summarize(after)
        tuned = Ranking(tune_detector(raw, before.objects).matching).best_f1().f1
        return {
            "tuned F1": tuned,
            "F1 gain": new["best F1"] - tuned,
            "IDF1": max(self.idf1([d[d.best_scores >= t] for d in found]) for t in THRESHOLDS),
            "AP gain": new["AP"] - old["AP"],
            "default F1 under best": new["best F1"] - Ranking(after).at(Refiner().min_score).f1,
            "raw ECE": old["ECE"],
            "ECE": new["ECE"],
        }


@lru_cache(maxsize=4)
def read_stream(root: Path, name: str, detector: str) -> Stream:
    """`name` is kitchen, desk, davis, mot15 or nyu. Only MOT15's people are labelled."""
    if name in ("mot15", "nyu"):
        folder = root / ("video" if name == "mot15" else name)
        labels, rows = read_labels(folder / "dev.json.gz"), f"{detector}.dev.json.gz"
    else:
        folder = root / "streams" / name
        labels, rows = read_labels(folder / "labels.json.gz"), f"{detector}.json.gz"
    extras = Extras(folder / "depth") if (folder / "depth").is_dir() else None
    frames = list(read_frames(folder / "detections" / rows, images=labels.images, extras=extras))
    classes = {"mot15": ["person"], "nyu": labels.classes}.get(name)
    return Stream(frames, [labels.truth(frame) for frame in frames], classes)


def best_hypotheses(detections: Detections) -> Detections:
    return Detections(detections.boxes_xyxy, detections.best_labels, detections.best_scores)
