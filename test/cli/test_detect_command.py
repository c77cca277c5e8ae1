import json
from types import SimpleNamespace as Fields

import bag_builders as build
import cv2
import numpy as np
import pytest
from bag_builders import START_NS, read_back, recording, write_ros1, write_ros2
from command_line import fail, succeed
from PIL import Image
from rosbags.interfaces import QosDurability
from rosbags.rosbag2 import Reader
from tiny_detectors import SIDE, person_and_skis

from ctx_perception.formats.sources import read_frames

RED = np.full((SIDE, SIDE, 3), (255, 0, 0), np.uint8)
BLACK = np.zeros_like(RED)


@pytest.fixture
def detect(tmp_path, capsys):
    flags = (
        "--detector",
        person_and_skis(tmp_path / "tiny.onnx"),
        "--min-score",
        0.5,
        "--threads",
        1,
    )

    def detect(*arguments, to, expect=succeed):
        return expect(capsys, "detect", *arguments, "-o", tmp_path / to, *flags)

    return detect


@pytest.fixture
def photos(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for name, rgb in (("000007.png", RED), ("hall.PNG", RED), ("dark.png", BLACK)):
        Image.fromarray(rgb).save(folder / name)
    (folder / "notes.txt").touch()
    return folder


def rows(path):
    return json.loads(path.read_text())


def test_a_data_yaml_gives_the_class_numbers_of_the_folders_photos(detect, photos, tmp_path):
    (tmp_path / "other").mkdir()
    Image.fromarray(RED).save(tmp_path / "other" / "yard.png")
    (data := tmp_path / "data.yaml").write_text("train: other\nval: photos\nnames: [cone, person]")
    detect(photos, "--images", data, to="out.json")
    found = rows(tmp_path / "out.json")
    assert [(row["image_id"], row["category_id"]) for row in found] == [(7, 1), ("hall", 1)]


def test_a_folder_gets_cocos_ids_and_its_files_names(detect, photos, tmp_path):
    assert "3 frames, 2 boxes" in detect(photos, to="out.json")
    found = rows(tmp_path / "out.json")
    assert [(r["image_id"], r["image_file"], r["category_id"]) for r in found] == [
        (7, "000007.png", 1),
        ("hall", "hall.PNG", 1),
    ]
    assert found[0]["bbox"] == pytest.approx([8, 8, 16, 32], abs=0.1)
    detect(photos / "000007.png", photos / "hall.PNG", to="named.json")
    assert rows(tmp_path / "named.json") == found


def test_a_list_chooses_the_images_and_gives_the_ids(detect, photos, tmp_path):
    images = [
        {"id": 3, "file_name": "hall.PNG", "width": 9, "height": 9},
        {"id": 4, "file_name": "gone.png"},
    ]
    (listing := tmp_path / "list.json").write_text(
        json.dumps({"images": images, "categories": [{"id": 0, "name": "Person"}]})
    )
    said = detect(photos, "--images", listing, to="out.json")
    assert [(r["image_id"], r["category_id"]) for r in rows(tmp_path / "out.json")] == [(3, 0)]
    assert "1 of the 2 listed images" in said
    assert "not the size" in said


def test_boxes_of_a_rotated_jpeg_are_in_its_upright_pixels(detect, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.hstack([RED, RED])).save(tmp_path / "turned.jpg", exif=exif)
    detect(tmp_path / "turned.jpg", to="out")
    [frame] = read_frames(tmp_path / "out")
    assert frame.size_wh == (SIDE, 2 * SIDE)


def test_a_truncated_photo_is_an_error_that_leaves_the_output(detect, photos, tmp_path):
    (photos / "hall.PNG").write_bytes((photos / "hall.PNG").read_bytes()[:-20])
    (tmp_path / "out.json").write_text("earlier")
    assert "hall.PNG is truncated" in detect(photos, to="out.json", expect=fail)
    assert (tmp_path / "out.json").read_text() == "earlier"


@pytest.mark.parametrize("write", [write_ros2, write_ros1])
def test_a_bag_keeps_its_stamps_and_a_bad_image_is_skipped(detect, tmp_path, write):
    cut = build.image(7, RED)
    cut[1].data = cut[1].data[:100]
    messages = [
        ("/cam/camera_info", 1, build.camera_info(0)),
        ("/cam/image", 100, build.image(START_NS, RED, "left")),
        ("/cam/image", 200, cut),
        ("/cam/image", 300, build.image(START_NS + 5, BLACK, "left")),
        ("/cam/depth", 300, build.image(START_NS, RED, encoding="16UC1")),
    ]
    assert "truncated" in detect(write(tmp_path / "run.bag", messages), to="out")
    after = read_back(tmp_path / "out")
    assert set(after) == {"/cam/camera_info", "/cam/image", "/cam/depth", "/detections_raw"}
    assert [
        (log_ns, array.header.stamp.nanosec, array.header.frame_id, len(array.detections))
        for log_ns, array in after["/detections_raw"]
    ] == [(100, 0, "left", 1), (300, 5, "left", 0)]


@pytest.mark.parametrize(
    ("write", "msgtype"),
    [
        (write_ros2, "tf2_msgs/msg/TFMessage"),
        (write_ros1, "tf2_msgs/msg/TFMessage"),
        (write_ros1, "tf/msg/tfMessage"),
    ],
)
def test_a_bag_keeps_its_transforms(detect, tmp_path, write, msgtype):
    shift = Fields(translation=Fields(x=1.5, y=0, z=0), rotation=Fields(x=0, y=0, z=0, w=1))
    link = Fields(header=build.header(START_NS, "base"), child_frame_id="front", transform=shift)
    static = "/tf_static", 1, (msgtype, Fields(transforms=[link, link]))
    detect(write(tmp_path / "run.bag", [static, *recording(1, topic=None)]), to="out")
    [(_, message)] = read_back(tmp_path / "out")["/tf_static"]
    assert [
        (t.header.frame_id, t.child_frame_id, t.transform.translation.x) for t in message.transforms
    ] == [("base", "front", 1.5)] * 2
    if write is write_ros1:
        with Reader(tmp_path / "out") as reader:
            [qos] = reader.topics["/tf_static"].connections[0].ext.offered_qos_profiles
        assert qos.durability == QosDurability.TRANSIENT_LOCAL


def test_the_count_is_of_the_boxes_written(detect, photos, tmp_path):
    listing = {
        "images": [{"id": 1, "file_name": "hall.PNG"}],
        "categories": [{"id": 1, "name": "cone"}],
    }
    (tmp_path / "list.json").write_text(json.dumps(listing))
    said = detect(photos, "--images", tmp_path / "list.json", to="out.json")
    assert "Left out 1 boxes" in said and "1 frames, 0 boxes" in said


def test_several_cameras_are_listed(detect, tmp_path):
    messages = [*recording(topic=None), ("/rear", 1, build.compressed(1, RED, "rear"))]
    source = write_ros2(tmp_path / "run", messages)
    assert "--topic: /camera/image (5 messages), /rear" in detect(source, to="out", expect=fail)
    assert "1 frames, 1 boxes" in detect(source, "--topic", "/rear", to="out.json")


def test_a_video_becomes_a_stream_with_its_images(detect, tmp_path):
    video = cv2.VideoWriter(
        str(tmp_path / "clip.avi"), cv2.VideoWriter_fourcc(*"MJPG"), 4, (SIDE, SIDE)
    )
    for rgb in (RED, BLACK, RED):
        video.write(np.ascontiguousarray(rgb[..., ::-1]))
    video.release()
    detect(tmp_path / "clip.avi", to="out.mcap")
    frames = list(read_frames(tmp_path / "out.mcap"))
    assert [(f.stamp_ns, len(f.detections)) for f in frames] == [
        (0, 1),
        (250_000_000, 0),
        (500_000_000, 1),
    ]
    assert frames[2].load_image()[0, 0, 0] > 240
    detect(tmp_path / "clip.avi", to="out.json")
    assert [r["image_id"] for r in rows(tmp_path / "out.json")] == ["frame_000000", "frame_000002"]


@pytest.mark.parametrize("name", ["clip.mp4", "notes.txt", "photo.jpg"])
def test_a_file_of_no_use_is_named(detect, tmp_path, name):
    assert name in detect(tmp_path / name, to="out.json", expect=fail)
    (tmp_path / name).write_text("words")
    assert name in detect(tmp_path / name, to="out.json", expect=fail)
