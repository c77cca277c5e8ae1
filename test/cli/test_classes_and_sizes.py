"""Numbers must mean the right class, and boxes the right image size, in every command."""

import json

import pytest
from bag_builders import SCENE, recording, write_ros2
from command_line import fail, run, succeed

from ctx_perception import Detections, Refiner
from ctx_perception.formats.sources import read_frames
from ctx_perception.jobs.refine import refine_file

NAMES = ("person", "cup", "chair", "dog")


def write(folder, detected_id, names=NAMES):
    """Labels with the ids 1 and up, and a perfect box for each object under `detected_id(id)`."""
    objects = [
        {"image_id": image, "category_id": key, "bbox": [70 * key, 5 * image, 50, 60]}
        for image in range(6)
        for key in range(1, len(names) + 1)
    ]
    labels = {
        "images": [{"id": image, "width": 400, "height": 300} for image in range(6)],
        "categories": [{"id": key, "name": name} for key, name in enumerate(("things", *names))],
        "annotations": objects,
    }
    rows = [o | {"category_id": detected_id(o["category_id"]), "score": 0.8} for o in objects]
    for name, content in (("raw.json", rows), ("labels.json", labels)):
        (folder / name).write_text(json.dumps(content))
    return folder / "raw.json", folder / "labels.json"


def figures(capsys, *arguments):
    finished = run(capsys, "evaluate", *arguments, "--json")
    assert finished.status == 0, finished.err
    return json.loads(finished.out)["results"]


@pytest.mark.parametrize("command", ["evaluate", "train", "relations", "out-of-context"])
def test_ids_that_are_off_by_one_stop_every_command(tmp_path, capsys, command):
    raw, labels = write(tmp_path, lambda key: key - 1)
    start = {
        "evaluate": ["evaluate"],
        "train": ["train", "-o", tmp_path / "model.onnx"],
        "relations": ["analyze", command, "--train", raw, "--train-labels", labels],
        "out-of-context": ["analyze", command, "--train-labels", labels],
    }[command]
    said = fail(capsys, *start, raw, "--labels", labels)
    assert "'cup' is found as 'person'" in said and "ids are 1 lower" in said


def test_a_numbering_that_agrees_only_at_its_start_is_noticed(tmp_path, capsys):
    raw, labels = write(tmp_path, lambda key: key + (key > 1))
    assert "ids are 1 higher" in fail(capsys, "evaluate", raw, "--labels", labels)


def test_a_detector_that_confuses_or_lacks_some_classes_is_scored(tmp_path, capsys):
    for detected_id, ap in (({4: 3}, 63), ({2: "vase", 3: "bench", 4: "cat"}, 25)):
        raw, labels = write(tmp_path, lambda key, ids=detected_id: ids.get(key, key))
        assert figures(capsys, raw, "--labels", labels)[0]["AP"] == pytest.approx(ap, abs=13)


@pytest.mark.parametrize("numbering", ["coco_index", "label_file"])
def test_a_result_files_own_numbering_is_used_and_kept(tmp_path, capsys, numbering):
    named, _ = write(tmp_path, lambda key: key)
    listed = "--images", tmp_path / "labels.json", "--min-score", 0
    succeed(capsys, "refine", named, *listed, "-o", tmp_path / "expected.json")
    numbers = {1: 0, 2: 41, 3: 56, 4: 16}
    raw, labels = write(tmp_path, numbers.get)
    (names := tmp_path / "names.txt").write_text("0  person\n16  dog\n41  cup\n56  chair\n")
    flags = ["--class-ids", numbering] if numbering == "coco_index" else ["--label-file", names]
    succeed(capsys, "refine", raw, *listed, *flags, "-o", (refined := tmp_path / "out.json"))
    expected = json.loads((tmp_path / "expected.json").read_text())
    assert json.loads(refined.read_text()) == [
        row | {"category_id": numbers[row["category_id"]]} for row in expected
    ]
    assert [r["AP"] for r in figures(capsys, raw, refined, "--labels", labels, *flags)] == [100] * 2


def test_the_given_size_outranks_the_lists(tmp_path, capsys):
    raw, labels = write(tmp_path, lambda key: key)

    def refined(*flags):
        succeed(capsys, "refine", raw, "--images", labels, "-o", tmp_path / "out.json", *flags)
        return (tmp_path / "out.json").read_text()

    listed, given = refined(), refined("--image-width", 900, "--image-height", 300)
    labels.write_text(labels.read_text().replace('"width": 400', '"width": 900'))
    assert refined() == given != listed


def test_the_given_size_outranks_the_cameras(tmp_path, capsys):
    source, size = write_ros2(tmp_path / "run", recording(1)), (640, 640)
    flags = "--image-width", size[0], "--image-height", size[1]
    labels, scores, boxes = zip(*SCENE, strict=True)
    expected = Refiner(min_score=0).refine(Detections(boxes, labels, scores), size).scores
    succeed(capsys, "refine", source, "-o", tmp_path / "given", "--min-score", 0, *flags)
    result = refine_file(source, tmp_path / "own", min_score=0)
    assert (result.frames, result.boxes, result.kept) == (1, 3, 3)
    [given], [own] = (read_frames(tmp_path / name, refined=True) for name in ("given", "own"))
    assert given.detections.best_scores == pytest.approx(expected, abs=1e-6)
    assert own.detections.best_scores != pytest.approx(expected, abs=1e-3)

    between = "--min-score", (expected[2] + own.detections.best_scores[2]) / 2
    kept = [
        figures(capsys, source, *between, *more)[1]["changes by class"]["cup"]
        for more in ((), flags)
    ]
    assert kept[0] != kept[1]
    assert "or neither" in fail(capsys, "evaluate", source, *flags[:2])
