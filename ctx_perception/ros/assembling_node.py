"""What the context and overlay nodes share: feeding an Assembler from ROS topics."""

from time import monotonic_ns
from typing import Any

from sensor_msgs.msg import CameraInfo

from ctx_perception.core.assembly import AMBIGUOUS_STAMPS, Assembled, Assembler, ImageBuffer
from ctx_perception.ros.camera import IMAGE_TYPES, read_camera, stamped_image
from ctx_perception.ros.node import FrameNode
from ctx_perception.ros.subscription import AdaptiveSubscription

# Enough for a detector that answers two seconds late at 30 Hz and 720p.
_MAX_IMAGES = 64
_MAX_IMAGE_BYTES = 192 * 2**20


class AssemblingNode(FrameNode):
    """A node whose frames come from several topics.

    Attributes:
        assembler: On the monotonic clock. Use it only under `worker.lock`.
    """

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(name, **options)
        self.assembler: Assembler[Any] = Assembler(ImageBuffer(_MAX_IMAGES, _MAX_IMAGE_BYTES))

    def subscribe(self) -> None:
        self.listen("camera_info", (CameraInfo,), self._add_camera, latched=True, required=False)

    def listen_to_images(self) -> AdaptiveSubscription:
        return self.listen("image", IMAGE_TYPES, self._add_image)

    def clear_queues(self) -> None:
        self.assembler.clear()

    def seconds_until_due(self) -> float:
        return (self.assembler.due_ns - monotonic_ns()) / 1e9

    def warn_if_ambiguous(self, item: Assembled[Any]) -> None:
        if item.ambiguous:
            self.diagnostics.warn(AMBIGUOUS_STAMPS)

    def _add_camera(self, data: bytes, kind: type) -> None:
        self.assembler.add_camera(read_camera(data))

    def _add_image(self, data: bytes, kind: type) -> None:
        self.assembler.images.add(stamped_image(data, kind))
