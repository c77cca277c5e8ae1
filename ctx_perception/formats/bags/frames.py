"""A bag's detections as frames, each with its camera's calibration and all else of its stamp."""

import logging
import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from math import inf
from pathlib import Path

from ctx_perception.core.assembly import AMBIGUOUS_STAMPS, Assembled, Assembler, ImageBuffer
from ctx_perception.core.camera import Camera, is_rectified
from ctx_perception.core.errors import InputError
from ctx_perception.core.faults import LastingFaults
from ctx_perception.core.frames import Frame
from ctx_perception.core.opinion import Opinion
from ctx_perception.core.spatial_inputs import SpatialInputs
from ctx_perception.formats import detection_array, tf_message, yolo_array
from ctx_perception.formats.bags import images
from ctx_perception.formats.bags.extra_topics import (
    NO_EXTRAS,
    BagExtras,
    depth_topics,
    transform_topics,
)
from ctx_perception.formats.bags.messages import (
    CAMERA_INFO,
    COMPRESSED_IMAGE,
    DETECTION_TYPES,
    DETECTIONS,
    IMAGE,
    TRANSFORMS,
    YOLO_DETECTIONS,
    Message,
    Topic,
    beside,
    deserialize,
)
from ctx_perception.formats.bags.reader import Bag, Skips
from ctx_perception.formats.cdr import without_stamp
from ctx_perception.formats.depth_images import stamped_depth
from ctx_perception.formats.detection_array import DetectionMessage
from ctx_perception.formats.frame_names import NO_IMAGE, frame_name

log = logging.getLogger(__name__)

RAW, REFINED, SECOND_OPINION = "detections_raw", "detections", "second_opinion"
_WAIT_NS = 10**9  # a large image can reach the recorder after the boxes found in it
_START_NS = 5 * 10**8  # for the other topics to begin
_MAX_WAITING = 256
_MAX_IMAGES = 4096


@dataclass(frozen=True)
class BagFrame:
    """`camera_id` is the frame id for its 3D boxes."""

    frame: Frame
    log_ns: int
    message: DetectionMessage
    camera_id: str


def detection_topics(near: str = "/") -> tuple[Topic, Topic]:
    """`detections_raw` and `detections`, in the namespace of another topic."""
    return Topic(beside(near, RAW), DETECTIONS), Topic(beside(near, REFINED), DETECTIONS)


def refined_topics(bag: Bag) -> dict[Topic, Topic]:
    """For each `detections_raw`, the `detections` beside it: what a context node made of it."""
    named = {posixpath.join("/", topic.name): topic for topic in bag.topics(*DETECTION_TYPES)}
    return {
        topic: named[beside(name, REFINED)]
        for name, topic in named.items()
        if name == beside(name, RAW) and beside(name, REFINED) in named
    }


def choose_detections_topic(
    bag: Bag, wanted: str | None, refined: bool = False, extras: BagExtras = NO_EXTRAS
) -> Topic:
    candidates, pairs = bag.topics(*DETECTION_TYPES), refined_topics(bag)
    if wanted is None:
        second = beside("/", extras.second_opinion or "")
        candidates = [topic for topic in candidates if topic not in pairs.values()]
        candidates = [
            topic
            for topic in candidates
            if beside("/", topic.name) not in (second, beside(topic.name, SECOND_OPINION))
        ] or candidates
    topic = bag.choose(candidates, wanted, "Detection2DArray")
    return pairs.get(topic, topic) if refined else topic


def bag_frames(
    path: Path,
    topic: str | None,
    refined: bool,
    size_wh: tuple[int, int] | None = None,
    extras: BagExtras = NO_EXTRAS,
) -> Iterator[Frame]:
    bag = Bag(path)
    chosen = choose_detections_topic(bag, topic, refined, extras)
    stream = DetectionStream(bag, chosen, size_wh=size_wh, extras=extras)
    return (item.frame for item in stream.frames(bag.messages(stream.topics)))


class DetectionStream:
    """Pairs one topic of detections with the bag's other topics, in one pass.

    Args:
        size_wh: The size of the image that the boxes lie in, where it is not the camera's.

    Attributes:
        topics: Those whose messages `frames` needs.
    """

    def __init__(
        self,
        bag: Bag,
        topic: Topic,
        image_topic: str | None = None,
        size_wh: tuple[int, int] | None = None,
        extras: BagExtras = NO_EXTRAS,
    ) -> None:
        self._bag, self._topic, self._extras = bag, topic, extras
        image_topics = _image_topics(bag, image_topic)
        self._depths = depth_topics(bag, extras.depth_topic)
        self._told_of_second = False
        self._second = _second_topics(bag, topic, extras.second_opinion)
        self._assembler: Assembler[DetectionMessage] = Assembler(
            ImageBuffer(_MAX_IMAGES), _WAIT_NS if image_topics else 0, size_wh
        )
        self._assembler.spatial = SpatialInputs(extras.world_frame, _WAIT_NS)
        names = [other.name for other in image_topics or self._depths]
        self._assembler.rectified = is_rectified(extras.camera_matrix, names)
        # A recorder finds its topics one by one, so a camera's first message may come late.
        calibrations = _calibrations(bag, image_topics, self._depths)
        for camera in calibrations.values():
            self._assembler.add_camera(camera)
        posed = extras.world_frame and self._assembler.calibrated
        transforms = transform_topics(bag, topic) if posed else []
        self._start_ns = _START_NS if transforms or self._depths else 0
        self.topics = {topic, *image_topics, *calibrations, *transforms}
        self.topics.update(self._depths, self._second)
        for found, image in images.first_messages(bag, IMAGE, COMPRESSED_IMAGE):
            if found in image_topics:
                self._assembler.images.latest[image.header.frame_id] = None

    def frames(self, messages: Iterable[Message]) -> Iterator[BagFrame]:
        """Yield a frame for each good detections message; bad ones are reported and skipped."""
        left_out, first_reason, ambiguous = 0, "", False
        faults = LastingFaults()
        told: set[tuple[str, str]] = set()
        for item in self._assemble(messages):
            reasons = item.message.detections.left_out
            if reasons and not left_out:
                first_reason = reasons[0]
            left_out += len(reasons)
            ambiguous |= item.ambiguous
            frame = item.frame(self._name(item), item.message.detections)
            faults.update(item.camera_id, item.faults, item.arrived_ns)
            for key in sorted(faults.standing.keys() - told):
                told.add(key)
                log.warning("%s: %s", self._bag.path, faults.standing[key])
            yield BagFrame(frame, item.arrived_ns, item.message, item.camera_id)
        for text in faults.untold():
            log.warning("%s: %s", self._bag.path, text)
        if left_out:
            log.warning(
                "%s: left out %d unusable %s on %s. The first: %s",
                *(self._bag.path, left_out, "box" if left_out == 1 else "boxes"),
                *(self._topic.name, first_reason),
            )
        if ambiguous:
            log.warning("%s: %s", self._bag.path, AMBIGUOUS_STAMPS)

    def _assemble(self, messages: Iterable[Message]) -> Iterator[Assembled[DetectionMessage]]:
        assembler, skips = self._assembler, Skips(self._bag)
        first_ns = inf
        for message in messages:
            try:
                if message.topic == self._topic:
                    decoded = _decode(message)
                    first_ns = min(first_ns, message.log_ns)
                    assembler.add(decoded, decoded.stamp_ns, decoded.frame_id, message.log_ns)
                    skips.good()
                elif message.topic in self.topics:
                    self._observe(message)
            except InputError as error:
                skips.add(message, error)
            if message.log_ns < first_ns + self._start_ns and len(assembler) <= _MAX_WAITING:
                continue
            while item := assembler.pop(inf if len(assembler) > _MAX_WAITING else message.log_ns):
                yield item
        while item := assembler.pop(inf):
            yield item
        skips.finish()

    def _observe(self, message: Message) -> None:
        assembler, (topic, log_ns, data) = self._assembler, message
        if topic.msgtype == CAMERA_INFO:
            assembler.add_camera(_camera(topic, without_stamp(data)))
        elif topic.msgtype == TRANSFORMS:
            for transform in tf_message.decode(data):
                assembler.spatial.transforms.add(transform, topic.name.endswith("tf_static"))
        elif topic in self._depths:
            assembler.spatial.add_depth(stamped_depth(data, topic.msgtype == COMPRESSED_IMAGE))
        elif topic in self._second:
            second = _decode(message)
            opinion = Opinion(second.detections, second.stamp_ns, self._extras.second_size_wh)
            assembler.opinions.add(opinion, second.frame_id, log_ns)
            if (reasons := second.detections.left_out) and not self._told_of_second:
                self._told_of_second = True
                log.warning("%s: left out boxes on %s. %s", self._bag.path, topic.name, reasons[0])
        else:
            assembler.images.add(images.BagImage.of(message).stamped(self._bag))

    def _name(self, item: Assembled[DetectionMessage]) -> str:
        if item.image:
            return item.image.name
        stamp_ns = item.stamp_ns or item.arrived_ns
        return frame_name(self._bag.name, item.camera_id, stamp_ns, NO_IMAGE)


def _decode(message: Message) -> DetectionMessage:
    if message.topic.msgtype == YOLO_DETECTIONS:
        return detection_array.decode(yolo_array.to_detection_array(message.data))
    return detection_array.decode(message.data)


def _second_topics(bag: Bag, first: Topic, wanted: str | None) -> list[Topic]:
    others = [topic for topic in bag.topics(*DETECTION_TYPES) if topic != first]
    if wanted is None:
        return [t for t in others if beside("/", t.name) == beside(first.name, SECOND_OPINION)]
    return [bag.choose(others, wanted, "second detector's", "--second-opinion")] if wanted else []


def _calibrations(bag: Bag, colour: list[Topic], depth: list[Topic]) -> dict[Topic, Camera]:
    """Each topic's first. Registered depth has its own, under the colour camera's frame id."""
    found = {t: Camera.from_info(info) for t, info in images.first_messages(bag, CAMERA_INFO)}

    def rank(topic: Topic) -> int:
        space = beside(topic.name, "")
        return sum(
            weight * any(beside("/", other.name).startswith(space) for other in topics)
            for weight, topics in ((2, colour), (-1, depth))
        )

    best = {found[topic].frame_id: topic for topic in sorted(found, key=rank)}
    return {topic: found[topic] for topic in best.values()}


@lru_cache(64)
def _camera(topic: Topic, unstamped: bytes) -> Camera:
    return Camera.from_info(deserialize(Message(topic, 0, unstamped)))


def _image_topics(bag: Bag, wanted: str | None) -> list[Topic]:
    """One topic a camera: the rectified one if there is one, since detectors read that."""
    if wanted:
        return [images.choose_image_topic(bag, wanted)]
    by_camera: dict[str, list[Topic]] = {}
    for topic, camera in images.camera_topics(bag).items():
        by_camera.setdefault(camera, []).append(topic)
    chosen = []
    for camera, topics in by_camera.items():
        chosen.append(min(topics, key=lambda topic: "rect" not in topic.name))
        if len(topics) > 1:
            log.info("%s: taking the images of %r from %s.", bag.path, camera, chosen[-1].name)
    return chosen
