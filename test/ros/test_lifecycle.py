"""The nodes as lifecycle nodes: in processes of their own, and on someone else's executor."""

import os
import weakref

import numpy as np
import pytest

pytest.importorskip("rclpy")
from lifecycle_msgs.msg import Transition
from node_tools import DESK, Context, Running, next_stamp
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from sensor_msgs.msg import Image
from tiny_detectors import person_and_skis
from vision_msgs.msg import Detection2DArray

from ctx_perception.formats.detection_array import encode_new, read_header
from ctx_perception.ros.camera import image_message, make_header
from ctx_perception.ros.context_node import ContextNode
from ctx_perception.ros.detector_node import DetectorNode
from ctx_perception.ros.overlay_node import OverlayNode

RED = np.full((64, 64, 3), (255, 0, 0), np.uint8)


def camera(rig, topic):
    """Publish images for as long as the rig waits."""
    images = rig.node.create_publisher(Image, topic, 10)
    rig.node.create_timer(
        0.05, lambda: images.publish(image_message(RED, make_header(next_stamp(), "camera")))
    )
    return images


def test_managed_nodes_wait_say_so_and_can_be_cycled_while_frames_flow(rig, tmp_path):
    options = {"namespace": "/managed", "ready": False, "autostart": False}
    nodes = [
        Running(rig, "detector_node", detector=person_and_skis(tmp_path / "d.onnx"), **options),
        Running(rig, "context_node", **options),
        Running(rig, "overlay_node", **options),
    ]
    images = camera(rig, "/managed/image")
    drawings = rig.collect(Image, "/managed/detections/image", raw=True)

    def change(label, state):
        for node in nodes:
            assert node.transition(label) and node.state() == state

    def flows():
        start = next_stamp()
        rig.wait(lambda: drawings and read_header(drawings[-1])[0] > start, "a new drawing")

    for node in nodes:
        node.says("The node is unconfigured")
    change("configure", "inactive")
    for node in nodes:
        node.status(lambda status: status["message"].startswith("inactive"))
    assert not drawings and not images.get_subscription_count()
    for _ in range(2):
        change("activate", "active")
        flows()
        change("deactivate", "inactive")
        rig.wait(lambda: not images.get_subscription_count(), "the nodes to let go")
        change("activate", "active")
        flows()
        change("deactivate", "inactive")
        change("cleanup", "unconfigured")
        change("configure", "inactive")
    change("activate", "active")
    change("shutdown", "finalized")
    for node in nodes:
        assert node.status()["frames failed"] == "0" and "[ERROR]" not in node.process.log


def test_transitions_that_cannot_be_made_are_refused_and_survived(rig):
    started = Context(rig)
    assert not started.transition(id=Transition.TRANSITION_CONFIGURE)  # as a manager would ask
    assert started.state() == "active" and started.send()
    started.says("set autostart to false")

    node = Running(rig, "context_node", ready=False, autostart=False, model="nowhere.onnx")
    assert not node.transition("configure") and node.state() == "unconfigured"
    node.says("nowhere.onnx")
    assert node.set("model", "generic").successful and node.transition("configure")


def test_frames_and_diagnostics_go_on_while_a_change_of_model_is_loading(rig, tmp_path):
    (labels := tmp_path / "labels.txt").write_text("cup\n")
    node = Context(rig, class_ids="label_file", label_file=str(labels))
    labels.unlink()
    os.mkfifo(labels)  # the new refiner waits for its class names
    client = node.client(SetParameters, "set_parameters")
    change = Parameter("model", value="detr_resnet50").to_parameter_msg()
    answer = client.call_async(SetParameters.Request(parameters=[change]))
    with labels.open("w") as pipe:
        node.input.publish(encode_new(DESK, next_stamp(), "camera"))
        status = node.status(lambda status: status["frames handled"] == "1")
        assert status["model"] == "generic" and not answer.done()
        pipe.write("cup\n")
    rig.wait(answer.done, "the change")  # a second load would wait for the pipe for ever
    assert answer.result().results[0].successful
    node.status(lambda status: status["model"] == "detr_resnet50")


def test_the_nodes_work_on_an_ordinary_executor_and_cleanup_frees_the_detector(rig, tmp_path):
    options = {"context": rig.node.context, "namespace": "/embedded"}
    path = Parameter("detector", value=str(person_and_skis(tmp_path / "d.onnx")))
    detector = DetectorNode(parameter_overrides=[path], **options)
    for node in (detector, ContextNode(**options), OverlayNode(**options)):
        rig.executor.add_node(node)
        rig.callback(node.destroy_node)
    camera(rig, "/embedded/image")
    answers = rig.collect(Detection2DArray, "/embedded/detections")
    drawings = rig.collect(Image, "/embedded/detections/image", raw=True)
    rig.wait(lambda: answers and drawings, "the results")
    assert answers[0].detections[0].results[0].hypothesis.class_id == "person"

    loaded = weakref.ref(detector.detector)
    detector.trigger_deactivate()
    assert loaded()
    detector.trigger_cleanup()
    assert not loaded()
