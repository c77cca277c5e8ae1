"""The context node with the bundled image model and its real backbone, on a real photo."""

from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("rclpy")
from node_tools import DESK, Context, answer_to, next_stamp
from sensor_msgs.msg import Image

from ctx_perception import Refiner
from ctx_perception.formats.detection_array import decode, encode_new
from ctx_perception.formats.images import read_image
from ctx_perception.models.catalog import bundled_names
from ctx_perception.models.model import Model
from ctx_perception.ros.camera import image_message, make_header

pytestmark = pytest.mark.shared
PHOTO = Path(__file__).parents[3] / "shared/data/coco/images/000000000139.jpg"


def test_a_frame_is_paired_with_its_own_image_or_refined_without_one(rig):
    name = next(name for name in bundled_names() if Model.load(name).info.backbone)
    rgb = read_image(PHOTO)
    height, width = rgb.shape[:2]
    refiner = Refiner(model=name, min_score=0, memory=False)
    seeing, blind = (
        refiner.refine(DESK, (width, height), image=image).detections.best_scores
        for image in (rgb, None)
    )
    assert np.abs(seeing - blind).max() > 0.01

    node = Context(rig, min_score=0, memory=False, image_width=width, image_height=height)
    assert node.set("model", name).successful and node.set("image_wait", 10).successful
    images = node.publisher(Image, "image")

    def check(answer, wanted):
        np.testing.assert_allclose(decode(answer).detections.best_scores, wanted, atol=1e-5)

    # The camera is some frames ahead of the detector.
    stamps = [next_stamp() for _ in range(3)]
    for stamp, pixels in zip(stamps, (0 * rgb, rgb, 0 * rgb), strict=True):
        images.publish(image_message(pixels, make_header(stamp, "camera")))
    check(node.send(DESK, stamps[1]), seeing)

    # The image comes second, but in time.
    node.input.publish(encode_new(DESK, stamp := next_stamp(), "camera"))
    rig.idle(0.2)
    images.publish(image_message(rgb, make_header(stamp, "camera")))
    check(answer_to(rig, node.answers, stamp), seeing)

    damaged = image_message(rgb, make_header(stamp := next_stamp(), "camera"))
    damaged.encoding = "rgb9"
    images.publish(damaged)
    check(node.send(DESK, stamp), blind)
    node.says("rgb9")

    assert node.set("image_wait", 0.05).successful
    check(node.send(DESK), blind)
    node.says("No image with its stamp")

    assert node.set("model", "generic").successful
    rig.wait(lambda: not images.get_subscription_count(), "the node to let go of the images")
