"""Writing ROS 2 bags."""

import logging
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import msgspec
import numpy as np
from rosbags.interfaces import Connection
from rosbags.rosbag2 import CompressionMode, StoragePlugin, Writer
from rosbags.rosbag2.storage_sqlite3 import Sqlite3Writer

from ctx_perception import __version__
from ctx_perception.core.boxes_3d import Boxes3D
from ctx_perception.core.camera import Intrinsics
from ctx_perception.core.detections import Detections
from ctx_perception.core.errors import InputError
from ctx_perception.core.frames import Frame
from ctx_perception.core.object_map import ObjectMap
from ctx_perception.core.spatial_inputs import DEFAULT_WORLD_FRAME
from ctx_perception.core.transforms import Transform, from_matrix
from ctx_perception.formats import depth_images, detection3d_array, detection_array, tf_message
from ctx_perception.formats.bags.messages import (
    CAMERA_INFO,
    COMPRESSED_IMAGE,
    DETECTIONS,
    DETECTIONS_3D,
    IMAGE,
    TRANSFORMS,
    Message,
    Topic,
    beside,
    typestore,
)
from ctx_perception.formats.bags.reader import bag_files
from ctx_perception.formats.bags.storage import uri_safe
from ctx_perception.formats.bags.upgrade import LATCHED, ROS1_TYPES
from ctx_perception.formats.footage import encode_jpeg
from ctx_perception.formats.output import atomic_output

log = logging.getLogger(__name__)
_WRITTEN_BY = "written_by_ctx_perception"
_MCAP_TAIL_BYTES = 16 * 2**20  # only the index follows the metadata


class _NoHash(str):
    """An empty type hash that rosbags' writer accepts. A made-up one would fail its reader."""

    def __bool__(self) -> bool:
        return True


class _SqliteWriter(Sqlite3Writer):
    # A draft that fails is thrown away whole, so it needs no syncing. Large pages suit large rows.
    SQLITE_SCHEMA = (
        "PRAGMA page_size = 16384; PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF;"
        + Sqlite3Writer.SQLITE_SCHEMA
    )

    def __init__(self, path: Path, compression: CompressionMode) -> None:
        super().__init__(uri_safe(path), compression)
        self.path = path / f"{path.name}.db3"


class BagWriter:
    """Adds a topic when its first message is written."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._connections: dict[tuple[str, str], Connection] = {}
        self._clock_ns = 0
        self._last_stamp_ns: int | None = None
        self._worlds: dict[str, str] = {}  # the frame id of each world from outside a bag

    def write(self, topic: Topic, log_ns: int, data: bytes | memoryview) -> None:
        if (key := (topic.name, topic.msgtype)) not in self._connections:
            self._connections[key] = self._connect(topic)
        self._writer.write(self._connections[key], log_ns, data)

    def copying(self, messages: Iterable[Message], names: dict[Topic, str]) -> Iterator[Message]:
        """Yield the messages, having written those of the topics in `names` under those names."""
        copies = {old: replace(old, name=name) for old, name in names.items() if _fits_ros2(old)}
        if left_out := [topic.name for topic in names if topic not in copies]:
            log.warning(
                "Not copied, being ROS 1 types that we do not read: %s.", ", ".join(left_out)
            )
        for message in messages:
            if message.data and (topic := copies.get(message.topic)):
                self.write(topic, message.log_ns, message.data)
            yield message

    def write_camera(self, frame: Frame, rgb: np.ndarray | None) -> tuple[int, int, str]:
        """Record all but the detections of a frame from outside a bag.

        Returns the time of recording, the stamp and the frame id for its detections. A still
        gets a camera of its own, so that nothing takes it for part of a stream, and no pose.
        """
        step_ns = 10**9  # between stills, and between one video and the next
        if frame.stamp_ns is not None and not self._connections:
            step_ns = frame.stamp_ns
        elif frame.stamp_ns is not None and self._last_stamp_ns is not None:
            step_ns = max(frame.stamp_ns - self._last_stamp_ns, 0) or step_ns
        self._clock_ns, self._last_stamp_ns = self._clock_ns + step_ns, frame.stamp_ns
        if frame.stamp_ns is None:
            stamp_ns, camera = self._clock_ns, f"image {frame.key}"
        else:
            stamp_ns, camera = frame.stamp_ns, frame.camera
            if frame.pose is not None and "optical" not in camera:
                camera += " optical"
        seconds, nanoseconds = divmod(stamp_ns, 10**9)
        if seconds >= 2**31:
            raise InputError(f"The stamp of frame {frame.key}, {seconds} s, does not fit a bag.")
        header = SimpleNamespace(
            stamp=SimpleNamespace(sec=seconds, nanosec=nanoseconds), frame_id=camera
        )
        size_wh = frame.size_wh if rgb is None else rgb.shape[1::-1]
        if size_wh := frame.intrinsics.size_wh if frame.intrinsics else size_wh:
            info = _camera_info(header, size_wh, frame.intrinsics)
            self._write_new("/camera_info", CAMERA_INFO, info)
        if rgb is not None:
            data = np.frombuffer(encode_jpeg(rgb), np.uint8)
            image = SimpleNamespace(header=header, format="jpeg", data=data)
            self._write_new("/image/compressed", COMPRESSED_IMAGE, image)
        self._write_extras(frame, stamp_ns, camera)
        return self._clock_ns, stamp_ns, camera

    def write_boxes_3d(
        self,
        near: Topic,
        log_ns: int,
        boxes: Boxes3D,
        published: Detections,
        stamp_ns: int,
        frame_id: str,
    ) -> None:
        """Write `detections_3d` in the namespace of another topic."""
        data = detection3d_array.encode_boxes(boxes, published, stamp_ns, frame_id)
        self.write(Topic(beside(near.name, "detections_3d"), DETECTIONS_3D), log_ns, data)

    def write_objects(self, near: Topic, log_ns: int, object_map: ObjectMap, stamp_ns: int) -> None:
        """Write `objects` and `object_map` in the namespace of another topic, latched."""
        world = self._worlds.get(object_map.frame_id, object_map.frame_id)
        object_map = msgspec.structs.replace(object_map, frame_id=world)
        qos = (LATCHED._replace(depth=1),)
        boxes = Topic(beside(near.name, "objects"), DETECTIONS_3D, qos=qos)
        self.write(boxes, log_ns, detection3d_array.encode_map(object_map, stamp_ns))
        text = Topic(beside(near.name, "object_map"), "std_msgs/msg/String", qos=qos)
        fields = SimpleNamespace(data=msgspec.json.encode(object_map).decode())
        self.write(text, log_ns, typestore().serialize_cdr(fields, text.msgtype))

    def _write_extras(self, frame: Frame, stamp_ns: int, camera: str) -> None:
        if frame.pose is not None and frame.stamp_ns is not None:
            number = len(self._worlds) + 1
            name = DEFAULT_WORLD_FRAME if number == 1 else f"{DEFAULT_WORLD_FRAME}_{number}"
            world = self._worlds.setdefault(frame.world, name)
            data = tf_message.encode([Transform(world, camera, stamp_ns, from_matrix(frame.pose))])
            self.write(Topic("/tf", TRANSFORMS), self._clock_ns, data)
        if frame.depth is not None:
            data = depth_images.encode_raw(frame.depth, stamp_ns, camera)
            self.write(Topic("/depth", IMAGE), self._clock_ns, data)
        for opinion in frame.opinions:
            own_ns = stamp_ns if opinion.stamp_ns is None else opinion.stamp_ns
            data = detection_array.encode_new(opinion.detections, own_ns, camera)
            self.write(Topic("/second_opinion", DETECTIONS), self._clock_ns, data)

    def _write_new(self, name: str, msgtype: str, fields: SimpleNamespace) -> None:
        self.write(Topic(name, msgtype), self._clock_ns, typestore().serialize_cdr(fields, msgtype))

    def _connect(self, topic: Topic) -> Connection:
        ours = topic.msgtype in ROS1_TYPES  # written in today's layout, whatever they came in
        known = ours or (not topic.definition and topic.msgtype in typestore().fielddefs)
        added = self._writer.add_connection(
            topic.name,
            topic.msgtype,
            typestore=typestore(),
            msgdef=None if known else topic.definition,
            rihs01=topic.digest or _NoHash(),
            serialization_format="cdr" if ours else topic.encoding,
            offered_qos_profiles=topic.qos,
        )
        if isinstance(added.digest, _NoHash):
            added = self._writer.connections[-1] = added._replace(digest="")
        return added


@contextmanager
def write_bag(path: Path) -> Iterator[BagWriter]:
    """Write a single .mcap or .db3 file if the name says so, and otherwise a bag folder.

    The folder holds SQLite, which plays on Humble without a plug-in.
    """
    suffix = path.suffix.lower()
    plugin = StoragePlugin.MCAP if suffix == ".mcap" else StoragePlugin.SQLITE3
    single = suffix in (".mcap", ".db3")
    if path.is_file() and not single:
        raise InputError(f"{path} is a file, and a bag of that name is a folder. Choose another.")
    with atomic_output(path, replace_bag=_is_ours(path)) as draft:
        folder = draft.parent / "scratch" / draft.name  # rosbags names the file after its folder
        writer = Writer(folder, version=8, storage_plugin=plugin)
        writer.STORAGE_PLUGINS = {**writer.STORAGE_PLUGINS, StoragePlugin.SQLITE3: _SqliteWriter}
        writer.set_custom_data(_WRITTEN_BY, __version__)
        try:
            with writer:
                yield BagWriter(writer)
        except sqlite3.OperationalError as error:
            raise InputError(f"Cannot write {path}: {error}.") from error
        (bag_files(folder)[0] if single else folder).rename(draft)


def _is_ours(path: Path) -> bool:
    """Only our own earlier output may be replaced: a recording cannot be made again."""
    if path.is_file():
        return _WRITTEN_BY.encode() in _stored_metadata(path)
    metadata = path / "metadata.yaml"
    return (
        metadata.is_file()
        and _WRITTEN_BY.encode() in metadata.read_bytes()
        and len(list(path.iterdir())) == 2
    )


def _stored_metadata(file: Path) -> bytes:
    """Return bytes that include the copy of metadata.yaml inside a .db3 or .mcap file."""
    if file.suffix.lower() == ".mcap":
        with file.open("rb") as content:
            content.seek(max(file.stat().st_size - _MCAP_TAIL_BYTES, 0))
            return content.read()
    try:
        address = f"{file.resolve().as_uri()}?immutable=1"
        with closing(sqlite3.connect(address, uri=True)) as database:
            return repr(database.execute("SELECT metadata FROM metadata").fetchall()).encode()
    except sqlite3.Error:
        return b""


def _fits_ros2(topic: Topic) -> bool:
    return topic.encoding != "ros1" or topic.msgtype in ROS1_TYPES


def _camera_info(
    header: SimpleNamespace, size_wh: tuple[int, ...], camera: Intrinsics | None
) -> SimpleNamespace:
    """Without intrinsics the matrices are zero, which marks an uncalibrated camera."""
    (width, height), k = size_wh, camera.matrix if camera else np.zeros((3, 3))
    matrices = {
        "d": np.zeros(5 if camera else 0),
        "k": k.ravel(),
        "r": np.eye(3).ravel() * bool(camera),
        "p": np.c_[k, np.zeros(3)].ravel(),
    }
    return SimpleNamespace(
        header=header,
        height=height,
        width=width,
        distortion_model="plumb_bob" if camera else "",
        binning_x=0,
        binning_y=0,
        roi=SimpleNamespace(x_offset=0, y_offset=0, height=0, width=0, do_rectify=False),
        **matrices,
    )
