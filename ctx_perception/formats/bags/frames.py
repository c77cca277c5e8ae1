"""A bag's detections as frames, each with its camera's calibration and the image of its stamp."""

import logging
import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from math import inf
from pathlib import Path

from ctx_perception.core.assembly import AMBIGUOUS_STAMPS, Assembled, Assembler, ImageBuffer
from ctx_perception.core.camera import Camera
from ctx_perception.core.errors import InputError
from ctx_perception.core.frames import Frame
from ctx_perception.formats import detection_array
from ctx_perception.formats.bags import images
from ctx_perception.formats.bags.messages import (
    CAMERA_INFO,
    COMPRESSED_IMAGE,
    DETECTIONS,
    IMAGE,
    Message,
    Topic,
    deserialize,
)
from ctx_perception.formats.bags.reader import Bag, Skips
from ctx_perception.formats.detection_array import DetectionMessage
from ctx_perception.formats.frame_names import NO_IMAGE, frame_name
from ctx_perception.formats.stamps import without_stamp

log = logging.getLogger(__name__)

RAW, REFINED = "detections_raw", "detections"
_WAIT_NS = 10**9  # a large image can reach the recorder after the boxes found in it
_MAX_WAITING = 256
_MAX_IMAGES = 4096


@dataclass(frozen=True)
class BagFrame:
    frame: Frame
    log_ns: int
    message: DetectionMessage


def beside(topic_name: str, name: str) -> str:
    """The topic called `name` in another's namespace."""
    return posixpath.join("/", posixpath.dirname(topic_name), name)


def detection_topics(near: str = "/") -> tuple[Topic, Topic]:
    """`detections_raw` and `detections`, in the namespace of another topic."""
    return Topic(beside(near, RAW), DETECTIONS), Topic(beside(near, REFINED), DETECTIONS)


def refined_topics(bag: Bag) -> dict[Topic, Topic]:
    """For each `detections_raw`, the `detections` beside it: what a context node made of it."""
    named = {posixpath.join("/", topic.name): topic for topic in bag.topics(DETECTIONS)}
    return {
        topic: named[beside(name, REFINED)]
        for name, topic in named.items()
        if name == beside(name, RAW) and beside(name, REFINED) in named
    }


def choose_detections_topic(bag: Bag, wanted: str | None, refined: bool = False) -> Topic:
    candidates, pairs = bag.topics(DETECTIONS), refined_topics(bag)
    if wanted is None:
        candidates = [topic for topic in candidates if topic not in pairs.values()]
    topic = bag.choose(candidates, wanted, "Detection2DArray")
    return pairs.get(topic, topic) if refined else topic


def bag_frames(
    path: Path, topic: str | None, refined: bool, size_wh: tuple[int, int] | None = None
) -> Iterator[Frame]:
    bag = Bag(path)
    stream = DetectionStream(bag, choose_detections_topic(bag, topic, refined), size_wh=size_wh)
    return (item.frame for item in stream.frames(bag.messages(stream.topics)))


class DetectionStream:
    """Pairs one Detection2DArray topic with the bag's images and camera_info, in one pass.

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
    ) -> None:
        self._bag, self._topic = bag, topic
        image_topics = _image_topics(bag, image_topic)
        self.topics = {topic, *image_topics, *bag.topics(CAMERA_INFO)}
        self._assembler: Assembler[DetectionMessage] = Assembler(
            ImageBuffer(_MAX_IMAGES), _WAIT_NS if image_topics else 0, size_wh
        )
        # A recorder finds its topics one by one, so a camera's first message may come late.
        for _, info in images.first_messages(bag, CAMERA_INFO):
            self._assembler.add_camera(Camera.from_info(info))
        for found, image in images.first_messages(bag, IMAGE, COMPRESSED_IMAGE):
            if found in image_topics:
                self._assembler.images.latest[image.header.frame_id] = None

    def frames(self, messages: Iterable[Message]) -> Iterator[BagFrame]:
        """Yield a frame for each good detections message; bad ones are reported and skipped."""
        left_out, first_reason, ambiguous = 0, "", False
        for item in self._assemble(messages):
            reasons = item.message.detections.left_out
            if reasons and not left_out:
                first_reason = reasons[0]
            left_out += len(reasons)
            ambiguous |= item.ambiguous
            frame = item.frame(self._name(item), item.message.detections)
            yield BagFrame(frame, item.arrived_ns, item.message)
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
        for message in messages:
            try:
                if message.topic == self._topic:
                    decoded = detection_array.decode(message.data)
                    assembler.add(decoded, decoded.stamp_ns, decoded.frame_id, message.log_ns)
                    skips.good()
                elif message.topic in self.topics:
                    self._observe(message)
            except InputError as error:
                skips.add(message, error)
            while item := assembler.pop(inf if len(assembler) > _MAX_WAITING else message.log_ns):
                yield item
        while item := assembler.pop(inf):
            yield item
        skips.finish()

    def _observe(self, message: Message) -> None:
        if message.topic.msgtype == CAMERA_INFO:
            self._assembler.add_camera(_camera(message.topic, without_stamp(message.data)))
        else:
            self._assembler.images.add(images.BagImage.of(message).stamped(self._bag))

    def _name(self, item: Assembled[DetectionMessage]) -> str:
        if item.image:
            return item.image.name
        stamp_ns = item.stamp_ns or item.arrived_ns
        return frame_name(self._bag.name, item.camera_id, stamp_ns, NO_IMAGE)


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
