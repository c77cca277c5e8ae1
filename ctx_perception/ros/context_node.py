"""detections_raw in, refined detections in 2D and 3D, their scene graph and the map out."""

from collections import deque
from functools import partial
from threading import Lock
from time import monotonic, monotonic_ns, time_ns
from typing import Any

import msgspec
from sensor_msgs.msg import CompressedImage
from std_msgs.msg import String
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2DArray, Detection3DArray

from ctx_perception.core.assembly import Assembled
from ctx_perception.core.camera import is_rectified
from ctx_perception.core.errors import InputError, SettingError
from ctx_perception.core.faults import LastingFaults
from ctx_perception.core.object_map import ObjectMap
from ctx_perception.core.opinion import Opinion
from ctx_perception.formats import tf_message
from ctx_perception.formats.cdr import read_header
from ctx_perception.formats.depth_images import stamped_depth
from ctx_perception.formats.detection3d_array import encode_boxes
from ctx_perception.formats.detection_array import decode
from ctx_perception.refiner.refiner import Refiner
from ctx_perception.refiner.settings import RefinerSettings
from ctx_perception.ros.assembling_node import AssemblingNode
from ctx_perception.ros.camera import IMAGE_TYPES
from ctx_perception.ros.detection_types import DETECTION_TYPES, as_detection_array
from ctx_perception.ros.map_publisher import MapPublisher
from ctx_perception.ros.settings import ContextNodeSettings
from ctx_perception.ros.subscription import AdaptiveSubscription
from ctx_perception.ros.worker import Job

# Deeper than any backlog that is kept, so that this node skips frames and counts them, not DDS.
_DEPTH = 200
_TF_DEPTH = 100  # as tf2_ros has
_OPINION_PATIENCE_S = 10.0  # a second detector may be very slow
_LEFT_OUT = "boxes left out"


class ContextNode(AssemblingNode):
    def __init__(self, name: str = "context_node", **options: Any) -> None:
        super().__init__(name, **options)
        self._refiner_settings = self.parameters.declare(RefinerSettings, self._change_refiner)
        self._settings = self.parameters.declare(ContextNodeSettings, self._change_settings)
        self._refiner: Refiner | None = None
        self._refiner_lock = Lock()  # held while a frame is refined
        self._images: AdaptiveSubscription | None = None
        self._transforms: list[AdaptiveSubscription] = []
        self._unread_tf: deque[tuple[bool, bytes]] = deque()  # the worker looks every second
        self._faults = LastingFaults()
        self._told_of_size = False
        self.diagnostics.counts[_LEFT_OUT] = 0
        self._detections = self.create_publisher(Detection2DArray, "detections", 10)
        self._scene_graph = self.create_publisher(String, "scene_graph", 10)
        self._boxes_3d = self.create_publisher(Detection3DArray, "detections_3d", 10)
        self._map = MapPublisher(self, self._read_map)
        self.create_service(Trigger, "~/clear_objects", self._clear_objects)
        self._input = self.resolve_topic_name("detections_raw")
        if self._input == self._detections.topic_name:
            raise SettingError(
                f"detections_raw and detections are both {self._input}, so the node would refine "
                "its own output. Remap detections to another topic."
            )
        if self.resolve_topic_name("second_opinion") in (self._input, self._detections.topic_name):
            raise SettingError("second_opinion must be another detector's topic, not this node's.")

    def load(self) -> None:
        self._refiner = _warm_refiner(self._refiner_settings)
        self._map.changed()
        self._announce()
        self._show_model_defaults()

    def unload(self) -> None:
        self._refiner = None

    def subscribe(self) -> None:
        super().subscribe()
        self._follow_settings()
        optional = partial(self.listen, required=False, urgent=self._has_pending)
        optional("depth", IMAGE_TYPES, self._add_depth)
        optional(
            "second_opinion", DETECTION_TYPES, self._add_opinion, patience_s=_OPINION_PATIENCE_S
        )
        self.listen("detections_raw", DETECTION_TYPES, self._add_detections, depth=_DEPTH)

    def clear_queues(self) -> None:
        super().clear_queues()
        self._images, self._transforms = None, []
        self._unread_tf.clear()
        self._faults = LastingFaults()
        self._show_faults()

    def watch(self) -> None:
        self._show_model_defaults()
        self._follow_transforms()
        super().watch()

    def next_job(self) -> Job | float:
        self._read_transforms()
        now_ns = monotonic_ns()
        if skipped := self.assembler.skip_backlog(now_ns, int(self._settings.max_lag * 1e9)):
            self.diagnostics.skipped(skipped)
            self.diagnostics.warn(
                "Detections arrive faster than they are refined; skipping the oldest."
            )
        if not self._map.overdue and (item := self.assembler.pop(now_ns)):
            return Job(self._input, partial(self._refine, item))
        job = self._map.next_job()
        return job if isinstance(job, Job) else min(job, self.seconds_until_due())

    def _has_pending(self) -> bool:
        return len(self.assembler) > 0

    def _add_detections(self, data: bytes, kind: type) -> None:
        self.assembler.add(as_detection_array(data, kind), *read_header(data), monotonic_ns())

    def _add_depth(self, data: bytes, kind: type) -> None:
        self.assembler.spatial.add_depth(stamped_depth(data, kind is CompressedImage))
        self._read_transforms()  # while the detector works, so that the frame waits for few

    def _add_transforms(self, static: bool, data: bytes, kind: type) -> None:
        self._unread_tf.append((static, data))

    def _read_transforms(self) -> None:
        while self._unread_tf:
            static, data = self._unread_tf.popleft()
            try:
                for transform in tf_message.decode(data):
                    self.assembler.spatial.transforms.add(transform, static)
            except InputError as error:
                self.diagnostics.failed("/tf_static" if static else "/tf", error)

    def _add_opinion(self, data: bytes, kind: type) -> None:
        message = decode(as_detection_array(data, kind))
        size_wh = self._settings.second_image_width, self._settings.second_image_height
        opinion = Opinion(message.detections, message.stamp_ns, size_wh if all(size_wh) else None)
        self.assembler.opinions.add(opinion, message.frame_id, monotonic_ns())
        for reason in message.detections.left_out[:1]:
            self.diagnostics.warn(f"Left out a box of the second opinion. {reason}")

    def _refine(self, item: Assembled[bytes]) -> None:
        started, data, refiner = monotonic(), item.message, self._refiner
        assert refiner
        if passing := refiner.settings.iterations == 0:
            self._detections.publish(data)  # whatever it holds
            if not self._scene_graph.get_subscription_count():
                self.diagnostics.handled(item.stamp_ns, publish=monotonic() - started)
                return
        message = decode(data)
        left_out = 0 if passing else len(message.detections.left_out)
        frame = item.frame(item.stamp_ns, message.detections)
        decoded = monotonic()
        with self._refiner_lock:
            result = refiner.refine_frame(frame)
        refined = monotonic()
        if not passing:
            self._detections.publish(
                data
                if result.untouched and not left_out
                else message.encode(result.detections, result.source, result.columns)
            )
        if self._boxes_3d.get_subscription_count() and (boxes := result.boxes_3d) is not None:
            data = encode_boxes(boxes, result.detections, item.stamp_ns, item.camera_id)
            self._boxes_3d.publish(data)
        if frame.world and frame.depth is not None:
            self._map.changed(item.stamp_ns, frame.world)
        published = monotonic()

        stages = {
            "decode": decoded - started,
            "refine": refined - decoded,
            "publish": published - refined,
        }
        if self._scene_graph.get_subscription_count():
            self._scene_graph.publish(String(data=msgspec.json.encode(result.graph).decode()))
            stages["scene graph"] = monotonic() - published
        self.diagnostics.counts[_LEFT_OUT] += left_out
        self.diagnostics.handled(item.stamp_ns, **stages)
        for note in result.notes:
            self.diagnostics.warn(str(note))
        self._warn_of_missing_input(item, refiner.needs_image)

    def _read_map(self) -> ObjectMap:
        assert self._refiner
        with self._refiner_lock:
            return self._refiner.object_map()

    def _clear_objects(self, request: Any, response: Any) -> Any:
        if self._refiner:
            with self._refiner_lock:
                self._refiner.reset()
        with self.worker.lock:
            self._map.changed()
            self.worker.wake()
        response.success, response.message = True, "The map and the tracks are cleared."
        return response

    def _show_faults(self) -> None:
        """Log each lasting fault once, and keep it in the status until it is over."""
        conditions = self.diagnostics.conditions
        standing = {f"fault: {key}": text for key, text in self._faults.standing.items()}
        for key in standing.keys() - conditions.keys():
            self.get_logger().warning(standing[key])
        for key in list(conditions):
            if key.startswith("fault: ") and key not in standing:
                del conditions[key]
        conditions.update(standing)

    def _warn_of_missing_input(self, item: Assembled[bytes], needs_image: bool) -> None:
        if item.faults:
            self._faults.update(item.camera_id, item.faults, item.arrived_ns)
            self._show_faults()
        self.warn_if_ambiguous(item)
        if needs_image and not item.image:
            self.diagnostics.warn(
                "Refined a frame from its boxes alone. No image with its stamp and frame id came "
                "within image_wait."
            )
        if item.size_wh is None and not self._told_of_size:
            self._told_of_size = True
            self.get_logger().warning(
                "The image size is unknown, so boxes are scored by relative geometry until it is. "
                f"Publish {self.resolve_topic_name('camera_info')}, or set both image_width and "
                "image_height."
            )

    def _follow_transforms(self) -> None:
        """Only a calibrated camera has a use for /tf, which may come at hundreds of hertz."""
        with self.worker.lock:
            wanted = self.assembler.calibrated and bool(self._settings.world_frame)
        if wanted and not self._transforms:
            options: dict[str, Any] = {
                "depth": _TF_DEPTH,
                "required": False,
                "urgent": self._has_pending,
            }
            for name, static in (("/tf_static", True), ("/tf", False)):
                add = partial(self._add_transforms, static)
                self._transforms.append(
                    self.listen(name, (TFMessage,), add, latched=static, **options)
                )
        while self._transforms and not wanted:
            self.stop_listening(self._transforms.pop())

    def _follow_settings(self) -> None:
        """Bring the optional subscriptions and the assembler in line with the settings."""
        needs_image = self._refiner is not None and self._refiner.needs_image
        if needs_image and not self._images:
            self._images = self.listen_to_images()
        elif self._images and not needs_image:
            self.stop_listening(self._images)
            self._images = None
        size_wh = self._settings.image_width, self._settings.image_height
        settings, image = self._settings, self.resolve_topic_name("image")
        remapped = image != self.resolve_topic_name("image", only_expand=True)
        topic = image if remapped else self.resolve_topic_name("depth")
        with self.worker.lock:
            spatial, refining = self.assembler.spatial, self._refiner_settings.iterations > 0
            spatial.world_frame = settings.world_frame
            spatial.wait_ns = int(settings.sync_wait * 1e9) if refining else 0
            self.assembler.rectified = is_rectified(settings.camera_matrix, [topic])
            self._map.changed()
            self.assembler.size_wh = size_wh if all(size_wh) else None
            self.assembler.wait_ns = int(self._settings.image_wait * 1e9) if needs_image else 0
            if not needs_image:
                self.assembler.images.clear()
            self.worker.wake()

    def _change_settings(self, settings: ContextNodeSettings) -> None:
        if settings.world_frame != self._settings.world_frame:
            self._faults = LastingFaults()
            self._show_faults()
        self._settings = settings
        if self.is_active:
            self._follow_settings()

    def _change_refiner(self, settings: RefinerSettings) -> None:
        if self._refiner and settings.model != self._refiner.settings.model:
            # The old one goes on meanwhile: an image backbone may first need a minute's export.
            self._refiner = _warm_refiner(settings)
        elif self._refiner:
            with self._refiner_lock:
                self._refiner.configure(settings)
        self._refiner_settings = settings
        if self._refiner:
            self._announce()
        if self.is_active:
            self._follow_settings()

    def _show_model_defaults(self) -> None:
        """Let each parameter that is left to the model display the model's value."""
        for name in RefinerSettings.specs():
            if getattr(self._refiner_settings, name) is None:
                self.parameters.show(name, getattr(self._refiner, name, None))

    def _announce(self) -> None:
        settings = self._refiner_settings
        self.diagnostics.facts["model"] = settings.model
        self.get_logger().info(
            f"Refining with the model {settings.model}; iterations: {settings.iterations}."
        )


def _warm_refiner(settings: RefinerSettings) -> Refiner:
    # Ids count up from the time, so that a node that starts again gives out none of its old ones.
    refiner = Refiner(settings, first_id=time_ns() // 10**7 * 10**4)
    refiner.warm_up()
    return refiner
