"""Depth from serialised `Image` and compressedDepth messages, without OpenCV."""

import io
from functools import partial
from struct import unpack_from

import numpy as np

from ctx_perception.core import limits
from ctx_perception.core.errors import InputError
from ctx_perception.core.spatial_inputs import StampedDepth
from ctx_perception.formats.cdr import LITTLE_ENDIAN, ORDERS, Reader, pack_header, read_header

_KINDS = {"16uc1": "u2", "mono16": "u2", "32fc1": "f4"}
_CONFIG_BYTES = 12  # before a compressed image: an int32, and two float32 that scale inverse depth
_SIXTEEN_BIT_MODES = ("I;16", "I")  # Pillow before 10.3 opens such a PNG as "I"
_NAME = "The compressed depth image"
_DAMAGED = f"{_NAME} is damaged. Check the camera's link."


def stamped_depth(data: bytes, compressed: bool) -> StampedDepth:
    """Read the header, and leave the pixels until they are needed."""
    decode = decode_compressed if compressed else decode_raw
    return StampedDepth(*read_header(data), partial(decode, data), len(data))


def decode_raw(data: bytes) -> np.ndarray:
    """Return (H, W) uint16 millimetres or float32 metres; as a rule, a view of `data`."""
    reader = Reader(data)
    reader.header()
    (height, width), encoding = reader.numbers("II"), reader.string()
    (big_endian,), (step,), pixels = reader.numbers("B"), reader.numbers("I"), reader.octets()
    kind = np.dtype(("<", ">")[bool(big_endian)] + _kind(encoding))
    step = step or width * kind.itemsize
    if not 0 < width * kind.itemsize <= step or not 0 < height * step <= len(pixels):
        raise InputError(
            f"The {width}x{height} {encoding} depth image has {len(pixels)} bytes in rows of "
            f"{step}, which do not fit it. Check the camera driver."
        )
    depth = np.ndarray((height, width), kind, pixels, strides=(step, kind.itemsize))
    return np.ascontiguousarray(depth, kind.newbyteorder("="))


def decode_compressed(data: bytes) -> np.ndarray:
    """Return what `decode_raw` would have. Floats travel as quantised inverse depth."""
    reader = Reader(data)
    reader.header()
    encoding, _, packing = reader.string().lower().partition(";")
    payload, kind = reader.octets(), _kind(encoding)
    if "compresseddepth" not in packing:
        raise InputError(
            f"Depth in the format {packing.strip()[:40]!r} may have lost its scale. Use the raw "
            "topic, or the one that ends in /compressedDepth."
        )
    packed = bytes(payload[_CONFIG_BYTES:])
    values = _unpack_rvl(packed) if packing.endswith("rvl") else decode_png(packed, _NAME)
    if kind == "u2":
        return values
    scale, offset = np.array(unpack_from("<ff", payload, 4), np.float32)
    with np.errstate(all="ignore"):
        return np.where(values, scale / (values.astype(np.float32) - offset), np.float32("nan"))


def decode_png(data: bytes, name: str) -> np.ndarray:
    """Return (H, W) uint16. Errors call the image `name`."""
    from PIL import Image  # it loads slowly

    from ctx_perception.formats.image_header import checked_size

    checked_size(data, name)
    try:
        with Image.open(io.BytesIO(data)) as image:
            if image.format == "PNG" and image.mode in _SIXTEEN_BIT_MODES:
                return np.asarray(image).astype(np.uint16, copy=False)
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"{name} is damaged: {error}.") from error
    raise InputError(
        f"{name} is a {image.format} of mode {image.mode}. Depth must be a 16-bit grey PNG, in "
        "millimetres."
    )


def encode_raw(depth: np.ndarray, stamp_ns: int, frame_id: str) -> bytes:
    """Serialise uint16 millimetres, or floats in metres, as an Image."""
    encoding = "32FC1" if depth.dtype.kind == "f" else "16UC1"
    pixels, order = depth.astype("<" + _kind(encoding), copy=False), ORDERS[LITTLE_ENDIAN]
    size = map(order.count, depth.shape)
    rows = map(order.count, (pixels[0].nbytes, pixels.nbytes))
    # The string's padding holds is_bigendian, which is 0.
    fields = pack_header(stamp_ns, frame_id), *size, order.string(encoding), *rows
    return b"".join((LITTLE_ENDIAN, b"\0\0", *fields, pixels.tobytes()))


def _kind(encoding: str) -> str:
    if kind := _KINDS.get(encoding.strip().lower()):
        return kind
    raise InputError(
        f"The depth image has the encoding {encoding[:40]!r}. It must be 16UC1 or mono16 in "
        "millimetres, or 32FC1 in metres."
    )


def _unpack_rvl(packed: bytes) -> np.ndarray:
    """Wilson's RVL: a count of zeros, a count of readings and their zigzag steps, over and over."""
    width, height = unpack_from("<II", packed.ljust(8, b"\0"))
    if not 0 < width * height <= limits.MAX_IMAGE_PIXELS or len(packed) < 12:
        raise InputError(_DAMAGED)
    numbers = _rvl_numbers(np.frombuffer(packed, "<u4", len(packed) // 4 - 2, 8))
    starts, at, left, read = [], 0, width * height, numbers.data
    while left > 0 and at + 1 < len(read):
        starts.append(at)
        left -= read[at] + read[at + 1]
        at += 2 + read[at + 1]
    if left or at > len(numbers):
        raise InputError(_DAMAGED)
    counts = (np.array(starts)[:, None] + (0, 1)).ravel()
    zigzag = np.delete(numbers[:at], counts)
    depth = np.zeros(width * height, np.uint16)
    has_reading = np.repeat(np.arange(len(counts)) % 2 == 1, numbers[counts])
    depth[has_reading] = np.cumsum(zigzag >> 1 ^ -(zigzag & 1))
    return depth.reshape(height, width)


def _rvl_numbers(words: np.ndarray) -> np.ndarray:
    """Each number takes three bits from each nibble, low bits first; the fourth says "more"."""
    octets = words.astype(">u4").view(np.uint8)
    nibbles = np.stack([octets >> 4, octets & 15], axis=1).ravel()
    last = np.flatnonzero(nibbles < 8)
    numbers = nibbles[last].astype(np.int32)
    lengths = np.diff(last, prepend=-1)
    if lengths.max(initial=0) > 10:
        raise InputError(_DAMAGED)
    for back in range(1, lengths.max(initial=0)):
        longer = np.flatnonzero(lengths > back)
        numbers[longer] = numbers[longer] << 3 | nibbles[last[longer] - back] & 7
    return numbers
