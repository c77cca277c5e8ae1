"""The kitchen, played as a bag through a real context node, gives what `refine` gives."""

import json
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("rclpy")
from node_tools import Context, answer_to
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import String
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray

from ctx_perception.formats.bags.reader import Bag
from ctx_perception.formats.detection_array import decode
from ctx_perception.formats.extras import Extras
from ctx_perception.jobs.refine import refine_file
from ctx_perception.jobs.refine_run import Inputs

pytestmark = pytest.mark.shared
KITCHEN = Path(__file__).parents[3] / "shared/data/streams/kitchen"


def centres(data):
    points = [
        box.bbox.center.position for box in deserialize_message(data, Detection3DArray).detections
    ]
    return [(point.x, point.y, point.z) for point in points]


def test_the_node_agrees_with_refine(rig, tmp_path):
    inputs = Inputs(KITCHEN / "labels.json.gz", extras=Extras(KITCHEN / "depth"))
    refine_file(KITCHEN / "detections/yolo11n.json.gz", tmp_path / "drive", inputs=inputs)
    refine_file(tmp_path / "drive", tmp_path / "refined")
    bag, recorded = Bag(tmp_path / "refined"), {}
    for message in bag.messages(bag.counts):
        recorded.setdefault(message.topic.name[1:], []).append(bytes(message.data))

    node = Context(rig, sync_wait=5, max_lag=60)
    boxes = node.listen(Detection3DArray, "detections_3d", raw=True)
    maps = node.listen(String, "object_map")
    node.publisher(CameraInfo, "camera_info").publish(recorded["camera_info"][0])
    depth, tf = node.publisher(Image, "depth"), rig.publisher(TFMessage, "/tf")
    rig.idle(0.5)
    renamed = set()
    topics = "depth", "tf", "detections_raw", "detections", "detections_3d"
    for image, pose, raw, refined, placed in zip(*map(recorded.get, topics), strict=True):
        depth.publish(image)
        tf.publish(pose)
        rig.idle(0.005 if boxes else 0.5)  # nothing tells a node to wait for a topic's first
        wanted, got = decode(refined), decode(node.send_bytes(raw)).detections
        assert got.labels.tolist() == wanted.detections.labels.tolist()
        np.testing.assert_allclose(got.scores, wanted.detections.scores, atol=1e-5)
        ours = answer_to(rig, boxes, wanted.stamp_ns)
        np.testing.assert_allclose(centres(ours), centres(placed), atol=1e-4)
        renamed |= set(zip(got.ids, wanted.detections.ids, strict=True))
    assert len(renamed) == len(dict(renamed)) == len(set(dict(renamed).values())) > 20

    def objects(message):
        found = json.loads(message.data)["objects"]
        return [(item["label"], item["position"], item["size"], bool(item["on"])) for item in found]

    final = objects(deserialize_message(recorded["object_map"][-1], String))
    assert len(final) > 5
    rig.wait(lambda: objects(maps[-1]) == final, "the same map", 10)
