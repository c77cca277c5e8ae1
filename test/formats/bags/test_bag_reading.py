import pickle
import shutil
import sqlite3
from types import SimpleNamespace

import bag_builders as build
import pytest
from bag_builders import PERIOD_NS, SCENE, START_NS, recording, write_ros1, write_ros2

from ctx_perception.core.errors import InputError
from ctx_perception.formats.sources import has_refined, read_frames

NUMBERED = tuple((number, score, box) for number, (_, score, box) in enumerate(SCENE))


def check(path, count=5, labels=("person", "dining table", "cup")):
    frames = list(read_frames(path))
    assert [frame.stamp_ns for frame in frames] == [START_NS + n * PERIOD_NS for n in range(count)]
    for number, frame in enumerate(frames):
        assert (frame.camera, frame.size_wh) == ("front", build.SIZE_WH)
        assert frame.detections.best_labels.tolist() == list(labels)
        assert frame.detections.best_scores.tolist() == [score for _, score, _ in SCENE]
        assert frame.detections.boxes_xyxy.tolist() == [list(box) for _, _, box in SCENE]
        assert (frame.load_image() == build.flat_rgb(number)).all()


@pytest.mark.parametrize(
    ("storage", "compression"),
    [(s, c) for s in ("sqlite3", "mcap") for c in (None, "file", "message")]
    + [("mcap", "storage")],
)
def test_ros2_bags_read_with_or_without_their_metadata(tmp_path, storage, compression, caplog):
    bag = write_ros2(tmp_path / "run", recording(image_as=build.compressed), storage, compression)
    check(bag)
    (bag / "metadata.yaml").unlink()
    check(bag)
    check(next(bag.iterdir()))
    assert not caplog.text


@pytest.mark.parametrize("compression", [None, "bz2", "lz4"])
def test_ros1_bags(tmp_path, compression):
    check(write_ros1(tmp_path / "run.bag", recording(scene=NUMBERED), compression), labels="012")


@pytest.mark.parametrize("layout", ["humble", "galactic", "foxy", "dashing"])
def test_every_layout_reads_without_definitions_even_after_an_empty_array(tmp_path, layout):
    numbered = layout == "dashing"
    empty = "/boxes", 1, build.detections(1, ())
    messages = [empty, *recording(scene=NUMBERED if numbered else SCENE)]
    bag = write_ros2(tmp_path / "run", messages, layout=layout)
    with sqlite3.connect(bag / "run.db3") as database:
        database.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version=3")
    database.close()
    first, *frames = read_frames(bag)
    assert len(first.detections) == 0
    assert [frame.detections.best_labels[2] for frame in frames] == ["2" if numbered else "cup"] * 5
    assert frames[4].detections.boxes_xyxy[2].tolist() == list(SCENE[2][2])


def test_foxy_tracking_ids_are_kept(tmp_path):
    message = "/boxes", 1, build.detections(1, SCENE[:1], track="walker")
    [frame] = read_frames(write_ros2(tmp_path / "run", [message], layout="foxy"))
    assert frame.detections.ids.tolist() == ["walker"]


def test_split_files_are_read_in_numeric_order(tmp_path):
    messages, bag = list(recording(12)), tmp_path / "run"
    bag.mkdir()
    for number in range(12):
        part = write_ros2(tmp_path / f"run_{number}", messages[2 * number : 2 * number + 2], "mcap")
        shutil.move(part / f"run_{number}.mcap", bag)
    check(bag, 12)


def test_a_folder_of_separate_recordings_is_not_one_bag(tmp_path):
    for name in ("monday", "tuesday"):
        write_ros1(tmp_path / f"{name}.bag", recording(1, scene=NUMBERED))
    with pytest.raises(InputError, match="several recordings"):
        read_frames(tmp_path)


@pytest.mark.parametrize("name", ["run #1", "50% done?", "café"])
def test_odd_folder_names(tmp_path, name, caplog):
    check(write_ros2(tmp_path / "run", recording()).rename(tmp_path / name))
    assert not caplog.text


def test_unknown_types_beside_ours_are_ignored(tmp_path, caplog):
    battery = "/battery", START_NS, ("acme_msgs/msg/Battery", SimpleNamespace(volts=24))
    check(bag := write_ros2(tmp_path / "run", [battery, *recording()]))
    database = sqlite3.connect(bag / "run.db3")  # as rosbag2 marks a type that it cannot find
    database.executescript("UPDATE message_definitions SET encoding = 'unknown' WHERE id = 1")
    database.close()
    check(bag)
    assert not caplog.text


def test_several_topics_are_listed_and_one_can_be_named(tmp_path):
    bag = write_ros2(tmp_path / "run", [*recording(2, topic="/a"), *recording(3, topic="/b")])
    with pytest.raises(InputError, match=r"--topic: /a \(2 messages\), /b \(3 messages\)"):
        read_frames(bag)
    with pytest.raises(InputError, match="no Detection2DArray topic /c"):
        read_frames(bag, topic="/c")
    assert len(list(read_frames(bag, topic="b"))) == 3


def test_a_bag_without_detections_says_what_it_has(tmp_path):
    with pytest.raises(InputError, match="/camera/image"):
        read_frames(write_ros2(tmp_path / "run", recording(topic=None)))


def test_raw_and_refined_topics_are_a_pair(tmp_path):
    raw = recording(1, topic="/robot/detections_raw")
    bag = write_ros2(tmp_path / "run", [*raw, *recording(1, scene=(), topic="/robot/detections")])
    assert has_refined(bag)
    assert [len(next(read_frames(bag, refined=r)).detections) for r in (False, True)] == [3, 0]
    assert not has_refined(write_ros2(tmp_path / "other", recording(topic="/detections")))


def test_size_comes_from_camera_info_even_if_that_is_recorded_later(tmp_path):
    info = "/camera_info", START_NS + 10**10, build.camera_info(0, (1280, 720), binning=2)
    frames = list(read_frames(write_ros2(tmp_path / "a", [*recording(image_as=None), info])))
    assert {(frame.size_wh, frame.load_image) for frame in frames} == {((640, 360), None)}
    unknown = read_frames(write_ros2(tmp_path / "b", recording(image_as=None)))
    assert {frame.size_wh for frame in unknown} == {None}


def test_images_pair_by_camera_and_stamp_even_when_they_come_late(tmp_path):
    messages = [
        ("/boxes", 10, build.detections(5, camera="left")),
        ("/boxes", 11, build.detections(5, camera="right")),
        ("/boxes", 12, build.detections(6, camera="right")),
        ("/detections/image", 13, build.image(5, build.flat_rgb(7), "left")),
        ("/depth", 14, build.image(5, build.flat_rgb(8), "left", "16UC1")),
        ("/right", 20, build.image(5, build.flat_rgb(2, (32, 16)), "right")),
        ("/left", 21, build.image(5, build.flat_rgb(1), "left")),
    ]
    left, right, unpaired = read_frames(write_ros2(tmp_path / "run", messages))
    assert (left.load_image() == build.flat_rgb(1)).all()
    assert (right.size_wh, right.load_image()[0, 0, 0]) == ((32, 16), 20)
    assert (unpaired.size_wh, unpaired.load_image) == ((32, 16), None)


def test_a_detector_that_leaves_frame_id_empty_still_gets_the_only_camera(tmp_path):
    messages = [
        ("/image", 1, build.image(5, build.flat_rgb(3))),
        ("/boxes", 2, build.detections(5, camera="")),
    ]
    [frame] = read_frames(write_ros2(tmp_path / "run", messages))
    assert (frame.camera, frame.load_image()[0, 0, 0]) == ("", 30)


def test_all_zero_stamps_give_distinct_frames_with_the_latest_image(tmp_path):
    messages = []
    for number in range(3):
        messages.append(("/image", 10 * number + 1, build.image(0, build.flat_rgb(number))))
        messages.append(("/boxes", 10 * number + 2, build.detections(0)))
    frames = list(read_frames(write_ros2(tmp_path / "run", messages)))
    assert len({frame.key for frame in frames}) == 3
    assert [frame.load_image()[0, 0, 0] for frame in frames] == [0, 10, 20]


def test_a_frame_loads_its_image_after_pickling(tmp_path):
    frames = list(read_frames(write_ros2(tmp_path / "run", recording())))
    assert (pickle.loads(pickle.dumps(frames[3])).load_image() == build.flat_rgb(3)).all()


def test_bad_frames_are_reported_and_the_rest_go_on(tmp_path, caplog):
    bad = "/boxes", START_NS, (build.DETECTIONS, b"\x00\x01\x00\x00rubbish")
    check(write_ros2(tmp_path / "run", [bad, *recording()]))
    assert "damaged" in caplog.text
    with pytest.raises(InputError, match="no usable frame"):
        list(read_frames(write_ros2(tmp_path / "worse", [bad])))


def test_bad_boxes_are_left_out_and_reported_once(tmp_path, caplog):
    scene = [("cup", 7.0, (0, 0, 1, 1)), *SCENE, ("cup", 0.5, (9, 9, 1, 1))]
    check(write_ros2(tmp_path / "run", recording(scene=scene)))
    (report,) = caplog.messages
    assert "left out 10 unusable boxes" in report and "the score 7.0" in report
