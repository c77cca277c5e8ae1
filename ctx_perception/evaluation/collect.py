"""One pass over a recording: refine it or align its other versions, and keep what is labelled."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np

from ctx_perception.core import limits
from ctx_perception.core.detections import Detections
from ctx_perception.core.errors import InputError
from ctx_perception.core.frames import Frame
from ctx_perception.core.progress import Progress, silent
from ctx_perception.evaluation.align import BagAligner, ResultAligner
from ctx_perception.evaluation.evidence import Evidence, LabelledFrame, Output, Tally
from ctx_perception.evaluation.relabelling import source_rows
from ctx_perception.evaluation.track_log import CameraPaths, RecordedMap
from ctx_perception.formats.bags.frames import RAW, beside
from ctx_perception.formats.class_names import Numbering
from ctx_perception.formats.coco_results import is_results
from ctx_perception.formats.extras import Extras
from ctx_perception.formats.image_list import ImageList
from ctx_perception.formats.labels import Labels
from ctx_perception.formats.sources import has_refined, read_frames
from ctx_perception.refiner.class_map import ClassMap
from ctx_perception.refiner.final_maps import FinalMaps
from ctx_perception.refiner.refinement import Refinement
from ctx_perception.refiner.refiner import Refiner
from ctx_perception.refiner.settings import RefinerSettings

_MOST_NOTES = 10


@dataclass(frozen=True)
class Reading:
    """How to read detections, and the labels to hold them against.

    Attributes:
        settings: Says what numeric class ids mean.
        size_wh: The size of the image that the boxes lie in, where it is not the camera's.
    """

    settings: RefinerSettings
    labels: Labels | None = None
    images: ImageList | None = None
    image_dir: Path | None = None
    topic: str | None = None
    size_wh: tuple[int, int] | None = None
    extras: Extras = field(default_factory=Extras)

    @property
    def listing(self) -> ImageList | None:
        return self.images or (self.labels.images if self.labels else None)

    def frames(self, path: Path, to_refine: bool = False) -> Iterator[Frame]:
        """Only frames to refine get their depth and second opinions."""
        settings = self.settings
        extras: Extras | None = self.extras.numbered_by(
            settings.second_class_ids, settings.second_label_file
        )
        if not to_refine:  # a named second opinion still tells a bag's two detectors apart
            second = self.extras.second_opinion
            is_named = second and not is_results(path)
            extras = (
                Extras(second_opinion=second, world_frame="", decode_depth=False)
                if is_named
                else None
            )
        return read_frames(
            path,
            images=self.listing,
            image_dir=self.image_dir,
            topic=self.topic,
            numbered=self._numbering(path),
            size_wh=self.size_wh,
            extras=extras,
        )

    def aligner(self, path: Path, raw: Path) -> ResultAligner | BagAligner:
        """Open a refined version of the frames of `raw`."""
        if is_results(path):
            frames = read_frames(path, images=self.listing, numbered=self._numbering(raw))
            return ResultAligner(frames, self.listing)
        topic = self.topic
        if topic and has_refined(path):  # `refine` renames the topic that it read
            topic = beside(topic, RAW)
        return BagAligner(read_frames(path, topic=topic, refined=True))

    def _numbering(self, raw: Path) -> Numbering:
        """`refine` keeps a result file's class numbers, but turns a bag's into category ids."""
        if not is_results(raw):
            return Numbering.NONE
        return Numbering.of(self.settings.class_ids, self.settings.label_file)


@dataclass(frozen=True)
class Versions:
    """A raw recording and the versions to compare it with.

    Attributes:
        others: Files that hold the same frames, refined. The recording itself may be one.
        variants: Settings to refine it with on the fly.
    """

    raw: Path
    others: tuple[Path, ...] = ()
    variants: tuple[RefinerSettings, ...] = ()

    def names(self) -> list[str]:
        files = [path.name for path in self.others]
        if len(set(files)) < len(files):
            files = [str(path) for path in self.others]
        return [
            "raw",
            *("recorded" if p == self.raw else n for p, n in zip(self.others, files, strict=True)),
            *("refined" for _ in self.variants),
        ]


def collect(versions: Versions, reading: Reading, progress: Progress = silent) -> Evidence:
    """Every frame is refined, so that memory sees the whole stream; only labelled ones are kept."""
    refiners = [Refiner(settings) for settings in versions.variants]
    aligners = [reading.aligner(path, versions.raw) for path in versions.others]
    name_of = lru_cache(limits.MAX_CLASSES)(ClassMap((), reading.settings).name)
    evidence = Evidence(versions.names(), [Tally() for _ in versions.names()])
    notes: dict[str, None] = {}
    seen, skipped, recording = set(), 0, os.path.abspath(versions.raw)
    maps, paths = FinalMaps(refiners[-1]) if refiners else None, CameraPaths()
    to_refine = any(settings.iterations for settings in versions.variants)
    for frame in progress(reading.frames(versions.raw, to_refine), "Frames"):
        if maps:
            maps.before(frame)
            paths.add(frame)
        refinements = [refiner.refine_frame(frame) for refiner in refiners]
        recorded = [found for f in aligners if (found := f.take(frame)) is not None]
        if len(recorded) < len(aligners):
            skipped += 1
            continue
        raw = _leading(frame.detections, versions.raw, name_of)
        outputs = [Output(raw, np.arange(len(raw)), np.ones(len(raw), bool))]
        for path, found in zip(versions.others, recorded, strict=True):
            other = _leading(found, path, name_of)
            outputs.append(Output(other, source_rows(raw, other), np.ones(len(other), bool)))
        for refinement in refinements:
            outputs.append(outputs[0] if refinement.untouched else _output(refinement, name_of))
            if len(notes) < _MOST_NOTES:
                notes.update(dict.fromkeys(map(str, refinement.notes)))

        evidence.frame_count += 1
        for tally, output in zip(evidence.tallies, outputs, strict=True):
            tally.add(recording, frame, raw, output)
        truth = reading.labels.truth(frame) if reading.labels else None
        if truth is not None and frame.key not in seen:  # a looped recording repeats its frames
            seen.add(frame.key)
            place = recording, frame.key, frame.camera, frame.stamp_ns
            evidence.labelled.append(LabelledFrame(*place, bool(frame.load_image), truth, outputs))

    for path, aligner in zip(versions.others, aligners, strict=True):
        if not aligner.found and (evidence.frame_count or skipped):
            raise InputError(
                f"{versions.raw} and {path} share no frame. Give the raw detections first and then "
                "refined versions of them; for separate recordings, add --pool."
            )
    evidence.notes = list(notes)
    evidence.maps = [
        RecordedMap(recording, found, paths.of(found.frame_id))
        for found in (maps.finish() if maps else ())
        if found.objects
    ]
    if skipped:
        evidence.notes.append(
            f"{skipped} frames of {versions.raw.name} have no refined version and are left out."
        )
    return evidence


def _leading(detections: Detections, path: Path, name_of: Callable[[str], str]) -> Detections:
    """Each box's one hypothesis that counts: a result row's own, or a message's highest."""
    if is_results(path):
        labels, scores = detections.labels[:, 0], detections.scores[:, 0].copy()
    else:
        labels, scores = detections.best_labels, detections.best_scores
    return _named(detections.boxes_xyxy, labels, scores, detections.ids, name_of)


def _named(
    boxes_xyxy: np.ndarray,
    labels: np.ndarray,
    scores: np.ndarray,
    ids: np.ndarray,
    name_of: Callable[[str], str],
) -> Detections:
    names = np.array(list(map(name_of, labels.tolist())), object)
    return Detections.unchecked(boxes_xyxy, names[:, None], scores[:, None], ids)


def _output(refinement: Refinement, name_of: Callable[[str], str]) -> Output:
    """Keep the removed boxes in the ranking: AP would otherwise measure `min_score`."""
    coasted = refinement.detections[refinement.source < 0]
    source = np.concatenate([np.arange(len(refinement.raw)), np.full(len(coasted), -1)])
    kept = np.concatenate([refinement.kept, np.ones(len(coasted), bool)])
    ids = np.full(len(kept), "", object)
    ids[kept] = refinement.detections.ids
    ranked = _named(
        np.concatenate([refinement.raw.boxes_xyxy, coasted.boxes_xyxy]),
        np.concatenate([refinement.labels, coasted.best_labels]),
        np.concatenate([refinement.scores, coasted.best_scores]),
        ids,
        name_of,
    )
    return Output(ranked, source, kept)
