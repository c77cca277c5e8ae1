"""Serialises vision_msgs/Detection3DArray. After its header and count, each detection is:

header, uint32 1, string class_id, float64 score, float64[43] pose with covariance,
float64[7] centre, float64[3] size, string id
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ctx_perception.core.boxes_3d import Boxes3D
from ctx_perception.core.detections import Detections
from ctx_perception.core.object_map import ObjectMap
from ctx_perception.formats.cdr import LITTLE_ENDIAN, ORDERS, pack_header

_NUMBERS = 54
_SCORE, _POSE, _CENTRE, _SIZE = 0, slice(1, 8), slice(44, 51), slice(51, 54)


def encode_boxes(boxes: Boxes3D, published: Detections, stamp_ns: int, frame_id: str) -> bytes:
    """A frame's boxes, each with the best label, the score and the id of its 2D box."""
    rows = boxes.rows
    return _encode(
        pack_header(stamp_ns, frame_id),
        published.ids[rows].tolist(),
        published.labels[rows, 0].tolist(),
        published.scores[rows, 0],
        boxes.centres,
        boxes.sizes,
        np.zeros(len(rows)),
    )


def encode_map(object_map: ObjectMap, stamp_ns: int) -> bytes:
    objects = object_map.objects
    return _encode(
        pack_header(stamp_ns, object_map.frame_id),
        [item.id for item in objects],
        [item.label for item in objects],
        [item.score for item in objects],
        [item.position for item in objects],
        [item.size for item in objects],
        np.array([item.yaw for item in objects]),
    )


def _encode(
    header: bytes,
    ids: Sequence[str],
    labels: Sequence[str],
    scores: ArrayLike,
    centres: ArrayLike,
    sizes: ArrayLike,
    yaws: np.ndarray,
) -> bytes:
    order = ORDERS[LITTLE_ENDIAN]
    numbers = np.zeros((len(ids), _NUMBERS), order.float64)
    pose = numbers[:, _POSE]
    pose[:, :3] = np.reshape(centres, (-1, 3))
    pose[:, 5], pose[:, 6] = np.sin(yaws / 2), np.cos(yaws / 2)
    numbers[:, _SCORE], numbers[:, _CENTRE] = scores, pose
    numbers[:, _SIZE] = np.reshape(sizes, (-1, 3))
    block, step = numbers.tobytes(), 8 * _NUMBERS

    opening = header + order.count(1)
    parts = [LITTLE_ENDIAN, b"\0\0", header, order.count(len(ids))]
    before = len(opening)  # bytes since an eight-byte boundary
    for start, label, box_id in zip(range(0, len(block), step), labels, ids, strict=True):
        class_id = order.class_id[(before + len(opening)) >> 2 & 1](label)
        packed_id = order.string(box_id)
        parts += opening, class_id, block[start : start + step], packed_id
        before = len(packed_id)
    return b"".join(parts)
