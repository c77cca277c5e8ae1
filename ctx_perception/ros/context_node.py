"""detections_raw in, refined detections and their scene graph out."""

from functools import partial
from threading import Lock
from time import monotonic, monotonic_ns, time_ns
from typing import Any

import msgspec
from std_msgs.msg import String
from vision_msgs.msg import Detection2DArray

from ctx_perception.core.assembly import Assembled
from ctx_perception.core.errors import SettingError
from ctx_perception.formats.detection_array import decode, read_header
from ctx_perception.refiner.refiner import Refiner
from ctx_perception.refiner.settings import RefinerSettings
from ctx_perception.ros.assembling_node import AssemblingNode
from ctx_perception.ros.settings import ContextNodeSettings
from ctx_perception.ros.subscription import AdaptiveSubscription
from ctx_perception.ros.worker import Job

# Deeper than any backlog that is kept, so that this node skips frames and counts them, not DDS.
_DEPTH = 200
_LEFT_OUT = "boxes left out"


class ContextNode(AssemblingNode):
    def __init__(self, name: str = "context_node", **options: Any) -> None:
        super().__init__(name, **options)
        self._refiner_settings = self.parameters.declare(RefinerSettings, self._change_refiner)
        self._settings = self.parameters.declare(ContextNodeSettings, self._change_settings)
        self._refiner: Refiner | None = None
        self._refiner_lock = Lock()  # held while a frame is refined
        self._images: AdaptiveSubscription | None = None
        self._told_of_size = False
        self.diagnostics.counts[_LEFT_OUT] = 0
        self._detections = self.create_publisher(Detection2DArray, "detections", 10)
        self._scene_graph = self.create_publisher(String, "scene_graph", 10)
        self._input = self.resolve_topic_name("detections_raw")
        if self._input == self._detections.topic_name:
            raise SettingError(
                f"detections_raw and detections are both {self._input}, so the node would refine "
                "its own output. Remap detections to another topic."
            )

    def load(self) -> None:
        self._refiner = _warm_refiner(self._refiner_settings)
        self._announce()
        self._show_model_defaults()

    def unload(self) -> None:
        self._refiner = None

    def subscribe(self) -> None:
        super().subscribe()
        self._follow_settings()
        self.listen("detections_raw", (Detection2DArray,), self._add_detections, depth=_DEPTH)

    def clear_queues(self) -> None:
        super().clear_queues()
        self._images = None

    def watch(self) -> None:
        self._show_model_defaults()
        super().watch()

    def next_job(self) -> Job | float:
        now_ns = monotonic_ns()
        if skipped := self.assembler.skip_backlog(now_ns, int(self._settings.max_lag * 1e9)):
            self.diagnostics.skipped(skipped)
            self.diagnostics.warn(
                "Detections arrive faster than they are refined; skipping the oldest."
            )
        if item := self.assembler.pop(now_ns):
            return Job(self._input, partial(self._refine, item))
        return self.seconds_until_due()

    def _add_detections(self, data: bytes, kind: type) -> None:
        self.assembler.add(data, *read_header(data), monotonic_ns())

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
        decoded = monotonic()
        with self._refiner_lock:
            result = refiner.refine_frame(item.frame(item.stamp_ns, message.detections))
        refined = monotonic()
        if not passing:
            self._detections.publish(
                data
                if result.untouched and not left_out
                else message.encode(result.detections, result.source, result.columns)
            )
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

    def _warn_of_missing_input(self, item: Assembled[bytes], needs_image: bool) -> None:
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

    def _follow_settings(self) -> None:
        """Bring the optional subscriptions and the assembler in line with the settings."""
        needs_image = self._refiner is not None and self._refiner.needs_image
        if needs_image and not self._images:
            self._images = self.listen_to_images()
        elif self._images and not needs_image:
            self.stop_listening(self._images)
            self._images = None
        size_wh = self._settings.image_width, self._settings.image_height
        with self.worker.lock:
            self.assembler.size_wh = size_wh if all(size_wh) else None
            self.assembler.wait_ns = int(self._settings.image_wait * 1e9) if needs_image else 0
            if not needs_image:
                self.assembler.images.clear()
            self.worker.wake()

    def _change_settings(self, settings: ContextNodeSettings) -> None:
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
