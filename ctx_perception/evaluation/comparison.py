"""Every figure of `evaluate`, from the evidence. Fractions are in percent."""

import os
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from ctx_perception.core.detections import Detections
from ctx_perception.evaluation import metrics
from ctx_perception.evaluation.bootstrap import ap_gain, f1_gain, resampling_units
from ctx_perception.evaluation.evidence import CHANGES, Evidence, LabelledFrame, Output, Tally
from ctx_perception.evaluation.identity import identity_figures
from ctx_perception.evaluation.matching import Matching, match
from ctx_perception.evaluation.ranking import Ranking
from ctx_perception.evaluation.relabelling import count_relabellings
from ctx_perception.evaluation.results import (
    FlickerRates,
    GainOverRaw,
    GainOverTuned,
    Published,
    Summary,
    TrackLengths,
    TuningResult,
    VersionResult,
)
from ctx_perception.evaluation.tables import ObjectTable, ranks_in_groups, rows_by_value
from ctx_perception.evaluation.temporal import track_figures
from ctx_perception.evaluation.tuned_detector import tune_detector

# A version with fewer boxes than this fraction of raw's was cut at a threshold.
_CUT_FRACTION = 0.98


class _Scored:
    """One version's output on the labelled frames, matched to their objects."""

    def __init__(self, outputs: list[Output], objects: ObjectTable) -> None:
        self.outputs = outputs
        self.ranked = [output.ranked for output in outputs]
        self.shown = [output.published for output in outputs]
        self.matching, self.published = (
            Matching(self.ranked, objects),
            Matching(self.shown, objects),
        )


class Comparison:
    """Versions of the same frames, side by side.

    Args:
        raw_threshold: The score threshold that the detector is run with today.

    Attributes:
        results: The figures of each version, raw first.
        matchings: One a version; empty without labels.
        tuned: The raw detector with its best NMS and threshold; None without labels.
    """

    def __init__(
        self, evidence: Evidence, classes: Sequence[str] | None, raw_threshold: float | None = None
    ) -> None:
        self.evidence, self.classes, self._raw_threshold = evidence, classes, raw_threshold
        self.frames = frames = evidence.labelled
        self.objects = ObjectTable([frame.truth for frame in frames], classes)
        versions = range(len(evidence.names))
        self._scored = [
            _Scored([frame.outputs[v] for frame in frames], self.objects)
            for v in versions
            if frames
        ]
        self.matchings = [scored.matching for scored in self._scored]
        self.tuned = tune_detector(ranked(frames, 0), self.objects) if frames else None
        if self.tuned:
            self._tuned = self._cut_raw(self.tuned.rows, self.tuned.threshold)
        self.results = [self._result(version) for version in versions]

    @property
    def published(self) -> Matching:
        """The last version's published boxes. It needs labels."""
        return self._scored[-1].published

    def summary(self, failed: dict[str, str], tuning: TuningResult | None = None) -> Summary:
        counts = self.evidence.frame_count, len(self.frames), int(self.objects.required.sum())
        summary = Summary(self.results, *counts, self.evidence.notes, failed, tuning)
        if self.tuned:
            figures = {"name": "tuned", "NMS IoU": self.tuned.nms_iou}
            summary.tuned = self._baseline_result(self._tuned, figures)
        if self.frames and (threshold := self._raw_threshold) is not None:
            every_row = [frame.outputs[0].source for frame in self.frames]
            figures = {"name": f"raw at {threshold:g}", "raw threshold": threshold}
            summary.current = self._baseline_result(self._cut_raw(every_row, threshold), figures)
        return summary

    def _cut_raw(self, rows: Sequence[np.ndarray], threshold: float) -> _Scored:
        boxes = [raw[own] for raw, own in zip(ranked(self.frames, 0), rows, strict=True)]
        outputs = [
            Output(left, own, left.best_scores >= threshold)
            for left, own in zip(boxes, rows, strict=True)
        ]
        return _Scored(outputs, self.objects)

    def _baseline_result(self, scored: _Scored, figures: dict[str, Any]) -> VersionResult:
        boxes = {"boxes": sum(map(len, scored.shown))}
        return msgspec.convert(self._accuracy(scored) | boxes | figures, VersionResult)

    def _result(self, version: int) -> VersionResult:
        """The metrics give their figures under the names that they have in JSON."""
        figures = _unlabelled_figures(self.evidence.tallies[version], is_raw=not version)
        if self.frames:
            figures |= self._accuracy(self._scored[version])
        if self.frames and version:
            figures |= self._gains(version)
        if self.evidence.maps and version == len(self.evidence.names) - 1:
            figures["mapped objects"] = sum(len(m.map.objects) for m in self.evidence.maps)
        figures["name"] = self.evidence.names[version]
        return msgspec.convert(figures, VersionResult)

    def _accuracy(self, scored: _Scored) -> dict[str, Any]:
        matching, published, raw = scored.matching, scored.published, self.matchings[0]
        classes = metrics.by_class(matching)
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
                int(published.right.sum()),
                point.false_positives,
            ),
            "classes": classes,
            "AP by stream": self._ap_by_stream(scored.ranked),
        }
        if any(frame.stamp_ns is not None for frame in self.frames):
            figures |= track_figures(matching, raw, scored.ranked, streams)
            figures |= identity_figures(published, scored.shown, streams)
        return figures

    def _ap_by_stream(self, boxes: Sequence[Detections]) -> dict[str, float]:
        streams = defaultdict(list)
        shared = len(os.path.commonpath({frame.recording for frame in self.frames}))
        for index, frame in enumerate(self.frames):
            if frame.stamp_ns is not None:
                streams[frame.stream[shared:].lstrip("/\\ ")].append(index)
        return {
            name: metrics.mean_ap(
                match([boxes[i] for i in own], [self.frames[i].truth for i in own])
            )
            for name, own in streams.items()
        }

    def _gains(self, version: int) -> dict[str, Any]:
        scored = self._scored[version]
        relabellings = count_relabellings(
            ranked(self.frames, 0),
            scored.shown,
            [frame.truth for frame in self.frames],
            [output.source[output.kept] for output in scored.outputs],
            self.classes,
        )
        baseline, cut_to = self._baseline(version)
        units = resampling_units([frame.as_frame() for frame in self.frames])
        ap = ap_gain(baseline, scored.matching, units)
        f1 = f1_gain(self._tuned.published, scored.published, units)
        interval = ap.gain, ap.low, ap.high, ap.verdict, ap.units
        return {
            "gain": GainOverRaw(*interval, metrics.mean_ap(baseline), cut_to),
            "over tuned": GainOverTuned(f1.gain, f1.low, f1.high, f1.verdict),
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
    if tally.tracks.tracks and tally.tracks.seconds:
        lengths = np.array([track.seconds for track in tally.tracks.tracks])
        figures["tracks"] = TrackLengths(
            len(lengths),
            60 * len(lengths) / tally.tracks.seconds,
            float(np.median(lengths)),
            float(lengths.max()),
            int((lengths < 1).sum()),
        )
    return figures
