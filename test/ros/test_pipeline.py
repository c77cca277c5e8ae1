"""Images through the three nodes, against the commands and the drawing code."""

import json
import subprocess
import sys

import msgspec
import numpy as np
import PIL.Image
import pytest

pytest.importorskip("rclpy")
from node_tools import Running, answer_to, next_stamp
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import String
from tiny_detectors import ultralytics_output, yolo_file
from vision_msgs.msg import Detection2DArray
from visualization_msgs.msg import Marker, MarkerArray

from ctx_perception.core.labels import COCO_NAME_BY_ID
from ctx_perception.core.scene_graph import SceneGraph
from ctx_perception.drawing.annotate import annotate
from ctx_perception.formats.detection_array import decode
from ctx_perception.ros.camera import decode_image, image_message, make_header
from ctx_perception.ros.rig import LATCHED, nominal_camera_info

FPS, SIDE = 10, 320


@pytest.fixture
def detector(tmp_path):
    """Sees a desk, more surely the redder the image."""
    rows = [
        [30, 20, 24, 20, 0.7, 0.1, 0, 0],
        [30, 44, 22, 6, 0, 0.5, 0.05, 0],
        [50, 45, 5, 4, 0, 0.02, 0.2, 0.25],
        [8, 8, 6, 12, 0, 0, 0, 0.03],
    ]
    base = ultralytics_output(rows, 4)
    redness = base * 0.3
    redness[:, :4] = 0
    names = {"names": "{0: 'tv', 1: 'keyboard', 2: 'mouse', 3: 'cell phone'}"}
    return yolo_file(tmp_path / "desk.onnx", base, red=redness, metadata=names)


def start(rig, detector, **parameters):
    """Return the context node and a camera's publisher, once frames get through with a size."""
    first = Running(rig, "detector_node", ready=False, detector=detector, threads=1)
    context = Running(rig, "context_node", namespace=first.namespace, **parameters)
    first.wait_until_active()
    camera = rig.node.create_publisher(CameraInfo, first.topic("camera_info"), LATCHED)
    camera.publish(nominal_camera_info(make_header(0, "camera"), SIDE, SIDE))
    images, graphs = first.publisher(Image, "image"), context.listen(String, "scene_graph")

    def probe():
        images.publish(image_message(flat_image(0), make_header(next_stamp(), "probe")))
        rig.idle(0.1)
        return graphs and json.loads(graphs[-1].data)["size_wh"]

    rig.wait(probe, "the pipeline")
    return context, images


def flat_image(redness):
    return np.full((SIDE, SIDE, 3), (redness, 0, 0), np.uint8)


def command(*arguments):
    subprocess.run([sys.executable, "-m", "ctx_perception", *map(str, arguments)], check=True)


def test_the_nodes_give_what_detect_then_refine_give(rig, detector, tmp_path):
    photos = tmp_path / "photos"
    photos.mkdir()
    frames = [flat_image(redness) for redness in (0, 250, 40, 200, 10, 120)]
    entries = []
    for number, rgb in enumerate(frames, 1):
        PIL.Image.fromarray(rgb).save(photos / f"{number}.png")
        size = {"file_name": f"{number}.png", "width": SIDE, "height": SIDE}
        entries.append({"id": number, "video_id": 1, "frame_id": number, **size})
    listing, raw, refined = (tmp_path / f"{name}.json" for name in ("list", "raw", "refined"))
    categories = [{"id": number, "name": name} for number, name in COCO_NAME_BY_ID.items()]
    listing.write_text(
        json.dumps({"images": entries, "videos": [{"id": 1, "fps": FPS}], "categories": categories})
    )
    command("detect", photos, "--images", listing, "--detector", detector, "-o", raw)
    command("refine", raw, "--images", listing, "--min-score", 0.05, "-o", refined)
    rows = json.loads(refined.read_text())
    assert [row["score"] for row in rows] != [row["score"] for row in json.loads(raw.read_text())]

    node, images = start(rig, detector, min_score=0.05)
    answers = node.listen(Detection2DArray, "detections", raw=True)
    for number, rgb in enumerate(frames, 1):
        stamp = number * 10**9 // FPS
        images.publish(image_message(rgb, make_header(stamp, "camera")))
        got = decode(answer_to(rig, answers, stamp)).detections
        wanted = [row for row in rows if row["image_id"] == number]
        assert len(wanted) > 1
        assert got.best_labels.tolist() == [COCO_NAME_BY_ID[row["category_id"]] for row in wanted]
        np.testing.assert_allclose(got.best_scores, [row["score"] for row in wanted], atol=1e-5)
        np.testing.assert_allclose(got.boxes_xyxy[:, :2], [row["bbox"][:2] for row in wanted])


def test_the_overlay_draws_each_graph_on_its_own_image_and_only_when_watched(rig, detector):
    node, images = start(rig, detector)
    overlay = Running(rig, "overlay_node", namespace=node.namespace, marker_distance=2)
    graphs = node.listen(String, "scene_graph")
    rig.wait(lambda: images.get_subscription_count() == 2, "the overlay")

    def send(redness):
        images.publish(
            image_message(flat_image(redness), make_header(stamp := next_stamp(), "camera"))
        )
        graph = rig.wait(lambda: [g for g in graphs if str(stamp) in g.data[:40]], "a scene graph")
        return json.loads(graph[0].data)

    idle = overlay.status(lambda status: send(0) and "nobody listens" in status["message"])
    assert idle["frames handled"] == "0"

    drawings = overlay.listen(Image, "detections/image", raw=True)
    arrays = overlay.listen(MarkerArray, "markers")
    rig.wait(lambda: send(0) and drawings, "the nodes to find each other")
    for redness in (200, 90):
        graph = send(redness)
        drawn = decode_image(answer_to(rig, drawings, graph["stamp_ns"]), Image)
        assert (drawn == annotate(flat_image(redness), msgspec.convert(graph, SceneGraph))).all()

    clear, *markers = rig.wait(lambda: arrays, "markers")[-1].markers
    assert clear.action == Marker.DELETEALL and len({m.id for m in markers}) == len(markers)
    assert {marker.header.frame_id for marker in markers} == {"camera"}
    corners = [(m.points[0].x, m.points[0].y, m.points[0].z) for m in markers if m.points]
    assert pytest.approx((2 * (18 / 64 - 0.5), 2 * (10 / 64 - 0.5), 2)) in corners  # the tv's
    (caption,) = (marker for marker in markers if marker.text.startswith("tv "))
    assert 0 < caption.scale.x < caption.scale.z  # the width of a space

    stranger = overlay.publisher(String, "scene_graph")
    stranger.publish(String(data="[1]"))
    overlay.says("not a scene graph")
    stranger.publish(String(data=json.dumps(graph | {"stamp_ns": 5})))
    overlay.says("No image has the stamp")
    answer_to(rig, drawings, send(30)["stamp_ns"])
