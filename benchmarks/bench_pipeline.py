"""From an image to refined detections through real nodes, and the overlay at 1080p."""

import statistics
import time
from collections.abc import Iterator
from itertools import islice

import cv2
import msgspec
import numpy as np
from rclpy.serialization import serialize_message
from sensor_msgs.msg import Image
from skimage import data
from std_msgs.msg import String
from vision_msgs.msg import Detection2DArray

from benchmarks.node_traffic import SIZE_WH, Route, announce_camera, moving_boxes
from benchmarks.timing import Row, median_ms
from ctx_perception import Detections, Refiner
from ctx_perception.detectors.settings import DEFAULT_DETECTOR
from ctx_perception.drawing.annotate import annotate
from ctx_perception.formats.detection_array import read_header
from ctx_perception.models.catalog import model_for
from ctx_perception.ros.camera import image_message, make_header
from ctx_perception.ros.rig import Rig

FULL_HD = (1920, 1080)


def images(rgb: np.ndarray) -> Iterator[bytes]:
    while True:
        yield serialize_message(image_message(rgb, make_header(time.time_ns(), "camera")))


def pipeline() -> Row:
    frames = images(cv2.resize(data.coffee(), SIZE_WH))
    with Rig() as rig:
        announce_camera(rig)
        route = Route(rig, "image", "detections", (Image, Detection2DArray))
        rig.start("detector_node")
        rig.start("context_node", model=model_for(DEFAULT_DETECTOR))
        route.connect(frames, pause=1)
        rig.idle(2)
        times = [route.round_trip_ms(frame) for frame in islice(frames, 30)]
    what = "Image to refined detections, 640x480, default detector"
    return Row(what, statistics.median(times), note="both nodes, timed from outside")


def overlay() -> list[Row]:
    rgb = cv2.resize(data.coffee(), FULL_HD)
    small = next(moving_boxes(20, 5))
    boxes = small.boxes_xyxy * np.tile(np.divide(FULL_HD, SIZE_WH), 2)
    graph = Refiner().refine(Detections(boxes, small.labels, small.scores), FULL_HD).graph
    times = []
    with Rig() as rig:
        route = Route(rig, "image", "detections/image", (Image, Image))
        rig.start("overlay_node")
        rig.wait_until_active("overlay_node")
        graphs = rig.publisher(String, "scene_graph")
        rig.idle(1)
        for frame in islice(images(rgb), 30):
            graph.stamp_ns, graph.frame_id = read_header(frame)
            graphs.publish(String(data=msgspec.json.encode(graph).decode()))
            times.append(route.round_trip_ms(frame))
    return [
        Row("Annotate 1080p, 20 boxes", median_ms(lambda: annotate(rgb, graph))),
        Row("Overlay node round trip, 1080p", statistics.median(times), note="two 6 MB messages"),
    ]


def measure() -> list[Row]:
    return [*overlay(), pipeline()]
