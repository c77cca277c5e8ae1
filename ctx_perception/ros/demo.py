"""`make demo`: photos through the three nodes, as real processes on ROS 2."""

import argparse
import sys
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import msgspec
import numpy as np

from ctx_perception.core.errors import CtxError
from ctx_perception.core.scene_graph import SceneGraph
from ctx_perception.demo import DEMO_FOLDER
from ctx_perception.demo.showcase import Showcase
from ctx_perception.formats.detection_array import read_header
from ctx_perception.models.catalog import DEFAULT_DETECTOR, model_for

_LOADING = 1800  # seconds, with a slow download


def play(folder: Path, detector: str) -> None:
    from sensor_msgs.msg import CameraInfo, Image
    from std_msgs.msg import String

    from ctx_perception.ros.camera import decode_image, image_message, make_header
    from ctx_perception.ros.rig import LATCHED, Rig, nominal_camera_info

    showcase = Showcase(folder, detector)
    print(f"Starting the nodes. The first run downloads and prepares {detector}.")
    with Rig() as rig:
        graphs = rig.collect(String, "scene_graph")
        drawings = rig.collect(Image, "detections/image", raw=True)
        rig.start("detector_node", detector=detector)
        rig.start("context_node", model=model_for(detector), memory=False)
        rig.start("overlay_node")
        rig.wait_until_active("detector_node", "context_node", "overlay_node", seconds=_LOADING)
        images = rig.publisher(Image, "image", subscribers=2)
        camera = rig.publisher(CameraInfo, "camera_info", LATCHED, subscribers=2)

        def send(rgb: np.ndarray) -> int:
            header = make_header(stamp_ns := time.time_ns(), "camera")
            camera.publish(nominal_camera_info(header, rgb.shape[1], rgb.shape[0]))
            rig.idle(0.1)  # the size changes from photo to photo, and has to arrive first
            images.publish(image_message(rgb, header))
            return stamp_ns

        def results(stamp_ns: int) -> tuple[SceneGraph, np.ndarray] | None:
            if not (graphs and drawings):
                return None
            graph = msgspec.json.decode(graphs[-1].data, type=SceneGraph)
            if read_header(drawings[-1])[0] == graph.stamp_ns == stamp_ns:
                return graph, decode_image(drawings[-1], Image)
            return None

        def connected() -> bool:
            send(np.zeros((480, 640, 3), np.uint8))
            rig.idle(0.5)
            return bool(drawings)

        rig.wait(connected, "the nodes to find each other")
        for name, rgb in showcase.photos.items():
            graph, overlay = rig.wait(partial(results, send(rgb)), f"the result for {name}")
            showcase.save(f"overlay/{name}", overlay)
            print(showcase.show(name, graph))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=DEMO_FOLDER, help="for the images")
    parser.add_argument("--detector", default=DEFAULT_DETECTOR, help="the detector to show")
    arguments = parser.parse_args()
    if not find_spec("rclpy"):
        sys.exit("ROS 2 is not available here. `.venv/bin/ctx-perception demo` runs without it.")
    try:
        play(arguments.output, arguments.detector)
    except CtxError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
