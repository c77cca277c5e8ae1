"""The codecs of depth images, transforms and 3D boxes, against rosbags' serialiser."""

from contextlib import suppress
from itertools import groupby
from struct import pack
from types import SimpleNamespace as Fields

import bag_builders as build
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from ctx_perception.core.errors import InputError
from ctx_perception.core.object_map import MappedObject, ObjectMap
from ctx_perception.core.transforms import Transform
from ctx_perception.formats import depth_images, detection3d_array, tf_message, yolo_array
from ctx_perception.formats.bags.extra_topics import BagExtras
from ctx_perception.formats.bags.frames import bag_frames
from ctx_perception.formats.bags.messages import DETECTIONS_3D, IMAGE, TRANSFORMS, typestore

names = st.text("abé_", max_size=9)
depths = arrays(np.uint16, array_shapes(min_dims=2, max_dims=2, max_side=12))


def compressed(format, payload, scale=0.0, offset=0.0):
    data = np.frombuffer(pack("<iff", 0, scale, offset) + payload, np.uint8)
    fields = Fields(header=build.header(1), format=format, data=data)
    return bytes(typestore().serialize_cdr(fields, "sensor_msgs/msg/CompressedImage"))


def png(depth):
    return cv2.imencode(".png", depth)[1].tobytes()


def rvl(depth):
    runs = [list(run) for _, run in groupby(depth.ravel().tolist(), bool)]
    runs = [[]] * bool(runs[0][0]) + runs + [[]]
    numbers, previous, nibbles = [], 0, ""
    for zeros, readings in zip(runs[::2], runs[1::2], strict=False):
        numbers += len(zeros), len(readings)
        for value in readings:
            numbers.append(2 * abs(value - previous) - (value < previous))
            previous = value
    for number in numbers:
        *more, last = f"{number:o}"[::-1]
        nibbles += "".join(f"{int(digit) + 8:x}" for digit in more) + last
    words = np.frombuffer(bytes.fromhex(nibbles + "0" * (-len(nibbles) % 8)), ">u4")
    return pack("<II", *depth.shape[::-1]) + words.astype("<u4").tobytes()


@given(
    depths,
    names,
    st.sampled_from([("16UC1", "u2"), ("mono16", "u2"), ("32FC1", "f4")]),
    st.booleans(),
    st.integers(0, 3),
)
def test_raw_depth_with_padding_in_either_byte_order(depth, frame_id, kind, big, padding):
    rows = np.pad(depth.astype("<>"[big] + kind[1]).view(np.uint8), ((0, 0), (0, padding)))
    layout = dict(zip(("height", "width"), depth.shape, strict=True), step=rows.shape[1])
    fields = Fields(
        header=build.header(1, frame_id),
        encoding=kind[0],
        is_bigendian=big,
        data=rows.ravel(),
        **layout,
    )
    decoded = depth_images.decode_raw(
        bytes(typestore().serialize_cdr(fields, IMAGE, little_endian=not big))
    )
    assert decoded.dtype == kind[1] and decoded.tolist() == depth.tolist()
    ours = typestore().deserialize_cdr(depth_images.encode_raw(decoded, 1, frame_id), IMAGE)
    assert ours.data.tobytes() == decoded.tobytes() and ours.step == decoded[0].nbytes


@pytest.mark.parametrize(("suffix", "packer"), [("", png), (" png", png), (" rvl", rvl)])
@given(depth=depths)
def test_compressed_depth(suffix, packer, depth):
    data = compressed(f"16UC1; compressedDepth{suffix}", packer(depth))
    assert depth_images.decode_compressed(data).tolist() == depth.tolist()
    data = compressed(f"32FC1; compressedDepth{suffix}", packer(depth), 10100, -1009)
    metres = np.where(depth, 10100 / (depth + 1009.0), np.nan)
    np.testing.assert_allclose(depth_images.decode_compressed(data), metres, rtol=1e-6)


@pytest.mark.parametrize(
    ("format", "cause"), [("16UC1; jpeg compressed mono8", "lost its scale"), ("rgb8", "16UC1")]
)
def test_what_is_no_depth_is_refused(format, cause):
    with pytest.raises(InputError, match=cause):
        depth_images.decode_compressed(compressed(format, b""))


def test_damaged_messages_raise_nothing_but_input_errors():
    rng = np.random.default_rng(0)
    depth = rng.integers(0, 3, (9, 7)).astype(np.uint16) * 900
    transforms = tf_message.encode([Transform("a", "b", 1, (0, 0, 0, 0, 0, 0, 1))])
    for decode, data in (
        (depth_images.decode_raw, depth_images.encode_raw(depth, 1, "a")),
        (depth_images.decode_compressed, compressed("16UC1; compressedDepth rvl", rvl(depth))),
        (depth_images.decode_compressed, compressed("32FC1; compressedDepth", png(depth))),
        (tf_message.decode, transforms),
        (
            yolo_array.to_detection_array,
            depth_images.encode_raw(depth[:1] * 0, 1, "a") + bytes(200),
        ),
    ):
        with pytest.raises(InputError):
            decode(data[:30])
        for _ in range(300):
            spoilt = bytearray(data)
            spoilt[rng.integers(len(data))] = rng.integers(256)
            with suppress(InputError):
                decode(bytes(spoilt))


@given(st.lists(st.tuples(names, names), max_size=4), st.booleans())
def test_transforms(pairs, little):
    sent = [Transform(*pair, 10**9 + 5, (1, 2, 3, 4, 5, 6, 7)) for pair in pairs]
    message = typestore().deserialize_cdr(tf_message.encode(sent), TRANSFORMS)
    assert [(t.child_frame_id, t.transform.rotation.x) for t in message.transforms] == [
        (child, 4) for _, child in pairs
    ]
    data = typestore().serialize_cdr(message, TRANSFORMS, little_endian=little)
    assert tf_message.decode(bytes(data)) == sent


@given(st.lists(st.tuples(names, names), max_size=4), names)
def test_a_map(pairs, world):
    objects = [MappedObject(*pair, 0.5, (1, 2, 3), (4, 5, 6), 1.0) for pair in pairs]
    data = detection3d_array.encode_map(ObjectMap(frame_id=world, objects=objects), 7)
    message = typestore().deserialize_cdr(data, DETECTIONS_3D)
    for box, pair in zip(message.detections, pairs, strict=True):
        (result,), centre = box.results, box.bbox.center
        assert (box.id, result.hypothesis.class_id, result.hypothesis.score) == (*pair, 0.5)
        assert (centre.position.y, box.bbox.size.z, box.header.frame_id) == (2, 6, world)
        assert centre.orientation.z == pytest.approx(np.sin(0.5)) and result.pose.pose == centre


@pytest.mark.parametrize(("image_topic", "focal"), [("image_raw", 500), ("image_rect", 400)])
def test_a_bag_gives_its_cameras_own_depth_and_matrix(tmp_path, image_topic, focal):
    def info(size_wh):
        message = build.camera_info(0, size_wh)
        message[1].k[0], message[1].p[0] = 500, 400
        return message

    def depth(value, frame_id):
        return IMAGE, depth_images.encode_raw(np.full((3, 4), value, np.uint16), 5, frame_id)

    topics = {
        "/cam/color/camera_info": info((64, 48)),
        f"/cam/color/{image_topic}": build.image(5, build.flat_rgb(0)),
        "/cam/depth/image_rect_raw": depth(1, "other"),
        "/cam/depth/confidence": depth(2, "front"),
        "/cam/to_color/depth": depth(3, "front"),
        "/cam/to_color/camera_info": info((4, 3)),
        "/boxes": build.detections(5),
    }
    path = build.write_ros2(tmp_path / "run", [(k, 1, v) for k, v in topics.items()])
    (frame,) = bag_frames(path, None, False, extras=BagExtras())
    assert (frame.depth[0, 0], frame.intrinsics.fx, frame.intrinsics.size_wh) == (
        3,
        focal,
        (64, 48),
    )
