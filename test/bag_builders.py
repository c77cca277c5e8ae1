"""Small bags, written with rosbags alone from the upstream definitions of each ROS release."""

from functools import cache
from pathlib import Path
from types import SimpleNamespace as Fields

import cv2
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

DETECTIONS = "vision_msgs/msg/Detection2DArray"
START_NS = 1_700_000_000 * 10**9
PERIOD_NS = 100_000_000
SIZE_WH = (64, 48)
# class, score, corners
SCENE = (
    ("person", 0.9, (2, 4, 20, 44)),
    ("dining table", 0.7, (10, 25, 60, 47)),
    ("cup", 0.45, (30, 20, 36, 28)),
)

_FLAT_BOX = "geometry_msgs/Pose2D center\nfloat64 size_x\nfloat64 size_y"
_START = "std_msgs/Header header\nObjectHypothesisWithPose[] results\nBoundingBox2D bbox\n"
_POSE = "\ngeometry_msgs/PoseWithCovariance pose"
_HUMBLE = {
    "Point2D": "float64 x\nfloat64 y",
    "Pose2D": "Point2D position\nfloat64 theta",
    "BoundingBox2D": "Pose2D center\nfloat64 size_x\nfloat64 size_y",
    "ObjectHypothesis": "string class_id\nfloat64 score",
    "ObjectHypothesisWithPose": "ObjectHypothesis hypothesis" + _POSE,
    "Detection2D": _START + "string id",
}
_NOETIC = {
    "BoundingBox2D": _FLAT_BOX,
    "ObjectHypothesisWithPose": "int64 id\nfloat64 score" + _POSE,
    "Detection2D": _START + "sensor_msgs/Image source_img",
}
LAYOUTS = {
    "humble": _HUMBLE,
    "galactic": _HUMBLE | {"BoundingBox2D": _FLAT_BOX},
    "foxy": {
        "BoundingBox2D": _FLAT_BOX,
        "ObjectHypothesisWithPose": "string id\nfloat64 score" + _POSE,
        "Detection2D": _START
        + "sensor_msgs/Image source_img\nbool is_tracking\nstring tracking_id",
    },
    "dashing": _NOETIC
    | {"ObjectHypothesisWithPose": "int64 id\nfloat64 score\ngeometry_msgs/Pose pose"},
    "noetic": _NOETIC,
}


@cache
def store(layout="humble"):
    types = get_typestore(Stores.ROS1_NOETIC if layout == "noetic" else Stores.ROS2_HUMBLE)
    array = {"Detection2DArray": "std_msgs/Header header\nDetection2D[] detections"}
    for name, text in (LAYOUTS[layout] | array).items():
        types.register(get_types_from_msg(text, f"vision_msgs/msg/{name}"))
    types.register(get_types_from_msg("int32 volts", "acme_msgs/msg/Battery"))
    if layout == "noetic":
        for name in ("tf/msg/tfMessage", "tf2_msgs/msg/TFMessage"):
            types.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", name))
    return types


def header(stamp_ns, camera="front"):
    seconds, nanoseconds = divmod(stamp_ns, 10**9)
    return Fields(seq=7, stamp=Fields(sec=seconds, nanosec=nanoseconds), frame_id=camera)


def flat_rgb(number, size_wh=SIZE_WH):
    """A flat image whose red channel says which it is."""
    return np.full((size_wh[1], size_wh[0], 3), (10 * number % 250, 100, 200), np.uint8)


def image(stamp_ns, rgb, camera="front", encoding="rgb8"):
    height, width = rgb.shape[:2]
    layout = {"encoding": encoding, "is_bigendian": 0, "step": 3 * width, "data": rgb.reshape(-1)}
    fields = Fields(header=header(stamp_ns, camera), height=height, width=width, **layout)
    return "sensor_msgs/msg/Image", fields


def compressed(stamp_ns, rgb, camera="front"):
    data = cv2.imencode(".png", rgb[..., ::-1])[1].reshape(-1)
    fields = Fields(header=header(stamp_ns, camera), format="png", data=data)
    return "sensor_msgs/msg/CompressedImage", fields


def camera_info(stamp_ns, size_wh=SIZE_WH, camera="front", binning=0):
    matrices = {name: np.ones(size) for name, size in zip("dkrp", (5, 9, 9, 12), strict=True)}
    return "sensor_msgs/msg/CameraInfo", Fields(
        header=header(stamp_ns, camera),
        width=size_wh[0],
        height=size_wh[1],
        distortion_model="plumb_bob",
        binning_x=binning,
        binning_y=binning,
        roi=Fields(x_offset=0, y_offset=0, height=0, width=0, do_rectify=False),
        **matrices,
        **{name.upper(): value for name, value in matrices.items()},
    )


def detections(stamp_ns, scene=SCENE, camera="front", track=""):
    """Holds the fields of every layout; each takes its own. Every pose is 2.5 m away."""
    pose = Fields(
        position=Fields(x=0.0, y=0.0, z=2.5), orientation=Fields(x=0.0, y=0.0, z=0.0, w=1.0)
    )
    boxes = []
    for label, score, (x1, y1, x2, y2) in scene:
        centre = {"x": (x1 + x2) / 2, "y": (y1 + y2) / 2}
        result = Fields(
            id=label,
            score=score,
            hypothesis=Fields(class_id=label, score=score),
            pose=Fields(pose=pose, covariance=np.ones(36), **vars(pose)),
        )
        box = Fields(
            header=header(stamp_ns, camera),
            results=[result],
            bbox=Fields(
                center=Fields(position=Fields(**centre), theta=0.0, **centre),
                size_x=float(x2 - x1),
                size_y=float(y2 - y1),
            ),
            source_img=image(0, flat_rgb(0, (0, 0)), "", "")[1],
            id=track,
            is_tracking=bool(track),
            tracking_id=track,
        )
        boxes.append(box)
    return DETECTIONS, Fields(header=header(stamp_ns, camera), detections=boxes)


def recording(count=5, start_ns=START_NS, scene=SCENE, image_as=image, topic="/boxes", shade=0):
    """Yield (topic, time recorded, (type, fields)) for a camera at 10 Hz with a detector."""
    for number in range(count):
        stamp_ns = start_ns + number * PERIOD_NS
        if image_as:
            yield "/camera/image", stamp_ns + 1000, image_as(stamp_ns, flat_rgb(number + shade))
        if topic:
            yield topic, stamp_ns + 5000, detections(stamp_ns, scene)


def write_ros2(path, messages, storage="sqlite3", compression=None, layout="humble"):
    """Fields may also be bytes, which are written as they are."""
    writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage.upper()])
    if compression:
        mode = rosbag2.CompressionMode[compression.upper()]
        writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
    return _write(writer, path, messages, store(layout), store(layout).serialize_cdr)


def write_ros1(path, messages, compression=None):
    writer = rosbag1.Writer(path)
    writer.chunk_threshold = 50_000
    if compression:
        writer.set_compression(rosbag1.Writer.CompressionFormat[compression.upper()])
    return _write(writer, path, messages, store("noetic"), store("noetic").serialize_ros1)


def _write(writer, path, messages, types, serialize):
    connections = {}
    with writer:
        for topic, log_ns, (msgtype, fields) in messages:
            if topic not in connections:
                latched = isinstance(writer, rosbag1.Writer) and topic == "/tf_static"
                options = {"latching": 1} if latched else {}
                connections[topic] = writer.add_connection(
                    topic, msgtype, typestore=types, **options
                )
            data = fields if isinstance(fields, bytes) else serialize(fields, msgtype)
            writer.write(connections[topic], log_ns, data)
    return Path(path)


def read_back(path):
    """Return {topic: [(time recorded, message)]}, decoded by the definitions in the bag itself."""
    found = {}
    with AnyReader([Path(path)]) as reader:
        for connection, log_ns, data in reader.messages():
            message = reader.deserialize(data, connection.msgtype)
            found.setdefault(connection.topic, []).append((log_ns, message))
    return found
