"""A subscriber that stops reading must cost the others nothing, and the cure must not leak."""

import os
import signal
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

from ctx_perception.core.detections import Detections
from ctx_perception.ros.transport import use_large_segment

READER = """
import rclpy
from std_msgs.msg import String
rclpy.init()
node = rclpy.create_node("stalled")
node.create_subscription(String, "/busy/scene_graph", lambda _: print("read", flush=True), 10)
rclpy.spin(node)
"""


def test_a_suspended_reader_of_the_scene_graph_costs_no_detections(rig):
    from node_tools import Context, answer_to, next_stamp
    from rclpy.qos import qos_profile_sensor_data
    from vision_msgs.msg import Detection2DArray

    from ctx_perception.formats.detection_array import encode_new

    node = Context(rig, namespace="/busy", min_score=0)
    if "--shm-size" in node.process.log:
        pytest.skip("There is too little shared memory.")
    heard = []  # best effort: what is dropped once never comes
    rig.node.create_subscription(
        Detection2DArray, "/busy/detections", heard.append, qos_profile_sensor_data, raw=True
    )
    reader = rig.spawn([sys.executable, "-c", READER])
    rig.wait(lambda: node.send() and heard and "read" in reader.log, "the readers")
    reader.send_signal(signal.SIGSTOP)
    rig.callback(reader.send_signal, signal.SIGCONT)
    rng = np.random.default_rng(0)
    for count in rng.integers(60, 130, 300).tolist():
        corners = rng.uniform(0, 400, (count, 2))
        labels = [["cup", "chair", "tv"]] * count
        boxes = Detections(np.hstack([corners, corners + 60]), labels, rng.random((count, 3)) / 3)
        heard.clear()
        node.input.publish(encode_new(boxes, stamp := next_stamp(), "camera"))
        answer_to(rig, heard, stamp)


def test_a_node_frees_its_segment_and_that_of_a_killed_one(rig):
    from node_tools import Context

    def start():
        process = Context(rig).process
        if "--shm-size" in process.log:
            pytest.skip("There is too little shared memory.")
        opened = [item.path for item in psutil.Process(process.pid).open_files()]
        own = [Path(path.removesuffix("_el")) for path in opened if path.endswith("_el")]
        return process, max(own, key=lambda segment: segment.stat().st_size)

    (living, in_use), (killed, abandoned) = start(), start()
    rig.idle(1)
    killed.kill()
    killed.wait()
    assert abandoned.exists()
    start()
    assert in_use.exists() and not abandoned.exists()
    living.stop()
    assert not in_use.exists()


@pytest.mark.parametrize("name", ["FASTRTPS", "FASTDDS"])
def test_a_users_own_profile_stays(monkeypatch, name):
    given = {f"{name}_DEFAULT_PROFILES_FILE": "mine.xml"}
    monkeypatch.setattr(os, "environ", dict(given))
    assert use_large_segment() is None and os.environ == given
