"""image in, detections_raw out, for one camera or several."""

import gc
import sys
from dataclasses import dataclass
from functools import partial
from math import inf
from time import monotonic
from typing import Any

from vision_msgs.msg import Detection2DArray

from ctx_perception.detectors.base import Detector
from ctx_perception.detectors.loading import load_detector
from ctx_perception.detectors.settings import DetectorSettings
from ctx_perception.formats.detection_array import encode_new, read_header
from ctx_perception.ros.camera import IMAGE_TYPES, decode_image
from ctx_perception.ros.diagnostics import RUNNING
from ctx_perception.ros.node import FrameNode
from ctx_perception.ros.settings import DetectorNodeSettings
from ctx_perception.ros.worker import Job


@dataclass(eq=False)
class _Stream:
    """One camera's topics."""

    image_topic: str
    publisher: Any
    due: float = 0.0  # when the rate cap admits its next frame


class DetectorNode(FrameNode):
    """Keeps each camera's newest image, and takes the cameras in turn."""

    def __init__(self, name: str = "detector_node", **options: Any) -> None:
        super().__init__(name, **options)
        self._detector_settings = self.parameters.declare(DetectorSettings)
        self._settings = self.parameters.declare(
            DetectorNodeSettings, self._change_settings, read_only=("cameras",)
        )
        prefixes = dict.fromkeys(f"{name.rstrip('/')}/" for name in self._settings.cameras)
        self._streams = [
            _Stream(
                f"{prefix}image",
                self.create_publisher(Detection2DArray, f"{prefix}detections_raw", 10),
            )
            for prefix in prefixes or [""]
        ]
        self._newest: dict[_Stream, Job] = {}  # in the order in which they will be served
        self.detector: Detector | None = None

    def load(self) -> None:
        settings = self._detector_settings
        self.get_logger().info(f"Loading {settings.detector}. The first time takes longest.")
        self.detector = detector = load_detector(settings)
        detector.warm_up()
        self.diagnostics.facts.update(detector=settings.detector, device=detector.device)
        self.get_logger().info(f"Detecting on {detector.device} with {detector.description}.")
        if settings.device == "auto" and detector.device == "cpu":
            warning = "No GPU is usable, so the detector runs on the CPU. device: cpu accepts that."
            self.diagnostics.conditions["device"] = warning
            self.get_logger().warning(warning)

    def unload(self) -> None:
        self.detector = None
        self.diagnostics.conditions.pop("device", None)
        if torch := sys.modules.get("torch"):  # it keeps freed GPU memory for itself
            gc.collect()
            torch.cuda.empty_cache()

    def subscribe(self) -> None:
        for stream in self._streams:
            topic = self.resolve_topic_name(stream.image_topic)
            self.listen(stream.image_topic, IMAGE_TYPES, partial(self._offer, stream, topic))

    def clear_queues(self) -> None:
        self._newest.clear()

    def watch(self) -> None:
        self.diagnostics.state = "paused" if self._settings.paused else RUNNING
        super().watch()

    def next_job(self) -> Job | float:
        return self._newest.pop(next(iter(self._newest))) if self._newest else inf

    def _offer(self, stream: _Stream, topic: str, data: bytes, kind: type) -> None:
        settings, now = self._settings, monotonic()
        if settings.paused:
            return
        if settings.max_rate:
            if now < stream.due:
                self.diagnostics.skipped(1)
                return
            period = 1 / settings.max_rate
            stream.due = (stream.due if now - stream.due < period else now) + period
        self.diagnostics.skipped(stream in self._newest)
        self._newest[stream] = Job(topic, partial(self._detect, stream, data, kind))

    def _detect(self, stream: _Stream, data: bytes, kind: type) -> None:
        assert self.detector
        started = monotonic()
        stamp_ns, frame_id = read_header(data)
        rgb = decode_image(data, kind)
        decoded = monotonic()
        detections = self.detector.detect(rgb)
        detected = monotonic()
        stream.publisher.publish(encode_new(detections, stamp_ns, frame_id))
        self.diagnostics.handled(
            stamp_ns,
            decode=decoded - started,
            detect=detected - decoded,
            publish=monotonic() - detected,
        )

    def _change_settings(self, settings: DetectorNodeSettings) -> None:
        with self.worker.lock:
            self._settings = settings
            for stream in self._streams:
                stream.due = 0.0
            if settings.paused:
                self._newest.clear()
