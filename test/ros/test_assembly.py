"""One table of pairings and sizes, through a bag and through a real overlay and context node."""

import json
from typing import NamedTuple

import bag_builders as build
import numpy as np
import pytest

from ctx_perception.formats.sources import read_frames


class Case(NamedTuple):
    """The last detections of `streams` come after the images and calibrations.

    An image is (frame id, stamp, width) and a calibration (frame id, width). Widths differ, so
    they tell which image was paired and where the size came from.
    """

    images: list
    calibrations: list
    streams: list
    stamp: int
    paired: int | None
    width: int | None
    ambiguous: bool = False


CASES = {
    "same header": Case([("a", 4, 40), ("a", 5, 50), ("a", 6, 60)], [("a", 90)], ["a"], 5, 50, 50),
    "other stamp": Case([("a", 4, 40)], [("a", 90)], ["a"], 5, None, 40),
    "one camera, other name": Case([("a", 5, 50)], [], ["yolo"], 5, 50, 50),
    "two cameras": Case([("a", 5, 50), ("b", 5, 60)], [], ["a"], 5, 50, 50),
    "two cameras, other name": Case([("a", 5, 50), ("b", 4, 60)], [], ["yolo"], 5, None, None),
    "no name, one fits": Case([("a", 4, 40), ("b", 5, 50)], [], [""], 5, 50, 50),
    "no name, both fit": Case([("a", 5, 50), ("b", 5, 60)], [], [""], 5, None, None),
    "the other stream's camera": Case([("a", 5, 50)], [], ["a", "b"], 5, None, None),
    "the other calibration's": Case([("a", 5, 50)], [("a", 80), ("b", 90)], ["b"], 5, None, 90),
    "one calibration, other name": Case([], [("a", 90)], ["yolo"], 5, None, 90),
    "no stamps": Case([("a", 0, 40), ("a", 0, 50)], [], ["a"], 0, 50, 50, True),
    "a stuck stamp": Case([("a", 5, 40), ("a", 5, 50)], [], ["a"], 5, 50, 50, True),
}
cases = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def messages(case):
    """Yield the kind of each message, its frame id and its (type, fields)."""
    for name, width in case.calibrations:
        yield "camera_info", name, build.camera_info(0, (width, 48), name)
    for name, stamp, width in case.images:
        yield "image", name, build.image(stamp, np.zeros((48, width, 3), np.uint8), name)
    for name in case.streams:
        yield "detections_raw", name, build.detections(case.stamp, camera=name)


@cases
def test_in_a_bag(case, tmp_path, caplog):
    recorded = [
        (f"/{kind}" if kind == "detections_raw" else f"/{name}/{kind}", time, message)
        for time, (kind, name, message) in enumerate(messages(case), 1)
    ]
    *_, frame = read_frames(build.write_ros2(tmp_path / "run", recorded))
    assert (frame.load_image and frame.load_image().shape[1]) == case.paired
    assert (frame.size_wh and frame.size_wh[0]) == case.width
    assert ("no stamps" in caplog.text) == case.ambiguous


@cases
def test_in_the_nodes(case, rig, capfd):
    from sensor_msgs.msg import CameraInfo, Image
    from std_msgs.msg import String
    from vision_msgs.msg import Detection2DArray

    from ctx_perception.ros.context_node import ContextNode
    from ctx_perception.ros.overlay_node import OverlayNode

    for node in (ContextNode(context=rig.node.context), OverlayNode(context=rig.node.context)):
        rig.executor.add_node(node)
        rig.callback(node.destroy_node)
    graphs, drawings = rig.collect(String, "scene_graph"), rig.collect(Image, "detections/image")
    publishers = {
        "camera_info": rig.publisher(CameraInfo, "camera_info", subscribers=2),
        "image": rig.publisher(Image, "image"),
        "detections_raw": rig.publisher(Detection2DArray, "detections_raw"),
    }
    for topic, _, (kind, fields) in messages(case):
        publishers[topic].publish(bytes(build.store().serialize_cdr(fields, kind)))
        rig.idle(0.03)

    def drawn():
        return [image.width for image in drawings if image.header.frame_id == case.streams[-1]]

    log = []
    rig.wait(lambda: log.append(capfd.readouterr().err) or drawn() or "No image" in log[-1], "it")
    assert drawn() == ([case.paired] if case.paired else [])
    assert ("no stamps" in "".join(log)) == case.ambiguous
    if not case.images:  # a boxes-only model does not subscribe to them
        assert json.loads(graphs[-1].data)["size_wh"][0] == case.width
