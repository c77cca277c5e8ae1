"""Refining one result file or bag into another."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ctx_perception.cli.options import progress
from ctx_perception.core.errors import InputError
from ctx_perception.core.frames import Frame
from ctx_perception.formats import detection_array
from ctx_perception.formats.coco_results import ResultFile, RowMaker, write_results
from ctx_perception.formats.image_list import read_image_list
from ctx_perception.formats.sources import open_results
from ctx_perception.formats.text import is_json
from ctx_perception.refiner.refinement import Refinement
from ctx_perception.refiner.refiner import Refiner
from ctx_perception.refiner.settings import RefinerSettings

log = logging.getLogger(__name__)
_MAX_NOTES = 10
# What a context node and its overlay publish; they would describe the earlier refinement.
_STALE_TOPICS = ("detections_raw", "detections", "scene_graph", "detections/image")


@dataclass(frozen=True)
class Inputs:
    """The options that say how to read the detections."""

    images: Path | None = None
    image_dir: Path | None = None
    topic: str | None = None
    image_topic: str | None = None


class _CountingRefiner:
    """Refines frames, says each note once, and counts what changed."""

    def __init__(self, settings: RefinerSettings, source: Path) -> None:
        self.refiner, self._source = Refiner(settings), source
        self._notes: set[str] = set()
        self._frames = self._boxes = self._kept = self._relabelled = 0

    def __call__(self, frame: Frame) -> Refinement:
        result = self.refiner.refine_frame(frame)
        for note in (*result.notes, *self._missing(frame)):
            if note not in self._notes and len(self._notes) < _MAX_NOTES:
                self._notes.add(note)
                log.warning("%s: %s", self._source.name, note)
        self._frames += 1
        self._boxes += len(result.raw)
        self._kept += int(np.count_nonzero(result.kept))
        self._relabelled += int(
            np.count_nonzero(result.kept & (result.labels != result.raw.best_labels))
        )
        return result

    def _missing(self, frame: Frame) -> Iterator[str]:
        """Say what the model could have used and was not given."""
        if not (self.refiner.settings.iterations and len(frame.detections)):
            return
        if self.refiner.needs_image and not frame.load_image:
            yield (
                "Frames without a picture are refined from their boxes alone. For a result file, "
                "give --images and --image-dir."
            )
        elif not frame.size_wh and not self.refiner.needs_image:
            yield (
                "The image size is unknown, so only relative geometry is used. It comes from "
                "--images for a result file, and from camera_info or the images in a bag."
            )

    def summary(self, output: Path) -> str:
        return (
            f"Wrote {output}: {self._frames} frames, {self._kept} of {self._boxes} boxes kept, "
            f"{self._relabelled} relabelled (model {self.refiner.settings.model})."
        )


def refine_file(source: Path, output: Path, settings: RefinerSettings, inputs: Inputs) -> str:
    """Write the output, and return a line about it."""
    refine = _CountingRefiner(settings, source)
    if is_json(source):
        results = open_results(source, inputs.images, inputs.image_dir)
        if inputs.images and results.unlisted_count:
            log.warning(
                "%d images of %s are not in %s; refining them as stills of unknown size.",
                *(results.unlisted_count, source, inputs.images),
            )
        if is_json(output):
            write_results(output, _refined_rows(results, refine))
        else:
            _results_to_bag(results, output, refine)
    else:
        _refine_bag(source, output, refine, inputs)
    return refine.summary(output)


def _refined_rows(results: ResultFile, refine: _CountingRefiner) -> Iterator[Any]:
    """Yield the kept rows in the input's order, and then the coasted boxes."""
    rows: list[Any] = [None] * len(results.verbatim)
    coasted: list[bytes] = []
    maker = results.row_maker()
    for item in progress(results, "Refining"):
        result = refine(item.frame)
        if result.untouched:
            for row in item.rows:
                rows[row] = results.verbatim[row]
            continue
        refined = result.detections
        counts = np.count_nonzero(refined.labels != None, axis=1)  # noqa: E711
        for source, count, columns, scores, track in zip(
            result.source.tolist(),
            counts.tolist(),
            result.columns.tolist(),
            refined.scores.tolist(),
            refined.ids.tolist(),
            strict=True,
        ):
            if source >= 0:
                row = item.rows[source]
                rows[row] = results.rewritten(row, columns[:count], scores[:count], track)
        if (new := result.source < 0).any():
            coasted += maker.rows(item.frame.key, refined[new], coasted=True)
    yield from chain((row for row in rows if row is not None), coasted)


def _results_to_bag(results: ResultFile, output: Path, refine: _CountingRefiner) -> None:
    from ctx_perception.formats.bags.frames import detection_topics
    from ctx_perception.formats.bags.writer import write_bag

    with write_bag(output) as bag:
        for item in progress(results, "Refining"):
            frame = item.frame
            rgb = frame.load_image() if frame.load_image else None
            log_ns, stamp_ns, camera = bag.write_camera(frame, rgb)
            versions = frame.detections, refine(frame).detections
            for topic, detections in zip(detection_topics(), versions, strict=True):
                bag.write(topic, log_ns, detection_array.encode_new(detections, stamp_ns, camera))


def _refine_bag(source: Path, output: Path, refine: _CountingRefiner, inputs: Inputs) -> None:
    from ctx_perception.formats.bags import frames
    from ctx_perception.formats.bags.reader import Bag
    from ctx_perception.formats.bags.writer import write_bag

    if inputs.image_dir or (inputs.images and not is_json(output)):
        raise InputError(
            f"{source} is a bag and has its own pictures; leave out --images and --image-dir."
        )
    bag = Bag(source)
    topic = frames.choose_detections_topic(bag, inputs.topic)
    stream = frames.DetectionStream(bag, topic, inputs.image_topic)
    if is_json(output):
        items = progress(stream.frames(bag.messages(stream.topics)), "Refining", bag.counts[topic])
        write_results(output, _bag_rows((item.frame for item in items), refine, inputs.images))
        return
    raw, refined = frames.detection_topics(topic.name)
    stale = {frames.beside(topic.name, name) for name in _STALE_TOPICS}
    names = {other: other.name for other in bag.counts if other.name not in stale}
    if replaced := [other.name for other in bag.counts if other not in names and other != topic]:
        log.info("%s: not copying the earlier results on %s.", source, ", ".join(replaced))
    names[topic] = raw.name
    with write_bag(output) as writer:
        messages = writer.copying(bag.messages({*names, *stream.topics}), names)
        for item in progress(stream.frames(messages), "Refining", bag.counts[topic]):
            result = refine(item.frame)
            data = item.message.encode(result.detections, result.source, result.columns)
            writer.write(refined, item.log_ns, data)


def _bag_rows(
    frames: Iterable[Frame], refine: _CountingRefiner, listing: Path | None
) -> Iterator[bytes]:
    """Rows under the frames' names; with a list, only the listed frames, under its ids."""
    images = read_image_list(listing) if listing else None
    maker = RowMaker(images.names if images else None, refine.refiner.class_name)
    for frame in frames:
        detections = refine(frame).detections
        if not images:
            yield from maker.rows(frame.key, detections, str(frame.key))
        elif image := images.by_name(str(frame.key)):
            yield from maker.rows(image.id, detections)
    maker.report()
