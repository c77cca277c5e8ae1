"""A camera that slides past a cup on a table, as serialised messages, with ways to spoil them."""

from typing import NamedTuple

import bag_builders as build
import numpy as np
import room

from ctx_perception.core.transforms import Transform, from_matrix
from ctx_perception.formats import depth_images, tf_message
from ctx_perception.formats.detection_array import encode_new

CAMERA, MS = "eye_optical", 10**6
PERIOD_NS, FRAMES = 100 * MS, 26
BODY = np.array([[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1.0]])  # in optical axes
TYPES = {
    "camera_info": "sensor_msgs/msg/CameraInfo",
    "depth": "sensor_msgs/msg/Image",
    "/tf": "tf2_msgs/msg/TFMessage",
    "/tf_static": "tf2_msgs/msg/TFMessage",
    "detections_raw": build.DETECTIONS,
}


class Case(NamedTuple):
    """The first four are what must come of it: 3D boxes, a map, and at most one message."""

    boxes: bool = True
    mapped: bool = True
    message: str = ""
    parameters: dict | None = None
    camera: str = CAMERA
    depth_frame: str = ""
    depth_every: int = 1
    depth_late_ms: int = 0
    depth_off_ms: int = 0
    tf_late_ms: int | None = 0
    change_depth: object = lambda metres: np.nan_to_num(metres * 1000, posinf=0).astype(np.uint16)
    body_frame: bool = False
    calibrated: bool = True
    loops: int = 1
    jump_m: float = 0.0


def _holes(metres):
    metres = metres.copy()
    metres[::5], metres[1::7], metres[:, ::9] = np.nan, np.inf, 0
    return metres


NOTHING = {"boxes": False, "mapped": False}
NO_DEPTH = {"depth_every": 0, **NOTHING}
CASES = {
    "millimetres": Case(),
    "metres with holes": Case(change_depth=_holes),
    "late depth": Case(depth_late_ms=60),
    "slower depth": Case(depth_every=3),
    "depth 30 ms early": Case(depth_off_ms=-30),
    "depth 30 ms after": Case(depth_off_ms=30),
    "depth far too late": Case(**NOTHING, message="It is late", depth_late_ms=1400),
    "unregistered": Case(**NOTHING, message="align_depth.enable", depth_frame="depth_optical"),
    "no tf": Case(mapped=False, message="Nothing has come on /tf", tf_late_ms=None),
    "no world wanted": Case(mapped=False, parameters={"world_frame": ""}, tf_late_ms=None),
    "wrong world": Case(mapped=False, message="odom, base, eye", parameters={"world_frame": "map"}),
    "late tf": Case(tf_late_ms=100),
    "looped": Case(loops=2),
    "jump": Case(message="pose jumped", jump_m=2.0),
    "uncalibrated": Case(**NOTHING, message="intrinsics are unknown", calibrated=False),
    "wrong units": Case(**NOTHING, message="should be metres", change_depth=lambda m: m * 1000),
    "another shape": Case(**NOTHING, message="same view", change_depth=lambda m: m[:, :120]),
    "network's pixels": Case(
        **NOTHING, message="640x640", parameters={"image_width": 640, "image_height": 640}
    ),
    "optical, by its axes": Case(camera="eye"),
    "body frame": Case(**NOTHING, message="not an optical", camera="eye", body_frame=True),
    "boxes only": Case(**NO_DEPTH, tf_late_ms=None),
    "boxes and a body frame": Case(**NO_DEPTH, camera="eye", body_frame=True),
}


def pose_at(seconds):
    return room.camera((0, 0.1 * seconds, 1.4))


def camera_info(stamp_ns, camera=CAMERA, intrinsics=room.INTRINSICS, size_wh=room.SIZE):
    kind, info = build.camera_info(stamp_ns, size_wh, camera)
    fx, fy, cx, cy = intrinsics
    info.k, info.p = np.array([fx, 0, cx, 0, fy, cy, 0, 0, 1.0]), np.zeros(12)
    return bytes(build.store().serialize_cdr(info, kind))


def transform(parent, child, stamp_ns, pose):
    return tf_message.encode([Transform(parent, child, stamp_ns, from_matrix(pose))])


def messages(case):
    """Return (nanoseconds from the start, topic, data), in order of arrival."""
    things = [room.FLOOR, room.WALL, room.TABLE, room.CUP]
    intrinsics = room.INTRINSICS if case.calibrated else (0, 0, 0, 0)
    sent = [(0, "camera_info", camera_info(0, case.camera, intrinsics))]
    if case.tf_late_ms is not None:
        mount = np.linalg.inv(BODY) if not case.body_frame else np.eye(4)
        sent.append((0, "/tf_static", transform("base", case.camera, 0, mount)))
    for number in range(FRAMES * case.loops):
        now, since = (number + 1) * PERIOD_NS, number % FRAMES * PERIOD_NS
        stamp_ns = build.START_NS + since
        found = room.shoot(things, pose_at(since / 1e9))[1]
        sent.append((now + MS, "detections_raw", encode_new(found, stamp_ns, case.camera)))
        if case.depth_every and number % case.depth_every == 0:
            off = case.depth_off_ms * MS
            depth = case.change_depth(room.shoot(things, pose_at((since + off) / 1e9))[0])
            data = depth_images.encode_raw(depth, stamp_ns + off, case.depth_frame or case.camera)
            sent.append((now + off + case.depth_late_ms * MS, "depth", data))
        for step in range(0, PERIOD_NS, 20 * MS) if case.tf_late_ms is not None else ():
            pose = pose_at((since + step) / 1e9) @ BODY
            pose[0, 3] += case.jump_m * (number > FRAMES // 2)
            data = transform("odom", "base", stamp_ns + step, pose)
            sent.append((now + step + case.tf_late_ms * MS, "/tf", data))
    return sorted(sent, key=lambda message: message[0])
