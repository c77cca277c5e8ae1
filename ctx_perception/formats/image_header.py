"""What a compressed image says about itself, read without decoding it and without OpenCV."""

import io
import warnings

from PIL import Image

from ctx_perception.core import limits
from ctx_perception.core.errors import InputError

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM")
_END_MARKERS = {"JPEG": b"\xff\xd9", "MPO": b"\xff\xd9", "PNG": b"IEND"}


def checked_size(data: bytes, what: str = "The compressed image") -> tuple[int, int]:
    """Return the stored (width, height). Refuses what is cut, too large or no image."""
    stream = io.BytesIO(data)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            header = Image.open(stream, formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise _too_large(what) from error
    except (OSError, ValueError) as error:
        raise InputError(
            f"{what} is empty, damaged or not an image. "
            "JPEG, PNG, BMP, TIFF, WebP and PPM can be read; video codecs such as H.264 cannot."
        ) from error
    check_size(*header.size, what)
    # Some OpenCV releases fill the rest of a cut JPEG with grey. The search starts after the
    # header, because an EXIF thumbnail has an end marker of its own.
    end = _END_MARKERS.get(header.format or "")
    if end and data.rfind(end, stream.tell()) < 0:
        raise InputError(f"{what} is truncated. Check the camera's link, or copy the file again.")
    return header.size


def check_size(width: int, height: int, what: str) -> None:
    if width <= 0 or height <= 0:
        raise InputError(f"{what} is empty ({width}x{height}). Check the camera driver.")
    if width * height > limits.MAX_IMAGE_PIXELS:
        raise _too_large(f"{what} ({width}x{height})")


def _too_large(what: str) -> InputError:
    return InputError(f"{what} has more than {limits.MAX_IMAGE_PIXELS:,} pixels. Scale it down.")
