"""A second detector's messages, and yolo_ros's, in the assembler, a bag and a real node."""

import sys

import bag_builders as build
import pytest

from ctx_perception.core.assembly import Assembler, ImageBuffer
from ctx_perception.core.detections import Detections
from ctx_perception.core.opinion import Opinion
from ctx_perception.core.opinion_queue import OPINION
from ctx_perception.formats.bags.extra_topics import BagExtras
from ctx_perception.formats.bags.frames import bag_frames
from ctx_perception.formats.detection_array import decode, encode_new, read_header

SECOND = 10**9
CUP = Detections([[100, 100, 160, 170]], ["cup"], [0.3])


@pytest.mark.parametrize(
    ("stamp", "frame_id", "arrived", "taken_by", "fault"),
    [
        (10, "a", 0, 10, ""),
        (10, "", 11.5, 12, ""),
        (11, "a", 0, 11, ""),
        (0, "a", 0, None, "no stamps"),
        (60, "a", 0, None, "in the future"),
        (10, "rear", 0, None, "of the camera 'rear'"),
    ],
)
def test_which_frame_takes_an_opinion(stamp, frame_id, arrived, taken_by, fault):
    assembler = Assembler(ImageBuffer(1))
    assembler.opinions.add(Opinion(CUP, stamp * SECOND), frame_id, arrived * SECOND)
    for time in (10, 11, 12):
        assembler.add(time, time * SECOND, "a", time * SECOND)
    items = [assembler.pop(12 * SECOND) for _ in range(3)]
    assert [item.message for item in items if item.opinions] == [taken_by] * bool(taken_by)
    faults = [text for item in items if (text := item.faults.get(OPINION))]
    assert len(faults) == bool(fault) and fault in "".join(faults)


@pytest.mark.parametrize(("topic", "named"), [("/second_opinion", None), ("/slow", "slow")])
def test_a_bag_gives_opinions_by_time_of_arrival_even_to_frames_that_wait(tmp_path, topic, named):
    late = topic, build.START_NS + 250_000_000, build.detections(build.START_NS)
    recorded = sorted([*build.recording(5), late], key=lambda message: message[1])
    del recorded[4]  # the third frame waits for this image until after the opinion has come
    path = build.write_ros2(tmp_path / "run", recorded)
    extras = BagExtras(second_opinion=named, second_size_wh=(32, 32))
    frames = list(bag_frames(path, None, False, extras=extras))
    assert [len(frame.opinions) for frame in frames] == [0, 0, 0, 1, 0]
    (opinion,) = frames[3].opinions
    assert (opinion.stamp_ns, opinion.size_wh) == (build.START_NS, (32, 32))


def test_a_node_takes_a_late_opinion_in_other_pixels_and_goes_on_when_they_stop(rig):
    from node_tools import Context, next_stamp
    from vision_msgs.msg import Detection2DArray

    sizes = {"image_width": 640, "image_height": 480}
    node = Context(rig, min_score=0, second_image_width=320, second_image_height=240, **sizes)
    second = node.publisher(Detection2DArray, "second_opinion")
    stamps = [next_stamp() for _ in range(12)]
    before = [decode(node.send(CUP, stamp)).detections.best_scores[0] for stamp in stamps][-1]
    second.publish(encode_new(Detections(CUP.boxes_xyxy / 2, ["cup"], [0.99]), stamps[6], "camera"))
    rig.idle(0.3)
    assert decode(node.send(CUP)).detections.best_scores[0] > before + 0.1
    node.says("second_opinion has stopped")
    assert len(decode(node.send(CUP)).detections) == 1


def yolo_message():
    msg = pytest.importorskip("yolo_msgs.msg")
    message = msg.DetectionArray()
    message.header.stamp.sec, message.header.frame_id = 5, "camera"
    for index, (name, score) in enumerate([("cup", 0.5), ("tv", float("nan")), ("person", 0.9)]):
        box = msg.Detection(class_id=index, class_name=name, score=score, id="7" * index)
        box.bbox.center.position.x, box.bbox.center.position.y = 100.0 * (index + 1), 50.0
        box.bbox.size.x, box.bbox.size.y = 20.0, 40.0
        box.bbox3d.frame_id = box.keypoints3d.frame_id = "base" * index
        box.mask.data = [msg.Point2D(x=1.0)] * (2 - index)
        box.keypoints.data = [msg.KeyPoint2D(id=1)] * (3 * index % 2)
        box.keypoints3d.data = [msg.KeyPoint3D(id=1)] * (2 - index)
        message.detections.append(box)
    return message


def check_yolo(found):
    assert found.best_labels.tolist() == ["cup", "person"] and found.ids[1] == "77"
    assert found.boxes_xyxy.tolist() == [[90, 30, 110, 70], [290, 30, 310, 70]]


def test_yolo_ros_in_a_bag(tmp_path):
    message, kind = yolo_message(), "yolo_msgs/msg/DetectionArray"
    from rclpy.serialization import serialize_message
    from rosbags.rosbag2 import Writer

    with Writer(tmp_path / "run", version=9) as writer:
        topic = writer.add_connection("/yolo/detections", kind, msgdef="int32 a", rihs01="unknown")
        writer.write(topic, 1, serialize_message(message))
    (frame,) = bag_frames(tmp_path / "run", None, False)
    check_yolo(frame.detections)
    assert frame.detections.best_scores.tolist() == [0.5, 0.9]
    assert (frame.stamp_ns, frame.camera, len(frame.detections.left_out)) == (
        5 * SECOND,
        "camera",
        1,
    )


def test_yolo_ros_in_a_node(rig):
    from node_tools import Running
    from vision_msgs.msg import Detection2DArray

    message = yolo_message()
    node = Running(rig, "context_node", min_score=0)
    answers = node.listen(Detection2DArray, "detections", raw=True)
    publisher = node.publisher(type(message), "detections_raw")
    rig.wait(lambda: publisher.publish(message) or rig.idle(0.1) or answers, "an answer", 20)
    assert read_header(answers[0]) == (5 * SECOND, "camera")
    check_yolo(decode(answers[0]).detections)


def test_a_node_without_yolo_msgs_runs_and_says_what_to_source(rig):
    rig.node.create_publisher(type(yolo_message()), "detections_raw", 10)
    code = "import sys; sys.modules['yolo_msgs'] = None; from ctx_perception.ros import main"
    child = rig.spawn([sys.executable, "-c", f"{code}; main.context_node()"])
    rig.wait(lambda: "source yolo_ros's workspace" in child.log, "the advice", 30)
