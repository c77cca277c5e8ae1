"""What users assemble today: a typed rclpy node with BoT-SORT and each box's median depth.

Run as `python -m benchmarks.peer_node [--no-cmc]`. It keeps no map and reads no tf.
"""

import sys
from typing import Any

import numpy as np
import rclpy
import supervision
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image
from trackers import BoTSORTTracker
from vision_msgs.msg import Detection2DArray, Detection3D, Detection3DArray

from ctx_perception.ros.rig import LATCHED


class Peer(Node):
    def __init__(self, cmc: bool) -> None:
        super().__init__("peer")
        self._tracker, self._cmc = BoTSORTTracker(enable_cmc=cmc), cmc
        self._latest: dict[str, Any] = {}
        self._keep(CameraInfo, "camera_info", LATCHED)
        self._keep(Image, "depth", 10)
        if cmc:
            self._keep(Image, "image", 10)
        self._out = self.create_publisher(Detection2DArray, "detections", 10)
        self._out_3d = self.create_publisher(Detection3DArray, "detections_3d", 10)
        self.create_subscription(Detection2DArray, "detections_raw", self._track, 10)

    def _keep(self, kind: type, topic: str, qos: Any) -> None:
        self.create_subscription(kind, topic, lambda new: self._latest.update({topic: new}), qos)

    def _pixels(self, topic: str, dtype: type) -> np.ndarray:
        image = self._latest[topic]
        return np.frombuffer(image.data, dtype).reshape(image.height, image.width, -1)

    def _track(self, message: Detection2DArray) -> None:
        if len(self._latest) < 2 + self._cmc:
            return
        boxes = [box.bbox for box in message.detections]
        xywh = np.array(
            [(b.center.position.x, b.center.position.y, b.size_x, b.size_y) for b in boxes]
        )
        found = supervision.Detections(
            np.hstack([xywh[:, :2] - xywh[:, 2:] / 2, xywh[:, :2] + xywh[:, 2:] / 2]),
            confidence=np.array([box.results[0].hypothesis.score for box in message.detections]),
            data={"row": np.arange(len(boxes))},
        )
        found = self._tracker.update(found, self._pixels("image", np.uint8) if self._cmc else None)
        rows = found.data["row"].tolist()
        for row, track in zip(rows, found.tracker_id.tolist(), strict=True):
            message.detections[row].id = str(track)
        self._out.publish(message)

        depth, out = self._pixels("depth", np.uint16), Detection3DArray(header=message.header)
        fx, _, cx, _, fy, cy = self._latest["camera_info"].k[:6].tolist()
        for row, (x1, y1, x2, y2) in zip(
            rows, found.xyxy.clip(0).astype(int).tolist(), strict=True
        ):
            patch, flat = depth[y1:y2, x1:x2], message.detections[row]
            if (readings := patch[patch > 0]).size:
                z = float(np.median(readings)) / 1000
                box = Detection3D(header=message.header, results=flat.results, id=flat.id)
                point, size = box.bbox.center.position, box.bbox.size
                point.x, point.y = ((x1 + x2) / 2 - cx) * z / fx, ((y1 + y2) / 2 - cy) * z / fy
                point.z, size.x, size.y = z, (x2 - x1) * z / fx, (y2 - y1) * z / fy
                out.detections.append(box)
        self._out_3d.publish(out)


if __name__ == "__main__":
    rclpy.init()
    rclpy.spin(Peer("--no-cmc" not in sys.argv))
