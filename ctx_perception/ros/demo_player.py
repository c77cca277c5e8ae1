"""Plays the demo's camera to the three nodes, which run as real processes."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from time import time_ns

import msgspec
import numpy as np
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import String
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray

from ctx_perception.core.camera import Intrinsics
from ctx_perception.core.object_map import ObjectMap
from ctx_perception.core.scene_graph import SceneGraph
from ctx_perception.core.transforms import Transform, from_matrix
from ctx_perception.demo.clips import PERIOD_NS, WORLD, Shot
from ctx_perception.demo.showcase import Showcase
from ctx_perception.formats import depth_images, tf_message
from ctx_perception.formats.cdr import read_header
from ctx_perception.models.catalog import model_for
from ctx_perception.ros.camera import decode_image, image_message, make_header
from ctx_perception.ros.rig import LATCHED, Rig, nominal_camera_info

_LOADING_S = 1800  # with a slow download
_CAMERA = "camera_optical_frame"


class Player:
    def __init__(self, rig: Rig, folder: Path, detector: str) -> None:
        self._rig, self._showcase = rig, Showcase(folder, detector)
        self._graphs = rig.collect(String, "scene_graph")
        self._drawings = rig.collect(Image, "detections/image", raw=True)
        rig.start("detector_node", detector=detector)
        rig.start("context_node", model=model_for(detector), memory=False)
        rig.start("overlay_node")
        rig.wait_until_active("detector_node", "context_node", "overlay_node", seconds=_LOADING_S)
        self._images = rig.publisher(Image, "image", subscribers=2)
        self._camera = rig.publisher(CameraInfo, "camera_info", LATCHED, subscribers=2)
        self._connect()

    def photos(self) -> Iterator[str]:
        for name, rgb in self._showcase.photos.items():
            yield self._showcase.show(name, self._result(name, self._send(rgb, time_ns())))

    def clips(self) -> Iterator[str]:
        rig, clips = self._rig, self._showcase.clips
        boxes = rig.collect(Detection3DArray, "objects", raw=True, qos=LATCHED)
        maps = rig.collect(String, "object_map", qos=LATCHED)
        depth, poses = rig.publisher(Image, "depth"), rig.publisher(TFMessage, "/tf")

        def play(name: str, shot: Shot, stamp_ns: int) -> SceneGraph:
            pose = Transform(WORLD, _CAMERA, stamp_ns, from_matrix(shot.pose))
            poses.publish(tf_message.encode([pose]))
            rig.idle(0.1)  # in a small /dev/shm, depth would overwrite a pose that is not yet read
            depth.publish(depth_images.encode_raw(shot.depth, stamp_ns, _CAMERA))
            return self._result(name, self._send(shot.rgb, stamp_ns, shot.intrinsics))

        def is_mapped(stamp_ns: int) -> bool:
            return read_header(boxes[-1])[0] == stamp_ns

        # A new topic's first messages may be lost. An empty map shows that both now get through.
        first = clips[0].name, clips[0].shots[0]
        rig.wait(lambda: play(*first, time_ns()) and boxes and maps, "depth and poses to arrive")
        # The photos had nothing to do with each other. What follows are streams.
        memory = Parameter("memory", value=True).to_parameter_msg()
        rig.ask(SetParameters, "context_node/set_parameters", parameters=[memory])
        stamp_ns = time_ns()
        for clip in clips:
            rig.ask(Trigger, "context_node/clear_objects")
            graphs = [
                play(clip.name, shot, stamp_ns := stamp_ns + PERIOD_NS) for shot in clip.shots
            ]
            rig.wait(partial(is_mapped, stamp_ns), "the map")
            rig.idle(0.2)  # its JSON form is sent next
            object_map = msgspec.json.decode(maps[-1].data, type=ObjectMap)
            yield self._showcase.show_clip(clip, graphs, object_map)

    def _connect(self) -> None:
        def answers() -> bool:
            self._send(np.zeros((480, 640, 3), np.uint8), time_ns())
            self._rig.idle(0.5)
            return bool(self._drawings)

        self._rig.wait(answers, "the nodes to find each other")

    def _send(self, rgb: np.ndarray, stamp_ns: int, camera: Intrinsics | None = None) -> int:
        header = make_header(stamp_ns, _CAMERA)
        info = nominal_camera_info(header, rgb.shape[1], rgb.shape[0])
        if camera:
            info.k = camera.matrix.ravel()
        self._camera.publish(info)
        self._rig.idle(0.1)  # the calibration changes between frames, and has to arrive first
        self._images.publish(image_message(rgb, header))
        return stamp_ns

    def _result(self, name: str, stamp_ns: int) -> SceneGraph:
        """Wait for a frame's scene graph and the overlay node's image, and save that."""

        def arrived() -> SceneGraph | None:
            if not self._graphs or read_header(self._drawings[-1])[0] != stamp_ns:
                return None
            graph = msgspec.json.decode(self._graphs[-1].data, type=SceneGraph)
            return graph if graph.stamp_ns == stamp_ns else None

        graph = self._rig.wait(arrived, f"the result for {name}")
        self._showcase.save(f"overlay/{name}", decode_image(self._drawings[-1], Image))
        return graph
