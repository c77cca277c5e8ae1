"""Refining result files and bags."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ctx_perception.core.errors import InputError
from ctx_perception.core.frames import Frame
from ctx_perception.core.object_map import ObjectMap
from ctx_perception.core.progress import Progress, silent
from ctx_perception.formats import detection_array
from ctx_perception.formats.class_names import Numbering
from ctx_perception.formats.coco_results import ResultFile, ResultFrame, is_results
from ctx_perception.formats.extras import Extras, with_extras
from ctx_perception.formats.labels import read_listing
from ctx_perception.formats.map_files import check_map_file, map_files, named_after, write_maps
from ctx_perception.formats.output import protect_inputs
from ctx_perception.formats.result_writer import RowMaker, position_fields, write_results
from ctx_perception.formats.sources import open_results
from ctx_perception.formats.text import is_json
from ctx_perception.jobs.batch import BatchResult, convert_all
from ctx_perception.models.catalog import model_path
from ctx_perception.parallel.pool import portable
from ctx_perception.refiner.final_maps import FinalMaps
from ctx_perception.refiner.refinement import Refinement
from ctx_perception.refiner.refiner import Refiner
from ctx_perception.refiner.settings import RefinerSettings

log = logging.getLogger(__name__)
_MAX_NOTES = 10
# What a context node and its overlay publish; they would describe the earlier refinement.
_STALE_TOPICS = ("detections_raw", "detections", "scene_graph", "detections/image")


@dataclass(frozen=True)
class Inputs:
    """How to read the detections.

    Attributes:
        images: A COCO file or data.yaml with a result file's sizes, streams and class names.
        image_dir: Where the listed images are.
        topic, image_topic: Choose among a bag's topics.
        size_wh: The size of the image that the boxes lie in, where it is not the camera's.
        extras: Depth and second opinions.
    """

    images: Path | None = None
    image_dir: Path | None = None
    topic: str | None = None
    image_topic: str | None = None
    size_wh: tuple[int, int] | None = None
    extras: Extras = field(default_factory=Extras)


@dataclass
class RefineResult:
    """What was written. `boxes` counts the input's usable ones, and `unusable` the others.

    `maps` has the final map of each world that had poses.
    """

    output: Path
    model: str
    frames: int = 0
    boxes: int = 0
    kept: int = 0
    relabelled: int = 0
    unusable: int = 0
    notes: list[str] = field(default_factory=list)
    maps: list[ObjectMap] = field(default_factory=list)
    map_files: list[Path] = field(default_factory=list)

    def __str__(self) -> str:
        unusable = f", {self.unusable} unusable" if self.unusable else ""
        objects = sum(len(found.objects) for found in self.maps)
        names = ", ".join(map(str, self.map_files))
        return (
            f"Wrote {self.output}: {self.frames} frames, {self.kept} of {self.boxes} boxes kept, "
            f"{self.relabelled} relabelled{unusable} (model {self.model})."
        ) + (f" Wrote {objects} mapped objects to {names}." if names else "")


def refine_file(
    source: Path | str,
    output: Path | str,
    settings: RefinerSettings | None = None,
    inputs: Inputs | None = None,
    *,
    objects: Path | str | None = None,
    progress: Progress = silent,
    **changes: Any,
) -> RefineResult:
    """Refine a result file or a bag into another. Keywords change single settings.

    refine_file("recording", "refined", class_ids="coco_index", objects="map.json")
    """
    source, output, inputs = Path(source), Path(output), inputs or Inputs()
    settings = replace(settings or RefinerSettings(), **changes)
    inputs = replace(
        inputs,
        extras=inputs.extras.numbered_by(settings.second_class_ids, settings.second_label_file),
    )
    read = [source, *_files_read(settings, inputs)]
    protect_inputs(output, *read)
    if objects:
        if Path(objects).resolve().is_relative_to(output.resolve()):
            raise InputError(f"--objects {objects} would be part of -o {output}. Put it elsewhere.")
        check_map_file(Path(objects), read)
    refine = _CountingRefiner(settings, source, output)
    if is_results(source):
        _refine_results(source, output, refine, inputs, progress)
    else:
        _refine_bag(source, output, refine, inputs, progress)
    result = refine.result
    result.maps = refine.maps.finish()
    if objects:
        if not (result.maps and refine.had_depth):
            log.warning(
                "%s: the map is empty, as it needs a stream with depth and poses: --images and "
                "--depth-dir for a result file, or depth, camera_info and tf in a bag.",
                source.name,
            )
        maps = result.maps or [ObjectMap(frame_id="", objects=[])]
        result.map_files = write_maps(Path(objects), maps, [*read, output])
    return result


def refine_files(
    sources: Sequence[Path],
    output: Path,
    settings: RefinerSettings,
    inputs: Inputs,
    *,
    objects: Path | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> BatchResult[RefineResult]:
    """Refine one source into `output`, or each of several into that folder.

    With several, each one's map is named after `objects` and its output, as in map.monday.json.
    """
    if len(sources) > 1 or scheduler:
        settings = portable(settings, "model", "label_file", "second_label_file")
        objects = objects and objects.resolve()
        images, image_dir = (path and path.resolve() for path in (inputs.images, inputs.image_dir))
        inputs = replace(
            inputs, images=images, image_dir=image_dir, extras=inputs.extras.absolute()
        )
    map_of = partial(_map_file, objects, len(sources) > 1)
    convert = partial(_refine_one, map_of, settings=settings, inputs=inputs, progress=progress)
    depends_on = settings, inputs, str(objects), *_files_read(settings, inputs)
    return convert_all(
        *(convert, sources, output, depends_on, scheduler, workers, progress),
        gives_json=is_results,
        written_with=partial(_written_maps, map_of),
    )


def _refine_one(
    map_of: Callable[[Path], Path | None], source: Path, output: Path, **options: Any
) -> RefineResult:
    return refine_file(source, output, objects=map_of(output), **options)


def _map_file(objects: Path | None, one_of_several: bool, output: Path) -> Path | None:
    if objects and one_of_several:
        return named_after(objects, output.name.removesuffix(".json"))
    return objects


def _written_maps(map_of: Callable[[Path], Path | None], output: Path) -> list[Path]:
    return map_files(file) if (file := map_of(output)) else []


def _files_read(settings: RefinerSettings, inputs: Inputs) -> list[Path]:
    label_files = settings.label_file, settings.second_label_file
    names = inputs.images, inputs.image_dir, *label_files, model_path(settings.model)
    return [Path(name).expanduser() for name in names if name] + inputs.extras.files()


class _CountingRefiner:
    """Refines frames, logs each note once, and counts what changed."""

    def __init__(self, settings: RefinerSettings, source: Path, output: Path) -> None:
        self.refiner, self.result = Refiner(settings), RefineResult(output, settings.model)
        self.maps, self.had_depth = FinalMaps(self.refiner), False
        self._source = source

    def __call__(self, frame: Frame) -> Refinement:
        self.maps.before(frame)
        self.had_depth |= frame.depth is not None
        refined, total = self.refiner.refine_frame(frame), self.result
        for note in map(str, (*refined.notes, *self._missing(frame))):
            if note not in total.notes and len(total.notes) < _MAX_NOTES:
                total.notes.append(note)
                log.warning("%s: %s", self._source.name, note)
        relabelled = refined.kept & (refined.labels != refined.raw.best_labels)
        total.frames += 1
        total.boxes += len(refined.raw)
        total.kept += int(np.count_nonzero(refined.kept))
        total.relabelled += int(np.count_nonzero(relabelled))
        total.unusable += len(frame.detections.left_out)
        return refined

    def _missing(self, frame: Frame) -> Iterator[str]:
        """Say what the model could have used and was not given."""
        if not (self.refiner.settings.iterations and len(frame.detections)):
            return
        if self.refiner.needs_image and not frame.load_image:
            yield (
                "Frames without an image are refined from their boxes alone. For a result file, "
                "give --images and --image-dir."
            )
        elif not frame.size_wh and not self.refiner.needs_image:
            yield (
                "The image size is unknown, so only relative geometry is used. It comes from "
                "--images for a result file, from camera_info or the images in a bag, or from "
                "--image-width and --image-height."
            )


def _refine_results(
    source: Path, output: Path, refine: _CountingRefiner, inputs: Inputs, progress: Progress
) -> None:
    settings = refine.refiner.settings
    numbered = Numbering.of(settings.class_ids, settings.label_file)
    results = open_results(source, inputs.images, inputs.image_dir, numbered, inputs.size_wh)
    if inputs.images and results.unlisted_count:
        log.warning(
            "%d images of %s are not in %s; refining them as stills of unknown size.",
            *(results.unlisted_count, source, inputs.images),
        )
    items = progress(with_extras(results, inputs.extras), "Refining", len(results))
    if is_json(output):
        write_results(output, _refined_rows(results, items, refine))
    else:
        _results_to_bag((item.frame for item in items), output, refine)
    refine.result.unusable = results.unusable_count


def _refined_rows(
    results: ResultFile, items: Iterable[ResultFrame], refine: _CountingRefiner
) -> Iterator[Any]:
    """Yield the kept rows in the input's order, and then the coasted boxes."""
    rows: list[Any] = [None] * len(results.verbatim)
    coasted: list[bytes] = []
    maker = results.row_maker(refine.refiner.class_name)
    for item in items:
        result = refine(item.frame)
        if result.untouched:
            for row in item.rows:
                rows[row] = results.verbatim[row]
            continue
        refined = result.detections
        placed = position_fields(result.boxes_3d, len(refined))
        for source, labels, scores, track, position in zip(
            result.source.tolist(),
            refined.labels.tolist(),
            refined.scores.tolist(),
            refined.ids.tolist(),
            placed,
            strict=True,
        ):
            if source >= 0:
                hypotheses = [p for p in zip(labels, scores, strict=True) if p[0] is not None]
                row = item.rows[source]
                rows[row] = results.rewritten(row, hypotheses, track, maker, position)
        if (new := result.source < 0).any():
            coasted += maker.rows(item.frame.key, refined[new], coasted=True)
    yield from chain((row for row in rows if row is not None), coasted)


def _results_to_bag(frames: Iterable[Frame], output: Path, refine: _CountingRefiner) -> None:
    from ctx_perception.formats.bags.frames import detection_topics
    from ctx_perception.formats.bags.writer import write_bag

    with write_bag(output) as bag:
        for frame in frames:
            rgb = frame.load_image() if frame.load_image else None
            log_ns, stamp_ns, camera = bag.write_camera(frame, rgb)
            versions = frame.detections, refine(frame).detections
            for topic, detections in zip(detection_topics(), versions, strict=True):
                bag.write(topic, log_ns, detection_array.encode_new(detections, stamp_ns, camera))


def _refine_bag(
    source: Path, output: Path, refine: _CountingRefiner, inputs: Inputs, progress: Progress
) -> None:
    from ctx_perception.formats.bags import frames
    from ctx_perception.formats.bags.reader import Bag
    from ctx_perception.formats.bags.writer import write_bag

    if inputs.image_dir or (inputs.images and not is_json(output)):
        raise InputError(
            f"{source} is a bag and has its own images; leave out --images and --image-dir."
        )
    inputs.extras.check_for_bag(source)
    bag = Bag(source)
    topic = frames.choose_detections_topic(bag, inputs.topic)
    stream = frames.DetectionStream(bag, topic, inputs.image_topic, inputs.size_wh)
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
    images = read_listing(listing) if listing else None
    maker = RowMaker(images.names if images else None, refine.refiner.class_name)
    for frame in frames:
        result = refine(frame)
        detections = result.detections
        placed = position_fields(result.boxes_3d, len(detections))
        if not images:
            yield from maker.rows(frame.key, detections, str(frame.key), placed)
        elif image := images.by_name(str(frame.key)):
            yield from maker.rows(image.id, detections, own_fields=placed)
    maker.report()
