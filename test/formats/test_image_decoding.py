import contextlib
import io
import json
import struct
import subprocess
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ctx_perception.core.errors import InputError
from ctx_perception.formats.images import ENCODINGS, decode_compressed, decode_raw, read_image

COLOUR = (200, 120, 40)
LUMA, BLUE, RED = 132, 81, 169  # COLOUR in BT.601's video range
PHOTO = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)

CV_BRIDGE = """
import json, sys
import cv2
from cv_bridge import CvBridge
from sensor_msgs.msg import Image
for line in sys.stdin:
    data, encoding, width, height, step, big = json.loads(line)
    message = Image(None, height, width, encoding, big, step, bytes.fromhex(data))
    print(CvBridge().imgmsg_to_cv2(message, "rgb8").tobytes().hex())
"""


def rows_of(encoding, width, height, big=False):
    """Return the byte rows of an image filled with COLOUR, or with grey 120 for mono."""
    if encoding in ("nv12", "nv21"):
        chroma = bytes([BLUE, RED] if encoding == "nv12" else [RED, BLUE]) * ((width + 1) // 2)
        return [bytes([LUMA]) * width] * height + [chroma] * ((height + 1) // 2)
    if encoding in ("yuv422", "uyvy", "yuv422_yuy2", "yuyv"):
        pair = (
            [BLUE, LUMA, RED, LUMA] if encoding in ("yuv422", "uyvy") else [LUMA, BLUE, LUMA, RED]
        )
        return [(bytes(pair) * width)[: 2 * width]] * height
    name = {"8uc1": "mono", "8uc3": "bgr", "8uc4": "bgra"}.get(encoding, encoding.rstrip("168"))
    value = dict(zip("rgba", (*COLOUR, 9), strict=True))
    if name.startswith("bayer"):
        tile = np.reshape([value[letter] for letter in name[6:]], (2, 2))
        pixels = np.tile(tile, (height, width))[:height, :width]
    else:
        pixels = np.tile([value[c] for c in name.replace("mono", "g")], (height, width))
    wide = encoding.endswith("16")
    pixels = (pixels * 257 + 100).astype(">u2" if big else "<u2") if wide else pixels.astype("u1")
    return [row.tobytes() for row in pixels]


def packed(pixels, kind, **options):
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, kind, **options)
    return stream.getvalue()


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_encoding_at_odd_sizes_with_padding_in_both_byte_orders(encoding):
    wanted = (120,) * 3 if encoding.startswith(("mono", "8uc1")) else COLOUR
    for width, height, padding, big in [(8, 6, 0, 0), (7, 5, 0, 1), (7, 6, 3, 0), (8, 5, 64, 1)]:
        rows = rows_of(encoding, width, height, big)
        step = len(rows[0]) + padding
        data = b"".join(row.ljust(step, b"\xff") for row in rows)
        rgb = decode_raw(data, encoding, width, height, step, big)
        assert rgb.shape == (height, width, 3) and rgb.dtype == np.uint8 and rgb.flags.c_contiguous
        assert np.abs(rgb - np.array(wanted)).max() <= (2 if encoding[0] in "yun" else 0)


def test_nv12_whose_step_covers_both_planes():
    data = bytes(range(8 * 9))
    assert (decode_raw(data, "nv12", 8, 6, 12) == decode_raw(data, "nv12", 8, 6, 8)).all()


def test_random_pixels_match_cv_bridge():
    """Without padding, which cv_bridge misreads. Its 16-bit Bayer rounds at another step."""
    random, cases = np.random.default_rng(0), []
    for encoding in ENCODINGS:
        if encoding.startswith(("rgb", "bgr", "mono", "bayer")) or encoding == "yuv422":
            step = len(rows_of(encoding, 10, 8)[0])
            cases += [(random.bytes(8 * step), encoding, 10, 8, step, big) for big in (0, 1)]
    lines = "\n".join(json.dumps([data.hex(), *rest]) for data, *rest in cases)
    try:
        done = subprocess.run(
            ["/usr/bin/python3", "-I", "-c", CV_BRIDGE], input=lines, capture_output=True, text=True
        )
    except FileNotFoundError:
        pytest.skip("needs a system Python")
    if "ModuleNotFoundError" in done.stderr:
        pytest.skip("needs Debian's python3-cv-bridge and python3-sensor-msgs")
    assert done.returncode == 0, done.stderr
    for case, line in zip(cases, done.stdout.split(), strict=True):
        error = decode_raw(*case).ravel().astype(int) - np.frombuffer(bytes.fromhex(line), "u1")
        rounding = case[1].startswith("bayer") and case[1].endswith("16")
        assert np.abs(error).max() <= rounding, case[1:]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ((bytes(47), "rgb8", 4, 4, 12), "truncated"),
        ((bytes(48), "rgb8", 4, 4, 4), "step is 4"),
        ((b"", "rgb8", 0, 0, 0), "empty"),
        ((bytes(32), "16UC1", 4, 4, 8), "depth image"),
        ((bytes(64), "32FC1", 4, 4, 16), "depth image"),
        ((bytes(48), "h264", 4, 4, 12), "'h264' is not supported"),
        ((b"", "rgb8", 2**31, 2**31, 0), "more than 100,000,000 pixels"),
    ],
)
def test_bad_raw_images_are_named(fields, message):
    with pytest.raises(InputError, match=message):
        decode_raw(*fields)


@given(
    st.integers(0, 300), st.sampled_from(ENCODINGS), st.integers(0, 7), st.integers(0, 7),
    st.integers(0, 40),
)  # fmt: skip
def test_any_raw_fields_give_an_image_or_an_input_error(length, encoding, width, height, step):
    with contextlib.suppress(InputError):
        assert decode_raw(bytes(length), encoding, width, height, step).shape == (height, width, 3)


@pytest.mark.parametrize("form", ["", "jpg", "JPEG", "png", "rgb8; jpeg compressed bgr8"])
def test_the_bytes_say_which_codec_it_is(form):
    assert (decode_compressed(packed(PHOTO, "PNG"), form) == PHOTO).all()
    jpeg = packed(np.full_like(PHOTO, COLOUR), "JPEG") + bytes(100)  # a camera's padded buffer
    assert np.abs(decode_compressed(np.frombuffer(jpeg, "u1"), form) - np.array(COLOUR)).max() <= 2


def test_image_transports_long_format_is_followed():
    swapped = packed(PHOTO[..., ::-1], "PNG")
    assert (decode_compressed(swapped, "rgb8; png compressed rgb8") == PHOTO).all()
    mosaic = np.array([list(row) for row in rows_of("bayer_grbg8", 8, 6)], np.uint8)
    assert (
        decode_compressed(packed(mosaic, "PNG"), "bayer_grbg8; png compressed ") == COLOUR
    ).all()
    stripes = np.tile(np.uint8([40, 200]), (6, 4))
    for form, grey in (("mono8", True), ("bayer_rggb8", False)):
        rgb = decode_compressed(packed(stripes, "JPEG"), f"bayer_rggb8; jpeg compressed {form}")
        assert (rgb[..., 0] == rgb[..., 2]).all() == grey
    for form in ("16UC1; compressedDepth png", "16UC1; png compressed "):
        with pytest.raises(InputError, match="depth image"):
            decode_compressed(swapped, form)


def test_files_are_turned_upright_and_messages_are_not(tmp_path):
    exif, stored = Image.Exif(), np.zeros((16, 48, 3), np.uint8)
    exif[0x0112], stored[:, :16] = 6, 255
    (path := tmp_path / "côté.jpg").write_bytes(packed(stored, "JPEG", exif=exif))
    assert np.abs(read_image(path).astype(int) - np.rot90(stored, -1)).max() <= 2
    assert decode_compressed(path.read_bytes(), "jpeg").shape == stored.shape


def test_grey_transparent_and_16_bit_files_become_rgb(tmp_path):
    grey = PHOTO[..., :1].repeat(3, axis=2)
    cases = [(grey[..., 0], grey), (grey[..., 0].astype("u2") * 257, grey)]
    for stored, wanted in [*cases, (np.dstack([PHOTO[..., ::-1], grey[..., 0]]), PHOTO)]:
        cv2.imwrite(str(tmp_path / "a.png"), stored)
        assert (read_image(tmp_path / "a.png") == wanted).all()
    with pytest.raises(InputError, match="Cannot read the image"):
        read_image(tmp_path / "absent.png")


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_cut_image_is_refused_even_if_its_thumbnail_is_whole(kind):
    whole = packed(PHOTO, kind, exif=b"Exif\0\0" + packed(PHOTO[:8, :8], "JPEG"))
    with pytest.raises(InputError, match="truncated"):
        decode_compressed(whole[:-100])
    for length in range(0, len(whole) - 12, 7):
        with pytest.raises(InputError):
            decode_compressed(whole[:length])


@pytest.mark.parametrize("side", [10_001, 60_000])
def test_a_huge_image_is_refused_from_its_header(side):
    data = bytearray(packed(PHOTO, "PNG"))
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(InputError, match="more than 100,000,000 pixels"):
        decode_compressed(data)


@given(st.sampled_from(["JPEG", "PNG", "BMP", "TIFF"]), st.integers(0, 200), st.integers(0, 255))
def test_a_damaged_header_gives_an_image_or_an_input_error(kind, position, value):
    data = bytearray(packed(PHOTO, kind))
    data[position] = value
    with contextlib.suppress(InputError):
        assert decode_compressed(data).shape[2] == 3
