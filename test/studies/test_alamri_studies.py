"""The first paper's studies, on scenes whose right answer is known."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from command_line import fail, run, succeed
from scoring_scenes import as_coco, boxes, riders, square, truth, write_coco

from ctx_perception import Refiner
from ctx_perception.core.frames import Frame, LabelledSet
from ctx_perception.core.relations import RELATIONS
from ctx_perception.studies import relations
from ctx_perception.studies.counting import count
from ctx_perception.studies.paper_model import encode

NAMES = ("person", "horse")


def labelled(detections, truths, classes=NAMES):
    return LabelledSet(classes, [Frame(*item) for item in enumerate(detections)], truths)


@pytest.fixture
def files(tmp_path):
    train, train_labels = write_coco(tmp_path, "train", *as_coco(*riders(0), NAMES))
    test, labels = write_coco(tmp_path, "test", *as_coco(*riders(1, 40), NAMES[::-1]))
    return test, "--labels", labels, "--train", train, "--train-labels", train_labels


def study(capsys, name, *arguments):
    finished = run(capsys, "analyze", name, *arguments, "--json")
    assert finished.status == 0, finished.err
    return json.loads(finished.out)


def test_a_box_is_encoded_by_its_relations_to_the_other_boxes():
    frame = boxes(
        (square(0), "person", 0.8), (square(0, 60), "horse", 0.9), (square(300), "cat", 0.7)
    )
    data = labelled([frame], [truth((square(0), "person"))], (*NAMES, "cat"))
    examples = encode(data, NAMES)
    relation, other = np.nonzero(examples.bits[1].reshape(len(RELATIONS), len(NAMES)))
    assert examples.right.tolist() == [False, True, False]
    assert set(other) == {NAMES.index("horse")}
    assert {RELATIONS[index] for index in relation} == {
        "co_occurs", "no_overlap", "equal", "above", "centre_above", "near",
    }  # fmt: skip


def test_removing_a_right_box_flatters_only_the_papers_way_of_counting():
    people = [(square(x), "person") for x in (0, 100)]
    raw = boxes((*people[0], 0.9), (square(300), "person", 0.8), (*people[1], 0.7))
    kept = np.array([True, True, False])
    removal = SimpleNamespace(
        raw=raw, detections=raw[kept], labels=raw.best_labels, scores=raw.best_scores, kept=kept
    )
    data = labelled([raw], [truth(*people)])
    before, after = count(data), count(data, [removal])
    assert (before.paper["AUC"], after.paper["AUC"]) == (50, 100)
    assert (before.standard["AUC"], after.standard["AUC"]) == (50, 50)
    assert (before.paper["mAP50"], after.paper["mAP50"]) == pytest.approx((250 / 3, 100))
    assert after.standard["AP50"] < before.standard["AP50"]


def test_paper_learns_the_rule_and_writes_a_model_that_the_refiner_runs(capsys, files, tmp_path):
    model, report = tmp_path / "paper.onnx", tmp_path / "paper.html"
    result = study(capsys, "paper", *files, "--threshold", 0.7, "-o", model, "--report", report)
    methods = result["thresholds"]["0.7"]
    assert methods["detector"]["standard"]["AUC"] < 70
    assert methods["rescoring"]["standard"]["AUC"] == 100
    assert (methods["relabelling"]["boxes"], methods["relabelling"]["paper"]["F1"]) == (60, 100)
    assert "AUC by class at 0.7" in report.read_text()

    refiner = Refiner(model=str(model), protected_classes=())
    above, below = (refiner.refine(frame).detections for frame in riders(2, 2)[0])
    assert (above.best_labels.tolist(), below.best_labels.tolist()) == (
        ["horse", "person"],
        ["horse"],
    )


def test_relations_finds_the_family_that_holds_the_rule(capsys, files, tmp_path, monkeypatch):
    assert len(set(map(frozenset, relations.COMBINATIONS))) == 25
    monkeypatch.setattr(
        relations, "COMBINATIONS", [("scale",), ("boundary",), ("overlap", "central")]
    )
    result = study(capsys, "relations", *files, "--seeds", 2, "--report", tmp_path / "r.html")
    scale, boundary, both = result["models"]
    assert [model["inputs"] for model in result["models"]] == [7, 9, 13]
    assert scale["AUC"] < 70
    assert (boundary["by seed"], boundary["deviation"], both["AUC"]) == ([100, 100], 0, 100)


def test_iterations_start_from_the_detector(capsys, files, tmp_path):
    rows = study(capsys, "iterations", *files, "--up-to", 2, "--report", tmp_path / "i.html")[
        "rows"
    ]
    assert [row["iterations"] for row in rows] == [0, 1, 2]
    assert rows[0]["paper"] == rows[0]["ours"]
    assert rows[0]["paper"]["AUC"] < rows[1]["paper"]["AUC"] == 100


def test_testing_on_the_training_images_is_pointed_out(capsys, files):
    test, _, labels, *_ = files
    same = test, "--labels", labels, "--train", test, "--train-labels", labels
    assert "40 test images are also trained on" in succeed(
        capsys, "analyze", "iterations", *same, "--up-to", 1
    )


def test_a_threshold_that_leaves_no_boxes_is_refused(capsys, files):
    assert "Lower --threshold" in fail(capsys, "analyze", "paper", *files, "--threshold", 0.99)


def test_a_label_file_names_the_class_numbers(capsys, tmp_path):
    labels, rows = as_coco(*riders(1, 40), NAMES)
    arguments = write_coco(tmp_path, "a", labels, rows)
    shifted = [row | {"category_id": row["category_id"] - 1} for row in rows]
    numbered = write_coco(tmp_path, "b", labels, shifted)[0]
    (names := tmp_path / "names.txt").write_text("\n".join(NAMES))
    for name, *flags in (
        ("out-of-context", "--labels", arguments[1], "--train-labels", arguments[1]),
        ("cooccurrence", "--images", arguments[1]),
    ):
        expected = study(capsys, name, arguments[0], *flags)
        assert study(capsys, name, numbered, *flags, "--label-file", names) == expected
