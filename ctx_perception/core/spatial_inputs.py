"""Which depth image and pose belong to a frame, and whether they are worth waiting for.

Depth: the image of the camera's own frame id that is nearest in time, within DEPTH_TOLERANCE_NS.
Pose: that of the camera's frame in the world frame, at the frame's stamp and at the depth's.
"""

from collections import deque
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from math import ceil

import numpy as np

from ctx_perception.core.errors import InputError
from ctx_perception.core.transforms import NotConnectedError, TransformBuffer

DEFAULT_WORLD_FRAME = "odom"
DEPTH_TOLERANCE_NS = 50 * 10**6
DEPTH, POSE = "depth", "pose"
_JITTER_NS = 5 * 10**6  # a depth image that would be nearer by less is not waited for
_MAX_DEPTH_CAMERAS = 8
_MAX_DEPTH_IMAGES, _MAX_DEPTH_BYTES = 128, 128 * 2**20  # of each camera

_UNREGISTERED = (
    "Depth is not used: it is in the frame {depth!r} and the camera is {camera!r}, so it is not "
    "registered to the colour image. Use the driver's aligned depth (RealSense: "
    "align_depth.enable:=true, and the topic aligned_depth_to_color/image_raw), or register it "
    "with depth_image_proc."
)
_NOT_OPTICAL = (
    "Depth and poses are not used: by /tf, the images' frame {camera!r} is not an optical frame (x "
    "right, y down, z forward). Have the driver use one, with `optical` in its name."
)


@dataclass(frozen=True)
class StampedDepth:
    """A depth message. `load` returns (H, W) uint16 millimetres or float32 metres."""

    stamp_ns: int
    frame_id: str
    load: Callable[[], np.ndarray]
    held_bytes: int = 0


@dataclass(frozen=True)
class Placement:
    """What places a frame in space.

    Attributes:
        faults: For DEPTH and POSE, why the frame lacks it, or "" if it has it. No entry where
            the robot does not seem to provide it.
    """

    depth: StampedDepth | None = None
    pose: np.ndarray | None = None
    depth_pose: np.ndarray | None = None
    world: str = ""
    faults: dict[str, str] = field(default_factory=dict)


class SpatialInputs:
    """The recent depth images and transforms.

    Attributes:
        world_frame: Empty for no poses.
        wait_ns: The longest that a frame waits for them.
    """

    def __init__(self, world_frame: str = "", wait_ns: int = 0) -> None:
        self.world_frame, self.wait_ns = world_frame, wait_ns
        self.transforms = TransformBuffer()
        self._depths: dict[str, deque[StampedDepth]] = {}  # in order of arrival
        self._optical: dict[str, bool] = {}  # of the frames that have had a pose

    def add_depth(self, depth: StampedDepth) -> None:
        name = depth.frame_id.lstrip("/")
        if name not in self._depths and len(self._depths) >= _MAX_DEPTH_CAMERAS:
            del self._depths[next(iter(self._depths))]
        images = self._depths.setdefault(name, deque(maxlen=_MAX_DEPTH_IMAGES))
        images.append(depth)
        while len(images) > 1 and len(images) * depth.held_bytes > _MAX_DEPTH_BYTES:
            images.popleft()

    def clear(self) -> None:
        self._depths.clear()
        self.transforms = TransformBuffer()

    def is_coming(self, camera: str, stamp_ns: int) -> bool:
        """Whether, going by their rates, a nearer depth image or the pose should come in time."""
        images = self._images_of(camera)
        depth = _nearest(images, stamp_ns)
        if images and images[-1].stamp_ns < stamp_ns:
            stamps = [image.stamp_ns for image in list(images)[-2:]]
            to_beat_ns = stamp_ns - depth.stamp_ns - _JITTER_NS if depth else DEPTH_TOLERANCE_NS
            if any(abs(ns - stamp_ns) <= to_beat_ns for ns in self._expected(stamps, stamp_ns)):
                return True
        until_ns = max(stamp_ns, depth.stamp_ns) if depth else stamp_ns
        lacking = self.transforms.lacking(self.world_frame, camera, until_ns)
        return bool(lacking) and all(
            any(0 <= ns - until_ns <= self.wait_ns for ns in self._expected(stamps, until_ns))
            for stamps in lacking
        )

    def place(
        self, camera: str, stamp_ns: int, calibrated: bool, cameras: Collection[str]
    ) -> Placement:
        """`cameras` are the frame ids of all known colour cameras."""
        faults: dict[str, str] = {}
        depth = self._take_depth(camera, stamp_ns, cameras, faults)
        if not (calibrated and self.world_frame):
            return Placement(depth, faults=faults)
        try:
            pose = self.transforms.lookup(self.world_frame, camera, stamp_ns)
        except NotConnectedError as error:
            if depth or self.world_frame != DEFAULT_WORLD_FRAME:
                faults[POSE] = (
                    f"There is no map. {error} {self.transforms.describe()} Set world_frame to a "
                    "fixed frame that the camera is joined to, or to '' for no map."
                )
            return Placement(depth, faults=faults)
        except InputError as error:
            depth = depth if self._optical.get(camera, True) else None
            return Placement(depth, faults=faults | {POSE: f"Frames have no pose. {error}"})
        faults[POSE] = ""
        if not self._is_optical(camera, pose):
            if depth:
                faults[DEPTH] = _NOT_OPTICAL.format(camera=camera)
            return Placement(faults=faults)
        depth_pose = None
        if depth and depth.stamp_ns != stamp_ns:
            with suppress(InputError):
                depth_pose = self.transforms.lookup(self.world_frame, camera, depth.stamp_ns)
        return Placement(depth, pose, depth_pose, self.world_frame.lstrip("/"), faults)

    def _images_of(self, camera: str) -> deque[StampedDepth]:
        return self._depths.get(camera.lstrip("/")) or self._depths.get("") or deque()

    def _expected(self, stamps: Sequence[int], stamp_ns: int) -> tuple[int, ...]:
        """Return the coming stamps either side of `stamp_ns`; none if their topic lags too far."""
        period_ns, lag_ns = max(stamps[-1] - stamps[0], 0), stamp_ns - stamps[-1]
        if lag_ns > self.wait_ns + period_ns:
            return ()
        if not period_ns:
            return (stamp_ns,)
        steps = ceil(lag_ns / period_ns)
        return tuple(stamps[-1] + step * period_ns for step in (steps - 1, steps) if step)

    def _take_depth(
        self, camera: str, stamp_ns: int, cameras: Collection[str], faults: dict[str, str]
    ) -> StampedDepth | None:
        images = self._images_of(camera)
        if depth := _nearest(images, stamp_ns):
            while len(images) > 2 and depth is not images[0] and depth is not images[1]:
                images.popleft()
            faults[DEPTH] = ""
        elif images:
            offset_s = (images[-1].stamp_ns - stamp_ns) / 1e9
            faults[DEPTH] = (
                f"Depth is not used: no image is within {DEPTH_TOLERANCE_NS // 10**6} ms of the "
                f"frames, and the newest is {abs(offset_s):.2f} s "
                f"{'ahead' if offset_s > 0 else 'behind'}. It is late or has stopped, or it has "
                "another clock."
            )
        elif others := self._depths.keys() - {name.lstrip("/") for name in cameras}:
            faults[DEPTH] = _UNREGISTERED.format(depth=min(others), camera=camera)
        return depth

    def _is_optical(self, camera: str, pose: np.ndarray) -> bool:
        """Many drivers stamp images with a body frame, whose z is up. An optical y points down."""
        right, down, forward = pose[2, :3].tolist()  # how far each axis points up
        if not self._optical.get(camera):
            upright = down < -0.25 and forward < 0.5 and abs(right) < 0.5
            self._optical[camera] = upright or "optical" in camera.lower()
        return self._optical[camera]


def _nearest(images: deque[StampedDepth], stamp_ns: int) -> StampedDepth | None:
    best = min(reversed(images), key=lambda image: abs(image.stamp_ns - stamp_ns), default=None)
    return best if best and abs(best.stamp_ns - stamp_ns) <= DEPTH_TOLERANCE_NS else None
