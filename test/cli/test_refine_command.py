import gzip
import json
import shutil
import signal
import subprocess
import time
from types import SimpleNamespace

import bag_builders as build
import pytest
from bag_builders import SCENE, START_NS, read_back, recording, write_ros1, write_ros2
from command_line import PROGRAM, fail, succeed

from ctx_perception import Detections, Refiner
from ctx_perception.formats.sources import read_frames

ROWS = [
    {"image_id": 1, "category_id": 1, "bbox": [0.1, 4, 18.2, 40], "score": 0.9, "note": "mine"},
    {"image_id": 2, "category_id": 47, "bbox": [5, 5, 0, 0], "score": 0.01, "alternatives": []},
    {
        "image_id": 1,
        "category_id": 86,
        "bbox": [30, 20, 6, 8],
        "score": 0.1,
        "alternatives": [[47, 0.5]],
    },
    {"image_id": 1, "category_id": 500, "bbox": [1, 1, 5, 5], "score": 0.0123456789},
]


@pytest.fixture
def results(tmp_path):
    (tmp_path / "raw.json").write_text(json.dumps(ROWS))
    return tmp_path / "raw.json"


def scores(path, **options):
    return [frame.detections.best_scores.tolist() for frame in read_frames(path, **options)]


def test_rows_keep_their_order_and_fields_and_get_the_refiners_scores(results, tmp_path, capsys):
    succeed(capsys, "refine", results, "-o", tmp_path / "out.json.gz", "--min-score", 0)
    rows = json.loads(gzip.decompress((tmp_path / "out.json.gz").read_bytes()))
    boxes = [[0.1, 4, 18.3, 44], [30, 20, 36, 28], [1, 1, 6, 6]]
    raw = Detections(boxes, [["person"], ["vase", "cup"], ["?"]], [[0.9], [0.1, 0.5], [0.01]])
    expected = Refiner(min_score=0).refine(raw).scores
    assert [row["bbox"] for row in rows] == [row["bbox"] for row in ROWS]
    assert rows[0] == ROWS[0] | {"score": pytest.approx(expected[0], abs=1e-6)}
    assert (rows[2]["category_id"], rows[2]["alternatives"][0][0]) == (47, 86)
    assert rows[2]["score"] == pytest.approx(expected[1], abs=1e-6) != 0.5
    assert rows[3] == ROWS[3]


def test_background_is_removed_but_an_unknown_category_stays(results, tmp_path, capsys):
    succeed(capsys, "refine", results, "-o", tmp_path / "out.json", "--min-score", 1)
    assert json.loads((tmp_path / "out.json").read_text()) == [ROWS[3]]


def test_an_unknown_image_size_is_mentioned_once(results, tmp_path, capsys):
    said = succeed(capsys, "refine", results, "-o", tmp_path / "out.json")
    assert said.count("size is unknown") == 1


def test_no_iterations_changes_nothing(results, tmp_path, capsys):
    succeed(capsys, "refine", results, "-o", tmp_path / "out.json", "--iterations", 0)
    assert json.loads((tmp_path / "out.json").read_text()) == ROWS


def test_no_rows_give_no_rows(results, tmp_path, capsys):
    results.write_text("[]")
    succeed(capsys, "refine", results, "-o", tmp_path / "out.json")
    assert json.loads((tmp_path / "out.json").read_text()) == []


@pytest.mark.parametrize(
    ("rows", "flags", "cause"),
    [
        ([row | {"score": 90} for row in ROWS], [], "4 of 4 rows are unusable"),
        (ROWS, ["--iterations", -1], "iterations must be between"),
        (ROWS, ["--model", "nonesuch"], "nonesuch"),
        (ROWS, ["--images", "absent.json"], "absent.json"),
    ],
)
def test_an_error_is_one_line_and_leaves_the_output(results, tmp_path, capsys, rows, flags, cause):
    results.write_text(json.dumps(rows))
    (output := tmp_path / "out.json").write_text("earlier")
    assert cause in fail(capsys, "refine", results, "-o", output, *flags)
    assert (output.read_text(), len(list(tmp_path.iterdir()))) == ("earlier", 2)


def test_a_stream_gets_the_same_scores_as_a_file_and_as_a_bag(tmp_path, capsys):
    images = [{"id": n, "width": 64, "height": 48, "video_id": 1, "frame_id": n} for n in range(6)]
    (listing := tmp_path / "list.json").write_text(
        json.dumps({"images": images, "videos": [{"id": 1, "fps": 10}]})
    )
    rows = [ROWS[0] | {"image_id": n, "score": 0.9 - 0.5 * (n % 2)} for n in (5, 0, 1, 2, 4)]
    (raw := tmp_path / "raw.json").write_text(json.dumps(rows))
    for name in ("out.json", "bag"):
        succeed(capsys, "refine", raw, "--images", listing, "-o", tmp_path / name, "--min-score", 0)
    succeed(capsys, "refine", tmp_path / "bag", "-o", tmp_path / "again", "--min-score", 0)
    expected = [
        pytest.approx(frame, abs=1e-5) for frame in scores(tmp_path / "out.json", images=listing)
    ]
    assert scores(tmp_path / "bag", refined=True) == expected
    assert scores(tmp_path / "again", refined=True) == expected


@pytest.mark.parametrize("name", ["out", "out.mcap", "out.db3", "50% #1?/out #2"])
def test_a_refined_bag_keeps_its_input_with_stamps_and_poses(tmp_path, capsys, name):
    battery = "/battery", START_NS, ("acme_msgs/msg/Battery", SimpleNamespace(volts=24))
    source = write_ros2(tmp_path / "run", [battery, *recording(topic="/yolo/boxes")], "mcap")
    succeed(capsys, "refine", source, "-o", tmp_path / name, "--min-score", 0)
    shown = (tmp_path / name).rename(tmp_path / f"shown{(tmp_path / name).suffix}")
    if shown.is_dir() and "#" in name:  # rosbags alone cannot open such a name
        assert len(scores(shown, refined=True)) == 5
        return
    before, after = read_back(source), read_back(shown)
    assert set(after) == {"/battery", "/camera/image", "/yolo/detections_raw", "/yolo/detections"}
    assert after["/battery"][0][1].volts == 24
    assert repr(after["/yolo/detections_raw"]) == repr(before["/yolo/boxes"])
    for (old_ns, old), (new_ns, new) in zip(
        before["/yolo/boxes"], after["/yolo/detections"], strict=True
    ):
        assert (new_ns, repr(new.header)) == (old_ns, repr(old.header))
        assert [repr(box.bbox) for box in new.detections] == [
            repr(box.bbox) for box in old.detections
        ]
        assert new.detections[2].results[0].pose.pose.position.z == 2.5
        assert new.detections[2].results[0].hypothesis.score != SCENE[2][1]


def test_a_ros1_bag_becomes_a_ros2_bag(tmp_path, capsys):
    messages = [
        ("/battery", 1, ("acme_msgs/msg/Battery", SimpleNamespace(volts=24))),
        ("/camera/camera_info", 2, build.camera_info(2)),
        *recording(scene=[(16, 0.6, (1, 2, 30, 40))]),
    ]
    source, flags = (
        write_ros1(tmp_path / "run.bag", messages),
        ("--class-ids", "coco_index", "--min-score", 0),
    )
    assert "/battery" in succeed(capsys, "refine", source, "-o", tmp_path / "out", *flags)
    after = read_back(tmp_path / "out")
    assert after["/camera/camera_info"][0][1].width == after["/camera/image"][4][1].width == 64
    result = after["/detections"][0][1].detections[0].results[0]
    assert (result.hypothesis.class_id, result.pose.pose.position.z) == ("16", 2.5)
    succeed(capsys, "refine", source, "-o", tmp_path / "out.json", *flags)
    assert json.loads((tmp_path / "out.json").read_text())[0]["category_id"] == 18  # a dog


def test_an_ambiguous_class_number_is_not_written_as_a_coco_id(tmp_path, capsys):
    source = write_ros2(tmp_path / "run", recording(3, scene=[("16", 0.6, (1, 2, 30, 40))]))
    said = succeed(capsys, "refine", source, "-o", tmp_path / "out.json")
    assert said.count("warning") == 1
    assert json.loads((tmp_path / "out.json").read_text())[0]["category_id"] == "class 16"


def test_our_own_bag_is_replaced_but_never_a_recording(tmp_path, capsys):
    source, other = (write_ros2(tmp_path / name, recording()) for name in ("run", "other"))
    succeed(capsys, "refine", source, "-o", tmp_path / "out")
    succeed(capsys, "refine", source, "-o", tmp_path / "out", "--min-score", 1)
    assert scores(tmp_path / "out", refined=True) == [[]] * 5
    assert "not empty" in fail(capsys, "refine", source, "-o", other)
    assert "would replace the input" in fail(capsys, "refine", source, "-o", source)
    assert "inside the input" in fail(capsys, "refine", source, "-o", source / "refined.mcap")
    assert set(read_back(other)) == {"/boxes", "/camera/image"}


@pytest.mark.parametrize("storage", ["sqlite3", "mcap"])
def test_a_single_file_replaces_only_our_own_and_joins_no_bag(tmp_path, capsys, storage):
    source, other = (write_ros2(tmp_path / name, recording(), storage) for name in ("run", "other"))
    [own_file], [other_file] = source.glob("run*"), other.glob("other*")
    loose = shutil.copy(other_file, tmp_path)
    assert "inside the bag" in fail(capsys, "refine", source, "-o", other_file)
    assert "inside the bag" in fail(capsys, "refine", own_file, "-o", source / "refined.db3")
    assert "is a recording" in fail(capsys, "refine", source, "-o", loose)
    assert set(read_back(loose)) == set(read_back(other)) == {"/boxes", "/camera/image"}
    for _ in range(2):
        succeed(capsys, "refine", source, "-o", tmp_path / f"ours{own_file.suffix}")


def test_results_do_not_replace_labels(results, tmp_path, capsys):
    (labels := tmp_path / "labels.json").write_text(' {"images": []}')
    assert "holds labels" in fail(capsys, "refine", results, "-o", labels)


@pytest.mark.parametrize(
    "fault",
    [{"score": 2}, {"score": None}, {"bbox": [float("nan"), 1, 2, 3]}, {"bbox": [1, 1, -5, 5]}],
)
def test_an_unusable_row_costs_only_itself(results, tmp_path, capsys, fault):
    flags = "-o", tmp_path / "out.json", "--min-score", 0
    succeed(capsys, "refine", results, *flags)
    expected = (tmp_path / "out.json").read_text()
    results.write_text(json.dumps([ROWS[0] | fault | {"note": 'a "NaN"'}, *ROWS]))
    assert "left out 1 unusable of 5 rows, such as row 1" in succeed(
        capsys, "refine", results, *flags
    )
    assert (tmp_path / "out.json").read_text() == expected


def test_the_track_id_0_survives(tmp_path, capsys):
    images = [{"id": n, "video_id": 1, "frame_id": n} for n in range(3)]
    listing = {"images": images, "videos": [{"id": 1, "fps": 10}]}
    (tmp_path / "list.json").write_text(json.dumps(listing))
    rows = [ROWS[0] | {"image_id": n, "track_id": 0} for n in range(3)]
    (raw := tmp_path / "raw.json").write_text(json.dumps(rows))
    for name in ("out.json", "bag"):
        succeed(capsys, "refine", raw, "--images", tmp_path / "list.json", "-o", tmp_path / name)
        found = read_frames(tmp_path / name, refined=True)
        assert [frame.detections.ids.tolist() for frame in found] == [["0"]] * 3


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_stopping_it_leaves_nothing_half_written(tmp_path, stop):
    msgtype, fields = build.detections(START_NS)
    data = bytes(build.store().serialize_cdr(fields, msgtype))
    source = write_ros2(tmp_path / "run", (("/boxes", n, (msgtype, data)) for n in range(10_000)))
    command = [*PROGRAM, "refine", source, "-o", tmp_path / "out", "--iterations", "20"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=_default_sigint
    ) as process:
        while process.poll() is None and not list(tmp_path.glob(".partial-*/*/*/*/*.db3")):
            time.sleep(0.02)
        time.sleep(0.1)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate(timeout=30)[1]
    assert process.returncode in (130, -signal.SIGINT)  # a shell shows both as 130
    assert list(tmp_path.iterdir()) == [source]


def _default_sigint():
    """A test run in the background inherits an ignored SIGINT."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
