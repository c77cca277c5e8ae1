"""Recordings and labels that other people's tools wrote."""

from pathlib import Path

import pytest

from ctx_perception.formats.bags.images import camera_topics, image_frames
from ctx_perception.formats.bags.reader import Bag
from ctx_perception.formats.images import read_image
from ctx_perception.formats.labels import read_labels

pytestmark = pytest.mark.shared
DATA = Path(__file__).parents[3] / "shared" / "data"


@pytest.mark.parametrize(
    ("name", "cameras"),
    [
        ("ait_images_ros2", 1),
        ("ctu_compressed.bag", 3),
        ("ctu_raw.bag", 3),
        ("ubiquity_aruco_marker.bag", 1),
    ],
)
def test_every_image_of_a_bag_decodes(name, cameras, caplog):
    bag = Bag(DATA / "bags" / name)
    topics = camera_topics(bag)
    assert len(topics) == cameras
    for topic in topics:
        frames = [frame for frame, _ in image_frames(bag, topic, bag.messages([topic]))]
        assert len(frames) == bag.counts[topic]
        assert all(frame.load_image().shape[1::-1] == frame.size_wh for frame in frames)
    assert not caplog.text


def test_voc_boxes_lie_within_their_photos():
    labels = read_labels(DATA / "voc2012")
    assert labels.images.images
    for image in labels.images.images:
        height, width = read_image(DATA / "voc2012" / "JPEGImages" / image.file_name).shape[:2]
        boxes = labels.truths[image.id].boxes_xyxy
        assert image.size_wh == (width, height)
        assert ((boxes >= 0) & (boxes <= [width, height] * 2)).all()
