"""The context node, as a real process."""

import json
import time

import numpy as np
import pytest

pytest.importorskip("rclpy")
from diagnostic_msgs.msg import DiagnosticStatus
from node_tools import DESK, Context, answer_to, next_stamp
from rcl_interfaces.srv import DescribeParameters
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import String
from vision_msgs.msg import Detection2DArray

from ctx_perception import Detections, Refiner, RefinerSettings
from ctx_perception.formats.detection_array import decode, encode_new, read_header
from ctx_perception.ros.camera import make_header
from ctx_perception.ros.rig import LATCHED, nominal_camera_info


def assert_same(data, wanted):
    got = decode(data).detections
    assert got.labels.tolist() == wanted.labels[:, : got.labels.shape[1]].tolist()
    assert len({int(a) - int(b) for a, b in zip(got.ids, wanted.ids, strict=True) if a or b}) <= 1
    np.testing.assert_allclose(got.best_scores, wanted.best_scores, atol=1e-5)
    np.testing.assert_allclose(got.boxes_xyxy, wanted.boxes_xyxy)


def message_of(detections=DESK):
    return deserialize_message(encode_new(detections, next_stamp(), "camera"), Detection2DArray)


def test_a_stream_is_refined_as_in_python_with_the_size_from_camera_info(rig):
    node, refiner = Context(rig, min_score=0), Refiner(min_score=0)

    def check(size_wh):
        for _ in range(3):
            stamp = next_stamp()
            wanted = refiner.refine(DESK, size_wh, stamp_ns=stamp, camera="camera").detections
            assert_same(node.send(DESK, stamp), wanted)

    check(None)
    node.says("The image size is unknown")
    assert node.process.log.count("The image size is unknown") == 1

    camera = rig.node.create_publisher(CameraInfo, node.topic("camera_info"), LATCHED)
    info = nominal_camera_info(make_header(0, "camera"), 1280, 960)
    info.binning_x = info.binning_y = 2
    camera.publish(info)
    rig.idle(1)
    check((640, 480))

    assert node.set("image_width", 1920).successful and node.set("image_height", 1080).successful
    check((1920, 1080))


def test_a_node_that_starts_again_reuses_no_id(rig):
    ids = []
    for _ in range(2):
        node = Context(rig)
        ids.append({int(i) for _ in range(5) for i in decode(node.send()).detections.ids if i})
        node.process.stop()
    assert max(ids[0]) < min(ids[1])


def test_other_fields_pass_through_and_the_graph_explains_the_frame(rig):
    node = Context(rig, min_score=0, relabel=False)
    graphs = node.listen(String, "scene_graph")
    sent = message_of()
    for number, detection in enumerate(sent.detections):
        detection.id, detection.header.frame_id = f"track {number}", "own frame"
        detection.bbox.center.theta = 0.1
        for rank, result in enumerate(detection.results):
            result.pose.pose.position.z = number + rank / 10
    got = deserialize_message(node.send_bytes(serialize_message(sent)), Detection2DArray)
    graph = json.loads(rig.wait(lambda: graphs, "a scene graph")[0].data)

    assert got.header == sent.header and got != sent
    for before, after, entry in zip(sent.detections, got.detections, graph["nodes"], strict=True):
        assert (after.header, after.bbox, after.id) == (before.header, before.bbox, before.id)
        poses = {result.hypothesis.class_id: result.pose for result in before.results}
        assert all(result.pose == poses[result.hypothesis.class_id] for result in after.results)
        assert entry["score"] == pytest.approx(after.results[0].hypothesis.score, abs=1e-3)
    assert make_header(graph["stamp_ns"], graph["frame_id"]) == sent.header
    assert graph["version"] == 1 and graph["edges"]

    assert len(decode(node.send(Detections.empty())).detections) == 0
    status = node.status(lambda status: node.send() and "refine (ms)" in status)
    assert float(status["rate (Hz)"]) > 0 and float(status["frame age (ms)"]) > 0
    assert status["frames skipped"] == status["frames failed"] == "0"


def test_a_bad_box_is_left_out_and_counted_and_the_rest_is_published(rig):
    node = Context(rig, min_score=0, memory=False)
    nan, negative, percent, nameless = (message_of() for _ in range(4))
    nan.detections[1].bbox.size_x = float("nan")
    negative.detections[1].bbox.size_y = -3.0
    percent.detections[1].results[0].hypothesis.score = 55.0
    nameless.detections[1].results = []
    wanted = Refiner(min_score=0).refine(DESK[[0, 2, 3]]).detections
    for message in (nan, negative, percent, nameless):
        for _ in range(3):
            message.header = make_header(next_stamp(), "camera")
            answer = node.send_bytes(serialize_message(message))
            assert not decode(answer).detections.left_out
            assert_same(answer, wanted)
    assert node.status(lambda s: s["boxes left out"] == "12")["frames failed"] == "0"

    # Ambiguous class ids are passed through, but not a bad box among them.
    numbered = Detections([[0, 0, 50, 50]] * 2, ["16"] * 2, [0.1] * 2)
    message = message_of(numbered)
    message.detections[0].bbox.size_x = float("nan")
    answer = node.send_bytes(serialize_message(message))
    assert len(deserialize_message(answer, Detection2DArray).detections) == 1
    assert_same(answer, numbered[[1]])
    node.says("class_ids")

    assert node.set("iterations", 0).successful
    percent.header = make_header(next_stamp(), "camera")
    assert node.send_bytes(data := serialize_message(percent)).startswith(data)


def test_damaged_messages_are_named_throttled_and_survived(rig):
    node = Context(rig)
    for _ in range(3):
        node.input.publish(serialize_message(message_of())[:-100])
        node.send()
    assert node.process.log.count("cut short") == 1 and len(node.answers) == 3
    assert node.status(lambda s: s["frames failed"] == "3")["level"] == DiagnosticStatus.WARN


def test_parameters_change_while_running_and_bad_ones_are_refused(rig, tmp_path):
    node = Context(rig, memory=False)
    assert node.set("min_score", 1).successful  # a whole number for a double
    assert node.set("protected_classes", []).successful
    assert len(decode(node.send()).detections) == 0
    assert node.set("min_score", 0.0).successful and node.set("classes", ["keyboard"]).successful
    before = decode(node.send()).detections
    assert before.best_labels.tolist() == ["keyboard"]

    (tmp_path / "damaged.onnx").write_bytes(b"not a model")
    for name, value, reason in [
        ("min_score", 2, "between 0 and 1"),
        ("min_score", "high", "must be a number"),
        ("min_score", None, "cannot be unset"),
        ("iterations", -1, "range"),
        ("class_ids", "guess", "coco_index"),
        ("classes", [1, 2], "list of names"),
        ("model", str(tmp_path / "damaged.onnx"), "previous settings stay"),
    ]:
        result = node.set(name, value)
        assert not result.successful and reason in result.reason
    assert_same(node.send(), before)

    assert node.set("model", "detr_resnet50").successful
    swapped = Refiner(model="detr_resnet50", min_score=0, classes=("keyboard",))
    assert_same(node.send(), swapped.refine(DESK).detections)

    specs = RefinerSettings.specs()
    described = node.call(DescribeParameters, "describe_parameters", names=list(specs)).descriptors
    assert [d.description for d in described] == [spec.description for spec in specs.values()]
    assert described[0].integer_range[0].to_value == specs["iterations"].limits[1]


def test_overload_skips_the_oldest_frames_and_counts_them(rig):
    node = Context(rig, qos=200, iterations=50, max_lag=0.02, image_width=640, image_height=480)
    corners = np.random.default_rng(0).uniform(0, 400, (300, 2))
    crowd = Detections(np.hstack([corners, corners + 60]), ["chair"] * 300, np.linspace(0, 1, 300))
    frames = [encode_new(crowd, next_stamp(), "camera") for _ in range(100)]
    for data in frames:
        node.input.publish(data)
        time.sleep(0.0005)
    answer_to(rig, node.answers, read_header(frames[-1])[0])

    stamps = [read_header(data)[0] for data in node.answers]
    assert stamps == sorted(set(stamps)) and len(stamps) < 50
    status = node.status(lambda status: status["frames handled"] == str(len(stamps)))
    assert int(status["frames skipped"]) == len(frames) - len(stamps)
