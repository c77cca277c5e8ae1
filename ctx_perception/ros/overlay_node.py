"""image, scene_graph and object_map in, an annotated image and markers out."""

from functools import partial
from time import monotonic, monotonic_ns
from typing import Any

import msgspec
import numpy as np
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import Image
from std_msgs.msg import String
from visualization_msgs.msg import MarkerArray

from ctx_perception.core.assembly import Assembled
from ctx_perception.core.errors import InputError
from ctx_perception.core.object_map import ObjectMap
from ctx_perception.core.scene_graph import VERSION, SceneGraph
from ctx_perception.drawing.annotate import annotate
from ctx_perception.ros.assembling_node import AssemblingNode
from ctx_perception.ros.camera import image_message, make_header
from ctx_perception.ros.diagnostics import RUNNING
from ctx_perception.ros.map_markers import map_markers
from ctx_perception.ros.map_publisher import LATCHED
from ctx_perception.ros.markers import scene_markers
from ctx_perception.ros.settings import OverlayNodeSettings
from ctx_perception.ros.worker import Job

_IMAGE_WAIT_NS = 10**9

GraphFrame = Assembled[SceneGraph]


class OverlayNode(AssemblingNode):
    def __init__(self, name: str = "overlay_node", **options: Any) -> None:
        super().__init__(name, **options)
        self._settings = self.parameters.declare(OverlayNodeSettings, self._change_settings)
        self._image = self.create_publisher(Image, "detections/image", 2)
        self._markers = self.create_publisher(MarkerArray, "markers", 2)
        self._map_markers = self.create_publisher(MarkerArray, "objects/markers", LATCHED)
        self._map: bytes | None = None  # the newest that is not drawn yet
        self._input = self.resolve_topic_name("scene_graph")

    def subscribe(self) -> None:
        super().subscribe()
        self.listen_to_images()
        self.listen("scene_graph", (String,), self._add_graph)
        self.listen("object_map", (String,), self._add_map, depth=1, latched=True, required=False)

    def watch(self) -> None:
        outputs = self._markers, self._image, self._map_markers
        watched = any(output.get_subscription_count() for output in outputs)
        self.diagnostics.state = RUNNING if watched else "idle: nobody listens"
        super().watch()

    def next_job(self) -> Job | float:
        """Of the frames that are ready, take the newest that has an image, or else the newest."""
        if self._map and self._map_markers.get_subscription_count():
            data, self._map = self._map, None
            return Job(self.resolve_topic_name("object_map"), partial(self._draw_map, data))
        self.assembler.wait_ns = _IMAGE_WAIT_NS if self._image.get_subscription_count() else 0
        ready = list(iter(partial(self.assembler.pop, monotonic_ns()), None))
        if not ready:
            return self.seconds_until_due()
        self.diagnostics.skipped(len(ready) - 1)
        chosen = max(reversed(ready), key=lambda item: item.image is not None)
        return Job(self._input, partial(self._draw, chosen))

    def _add_graph(self, data: bytes, kind: type) -> None:
        graph = _parse(data)
        self.assembler.add(graph, graph.stamp_ns, graph.frame_id, monotonic_ns())

    def _add_map(self, data: bytes, kind: type) -> None:
        self._map = data

    def _draw_map(self, data: bytes) -> None:
        text = deserialize_message(data, String).data
        self._map_markers.publish(map_markers(msgspec.json.decode(text, type=ObjectMap)))

    def _draw(self, item: GraphFrame) -> None:
        started = monotonic()
        wants_markers = self._markers.get_subscription_count()
        wants_image = self._image.get_subscription_count()
        if wants_markers:
            self._publish_markers(item)
        if wants_image:
            if not item.image:
                self.diagnostics.skipped(1)
                self.diagnostics.warn(
                    "No image has the stamp and frame id of a scene graph. The detector must copy "
                    "the header of its image, and this node must read the same image topic."
                )
                return
            self._publish_image(item, item.image.load())
        if wants_markers or wants_image:
            self.diagnostics.handled(item.stamp_ns, draw=monotonic() - started)

    def _publish_markers(self, item: GraphFrame) -> None:
        if not item.intrinsics:
            topic = self.resolve_topic_name("camera_info")
            self.diagnostics.warn(
                f"No markers are drawn: they need a calibrated camera on {topic}."
            )
            return
        header = make_header(item.stamp_ns, item.frame_id or item.camera_id)
        distance = self._settings.marker_distance
        self._markers.publish(scene_markers(item.message, header, item.intrinsics, distance))

    def _publish_image(self, item: GraphFrame, rgb: np.ndarray) -> None:
        graph, (height, width) = item.message, rgb.shape[:2]
        self.warn_if_ambiguous(item)
        if graph.size_wh not in (None, (width, height)):
            self.diagnostics.warn(
                f"The boxes belong to an image of {graph.size_wh} but this one is "
                f"{(width, height)}. Give this node the image that the detector saw."
            )
        header = make_header(item.stamp_ns, item.frame_id)
        self._image.publish(image_message(annotate(rgb, graph), header))

    def _change_settings(self, settings: OverlayNodeSettings) -> None:
        self._settings = settings


def _parse(data: bytes) -> SceneGraph:
    try:
        graph = msgspec.json.decode(deserialize_message(data, String).data, type=SceneGraph)
        if graph.version == VERSION:
            return graph
    except msgspec.DecodeError:
        pass
    raise InputError("It is not a scene graph of version 1, as this release's context node writes.")
