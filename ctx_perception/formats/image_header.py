"""What a compressed image says about itself, read without decoding it and without OpenCV."""

import io
import warnings
from pathlib import Path
from typing import IO, TYPE_CHECKING

from ctx_perception.core import limits
from ctx_perception.core.errors import InputError

if TYPE_CHECKING:
    from PIL import Image

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
_EXIF_ORIENTATION, _QUARTER_TURNS = 274, (5, 6, 7, 8)
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM")
_END_MARKERS = {"JPEG": b"\xff\xd9", "MPO": b"\xff\xd9", "PNG": b"IEND"}


def is_photo(path: Path) -> bool:
    return path.suffix.lower() in PHOTO_SUFFIXES and not path.is_dir()


def upright_size(path: Path) -> tuple[int, int]:
    """Return a photo's (width, height) once it is turned as its EXIF says."""
    with _open(path, str(path)) as header:
        # Pillow turns a TIFF's size itself, and would decode a PNG to look for late EXIF data.
        exif = header.getexif() if "exif" in header.info and header.format != "TIFF" else {}
        width, height = header.size
    return (height, width) if exif.get(_EXIF_ORIENTATION) in _QUARTER_TURNS else (width, height)


def checked_size(data: bytes, what: str = "The compressed image") -> tuple[int, int]:
    """Return the stored (width, height). Refuses what is cut, too large or no image."""
    stream = io.BytesIO(data)
    header = _open(stream, what)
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


def _open(source: Path | IO[bytes], what: str) -> "Image.Image":
    from PIL import Image  # the context node seldom needs it

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            header = Image.open(source, formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise _too_large(what) from error
    except (OSError, ValueError) as error:
        raise InputError(
            f"{what} is empty, damaged or not an image. "
            "JPEG, PNG, BMP, TIFF, WebP and PPM can be read; video codecs such as H.264 cannot."
        ) from error
    check_size(*header.size, what)
    return header


def _too_large(what: str) -> InputError:
    return InputError(f"{what} has more than {limits.MAX_IMAGE_PIXELS:,} pixels. Scale it down.")
