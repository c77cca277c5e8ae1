"""A camera's messages, to and from their serialised form."""

from array import array
from contextlib import suppress
from functools import lru_cache, partial

import numpy as np
from builtin_interfaces.msg import Time
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header

from ctx_perception.core.assembly import StampedImage
from ctx_perception.core.camera import Camera
from ctx_perception.core.errors import InputError
from ctx_perception.formats.cdr import Reader, without_stamp
from ctx_perception.formats.detection_array import read_header

IMAGE_TYPES = (Image, CompressedImage)


def make_header(stamp_ns: int, frame_id: str) -> Header:
    seconds, nanoseconds = divmod(stamp_ns, 10**9)
    return Header(stamp=Time(sec=seconds, nanosec=nanoseconds), frame_id=frame_id)


def image_message(rgb: np.ndarray, header: Header) -> Image:
    """Return an rgb8 Image without padding in its rows, which RViz cannot show."""
    height, width = rgb.shape[:2]
    message = Image(header=header, height=height, width=width, encoding="rgb8", step=3 * width)
    message.data = array("B")  # any other type would be checked byte by byte
    message.data.frombytes(np.ascontiguousarray(rgb).data.cast("B"))
    return message


def decode_image(data: bytes, kind: type) -> np.ndarray:
    """Return the pixels of a serialised Image or CompressedImage, as (H, W, 3) uint8 RGB."""
    from ctx_perception.formats import images  # OpenCV is not part of the plain install

    message = deserialize_message(data, kind)
    if kind is CompressedImage:
        return images.decode_compressed(message.data, message.format)
    layout = message.width, message.height, message.step, message.is_bigendian
    return images.decode_raw(message.data, message.encoding, *layout)


def stamped_image(data: bytes, kind: type) -> StampedImage:
    """Read an image's header and size, and leave its pixels until they are needed."""
    size_wh = _raw_size(data) if kind is Image else _compressed_size(data)
    return StampedImage(*read_header(data), size_wh, partial(decode_image, data, kind), len(data))


def read_camera(data: bytes) -> Camera:
    """Read a serialised CameraInfo."""
    return _camera(without_stamp(data))


@lru_cache(64)
def _camera(unstamped: bytes) -> Camera:
    return Camera.from_info(deserialize_message(unstamped, CameraInfo))


def _raw_size(data: bytes) -> tuple[int, int] | None:
    """Height and width follow the header. Deserialising would copy megabytes to get at them."""
    reader = Reader(data)
    reader.header()
    height, width = reader.numbers("II")
    return (width, height) if width and height else None


def _compressed_size(data: bytes) -> tuple[int, int] | None:
    from ctx_perception.formats.image_header import checked_size  # Pillow loads slowly

    with suppress(InputError):  # it is reported if the image is used
        return checked_size(deserialize_message(data, CompressedImage).data.tobytes())
    return None
