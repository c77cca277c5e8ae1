"""Refining from a bag, and into one."""

import logging
from collections.abc import Iterable, Iterator, Set
from dataclasses import replace
from pathlib import Path

from ctx_perception.core.errors import InputError
from ctx_perception.core.frames import Frame
from ctx_perception.core.progress import Progress
from ctx_perception.formats.bags.frames import (
    DetectionStream,
    choose_detections_topic,
    detection_topics,
)
from ctx_perception.formats.bags.messages import DETECTION_TYPES, DETECTIONS_3D, Topic, beside
from ctx_perception.formats.bags.reader import Bag
from ctx_perception.formats.bags.writer import BagWriter, write_bag
from ctx_perception.formats.detection_array import encode_new
from ctx_perception.formats.labels import read_listing
from ctx_perception.formats.result_writer import RowMaker, position_fields, write_results
from ctx_perception.formats.text import is_json
from ctx_perception.jobs.refine_run import CountingRefiner, Inputs
from ctx_perception.refiner.refinement import Refinement

log = logging.getLogger(__name__)
# What a context node and its overlay publish; they would describe the earlier refinement.
_STALE_TOPICS = ("detections_raw", "detections", "scene_graph", "detections/image")
# These names are also used by other packages, so only a topic of one of these types is replaced.
_MAP_TOPICS = {"objects", "object_map"}
_SPATIAL_TOPICS = "detections_3d", *_MAP_TOPICS
_SPATIAL_TYPES = *DETECTION_TYPES, DETECTIONS_3D, "std_msgs/msg/String"
_MAP_PERIOD_NS = 10**9
# A larger map is written less often, or the bag would grow with the square of a drive's length.
_MAP_OBJECTS_PER_PERIOD = 50


class _SpatialTopics:
    """Writes what depth and poses add: 3D boxes for each frame, and the map now and then."""

    def __init__(
        self, writer: BagWriter, near: Topic, refine: CountingRefiner, taken: Set[str] = frozenset()
    ) -> None:
        """`taken` names the topics that the bag already uses for something else."""
        self._taken = taken
        self._writer, self._near, self._refine = writer, near, refine
        self._due_ns = 0
        self._unwritten: tuple[str, int, int] | None = None  # the world, log time and stamp

    def refine(self, frame: Frame, log_ns: int, stamp_ns: int, camera: str) -> Refinement:
        if self._unwritten and frame.pose is not None and frame.world != self._unwritten[0]:
            self.write_map()
        result = self._refine(frame)
        if (boxes := result.boxes_3d) is not None and "detections_3d" not in self._taken:
            self._writer.write_boxes_3d(
                self._near, log_ns, boxes, result.detections, stamp_ns, camera
            )
        if self._refine.had_depth and frame.pose is not None and frame.stamp_ns is not None:
            self._unwritten = frame.world, log_ns, stamp_ns
            if log_ns >= self._due_ns:
                self.write_map()
        return result

    def write_map(self) -> None:
        """Write the map if a frame may have changed it."""
        refiner = self._refine.refiner
        if self._unwritten and refiner.settings.iterations and not self._taken & _MAP_TOPICS:
            (_, log_ns, stamp_ns), found = self._unwritten, refiner.object_map()
            self._writer.write_objects(self._near, log_ns, found, stamp_ns)
            periods = max(1, len(found.objects) // _MAP_OBJECTS_PER_PERIOD)
            self._due_ns = log_ns + periods * _MAP_PERIOD_NS
        self._unwritten = None


def results_to_bag(frames: Iterable[Frame], output: Path, refine: CountingRefiner) -> None:
    raw, refined = detection_topics()
    with write_bag(output) as bag:
        spatial = _SpatialTopics(bag, raw, refine)
        for frame in map(_stamped, frames):
            rgb = frame.load_image() if frame.load_image else None
            log_ns, stamp_ns, camera = bag.write_camera(frame, rgb)
            bag.write(raw, log_ns, encode_new(frame.detections, stamp_ns, camera))
            result = spatial.refine(frame, log_ns, stamp_ns, camera)
            bag.write(refined, log_ns, encode_new(result.detections, stamp_ns, camera))
        spatial.write_map()


def _stamped(frame: Frame) -> Frame:
    """In a message, a stamp of zero means none, so a video's first frame moves by a nanosecond."""
    opinions = tuple(replace(o, stamp_ns=1) if o.stamp_ns == 0 else o for o in frame.opinions)
    return replace(frame, stamp_ns=1 if frame.stamp_ns == 0 else frame.stamp_ns, opinions=opinions)


def refine_bag(
    source: Path, output: Path, refine: CountingRefiner, inputs: Inputs, progress: Progress
) -> None:
    if inputs.image_dir or (inputs.images and not is_json(output)):
        raise InputError(
            f"{source} is a bag and has its own images; leave out --images and --image-dir."
        )
    extras, bag = inputs.extras.for_bag(source), Bag(source)
    topic = choose_detections_topic(bag, inputs.topic, extras=extras)
    stream = DetectionStream(bag, topic, inputs.image_topic, inputs.size_wh, extras)
    if is_json(output):
        items = progress(stream.frames(bag.messages(stream.topics)), "Refining", bag.counts[topic])
        write_results(output, _bag_rows((item.frame for item in items), refine, inputs.images))
        return
    raw, refined = detection_topics(topic.name)
    stale = {beside(topic.name, name) for name in _STALE_TOPICS}
    spatial_names = {beside(topic.name, name): name for name in _SPATIAL_TOPICS}
    same_name = [other for other in bag.counts if other.name in spatial_names]
    stale |= {other.name for other in same_name if other.msgtype in _SPATIAL_TYPES}
    if taken := [other.name for other in same_name if other.name not in stale]:
        log.warning("%s: keeping its own %s in place of ours.", source, ", ".join(taken))
    names = {other: other.name for other in bag.counts if other.name not in stale}
    if replaced := [other.name for other in bag.counts if other not in names and other != topic]:
        log.info("%s: not copying the earlier results on %s.", source, ", ".join(replaced))
    names[topic] = raw.name
    with write_bag(output) as writer:
        spatial = _SpatialTopics(writer, raw, refine, {spatial_names[name] for name in taken})
        messages = writer.copying(bag.messages({*names, *stream.topics}), names)
        for item in progress(stream.frames(messages), "Refining", bag.counts[topic]):
            result = spatial.refine(item.frame, item.log_ns, item.message.stamp_ns, item.camera_id)
            data = item.message.encode(result.detections, result.source, result.columns)
            writer.write(refined, item.log_ns, data)
        spatial.write_map()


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
