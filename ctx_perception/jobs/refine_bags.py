"""Refining from a bag, and into one."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

from ctx_perception.core.errors import InputError
from ctx_perception.core.frames import Frame
from ctx_perception.core.progress import Progress
from ctx_perception.formats import detection_array
from ctx_perception.formats.bags.frames import (
    DetectionStream,
    beside,
    choose_detections_topic,
    detection_topics,
)
from ctx_perception.formats.bags.reader import Bag
from ctx_perception.formats.bags.writer import write_bag
from ctx_perception.formats.labels import read_listing
from ctx_perception.formats.result_writer import RowMaker, position_fields, write_results
from ctx_perception.formats.text import is_json
from ctx_perception.jobs.refine_run import CountingRefiner, Inputs

log = logging.getLogger(__name__)
# What a context node and its overlay publish; they would describe the earlier refinement.
_STALE_TOPICS = ("detections_raw", "detections", "scene_graph", "detections/image")


def results_to_bag(frames: Iterable[Frame], output: Path, refine: CountingRefiner) -> None:
    with write_bag(output) as bag:
        for frame in frames:
            rgb = frame.load_image() if frame.load_image else None
            log_ns, stamp_ns, camera = bag.write_camera(frame, rgb)
            versions = frame.detections, refine(frame).detections
            for topic, detections in zip(detection_topics(), versions, strict=True):
                bag.write(topic, log_ns, detection_array.encode_new(detections, stamp_ns, camera))


def refine_bag(
    source: Path, output: Path, refine: CountingRefiner, inputs: Inputs, progress: Progress
) -> None:
    if inputs.image_dir or (inputs.images and not is_json(output)):
        raise InputError(
            f"{source} is a bag and has its own images; leave out --images and --image-dir."
        )
    inputs.extras.check_for_bag(source)
    bag = Bag(source)
    topic = choose_detections_topic(bag, inputs.topic)
    stream = DetectionStream(bag, topic, inputs.image_topic, inputs.size_wh)
    if is_json(output):
        items = progress(stream.frames(bag.messages(stream.topics)), "Refining", bag.counts[topic])
        write_results(output, _bag_rows((item.frame for item in items), refine, inputs.images))
        return
    raw, refined = detection_topics(topic.name)
    stale = {beside(topic.name, name) for name in _STALE_TOPICS}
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
    frames: Iterable[Frame], refine: CountingRefiner, listing: Path | None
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
