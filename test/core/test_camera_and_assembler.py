"""CameraInfo, and when the assembler gives out a frame. test/ros/test_assembly.py has pairings."""

import bag_builders as build
import numpy as np
import pytest

from ctx_perception.core.assembly import Assembler, ImageBuffer, StampedImage
from ctx_perception.core.camera import Camera, Intrinsics
from ctx_perception.core.detections import Detections


def camera(focal=500.0):
    _, info = build.camera_info(0, (1280, 720), "a", binning=2)
    info.k = [focal, 0, 640, 0, 400, 360, 0, 0, 1]
    vars(info.roi).update(x_offset=100, y_offset=60, width=800, height=600)
    return Camera.from_info(info)


def image(stamp_ns):
    return StampedImage(stamp_ns, "a", (8, 6), lambda: np.zeros((6, 8, 3), np.uint8), 100)


def test_a_frame_has_intrinsics_after_cropping_and_binning_and_the_users_size():
    assembler = Assembler(ImageBuffer(4), size_wh=(64, 64))
    assembler.add_camera(camera())
    assembler.images.add(image(1))
    assembler.add("boxes", 1, "a", 0)
    frame = assembler.pop(0).frame(0, Detections.empty())
    assert frame.intrinsics == Intrinsics(250, 200, 270, 150, (400, 300))
    assert frame.size_wh == (64, 64)


@pytest.mark.parametrize("focal", [0.0, -1.0, np.nan, np.inf])
def test_an_uncalibrated_camera_still_has_a_size(focal):
    assert camera(focal) == Camera("a", (400, 300), None)


def test_a_frame_waits_until_its_image_comes_or_is_known_to_be_lost():
    assembler = Assembler(ImageBuffer(4), wait_ns=100)
    for stamp in (1, 2, 3):
        assembler.add(stamp, stamp, "a", arrived_ns=stamp)
    assert assembler.pop(50) is None and assembler.due_ns == 101
    assembler.images.add(image(2))
    assert [assembler.pop(50).image is None for _ in range(2)] == [True, False]
    assert assembler.pop(102) is None and assembler.pop(103).message == 3


def test_images_are_bounded_by_count_and_bytes_and_freed_once_passed():
    for buffer, kept in ((ImageBuffer(5), 5), (ImageBuffer(5, 250), 2), (ImageBuffer(5, 1), 1)):
        for stamp in range(1, 21):
            buffer.add(image(stamp))
        assert [stamp for stamp in range(21) if buffer.get("a", stamp)] == [*range(21 - kept, 21)]
    assembler = Assembler(ImageBuffer(64))
    for stamp in range(1, 21):
        assembler.images.add(image(stamp))
    for stamp in (20, 19, 1):
        assembler.add(stamp, stamp, "a", 0)
    assert [bool(assembler.pop(0).image) for _ in range(3)] == [True, True, False]
