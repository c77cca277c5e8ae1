"""Publishes the object map between frames, a few times a second at most."""

from collections.abc import Callable
from math import inf
from time import monotonic

import msgspec
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import String
from vision_msgs.msg import Detection3DArray

from ctx_perception.core.object_map import ObjectMap
from ctx_perception.formats.detection3d_array import encode_map
from ctx_perception.ros.worker import Job

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_PERIOD_S = 0.5
_MAX_LOAD = 0.05  # of the worker's time, however large the map
_OVERDUE_S = 2.0  # after which it goes before frames that never leave a gap


class MapPublisher:
    def __init__(self, node: Node, read: Callable[[], ObjectMap]) -> None:
        self._read = read
        self._boxes = node.create_publisher(Detection3DArray, "objects", LATCHED)
        self._text = node.create_publisher(String, "object_map", LATCHED)
        self._stamp_ns, self._world = 0, ""
        self._due, self._earliest = inf, 0.0

    def changed(self, stamp_ns: int | None = None, world: str = "") -> None:
        """Ask for a new message. There is none until a frame has given a world."""
        self._stamp_ns = self._stamp_ns if stamp_ns is None else stamp_ns
        self._world = world or self._world
        if self._world:
            self._due = min(self._due, max(self._earliest, monotonic()))

    @property
    def overdue(self) -> bool:
        return monotonic() > self._due + _OVERDUE_S

    def next_job(self) -> Job | float:
        if (seconds := self._due - monotonic()) > 0:
            return seconds
        self._due = inf
        return Job(self._boxes.topic_name, self._publish)

    def _publish(self) -> None:
        started = monotonic()
        object_map = self._read()
        object_map.frame_id = object_map.frame_id or self._world
        self._boxes.publish(encode_map(object_map, self._stamp_ns))
        self._text.publish(String(data=msgspec.json.encode(object_map).decode()))
        self._earliest = started + max(_PERIOD_S, (monotonic() - started) / _MAX_LOAD)
