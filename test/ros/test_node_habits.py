"""What every node does: parameters at start-up, QoS, silence, simulated time and signals."""

import signal
import time
from pathlib import Path

import psutil
import pytest

pytest.importorskip("rclpy")
from diagnostic_msgs.msg import DiagnosticStatus
from node_tools import DESK, Context, Running, answer_to, next_stamp
from rcl_interfaces.srv import GetParameters
from rclpy.qos import qos_profile_sensor_data
from rosgraph_msgs.msg import Clock
from std_msgs.msg import String
from vision_msgs.msg import Detection2DArray

from ctx_perception.formats.detection_array import decode, encode_new
from ctx_perception.ros.camera import make_header
from ctx_perception.ros.rig import LATCHED

PARAMS = Path(__file__).parents[2] / "config" / "params.yaml"


def test_a_users_parameter_file_works_under_a_namespace_and_typos_are_reported(rig, tmp_path):
    text = (
        PARAMS.read_text()
        .replace("relabel_below: 0.4", "relabel_below: 1\n\n    iteratons: 3  # é")
        .replace("# protected_classes: [person]", "protected_classes: []")
    )
    path = tmp_path / "params.yaml"
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    node = Running(rig, "context_node", "--params-file", str(path), namespace="/fleet/robot")
    node.says("no parameter 'iteratons', so it is ignored. Did you mean 'iterations'?")
    assert node.process.log.count("no parameter") == 1
    names = ["relabel_below", "protected_classes"]
    below, protected = node.call(GetParameters, "get_parameters", names=names).values
    assert below.double_value == 1 and list(protected.string_array_value) == [""]


@pytest.mark.parametrize(
    ("executable", "arguments", "cause"),
    [
        ("context_node", ["-p", "min_score:=7"], "min_score must be between 0 and 1"),
        ("context_node", ["-p", "model:=nowhere.onnx"], "nowhere.onnx"),
        ("context_node", ["-r", "detections_raw:=detections"], "its own output"),
        ("overlay_node", ["--params-file", "nowhere.yaml"], "nowhere.yaml"),
        ("detector_node", ["-p", "detector:=nowhere.onnx"], "nowhere.onnx"),
        ("detector_node", ["-p", "cameras:=['front left']"], "front left"),
    ],
)
def test_a_bad_start_ends_with_its_cause(rig, executable, arguments, cause):
    process = rig.start(executable, *arguments)
    assert process.wait(60) == 1
    assert cause in process.log and "Traceback" not in process.log


def test_silence_is_explained(rig):
    lost = Running(rig, "context_node", ready=False)
    mistyped = Running(rig, "context_node", ready=False)
    rig.node.create_publisher(String, mistyped.topic("detections_raw"), 10)
    stopped = Context(rig)
    stopped.send()

    lost.says(f"Waiting for {lost.topic('detections_raw')}.")
    assert "Nobody publishes it" in lost.process.log
    rig.node.create_publisher(Detection2DArray, "/yolo/boxes", 10)
    mistyped.says("It is published as std_msgs/msg/String")
    stopped.says("has stopped")
    stopped.says("rig (reliable)")
    status = stopped.status()
    assert status["level"] == DiagnosticStatus.WARN and "has stopped" in status["message"]
    assert len(stopped.answers) == 1
    stopped.send()
    stopped.status(lambda status: "has stopped" not in status["message"])
    lost.says("/yolo/boxes")


def test_publishers_of_any_qos_come_and_go_and_so_does_the_node(rig):
    namespace, topic = "/changing", "/changing/yolo"
    answers = rig.collect(Detection2DArray, f"{namespace}/detections", raw=True)

    def start():
        return Running(rig, "context_node", "-r", "detections_raw:=yolo", namespace=namespace)

    def gets_through(publisher):
        answers.clear()

        def send():
            publisher.publish(encode_new(DESK, next_stamp(), ""))
            rig.idle(0.05)
            return answers

        rig.wait(send, "an answer", 20)

    early = rig.node.create_publisher(Detection2DArray, topic, qos_profile_sensor_data)
    node = start()
    gets_through(early)
    node.says("best effort")
    rig.node.destroy_publisher(early)

    reliable = rig.node.create_publisher(Detection2DArray, topic, LATCHED)
    gets_through(reliable)
    late = rig.node.create_publisher(Detection2DArray, topic, qos_profile_sensor_data)
    gets_through(late)
    gets_through(reliable)
    rig.node.destroy_publisher(late)

    node.process.stop()
    rig.idle(0.2)
    answers.clear()
    start()
    rig.idle(0.7)
    assert not answers  # the latched frame is old
    gets_through(reliable)


def test_frame_age_follows_simulated_time(rig):
    node = Context(rig, use_sim_time=True, image_width=640, image_height=480)
    node.status()  # it reports although the clock has never moved
    clock = rig.publisher(Clock, "/clock")
    clock.publish(Clock(clock=make_header(50 * 10**9, "").stamp))
    rig.idle(0.3)
    node.status(lambda s: node.send(DESK, 48 * 10**9) and s.get("frame age (ms)") == "2000.00")


def catches(process, number):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("SigCgt:")[2].split()[0], 16) >> number - 1 & 1


@pytest.mark.parametrize("signals", [[signal.SIGINT, signal.SIGINT], [signal.SIGTERM]])
def test_signals_end_every_node_quietly(rig, signals):
    def end(process):
        before = process.log
        for number in signals:
            process.send_signal(number)
            time.sleep(0.01)
        assert process.wait(10) == 0
        said = process.log.removeprefix(before).splitlines()
        # Discovery can take as long as the node waits before it misses its input.
        assert all("[INFO]" in line or "Waiting for" in line for line in said), process.log

    for executable in ("context_node", "overlay_node", "detector_node"):
        loading = rig.start(executable, detector="loading.onnx")
        while not catches(loading, signal.SIGTERM):
            time.sleep(0.002)
        loading.send_signal(signals[0])
        assert loading.wait(10) == 0 and "Traceback" not in loading.log

    end(Running(rig, "overlay_node").process)
    busy = Context(rig, qos=200, iterations=50, max_lag=60, image_width=640, image_height=480)
    for _ in range(150):
        busy.input.publish(encode_new(DESK[[0, 1, 2, 3] * 50], next_stamp(), ""))
    rig.wait(lambda: busy.answers, "an answer")
    end(busy.process)


def test_a_signal_during_an_export_leaves_nothing_behind(rig, tmp_path, monkeypatch):
    monkeypatch.setenv("CTX_PERCEPTION_CACHE", str(tmp_path / "cache"))
    (folder := tmp_path / "model").mkdir()
    (folder / "config.json").write_text('{"model_type": "detr"}')
    node = rig.start("detector_node", detector=str(folder), device="cpu")
    (exporter,) = rig.wait(psutil.Process(node.pid).children, "the export")
    node.terminate()
    assert node.wait(10) == 0 and "Traceback" not in node.log
    assert not exporter.is_running() and not list((tmp_path / "cache").iterdir())


def test_the_context_node_is_small_and_loads_no_heavy_library(rig):
    node = Context(rig)
    stamp = next_stamp()
    node.input.publish(encode_new(DESK, stamp, ""))
    assert len(decode(answer_to(rig, node.answers, stamp)).detections)
    process = psutil.Process(node.process.pid)
    assert not [m.path for m in process.memory_maps() if "/torch/" in m.path or "/cv2/" in m.path]
    segments = sum(m.rss for m in process.memory_maps() if m.path.startswith("/dev/shm/"))
    assert process.memory_info().rss - segments < 135e6
