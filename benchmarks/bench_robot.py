"""The whole robot path through real nodes: images, depth and tf in; 2D, 3D and the map out.

The round trip runs from publishing a frame's detections, after its images, until its 3D boxes
arrive. The CPU time is the whole process's, so it also counts receiving images and writing the map.
Both are means, since a keyframe costs more than the frames between.
"""

import sys
import time
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import count, product

import numpy as np
import psutil
from rclpy.serialization import serialize_message
from sensor_msgs.msg import CameraInfo, Image
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2DArray, Detection3DArray

from benchmarks.node_traffic import CLASSES, Route
from benchmarks.timing import Row
from ctx_perception.core.detections import Detections
from ctx_perception.core.transforms import Transform
from ctx_perception.formats import depth_images, tf_message
from ctx_perception.formats.detection_array import encode_new
from ctx_perception.ros.camera import image_message, make_header
from ctx_perception.ros.rig import LATCHED, Rig, nominal_camera_info
from ctx_perception.ros.transport import use_large_segment

CAMERA, WARM_UP, FRAMES = "camera_optical", 15, 200
PEERS = {"BoT-SORT node": [], "the same without motion compensation": ["--no-cmc"]}
_LEVEL = (-0.5, 0.5, -0.5, 0.5)  # an optical frame that looks along x
_OBJECT_MM, _WALL_MM, _SWAY = 2000, 3000, 40


def scene(size_wh: tuple[int, int], boxes: int) -> Iterator[dict[str, bytes]]:
    """A camera sways in front of things that hang before a wall. Yields each topic's message."""
    (width, height), rng = size_wh, np.random.default_rng(0)
    sizes = rng.uniform(0.04, 0.2, (boxes, 2)) * width
    starts = rng.uniform(0, 1, (boxes, 2)) * (size_wh - sizes - (_SWAY, 0)) + (_SWAY, 0)
    corners, scores = np.hstack([starts, starts + sizes]), rng.uniform(0.3, 0.9, boxes)
    tiles = rng.integers(0, 256, (height // 16, (width + _SWAY) // 16 + 1, 3), np.uint8)
    colour = tiles.repeat(16, axis=0).repeat(16, axis=1)
    depth = np.full(colour.shape[:2], _WALL_MM)
    for x1, y1, x2, y2 in corners.astype(int):
        depth[y1:y2, x1:x2] = _OBJECT_MM + rng.integers(-100, 100)
    depth = (depth + rng.integers(-10, 10, depth.shape)).astype(np.uint16)
    labels = CLASSES[np.arange(boxes) % len(CLASSES)]
    for index in count():
        stamp_ns, shift = 10**9 + index * 10**9 // 30, abs(2 * index % (2 * _SWAY) - _SWAY)
        seen = corners - (shift, 0, shift, 0) + rng.normal(0, 1, corners.shape)
        found = Detections(seen, labels, scores + rng.uniform(-0.05, 0.05, boxes))
        pose = 0, -shift * _OBJECT_MM / 1000 / width, 1, *_LEVEL
        image = image_message(colour[:, shift : shift + width], make_header(stamp_ns, CAMERA))
        yield {
            "tf": tf_message.encode([Transform("odom", CAMERA, stamp_ns, pose)]),
            "image": serialize_message(image),
            "depth": depth_images.encode_raw(depth[:, shift : shift + width], stamp_ns, CAMERA),
            "detections_raw": encode_new(found, stamp_ns, CAMERA),
        }


class Contender:
    """A node in a namespace of its own, with the robot that feeds it. `peer` is None for ours."""

    def __init__(
        self, rig: Rig, space: str, peer: list[str] | None, size_wh: tuple[int, int], boxes: int
    ) -> None:
        self._rig, self._frames = rig, scene(size_wh, boxes)
        info = nominal_camera_info(make_header(0, CAMERA), *size_wh)
        rig.node.create_publisher(CameraInfo, f"{space}/camera_info", LATCHED).publish(info)
        self._sensors = {
            name: rig.node.create_publisher(kind, f"{space}/{name}", 10)
            for name, kind in {"tf": TFMessage, "image": Image, "depth": Image}.items()
        }
        topics = f"{space}/detections_raw", f"{space}/detections_3d"
        self._route = Route(rig, *topics, kinds=(Detection2DArray, Detection3DArray))
        rig.collect(Detection2DArray, f"{space}/detections", raw=True)
        maps = rig.collect(Detection3DArray, f"{space}/objects", raw=True, qos=LATCHED)
        remaps = "-r", f"__ns:={space}", "-r", f"/tf:={space}/tf"
        if peer is None:
            child = rig.start("context_node", *remaps)
        else:
            command = sys.executable, "-m", "benchmarks.peer_node", *peer
            child = rig.spawn([*command, "--ros-args", *remaps])
        self._process = psutil.Process(child.pid)
        self._route.connect(iter(self._shoot, None), 0.1)
        while peer is None and not maps:
            self.round_trip_ms()

    def round_trip_ms(self) -> float:
        return self._route.round_trip_ms(self._shoot())

    def cpu_ms(self) -> float:
        return 1000 * sum(self._process.cpu_times()[:2])

    def _shoot(self) -> bytes:
        frame = next(self._frames)
        for name, publisher in self._sensors.items():
            publisher.publish(frame[name])
        self._rig.idle(0.02)  # the detector's time
        return frame["detections_raw"]


def time_nodes(
    peers: list[list[str]], size_wh: tuple[int, int], boxes: int
) -> list[tuple[float, float]]:
    """Return a frame's round trip and CPU time in milliseconds, ours first. They take turns."""
    with Rig() as rig:
        nodes = [
            Contender(rig, f"/robot{number}", peer, size_wh, boxes)
            for number, peer in enumerate([None, *peers])
        ]
        for _, node in product(range(WARM_UP), nodes):
            node.round_trip_ms()
        before = np.array([node.cpu_ms() for node in nodes])
        times = [[node.round_trip_ms() for node in nodes] for _ in range(FRAMES)]
        cpu = ([node.cpu_ms() for node in nodes] - before) / FRAMES
        return list(zip(np.mean(times, axis=0), cpu, strict=True))


def tf_load(hertz: int = 200, seconds: int = 4) -> float:
    """Return the percentage of a core that a /tf of five transforms a message adds."""
    with Rig() as rig:
        info = nominal_camera_info(make_header(0, CAMERA), 640, 480)
        rig.node.create_publisher(CameraInfo, "camera_info", LATCHED).publish(info)
        process = psutil.Process(rig.start("context_node").pid)
        publisher = rig.publisher(TFMessage, "/tf", 100)
        before = sum(process.cpu_times()[:2])
        for _ in range(hertz * seconds):
            links = [
                Transform(f"link{i}", f"link{i + 1}", time.time_ns(), (0, 0, 1, *_LEVEL))
                for i in range(5)
            ]
            publisher.publish(tf_message.encode(links))
            time.sleep(1 / hertz)
        return 100 * (sum(process.cpu_times()[:2]) - before) / seconds


def measure() -> list[Row]:
    use_large_segment()  # for every process, as a camera driver should have it
    rows = [Row("Context node under a 200 Hz /tf", tf_load(), unit="% of a core")]
    peers = PEERS if find_spec("trackers") else {}
    for size_wh, boxes in product(((640, 480), (1280, 720)), (10, 100)):
        ours, *others = time_nodes(list(peers.values()), size_wh, boxes)
        what = f"Robot path, {size_wh[0]}x{size_wh[1]}, {boxes} boxes"
        names = f"{what}: round trip", f"{what}: CPU"
        if not peers:
            note = "the baseline needs `pip install trackers`"
            rows += [Row(*pair, note=note) for pair in zip(names, ours, strict=True)]
        for (against, options), theirs in zip(peers.items(), others, strict=True):
            note = "" if options else "target: 3x"
            rows += [Row(*row, against, note=note) for row in zip(names, ours, theirs, strict=True)]
    return rows
