"""Rewriting ROS 1 and pre-Humble messages as ROS 2 writes them now, so that one codec reads all."""

from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
from rosbags.interfaces import (
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)

from ctx_perception.core.errors import InputError
from ctx_perception.formats import detection_array
from ctx_perception.formats.bags.messages import (
    CAMERA_INFO,
    CODEC_ERRORS,
    COMPRESSED_IMAGE,
    DETECTIONS,
    IMAGE,
    TRANSFORMS,
    Topic,
    register,
    typestore,
)

ROS1_TYPES = (DETECTIONS, IMAGE, COMPRESSED_IMAGE, CAMERA_INFO, TRANSFORMS)

# What ROS 1 calls latched. A replay merges the publishers of /tf_static, so it keeps many messages.
LATCHED = Qos(
    history=QosHistory.KEEP_LAST,
    depth=100,
    reliability=QosReliability.RELIABLE,
    durability=QosDurability.TRANSIENT_LOCAL,
    deadline=QosTime(0, 0),
    lifespan=QosTime(0, 0),
    liveliness=QosLiveliness.AUTOMATIC,
    liveliness_lease_duration=QosTime(0, 0),
    avoid_ros_namespace_conventions=False,
)

# The type of a result's id, the type of its pose, and a detection's last fields. Galactic's
# vision_msgs 3 has other type names but today's bytes.
_OLD_LAYOUTS = {
    "vision_msgs_0": ("int64", "PoseWithCovariance", ""),  # ROS 1
    "vision_msgs_1": ("int64", "Pose", ""),
    "vision_msgs_2": ("string", "PoseWithCovariance", "bool is_tracking\nstring tracking_id"),
}


def ros2_type(ros1_type: str) -> str:
    """The old tf package's message has the same fields as tf2's."""
    return TRANSFORMS if ros1_type == "tf/msg/tfMessage" else ros1_type


class Upgrader:
    """Converts one topic's messages. Bags often lack definitions, so the bytes tell the layout."""

    def __init__(self, topic: Topic) -> None:
        self._msgtype, self._ros1 = topic.msgtype, topic.encoding == "ros1"
        self._current = topic.msgtype not in (ROS1_TYPES if self._ros1 else [DETECTIONS])
        self._layouts = list(_OLD_LAYOUTS)

    def __call__(self, data: bytes) -> bytes:
        """Return the message in today's form; a damaged one stays unreadable."""
        if self._current:
            return data
        if self._msgtype != DETECTIONS:
            try:
                return bytes(typestore().ros1_to_cdr(data, self._msgtype))
            except CODEC_ERRORS:
                return b""
        if not self._ros1:
            try:
                # An empty array is the same in every layout, and so settles nothing.
                self._current = len(detection_array.decode(data).detections) > 0
                return data
            except InputError:
                pass
        for layout in self._layouts:
            try:
                upgraded = self._upgrade(data, _registered(layout))
            except CODEC_ERRORS:
                continue
            self._layouts.sort(key=layout.__ne__)
            return upgraded
        return b"" if self._ros1 else data

    def _upgrade(self, data: bytes, msgtype: str) -> bytes:
        store = typestore()
        old: Any = store.deserialize_cdr(
            store.ros1_to_cdr(data, msgtype) if self._ros1 else data, msgtype
        )
        new = SimpleNamespace(header=old.header, detections=list(map(_detection, old.detections)))
        return bytes(store.serialize_cdr(new, DETECTIONS))


@cache
def _registered(package: str) -> str:
    id_type, pose_type, tracking = _OLD_LAYOUTS[package]
    definitions = {
        "Result": f"{id_type} id\nfloat64 score\ngeometry_msgs/{pose_type} pose",
        "Detection": "std_msgs/Header header\nResult[] results\nvision_msgs/BoundingBox2D bbox\n"
        f"sensor_msgs/Image source_img\n{tracking}",
        "Array": "std_msgs/Header header\nDetection[] detections",
    }
    register(typestore(), package, definitions)
    return f"{package}/msg/Array"


def _detection(old: Any) -> SimpleNamespace:
    results = [
        SimpleNamespace(
            hypothesis=SimpleNamespace(class_id=str(result.id), score=result.score),
            pose=result.pose
            if hasattr(result.pose, "covariance")
            else SimpleNamespace(pose=result.pose, covariance=np.zeros(36)),
        )
        for result in old.results
    ]
    track = getattr(old, "tracking_id", "")
    return SimpleNamespace(header=old.header, results=results, bbox=old.bbox, id=track)
