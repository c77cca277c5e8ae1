"""The images of a bag."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from ctx_perception.core.assembly import StampedImage
from ctx_perception.core.detections import Detections
from ctx_perception.core.errors import InputError
from ctx_perception.core.frames import Frame
from ctx_perception.formats.bags.messages import (
    COMPRESSED_IMAGE,
    IMAGE,
    Message,
    Topic,
    deserialize,
)
from ctx_perception.formats.bags.reader import Bag, Skips
from ctx_perception.formats.frame_names import frame_name, image_checksum
from ctx_perception.formats.image_header import checked_size

_DEPTH_MARKS = ("16uc1", "16sc1", "32fc1", "64fc1", "compresseddepth")
OVERLAY = "/detections/image"


@dataclass(frozen=True)
class BagImage:
    """What is known of an image message, and where to find it again; not its pixels."""

    topic: Topic
    log_ns: int
    stamp_ns: int
    camera: str
    checksum: str
    size_wh: tuple[int, int] | None

    @classmethod
    def of(cls, message: Message) -> "BagImage":
        image = deserialize(message)
        stamp_ns = image.header.stamp.sec * 10**9 + image.header.stamp.nanosec
        checksum, camera = image_checksum(image.data), image.header.frame_id
        return cls(message.topic, message.log_ns, stamp_ns, camera, checksum, _size(image))

    def name(self, bag: Bag) -> str:
        return frame_name(bag.name, self.camera, self.stamp_ns or self.log_ns, self.checksum)

    def stamped(self, bag: Bag) -> StampedImage:
        load = partial(self.load, bag)
        return StampedImage(self.stamp_ns, self.camera, self.size_wh, load, name=self.name(bag))

    def load(self, bag: Bag) -> np.ndarray:
        for message in bag.messages([self.topic], self.log_ns, self.log_ns + 1):
            if BagImage.of(message) == self:
                return pixels(message)
        raise InputError(f"{bag.path} changed while it was being read. Run the command again.")


def image_frames(
    bag: Bag, topic: Topic, messages: Iterable[Message], decode: bool = True
) -> Iterator[tuple[Frame, int]]:
    """Yield a topic's images as frames without detections, with the times they were recorded.

    Bad images are reported and skipped. Without `decode`, some show only when they are loaded.
    """
    skips = Skips(bag)
    for message in messages:
        if message.topic != topic:
            continue
        try:
            image = BagImage.of(message)
            load_image = (
                partial(np.asarray, pixels(message)) if decode else partial(pixels, message)
            )
        except InputError as error:
            skips.add(message, error)
            continue
        skips.good()
        known = image.size_wh, image.stamp_ns, image.camera, load_image
        yield Frame(image.name(bag), Detections.empty(), *known), message.log_ns
    skips.finish()


def pixels(message: Message) -> np.ndarray:
    from ctx_perception.formats import images  # OpenCV is an extra

    image = deserialize(message)
    if message.topic.msgtype == COMPRESSED_IMAGE:
        return images.decode_compressed(image.data, image.format)
    return images.decode_raw(
        image.data, image.encoding, image.width, image.height, image.step, bool(image.is_bigendian)
    )


def first_messages(bag: Bag, *msgtypes: str) -> Iterator[tuple[Topic, Any]]:
    """Yield each topic of these types with its first message that can be read."""
    for topic in bag.topics(*msgtypes):
        for message in islice(bag.messages([topic]), 10):
            with suppress(InputError):
                yield topic, deserialize(message)
                break


def camera_topics(bag: Bag) -> dict[Topic, str]:
    """The topics that a detector could read, with their frame ids: no depth, and no overlay."""
    return {
        topic: image.header.frame_id
        for topic, image in first_messages(bag, IMAGE, COMPRESSED_IMAGE)
        if not topic.name.endswith(OVERLAY) and not is_depth(topic, image)
    }


def choose_image_topic(bag: Bag, wanted: str | None) -> Topic:
    every = bag.topics(IMAGE, COMPRESSED_IMAGE)
    return bag.choose(every if wanted else list(camera_topics(bag)) or every, wanted, "image")


def is_depth(topic: Topic, image: Any) -> bool:
    encoding = getattr(image, "encoding", None) or getattr(image, "format", "")
    if encoding == "mono16":  # also that of thermal and infrared cameras
        return "depth" in topic.name
    return any(mark in encoding.lower() for mark in _DEPTH_MARKS)


def _size(image: Any) -> tuple[int, int] | None:
    if hasattr(image, "width"):
        return (image.width, image.height) if image.width and image.height else None
    return checked_size(image.data.tobytes())
