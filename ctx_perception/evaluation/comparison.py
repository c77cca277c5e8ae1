"""Every figure of `evaluate`, from the evidence. Fractions are in percent."""

import os
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from ctx_perception.core.detections import Detections
from ctx_perception.evaluation import metrics
from ctx_perception.evaluation.bootstrap import ap_gain, resampling_units
from ctx_perception.evaluation.evidence import CHANGES, Evidence, LabelledFrame, Tally
from ctx_perception.evaluation.matching import Matching, match
from ctx_perception.evaluation.ranking import Ranking
from ctx_perception.evaluation.relabelling import count_relabellings
from ctx_perception.evaluation.results import (
    FlickerRates,
    GainOverRaw,
    Published,
    Summary,
    TuningResult,
    VersionResult,
)
from ctx_perception.evaluation.tables import ObjectTable, ranks_in_groups, rows_by_value
from ctx_perception.evaluation.temporal import track_figures

# A version with fewer boxes than this fraction of raw's was cut at a threshold.
_CUT_FRACTION = 0.98


class Comparison:
    """Versions of the same frames, side by side.

    Attributes:
        results: The figures of each version, raw first.
        matchings: One a version; empty without labels.
    """

    def __init__(self, evidence: Evidence, classes: Sequence[str] | None) -> None:
        self.evidence, self.classes = evidence, classes
        self.frames = frames = evidence.labelled
        self.objects = ObjectTable([frame.truth for frame in frames], classes)
        versions = range(len(evidence.names))
        self.matchings = [Matching(ranked(frames, v), self.objects) for v in versions if frames]
        self.results = [self._result(version) for version in versions]

    def summary(self, failed: dict[str, str], tuning: TuningResult | None = None) -> Summary:
        counts = self.evidence.frame_count, len(self.frames), int(self.objects.required.sum())
        return Summary(self.results, *counts, self.evidence.notes, failed, tuning)

    def _result(self, version: int) -> VersionResult:
        """The metrics give their figures under the names that they have in JSON."""
        figures = _unlabelled_figures(self.evidence.tallies[version], is_raw=not version)
        if self.frames:
            figures |= self._accuracy(version)
        if self.frames and version:
            figures |= self._against_raw(version)
        figures["name"] = self.evidence.names[version]
        return msgspec.convert(figures, VersionResult)

    def _accuracy(self, version: int) -> dict[str, Any]:
        matching, raw = self.matchings[version], self.matchings[0]
        classes = metrics.by_class(matching)
        published = Matching([f.outputs[version].published for f in self.frames], self.objects)
        point = Ranking(published).at(0.0)
        streams = [frame.stream for frame in self.frames]
        figures: dict[str, Any] = {
            **metrics.summarize(matching, raw),
            **metrics.ap_by_size(matching),
            "VOC AP": metrics.class_mean(classes, "VOC AP"),
            "AUC": metrics.class_mean(classes, "AUC"),
            "published": Published(
                metrics.mean_ap(published),
                point.precision,
                point.recall,
                point.f1,
                point.false_positives,
            ),
            "classes": classes,
            "AP by stream": self._ap_by_stream(version),
        }
        if any(frame.stamp_ns is not None for frame in self.frames):
            figures |= track_figures(matching, raw, ranked(self.frames, version), streams)
        return figures

    def _ap_by_stream(self, version: int) -> dict[str, float]:
        streams = defaultdict(list)
        shared = len(os.path.commonpath({frame.recording for frame in self.frames}))
        for frame in self.frames:
            if frame.stamp_ns is not None:
                streams[frame.stream[shared:].lstrip("/\\ ")].append(frame)
        return {
            name: metrics.mean_ap(match(ranked(frames, version), [f.truth for f in frames]))
            for name, frames in streams.items()
        }

    def _against_raw(self, version: int) -> dict[str, Any]:
        outputs = [frame.outputs[version] for frame in self.frames]
        relabellings = count_relabellings(
            ranked(self.frames, 0),
            [output.published for output in outputs],
            [frame.truth for frame in self.frames],
            [output.source[output.kept] for output in outputs],
            self.classes,
        )
        baseline, cut_to = self._baseline(version)
        units = resampling_units([frame.as_frame() for frame in self.frames])
        gain = ap_gain(baseline, self.matchings[version], units)
        interval = gain.gain, gain.low, gain.high, gain.verdict, gain.units
        return {
            "gain": GainOverRaw(*interval, metrics.mean_ap(baseline), cut_to),
            "labels": relabellings,
        }

    def _baseline(self, version: int) -> tuple[Matching, int | None]:
        """Return raw; for a version that is a subset of it, cut to as many boxes of each class.

        AP rewards a long tail of faint boxes. A file that `min_score` was applied to has lost its
        tail, and would look worse than raw however good its ranking.
        """
        raw, theirs = self.matchings[0], self.matchings[version].boxes
        sources = np.concatenate([frame.outputs[version].source for frame in self.frames])
        shorter = 0 < len(theirs.scores) < _CUT_FRACTION * len(raw.boxes.scores)
        if not shorter or np.mean(sources >= 0) < 0.5:
            return raw, None
        allowed = np.bincount(theirs.classes, minlength=len(self.objects.names) + 1)
        best = ranks_in_groups(raw.boxes.classes) < allowed[raw.boxes.classes]
        rows = raw.boxes.rows[best]
        by_frame = rows_by_value(raw.boxes.frames[best], len(self.frames))
        cut = [d[rows[own]] for d, own in zip(ranked(self.frames, 0), by_frame, strict=True)]
        return Matching(cut, self.objects), len(rows)


def ranked(frames: Sequence[LabelledFrame], version: int) -> list[Detections]:
    return [frame.outputs[version].ranked for frame in frames]


def _unlabelled_figures(tally: Tally, is_raw: bool) -> dict[str, Any]:
    totals = {change: sum(counts.values()) for change, counts in tally.changes.items()}
    figures: dict[str, Any] = {"boxes": totals["boxes"] - totals["removed"] + totals["added"]}
    if not is_raw:
        names = sorted({name for counts in tally.changes.values() for name in counts})
        figures["changes"] = totals
        figures["changes by class"] = {
            name: {change: tally.changes[change].get(name, 0) for change in CHANGES}
            for name in names
        }
    if tally.flicker.boxes and tally.flicker.steps:
        flicker = tally.flicker
        rates = (1000 * count / flicker.boxes for count in (flicker.blinks, flicker.switches))
        figures["flicker"] = FlickerRates(flicker.boxes, flicker.blinks, flicker.switches, *rates)
    return figures
