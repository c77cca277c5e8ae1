"""Pixels from `Image` and `CompressedImage` messages and from files, as (H, W, 3) uint8 RGB."""

from pathlib import Path

import cv2
import numpy as np

from ctx_perception.core import limits
from ctx_perception.core.errors import InputError
from ctx_perception.formats.image_header import check_size, checked_size

Buffer = bytes | bytearray | memoryview | np.ndarray

# OpenCV names a Bayer pattern by its second row, starting at the second column.
_BAYER = {
    "rggb": cv2.COLOR_BayerBG2RGB,
    "bggr": cv2.COLOR_BayerRG2RGB,
    "gbrg": cv2.COLOR_BayerGR2RGB,
    "grbg": cv2.COLOR_BayerGB2RGB,
}
_COLOUR = {
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "mono": (1, cv2.COLOR_GRAY2RGB),
    **{f"bayer_{pattern}": (1, code) for pattern, code in _BAYER.items()},
}
# Encoding: bytes a value, channels, conversion to RGB.
_PACKED: dict[str, tuple[int, int, int | None]] = {
    **{f"{name}{8 * size}": (size, *layout) for name, layout in _COLOUR.items() for size in (1, 2)},
    # What cv_bridge calls an OpenCV image that was published without an encoding.
    "8uc1": (1, *_COLOUR["mono"]),
    "8uc3": (1, *_COLOUR["bgr"]),
    "8uc4": (1, *_COLOUR["bgra"]),
}
_YUV_422 = {
    "yuv422": cv2.COLOR_YUV2RGB_UYVY,
    "uyvy": cv2.COLOR_YUV2RGB_UYVY,
    "yuv422_yuy2": cv2.COLOR_YUV2RGB_YUY2,
    "yuyv": cv2.COLOR_YUV2RGB_YUY2,
}
_YUV_420 = {"nv12": cv2.COLOR_YUV2RGB_NV12, "nv21": cv2.COLOR_YUV2RGB_NV21}
_DEPTH = ("16uc1", "16sc1", "32fc1", "64fc1")
_MAX_FILE_BYTES = 8 * limits.MAX_IMAGE_PIXELS  # four uncompressed 16-bit channels

ENCODINGS = (*_PACKED, *_YUV_422, *_YUV_420)


def decode_raw(
    data: Buffer, encoding: str, width: int, height: int, step: int, is_bigendian: bool = False
) -> np.ndarray:
    """Decode the fields of a `sensor_msgs/Image`. For rgb8 the result may be a view of `data`."""
    name = encoding.strip().lower()
    _refuse_depth(name)
    if name not in ENCODINGS:
        raise InputError(
            f"The image encoding {encoding[:40]!r} is not supported. Have the camera publish "
            "rgb, bgr, rgba, bgra, mono or Bayer in 8 or 16 bits, YUV 4:2:2, nv12 or nv21."
        )
    check_size(width, height, "The image")
    flat = np.frombuffer(data, np.uint8)
    if name in _YUV_420:
        return _decode_420(flat, _YUV_420[name], width, height, step)
    if name in _YUV_422:
        return _decode_422(flat, _YUV_422[name], width, height, step)
    size, channels, conversion = _PACKED[name]
    rows = _rows(flat, height, width * channels * size, step)
    if size == 2:
        words = np.ascontiguousarray(rows).view(">u2" if is_bigendian else "<u2")
        rows = cv2.convertScaleAbs(words.astype(np.uint16, copy=False), alpha=1 / 257)
    pixels = rows.reshape(height, width, channels)
    return np.ascontiguousarray(pixels) if conversion is None else cv2.cvtColor(pixels, conversion)


def decode_compressed(data: Buffer, format: str = "") -> np.ndarray:
    """Decode the fields of a `sensor_msgs/CompressedImage`.

    The bytes say which codec it is. `format` matters only in image_transport's long form, such as
    `bayer_rggb8; png compressed`. EXIF rotation is ignored: camera_info describes stored pixels.
    """
    original, _, packing = (part.strip() for part in format.lower().partition(";"))
    _refuse_depth("16uc1" if "compresseddepth" in format.lower() else original)
    what = f"The compressed image (format {format[:40]!r})"
    bgr = _decode_file(bytes(data), cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION, what)
    # The encoding after "compressed" is what the codec was given. For a Bayer camera's JPEG that
    # is mono8 by default: image_transport has demosaiced it already.
    stored = packing.partition("compressed")[2].strip() or original
    if stored.startswith("bayer_") and stored in _PACKED:
        return cv2.cvtColor(cv2.extractChannel(bgr, 0), _BAYER[stored[6:10]])
    if "compressed rgb" in packing:  # RGB handed to an encoder that took it for BGR
        return bgr
    return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB, dst=bgr)


def read_image(path: str | Path) -> np.ndarray:
    """Read an image file, turned upright as its EXIF orientation says."""
    try:
        if Path(path).stat().st_size > _MAX_FILE_BYTES:
            raise InputError(f"{path} is larger than {_MAX_FILE_BYTES:,} bytes. Scale it down.")
        data = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the image {path}: {error.strerror}.") from error
    bgr = _decode_file(data, cv2.IMREAD_COLOR, str(path))
    return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB, dst=bgr)


def _decode_file(data: bytes, flags: int, what: str) -> np.ndarray:
    """Return BGR."""
    checked_size(data, what)
    try:
        bgr = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error:
        bgr = None
    if bgr is None:
        raise InputError(f"{what} is damaged. Check the camera's link, or copy the file again.")
    return bgr


def _decode_422(flat: np.ndarray, code: int, width: int, height: int, step: int) -> np.ndarray:
    rows = _rows(flat, height, 2 * width, step)
    if width % 2:  # the last pixel has half a pair: it borrows the rest from the pair before
        rows = np.hstack([rows, rows[:, -4:-2] if width > 1 else rows])
    return np.ascontiguousarray(cv2.cvtColor(rows.reshape(height, -1, 2), code)[:, :width])


def _decode_420(flat: np.ndarray, code: int, width: int, height: int, step: int) -> np.ndarray:
    if flat.size == step * height and 2 * step >= 3 * width:
        step = 2 * step // 3  # some drivers make step * height cover both planes
    even_width, chroma_height = width + width % 2, (height + 1) // 2
    if step in (0, width) and width % 2:  # unpadded, so chroma rows are one byte longer
        luma = np.pad(_rows(flat, height, width, width), ((0, 0), (0, 1)))
        planes = np.vstack([luma, _rows(flat[height * width :], chroma_height, even_width, 0)])
    else:
        planes = _rows(flat, height + chroma_height, even_width, step)
    if height % 2:
        planes = np.insert(planes, height, 0, axis=0)
    return np.ascontiguousarray(cv2.cvtColor(planes, code)[:height, :width])


def _rows(flat: np.ndarray, count: int, row_bytes: int, step: int) -> np.ndarray:
    """Return a (count, row_bytes) view without the padding. A step of 0 means no padding."""
    step = step or row_bytes
    if step < row_bytes:
        raise InputError(
            f"The image's step is {step} bytes, but its width and encoding need {row_bytes}. "
            "Check the camera driver's encoding."
        )
    if flat.size < count * step:
        raise InputError(
            f"The image is truncated: it has {flat.size} bytes, and {count} rows of {step} "
            f"need {count * step}. Check the camera driver."
        )
    return flat[: count * step].reshape(count, step)[:, :row_bytes]


def _refuse_depth(encoding: str) -> None:
    if encoding in _DEPTH:
        raise InputError(
            f"This is a depth image ({encoding.upper()}), which a detector cannot use. "
            "Use the camera's colour or mono topic."
        )
