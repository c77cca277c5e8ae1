"""What is kept from one pass over a recording: its labelled frames, and tallies of the rest."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ctx_perception.core.detections import Detections
from ctx_perception.core.frames import Frame, GroundTruth
from ctx_perception.evaluation.ranking import REFERENCE_THRESHOLD
from ctx_perception.evaluation.relabelling import relabelled_rows
from ctx_perception.evaluation.temporal import Flicker
from ctx_perception.evaluation.track_log import RecordedMap, TrackLog

CHANGES = ("boxes", "removed", "confident removed", "relabelled from", "relabelled to", "added")


@dataclass(frozen=True)
class Output:
    """What one version made of one frame.

    Attributes:
        ranked: Each box with its best hypothesis, those under `min_score` too where they are known.
        source: (M,) the raw box that each one is; -1 for a new box.
        kept: (M,) bool: the box is published.
    """

    ranked: Detections
    source: np.ndarray
    kept: np.ndarray

    @property
    def published(self) -> Detections:
        return self.ranked[self.kept]


@dataclass(frozen=True)
class LabelledFrame:
    """A frame's labels and every version's output, raw first."""

    recording: str
    key: int | str
    camera: str
    stamp_ns: int | None
    has_image: bool
    truth: GroundTruth
    outputs: list[Output]

    @property
    def stream(self) -> str:
        return f"{self.recording} {self.camera}".strip()

    def as_frame(self) -> Frame:
        return Frame(self.key, self.outputs[0].ranked, stamp_ns=self.stamp_ns, camera=self.stream)


@dataclass
class Tally:
    """What a version changed, over labelled and unlabelled frames alike.

    Attributes:
        changes: For each of CHANGES, a count by class.
    """

    changes: dict[str, dict[str, int]] = field(default_factory=lambda: {c: {} for c in CHANGES})
    flicker: Flicker = field(default_factory=Flicker)
    tracks: TrackLog = field(default_factory=TrackLog)

    def add(self, recording: str, frame: Frame, raw: Detections, output: Output) -> None:
        published, source = output.published, output.source[output.kept]
        old, new = raw.best_labels, published.best_labels
        removed = np.ones(len(raw), bool)
        removed[source[source >= 0]] = False
        relabelled = relabelled_rows(raw, published, source)
        counted = (
            old,
            old[removed],
            old[removed & (raw.best_scores >= REFERENCE_THRESHOLD)],
            old[source[relabelled]],
            new[relabelled],
            new[source < 0],
        )
        for change, labels in zip(CHANGES, counted, strict=True):
            self._count(change, ((label, 1) for label in labels.tolist()))
        if frame.stamp_ns is not None:
            shown = published[published.best_scores >= REFERENCE_THRESHOLD]
            self.flicker.add(shown, frame.stamp_ns, frame.camera)
            self.tracks.add(recording, frame, frame.stamp_ns, published)

    def absorb(self, other: "Tally") -> None:
        for change, counts in other.changes.items():
            self._count(change, counts.items())
        self.tracks.absorb(other.tracks)
        self.flicker.boxes += other.flicker.boxes
        self.flicker.steps += other.flicker.steps
        self.flicker.blinks += other.flicker.blinks
        self.flicker.switches += other.flicker.switches

    def _count(self, change: str, amounts: Iterable[tuple[str, int]]) -> None:
        counts = self.changes[change]
        for label, amount in amounts:
            counts[label] = counts.get(label, 0) + amount


@dataclass
class Evidence:
    """All that is needed to compare versions of the same frames. The first version is raw.

    `maps` are those of the last version, where that was refined on the fly.
    """

    names: list[str]
    tallies: list[Tally]
    frame_count: int = 0
    labelled: list[LabelledFrame] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    maps: list[RecordedMap] = field(default_factory=list)

    @classmethod
    def pooled(cls, parts: Sequence["Evidence"]) -> "Evidence":
        """Join recordings that have the same versions."""
        whole = cls(parts[0].names, [Tally() for _ in parts[0].names])
        for part in parts:
            whole.frame_count += part.frame_count
            whole.labelled += part.labelled
            whole.maps += part.maps
            whole.notes += [note for note in part.notes if note not in whole.notes]
            for total, tally in zip(whole.tallies, part.tallies, strict=True):
                total.absorb(tally)
        return whole
