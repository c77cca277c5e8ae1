"""Frames from the messages of several topics, by the same rules in a node and in a bag.

Which camera: the one with the detections' frame id. Failing that, the only camera, unless a topic
carries both names, which shows them to be two cameras.

Which image: that camera's image with the same stamp. Detections without a frame id take the image
of whichever camera has their stamp, if just one has.

Which size: the one that the user gave, or else that of the frame's image, of its camera's latest
image, or of its CameraInfo.

Which depth and pose: see `spatial_inputs`. Which second opinions: see `opinion_queue`.
"""

from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass
from math import inf
from typing import Generic, TypeVar

import numpy as np

from ctx_perception.core.camera import Camera, Intrinsics
from ctx_perception.core.detections import Detections
from ctx_perception.core.errors import InputError
from ctx_perception.core.frames import Frame
from ctx_perception.core.opinion import Opinion
from ctx_perception.core.opinion_queue import OpinionQueue
from ctx_perception.core.spatial_inputs import DEPTH, Placement, SpatialInputs

T = TypeVar("T")
V = TypeVar("V")

AMBIGUOUS_STAMPS = (
    "The images have no stamps, or repeat one, so boxes are paired with the latest image, which "
    "may be later than their own. Have the camera stamp its images."
)
_MAX_CAMERAS = 64
_REORDERED = 8  # images by which detections may come out of order


@dataclass(frozen=True)
class StampedImage:
    """An image message whose pixels are decoded on demand.

    Attributes:
        load: Returns (H, W, 3) uint8 RGB.
        held_bytes: The memory that `load` keeps alive.
        name: What a file calls the frame that it belongs to.
    """

    stamp_ns: int
    frame_id: str
    size_wh: tuple[int, int] | None
    load: Callable[[], np.ndarray]
    held_bytes: int = 0
    name: str = ""


@dataclass(frozen=True)
class Pending(Generic[T]):
    """A message that starts a frame. The assembler reads only its header."""

    message: T
    stamp_ns: int
    frame_id: str
    arrived_ns: int


@dataclass(frozen=True)
class Assembled(Pending[T]):
    """That message, with all that the other topics add to it.

    Attributes:
        camera_id: The frame id of its camera, which may differ from its own.
        ambiguous: Other images have the stamp of `image`; see AMBIGUOUS_STAMPS.
        faults: For each optional input, why the frame lacks it, or "" if it has it.
    """

    camera_id: str
    image: StampedImage | None
    ambiguous: bool
    size_wh: tuple[int, int] | None
    intrinsics: Intrinsics | None
    placement: Placement
    opinions: tuple[Opinion, ...]
    faults: dict[str, str]

    def frame(self, key: int | str, detections: Detections) -> Frame:
        """Decodes the depth. If it cannot, the frame goes without and `faults` says why."""
        placement, depth = self.placement, None
        if placement.depth:
            try:
                depth = placement.depth.load()
            except InputError as error:
                self.faults[DEPTH] = f"Depth is not used. {error}"
        return Frame(
            key,
            detections,
            self.size_wh,
            self.stamp_ns,
            self.frame_id,
            self.image.load if self.image else None,
            self.intrinsics,
            placement.pose,
            placement.world,
            depth,
            placement.depth_pose,
            self.opinions,
        )


class ImageBuffer:
    """The recent images of one topic, or of one topic a camera, found by frame id and stamp.

    Attributes:
        latest: Each camera's latest stamp and size; None for a camera that is only expected.
    """

    def __init__(self, max_images: int, max_bytes: float = inf) -> None:
        self._max_images, self._max_bytes = max_images, max_bytes
        self.latest: dict[str, tuple[int, tuple[int, int] | None] | None] = {}
        self._images: dict[tuple[str, int], StampedImage] = {}  # in order of arrival
        self._repeated: set[tuple[str, int]] = set()
        self._bytes = 0

    def add(self, image: StampedImage) -> None:
        key = image.frame_id, image.stamp_ns
        if key in self._images:
            self._remove(key)
        last_stamp_ns, last_size = self.latest.get(image.frame_id) or (None, None)
        if image.stamp_ns in (0, last_stamp_ns):
            self._repeated.add(key)
        _remember(self.latest, image.frame_id, (image.stamp_ns, image.size_wh or last_size))
        self._images[key] = image
        self._bytes += image.held_bytes
        while len(self._images) > (1 if self._bytes > self._max_bytes else self._max_images):
            self._remove(next(iter(self._images)))

    def get(self, frame_id: str, stamp_ns: int) -> StampedImage | None:
        return self._images.get((frame_id, stamp_ns))

    def is_repeated(self, image: StampedImage) -> bool:
        return (image.frame_id, image.stamp_ns) in self._repeated

    def release_before(self, image: StampedImage) -> None:
        """Free the images that its camera sent well before this one."""
        keys = [key for key in self._images if key[0] == image.frame_id]
        for key in keys[: keys.index((image.frame_id, image.stamp_ns))][:-_REORDERED]:
            self._remove(key)

    def clear(self) -> None:
        self.latest.clear()
        for key in list(self._images):
            self._remove(key)

    def _remove(self, key: tuple[str, int]) -> None:
        self._bytes -= self._images.pop(key).held_bytes
        self._repeated.discard(key)


class Assembler(Generic[T]):
    """Holds each message until the rest of its frame has come, and gives them out in order.

    It has no clock. Times of arrival and `now_ns` are on any one clock of the caller's.

    Attributes:
        wait_ns: How long a message waits for its image. 0 where no images come.
        size_wh: The size of the image that the boxes lie in, where the user gives it.
        rectified: That image is rectified.
    """

    def __init__(
        self, images: ImageBuffer, wait_ns: int = 0, size_wh: tuple[int, int] | None = None
    ) -> None:
        self.images, self.wait_ns, self.size_wh = images, wait_ns, size_wh
        self.rectified = False
        self.spatial, self.opinions = SpatialInputs(), OpinionQueue()
        self._cameras: dict[str, Camera] = {}
        self._streams: dict[str, None] = {}  # the frame ids of the messages
        self._pending: deque[Pending[T]] = deque()
        self._held = False  # the oldest waits for its depth or pose
        self._released_ns = -inf  # when that last ended

    def __len__(self) -> int:
        return len(self._pending)

    def add(self, message: T, stamp_ns: int, frame_id: str, arrived_ns: int) -> None:
        _remember(self._streams, frame_id, None)
        self._pending.append(Pending(message, stamp_ns, frame_id, arrived_ns))

    def add_camera(self, camera: Camera) -> None:
        if camera.size_wh:
            _remember(self._cameras, camera.frame_id, camera)

    @property
    def calibrated(self) -> bool:
        return any(camera.intrinsics for camera in self._cameras.values())

    @property
    def due_ns(self) -> float:
        """When the oldest message stops waiting; infinite if there is none."""
        wait_ns = self.spatial.wait_ns if self._held else self.wait_ns
        return self._pending[0].arrived_ns + wait_ns if self._pending else inf

    def pop(self, now_ns: float) -> Assembled[T] | None:
        """Return the oldest message, if it is complete or has waited long enough."""
        self._held = False
        if not self._pending:
            return None
        oldest = self._pending[0]
        # Images come in order: once a later message has its image, this one's is lost.
        if now_ns < self.due_ns and not any(
            self._image(later) for later in self._pending if later.frame_id == oldest.frame_id
        ):
            return None
        image = self._image(oldest)
        camera_id = image.frame_id if image else self._match(oldest.frame_id, self.images.latest)
        camera = self._cameras.get(self._match(camera_id, self._cameras))
        if camera and camera.intrinsics and now_ns < oldest.arrived_ns + self.spatial.wait_ns:
            self._held = self.spatial.is_coming(camera.frame_id or camera_id, oldest.stamp_ns)
        if self._held:
            return None
        return self._assemble(self._pending.popleft(), image, camera_id, camera)

    def skip_backlog(self, now_ns: int, max_lag_ns: int) -> int:
        """Drop the messages that are overdue by more than that, but for the newest; count them.

        The time spent waiting for depth or a pose is no backlog.
        """
        if self._held:
            self._released_ns = now_ns
        before = len(self._pending)
        while len(self._pending) > 1 and max(self.due_ns, self._released_ns) + max_lag_ns < now_ns:
            self._pending.popleft()
        return before - len(self._pending)

    def clear(self) -> None:
        """Forget all but the calibrations: some drivers publish theirs once."""
        for queue in (self._pending, self.images, self.spatial, self.opinions):
            queue.clear()

    def _assemble(
        self, pending: Pending[T], image: StampedImage | None, camera_id: str, camera: Camera | None
    ) -> Assembled[T]:
        _, latest_size = self.images.latest.get(camera_id) or (None, None)
        image_size, camera_size = (source.size_wh if source else None for source in (image, camera))
        if image:
            self.images.release_before(image)
        intrinsics = None
        if camera:
            camera_id = camera.frame_id or camera_id
            intrinsics = camera.rectified if self.rectified else camera.intrinsics
        cameras = *self._streams, *self.images.latest
        placement = self.spatial.place(camera_id, pending.stamp_ns, bool(intrinsics), cameras)
        opinions, faults = self.opinions.take(
            (pending.frame_id, camera_id), pending.stamp_ns, pending.arrived_ns, self._streams
        )
        return Assembled(
            **vars(pending),
            camera_id=camera_id,
            image=image,
            ambiguous=image is not None and self.images.is_repeated(image),
            size_wh=self.size_wh or image_size or latest_size or camera_size,
            intrinsics=intrinsics,
            placement=placement,
            opinions=opinions,
            faults=placement.faults | faults,
        )

    def _image(self, pending: Pending[T]) -> StampedImage | None:
        cameras: Collection[str] = self.images.latest
        if pending.frame_id or "" in cameras:
            cameras = [self._match(pending.frame_id, cameras)]
        found = [image for name in cameras if (image := self.images.get(name, pending.stamp_ns))]
        return found[0] if len(found) == 1 else None

    def _match(self, frame_id: str, cameras: Collection[str]) -> str:
        """Return the camera that a frame id stands for, or else the frame id itself."""
        if frame_id in cameras or len(cameras) != 1:
            return frame_id
        (only,) = cameras
        topics = self._streams, self._cameras, self.images.latest
        distinct = frame_id and any(frame_id in names and only in names for names in topics)
        return frame_id if distinct else only


def _remember(table: dict[str, V], frame_id: str, value: V) -> None:
    if frame_id not in table and len(table) >= _MAX_CAMERAS:
        del table[next(iter(table))]
    table[frame_id] = value
