"""A bag's topics and messages, and the message types that we look into."""

import posixpath
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from rosbags.interfaces import Qos
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from ctx_perception.core.errors import InputError

DETECTIONS = "vision_msgs/msg/Detection2DArray"
YOLO_DETECTIONS = "yolo_msgs/msg/DetectionArray"
DETECTION_TYPES = DETECTIONS, YOLO_DETECTIONS
DETECTIONS_3D = "vision_msgs/msg/Detection3DArray"
TRANSFORMS = "tf2_msgs/msg/TFMessage"
IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"

# What rosbags' generated code raises on bytes that are not the type it was told.
CODEC_ERRORS = (SerdeError, AssertionError, IndexError, OverflowError, MemoryError)

_VISION_MSGS = {
    "Point2D": "float64 x\nfloat64 y",
    "Pose2D": "Point2D position\nfloat64 theta",
    "BoundingBox2D": "Pose2D center\nfloat64 size_x\nfloat64 size_y",
    "ObjectHypothesis": "string class_id\nfloat64 score",
    "ObjectHypothesisWithPose": "ObjectHypothesis hypothesis\n"
    "geometry_msgs/PoseWithCovariance pose",
    "Detection2D": "std_msgs/Header header\nObjectHypothesisWithPose[] results\n"
    "BoundingBox2D bbox\nstring id",
    "Detection2DArray": "std_msgs/Header header\nDetection2D[] detections",
    "BoundingBox3D": "geometry_msgs/Pose center\ngeometry_msgs/Vector3 size",
    "Detection3D": "std_msgs/Header header\nObjectHypothesisWithPose[] results\n"
    "BoundingBox3D bbox\nstring id",
    "Detection3DArray": "std_msgs/Header header\nDetection3D[] detections",
}


@dataclass(frozen=True)
class Topic:
    """A topic; the same one in every file of a split bag. `encoding` is "cdr" or "ros1"."""

    name: str
    msgtype: str
    encoding: str = "cdr"
    definition: str = field(default="", compare=False)
    digest: str = field(default="", compare=False)
    qos: tuple[Qos, ...] = field(default=(), compare=False)


class Message(NamedTuple):
    topic: Topic
    log_ns: int
    data: bytes


def beside(topic_name: str, name: str) -> str:
    """The topic called `name` in another's namespace."""
    return posixpath.join("/", posixpath.dirname(topic_name), name)


@cache
def typestore() -> Typestore:
    """ROS 2's common types, and vision_msgs, which rosbags lacks."""
    store = get_typestore(Stores.ROS2_HUMBLE)
    register(store, "vision_msgs", _VISION_MSGS)
    return store


def register(store: Typestore, package: str, definitions: dict[str, str]) -> None:
    types = {}
    for name, text in definitions.items():
        types.update(get_types_from_msg(text, f"{package}/msg/{name}"))
    store.register(types)


def deserialize(message: Message) -> Any:
    try:
        return typestore().deserialize_cdr(memoryview(message.data), message.topic.msgtype)
    except CODEC_ERRORS as error:
        raise InputError(f"The message is damaged or not a {message.topic.msgtype}.") from error
