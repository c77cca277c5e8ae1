"""Depth and poses, good and bad, through a bag and through a real context node."""

import json
import re
import sys
from pathlib import Path
from time import monotonic

import bag_builders as build
import numpy as np
import pytest
import room
import spatial_scenes as scenes

from ctx_perception import Refiner
from ctx_perception.formats.bags.extra_topics import BagExtras
from ctx_perception.formats.bags.frames import bag_frames
from ctx_perception.formats.cdr import read_header

# A node plays in real time, so it takes the cases in which timing or its own code matters.
LIVE = {
    name: scenes.CASES[name]
    for name in (
        "late depth",
        "slower depth",
        "depth 30 ms after",
        "late tf",
        "looped",
        "unregistered",
        "wrong world",
        "uncalibrated",
        "boxes only",
    )
}
LIVE["depth too late"] = scenes.CASES["depth far too late"]._replace(depth_late_ms=300)


def check(case, centres, objects, warnings):
    """`centres` are the cup's in the camera's frame, by stamp; `objects` are (label, position)."""
    assert len(warnings) == bool(case.message) and case.message in "".join(warnings), warnings
    assert len(centres) >= scenes.FRAMES // case.depth_every - 4 if case.boxes else not centres
    for stamp_ns, centre in centres.items():
        pose = scenes.pose_at((stamp_ns - build.START_NS) / 1e9)
        assert (pose @ [*centre, 1])[:3] == pytest.approx(room.CUP.centre, abs=0.07)
    cups = [position for label, position in objects if label == "cup"]
    wanted = np.add(room.CUP.centre, (case.jump_m, 0, 0)).tolist()
    assert cups == [pytest.approx(wanted, abs=0.07)] * case.mapped


@pytest.mark.parametrize("case", scenes.CASES.values(), ids=scenes.CASES)
def test_in_a_bag(case, tmp_path, caplog):
    recorded = [
        ("/" + topic.lstrip("/"), 1 + time, (scenes.TYPES[topic], data))
        for time, topic, data in scenes.messages(case)
    ]
    given = case.parameters or {}
    size_wh = (640, 640) if "image_width" in given else None
    extras = BagExtras(world_frame=given.get("world_frame", "odom"))
    refiner, centres, notes = Refiner(), {}, set()
    path = build.write_ros2(tmp_path / "run", recorded)
    for frame in bag_frames(path, None, False, size_wh, extras):
        result = refiner.refine_frame(frame)
        notes |= {note.kind: str(note) for note in result.notes}.items()
        if boxes := result.boxes_3d:
            for centre in boxes.centres[result.detections.labels[boxes.rows, 0] == "cup"]:
                centres[frame.stamp_ns] = centre
    objects = [(item.label, item.position) for item in refiner.object_map().objects]
    check(case, centres, objects, [*dict(notes).values(), *caplog.messages])


def play(rig, case, best_effort=False):
    """Return the node and what it published, once it has answered every frame."""
    from node_tools import Context
    from sensor_msgs.msg import CameraInfo, Image
    from tf2_msgs.msg import TFMessage
    from vision_msgs.msg import Detection3DArray

    from ctx_perception.ros.rig import LATCHED

    node = Context(rig, max_lag=60, **case.parameters or {})
    boxes = node.listen(Detection3DArray, "detections_3d")
    maps = node.listen(Detection3DArray, "objects")
    messages = scenes.messages(case)
    publishers = {
        "detections_raw": node.input,
        "camera_info": node.publisher(CameraInfo, "camera_info", LATCHED),
        "depth": node.publisher(Image, "depth", best_effort or 10),
        "/tf": rig.publisher(TFMessage, "/tf", 100, 0),
        "/tf_static": rig.publisher(TFMessage, "/tf_static", LATCHED, 0),
    }
    assert not rig.node.count_subscribers("/tf")
    for _, topic, data in (message for message in messages if not message[0]):
        publishers[topic].publish(data)
    if case.calibrated and (case.parameters or {}).get("world_frame") != "":
        rig.wait(publishers["/tf"].get_subscription_count, "a reader of /tf")
    rig.idle(0.6)
    start = monotonic()
    for time_ns, topic, data in (message for message in messages if message[0]):
        rig.idle(start + time_ns / 1e9 - monotonic())
        publishers[topic].publish(data)
    rig.wait(lambda: len(node.answers) == scenes.FRAMES * case.loops, "every frame's answer", 10)
    rig.idle(0.6)
    return node, boxes, maps


def cups(message):
    for box in message.detections:
        if box.results[0].hypothesis.class_id == "cup":
            point = box.bbox.center.position
            yield [point.x, point.y, point.z]


def check_node(case, node, boxes, maps):
    stamps = [box.header.stamp.sec * 10**9 + box.header.stamp.nanosec for box in boxes]
    centres = {stamp: cup for stamp, box in zip(stamps, boxes, strict=True) for cup in cups(box)}
    objects = [("cup", cup) for last in maps[-1:] for cup in cups(last)]
    lines = node.process.log.splitlines()
    warnings = [line for line in lines if "WARN" in line and "detections_raw" not in line]
    check(case, centres, objects, warnings)


@pytest.mark.parametrize("case", LIVE.values(), ids=LIVE)
def test_in_a_node(case, rig):
    check_node(case, *play(rig, case))


def test_the_map_is_latched_drawn_and_cleared_with_best_effort_depth(rig):
    from node_tools import Running
    from rclpy.qos import qos_profile_sensor_data
    from std_msgs.msg import String
    from std_srvs.srv import Trigger
    from visualization_msgs.msg import MarkerArray

    from ctx_perception.formats.detection_array import decode
    from ctx_perception.ros.rig import LATCHED

    node, boxes, maps = play(rig, scenes.Case(), qos_profile_sensor_data)
    check_node(scenes.Case(), node, boxes, maps)
    assert len(maps) < scenes.FRAMES / 2 and maps[-1].header.frame_id == "odom"
    assert boxes[-1].header.frame_id == read_header(node.answers[-1])[1]
    ids = decode(node.answers[-1]).detections.ids.tolist()
    assert [box.id for box in boxes[-1].detections] == ids
    assert {box.id for box in maps[-1].detections} == set(ids)

    texts = node.listen(String, "object_map", qos=LATCHED)
    objects = {x["label"]: x for x in json.loads(rig.wait(lambda: texts, "it")[0].data)["objects"]}
    assert objects["cup"]["on"] == objects["dining table"]["id"]
    overlay = Running(rig, "overlay_node", namespace=node.namespace)
    drawings = overlay.listen(MarkerArray, "objects/markers", qos=LATCHED)
    markers = rig.wait(lambda: drawings, "markers")[0].markers
    words = {marker.text.partition(" #")[0] for marker in markers}
    assert words == {"", "cup", "dining table", "on"}
    assert {marker.header.frame_id for marker in markers} == {"odom"}
    outlines = [[(p.x, p.y, p.z) for p in m.points] for m in markers if m.ns == "boxes"]
    table = max(np.ptp(outlines, axis=1).tolist())
    assert table[:2] == pytest.approx(room.TABLE.size[:2], abs=0.25)

    assert node.call(Trigger, "clear_objects").success
    rig.wait(lambda: not maps[-1].detections and len(drawings[-1].markers) == 1, "no objects", 10)
    assert maps[-1].header.frame_id == "odom"


def test_the_manuals_client_finds_the_cup(rig):
    node, _, _ = play(rig, scenes.Case())
    page = (Path(__file__).parents[2] / "docs" / "objects.md").read_text()
    code = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    remap = ["--ros-args", "-r", f"objects:={node.topic('objects')}"]
    client = rig.spawn([sys.executable, "-u", "-c", code, *remap])
    said = rig.wait(lambda: re.search(r"cup \d+: (.*) in odom", client.log), "the cup", 20)
    assert list(map(float, said[1].split())) == pytest.approx(room.CUP.centre, abs=0.07)
