"""The message types that a detector may publish."""

from contextlib import suppress

from vision_msgs.msg import Detection2DArray

from ctx_perception.formats.yolo_array import to_detection_array

DETECTION_TYPES: tuple[type, ...] = (Detection2DArray,)
with suppress(ImportError):  # it comes with yolo_ros
    from yolo_msgs.msg import DetectionArray

    DETECTION_TYPES += (DetectionArray,)


def as_detection_array(data: bytes, kind: type) -> bytes:
    return data if kind is Detection2DArray else to_detection_array(data)
