"""tf2_msgs/TFMessage, to and from its serialised form."""

from collections.abc import Sequence
from struct import pack

from ctx_perception.core.transforms import Transform
from ctx_perception.formats.cdr import LITTLE_ENDIAN, ORDERS, Reader, pack_header


def decode(data: bytes) -> list[Transform]:
    reader, transforms = Reader(data), []
    for _ in range(reader.numbers("I")[0]):
        stamp_ns, parent = reader.header()
        transforms.append(Transform(parent, reader.string(), stamp_ns, reader.numbers("7d")))
    return transforms


def encode(transforms: Sequence[Transform]) -> bytes:
    order = ORDERS[LITTLE_ENDIAN]
    body = order.count(len(transforms))
    for parent, child, stamp_ns, values in transforms:
        body += pack_header(stamp_ns, parent) + order.string(child)
        body += bytes(len(body) % 8) + pack("<7d", *values)
    return LITTLE_ENDIAN + b"\0\0" + body
