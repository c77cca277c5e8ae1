"""yolo_msgs/DetectionArray, as yolo_ros publishes it."""

import numpy as np

from ctx_perception.core.detections import Detections, check_counts
from ctx_perception.formats.cdr import Reader
from ctx_perception.formats.detection_array import encode_new


def to_detection_array(data: bytes) -> bytes:
    """Return a serialised Detection2DArray with its class names, scores, boxes and ids."""
    reader = Reader(data)
    header, (count,) = reader.header(), reader.numbers("I")
    check_counts(count, 1)
    names, numbers, ids = [], [], []
    for _ in range(count):
        (class_id,) = reader.numbers("i")
        names.append(reader.string() or str(class_id))
        score = reader.numbers("d")
        ids.append(reader.string())
        numbers.append(score + reader.numbers("5d"))
        _skip_rest(reader)
    table = np.reshape(numbers, (-1, 6))  # score, centre x, centre y, angle, width, height
    with np.errstate(all="ignore"):  # a bad box is reported when the result is decoded
        corners = np.hstack([table[:, 1:3] - table[:, 4:] / 2, table[:, 1:3] + table[:, 4:] / 2])
    labels = np.array(names, object)[:, None]
    found = Detections.unchecked(corners, labels, table[:, :1], np.array(ids, object), table[:, 3])
    return encode_new(found, *header)


def _skip_rest(reader: Reader) -> None:
    """Pass over a detection's 3D box, mask and keypoints."""
    reader.skip_float64(10)
    reader.octets()
    reader.skip_float64(2 * reader.numbers("iiI")[2])
    for float_count in (3, 4):
        for _ in range(reader.numbers("I")[0]):
            reader.numbers("i")
            reader.skip_float64(float_count)
    reader.octets()
