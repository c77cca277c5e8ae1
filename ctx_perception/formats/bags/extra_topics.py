"""Which of a bag's topics give depth, poses and second opinions."""

import logging
import re
from dataclasses import dataclass

from ctx_perception.core.spatial_inputs import DEFAULT_WORLD_FRAME
from ctx_perception.formats.bags import images
from ctx_perception.formats.bags.messages import COMPRESSED_IMAGE, IMAGE, TRANSFORMS, Topic, beside
from ctx_perception.formats.bags.reader import Bag

log = logging.getLogger(__name__)
_DEPTH_NAME = re.compile("depth|stereo", re.IGNORECASE)
_OTHER_NAME = re.compile(r"confidence|disparity|infra|(?<![a-z])ir(?![a-z])")


@dataclass(frozen=True)
class BagExtras:
    """What to read beside the boxes. A topic that is None is found, and one that is "" is unused.

    Attributes:
        world_frame: Empty for no poses.
        second_size_wh: The size of the image that the second detector's boxes lie in.
        camera_matrix: One of `core.camera.MATRICES`.
    """

    depth_topic: str | None = None
    world_frame: str = DEFAULT_WORLD_FRAME
    second_opinion: str | None = None
    second_size_wh: tuple[int, int] | None = None
    camera_matrix: str = "auto"


NO_EXTRAS = BagExtras("", "", "")


def depth_topics(bag: Bag, wanted: str | None) -> list[Topic]:
    """One topic for each frame id, raw before compressed. A frame takes its own camera's."""
    if wanted is not None:
        every = bag.topics(IMAGE, COMPRESSED_IMAGE)
        return [bag.choose(every, wanted, "depth", "--depth-topic")] if wanted else []
    by_camera: dict[str, list[Topic]] = {}
    for topic, image in images.first_messages(bag, IMAGE, COMPRESSED_IMAGE):
        named = _DEPTH_NAME.search(topic.name) and not _OTHER_NAME.search(topic.name)
        if named and images.is_depth(topic, image):
            by_camera.setdefault(image.header.frame_id, []).append(topic)
    chosen = []
    for camera, topics in by_camera.items():
        chosen.append(min(topics, key=lambda topic: (topic.msgtype != IMAGE, -bag.counts[topic])))
        if len(topics) > 1:
            log.info("%s: taking the depth of %r from %s.", bag.path, camera, chosen[-1].name)
    return chosen


def transform_topics(bag: Bag, near: Topic) -> list[Topic]:
    """`tf` and `tf_static` in the innermost namespace around a topic that has them."""
    namespace = near.name
    while namespace != "/":
        names = beside(namespace, "tf"), beside(namespace, "tf_static")
        if found := [topic for topic in bag.topics(TRANSFORMS) if beside("/", topic.name) in names]:
            return found
        namespace = beside(namespace, "").rstrip("/") or "/"
    return []
