"""The codec against rclpy's own serialiser, and against rosbags' for big-endian messages."""

import contextlib
import struct
from copy import deepcopy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctx_perception.core import limits
from ctx_perception.core.detections import Detections
from ctx_perception.core.errors import InputError
from ctx_perception.formats.detection_array import decode, encode_new, read_header

pytest.importorskip("rclpy")
from builtin_interfaces.msg import Time
from rclpy.serialization import deserialize_message, serialize_message
from std_msgs.msg import Header
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

texts = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=18)
scores = st.floats(0, 1)
headers = st.builds(
    Header,
    stamp=st.builds(Time, sec=st.integers(-(2**31), 2**31 - 1), nanosec=st.integers(0, 10**9 - 1)),
    frame_id=texts,
)


@st.composite
def messages(draw, min_boxes=0):
    """Messages in which every field has a value of its own."""
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    message = Detection2DArray(header=draw(headers))
    for _ in range(draw(st.integers(min_boxes, 4))):
        detection = Detection2D(header=draw(headers), id=draw(texts))
        box, centre = detection.bbox, detection.bbox.center.position
        centre.x, centre.y, box.center.theta, box.size_x, box.size_y = (rng.random(5) * 99).tolist()
        for _ in range(draw(st.integers(1, 4))):
            result = ObjectHypothesisWithPose()
            result.hypothesis.class_id, result.hypothesis.score = draw(texts), draw(scores)
            place, turn = result.pose.pose.position, result.pose.pose.orientation
            place.x, place.y, place.z, turn.x, turn.y, turn.z, turn.w = rng.random(7).tolist()
            result.pose.covariance = rng.random(36)
            detection.results.append(result)
        message.detections.append(detection)
    return message


def big_endian(data):
    """The same message with the other byte order, by rosbags' general codec."""
    return bytes(STORE.serialize_cdr(STORE.deserialize_cdr(data, TYPE), TYPE, little_endian=False))


def _store():
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    store = get_typestore(Stores.ROS2_JAZZY)
    for name, text in {
        "Point2D": "float64 x\nfloat64 y",
        "Pose2D": "Point2D position\nfloat64 theta",
        "BoundingBox2D": "Pose2D center\nfloat64 size_x\nfloat64 size_y",
        "ObjectHypothesis": "string class_id\nfloat64 score",
        "ObjectHypothesisWithPose": "ObjectHypothesis h\ngeometry_msgs/PoseWithCovariance pose",
        "Detection2D": "Header header\nObjectHypothesisWithPose[] r\nBoundingBox2D b\nstring id",
        "Detection2DArray": "Header header\nDetection2D[] detections",
    }.items():
        store.register(get_types_from_msg(text, f"vision_msgs/msg/{name}"))
    return store


STORE, TYPE = _store(), "vision_msgs/msg/Detection2DArray"


def serialised(message, swapped):
    data = serialize_message(message)
    return big_endian(data) if swapped else data


def one_box(label="cup", score=0.5, size_x=4.0):
    detection = Detection2D(results=[ObjectHypothesisWithPose()])
    detection.results[0].hypothesis.class_id, detection.results[0].hypothesis.score = label, score
    detection.bbox.size_x = size_x
    return Detection2DArray(detections=[detection])


@given(messages(), st.booleans())
def test_reads_what_rclpy_wrote(message, swapped):
    decoded = decode(serialised(message, swapped))
    assert decoded.stamp_ns == message.header.stamp.sec * 10**9 + message.header.stamp.nanosec
    assert decoded.frame_id == message.header.frame_id
    got = decoded.detections
    assert got.ids.tolist() == [detection.id for detection in message.detections]
    for row, detection in enumerate(message.detections):
        box, centre = detection.bbox, detection.bbox.center.position
        x, y, half_w, half_h = centre.x, centre.y, box.size_x / 2, box.size_y / 2
        assert got.boxes_xyxy[row].tolist() == [x - half_w, y - half_h, x + half_w, y + half_h]
        wanted = [(r.hypothesis.class_id, r.hypothesis.score) for r in detection.results]
        wanted += [(None, 0)] * (got.labels.shape[1] - len(wanted))
        assert list(zip(got.labels[row], got.scores[row], strict=True)) == wanted


@given(messages(min_boxes=1), st.booleans(), st.data())
def test_changes_only_what_it_is_given(message, swapped, data):
    """Boxes are dropped, hypotheses reordered with their poses, scores and ids replaced."""
    wanted = Detection2DArray(header=message.header)
    source = data.draw(st.lists(st.integers(0, len(message.detections) - 1), unique=True))
    columns = np.zeros((len(source), 4), int)
    labels, new_scores = np.full(columns.shape, None), np.zeros(columns.shape)
    for index, row in enumerate(source):
        detection = deepcopy(message.detections[row])
        order = data.draw(st.permutations(range(len(detection.results))))
        order = order[: data.draw(st.integers(1, 4))]
        detection.results = [detection.results[column] for column in order]
        detection.id = data.draw(texts)
        for column, result in enumerate(detection.results):
            result.hypothesis.score = new_scores[index, column] = data.draw(scores)
            labels[index, column], columns[index, column] = (
                result.hypothesis.class_id,
                order[column],
            )
        wanted.detections.append(detection)
    ids = [detection.id for detection in wanted.detections]
    changed = Detections(np.zeros((len(source), 4)), labels, new_scores, ids)
    written = decode(serialised(message, swapped)).encode(changed, np.array(source, int), columns)
    assert deserialize_message(written, Detection2DArray) == wanted


@given(headers, st.lists(st.tuples(texts, st.lists(st.tuples(texts, scores), min_size=1))))
def test_rclpy_reads_a_new_message(header, rows):
    wanted = Detection2DArray(header=header)
    for box_id, hypotheses in rows:
        detection = Detection2D(header=header, id=box_id)
        box, centre = detection.bbox, detection.bbox.center.position
        centre.x, centre.y, box.size_x, box.size_y = 20.0, 40.0, 20.0, 41.0
        for label, score in hypotheses:
            detection.results += one_box(label, score).detections[0].results
        wanted.detections.append(detection)
    detections = Detections(
        [[10, 19.5, 30, 60.5]] * len(rows),
        [[label for label, _ in hypotheses] for _, hypotheses in rows],
        [[score for _, score in hypotheses] for _, hypotheses in rows],
        [box_id for box_id, _ in rows],
    )
    stamp_ns = header.stamp.sec * 10**9 + header.stamp.nanosec
    written = encode_new(detections, stamp_ns, header.frame_id)
    assert deserialize_message(written, Detection2DArray) == wanted
    assert read_header(written) == (stamp_ns, header.frame_id)


@pytest.mark.parametrize("swapped", [False, True])
def test_a_coasted_box_is_new_and_takes_the_arrays_header(swapped):
    message = one_box()
    message.header.frame_id = "front"
    message.detections[0].results[0].pose.pose.position.z = 3.0
    boxes = Detections([[0, 0, 0, 0], [2, 4, 6, 12]], ["cup", "dog"], [0.5, 0.25], ["1", "2"])
    written = decode(serialised(message, swapped)).encode(
        boxes, np.array([0, -1]), np.zeros((2, 1), int)
    )
    kept, coasted = deserialize_message(written, Detection2DArray).detections
    assert kept.results == message.detections[0].results
    assert (coasted.header, coasted.id) == (message.header, "2")
    assert (coasted.bbox.center.position.y, coasted.bbox.size_y) == (8, 8)
    assert coasted.results == one_box("dog", 0.25).detections[0].results


@pytest.mark.parametrize("byte", [b"\x00", b"\x10", b"\xc8"])
def test_a_class_id_of_one_raw_byte_survives(byte):
    data = serialize_message(one_box("Q")).replace(b"\x02\0\0\0Q", b"\x02\0\0\0" + byte)
    message = decode(data)
    written = message.encode(message.detections, np.array([0]), np.array([[0]]))
    assert b"\x02\0\0\0" + byte + b"\0" in written


@settings(max_examples=15)
@given(messages())
def test_every_cut_is_refused(message):
    data = serialize_message(message)
    for length in range(len(data)):
        with pytest.raises(InputError):
            decode(data[:length])


@pytest.mark.filterwarnings("error")
@given(messages(), st.randoms(use_true_random=False))
def test_damage_gives_a_frame_or_a_clear_error(message, random):
    data = serialize_message(message)
    rng = np.random.default_rng(random.getrandbits(32))
    for _ in range(50):
        damaged = bytearray(data)
        start = 4 * int(rng.integers(min(len(data), rng.choice([80, 10**6])) // 4))
        damaged[start : start + 4] = struct.pack("<I", rng.choice([0, 1, 9, 0x7FF00000, 2**32 - 1]))
        with contextlib.suppress(InputError):
            found = decode(bytes(damaged)).detections
            assert np.isfinite(found.boxes_xyxy).all() and found.labels.size < len(data)


def test_bytes_after_the_end_are_refused_but_padding_is_not():
    data = serialize_message(one_box())
    assert len(decode(data + bytes(3)).detections) == 1
    with pytest.raises(InputError, match="another type"):
        decode(data + bytes(64))


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (one_box(size_x=float("nan")), "NaN"),
        (one_box(size_x=-1.0), "negative"),
        (one_box(score=85.0), "between 0 and 1"),
        (Detection2DArray(detections=[Detection2D()]), "no hypothesis"),
    ],
)
def test_a_bad_box_is_named_and_costs_only_itself(message, cause):
    good = one_box("person", 0.95)
    both = Detection2DArray(detections=[*message.detections, *good.detections])
    decoded = decode(serialize_message(both))
    (reason,) = decoded.detections.left_out
    assert cause in reason
    written = decoded.encode(decoded.detections, np.array([0]), np.array([[0]]))
    assert deserialize_message(written, Detection2DArray) == good


def test_the_angle_is_read_and_written():
    turned = Detections([[0, 0, 8, 2]], ["knife"], [0.5], angles=[0.7])
    assert decode(encode_new(turned, 1, "")).detections.angles.tolist() == [0.7]


def test_counts_past_the_limits_are_refused():
    start = serialize_message(Detection2DArray())[:-4]
    with pytest.raises(InputError, match="limits"):
        decode(start + struct.pack("<I", limits.MAX_BOXES + 1) + bytes(100 * limits.MAX_BOXES))
    with pytest.raises(InputError, match="limits"):
        decode(start + struct.pack("<I", 1) + start[4:] + b"\xff" * 100)
    with pytest.raises(InputError, match="stamp"):
        encode_new(Detections.empty(), 2**63, "")
