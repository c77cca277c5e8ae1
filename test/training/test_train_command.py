"""A warehouse whose rule is known: a crate is real only where there is a pallet."""

import json

import numpy as np
import pytest
from command_line import fail, run, succeed
from refining_scenes import SIZE, scene

from ctx_perception import Refiner
from ctx_perception.core.frames import Frame, GroundTruth, LabelledSet
from ctx_perception.models.info import ModelInfo
from ctx_perception.models.model import Model
from ctx_perception.models.opinion_weights import OpinionWeights
from ctx_perception.refiner import refiner as refiner_module
from ctx_perception.training import trainer

NAMES = {1: "pallet", 2: "crate", 3: "forklift", 4: "person"}


def warehouse(folder, images=150, perfect=False):
    rng = np.random.default_rng(0)
    rows, annotations = [], []
    for image in range(images):
        company = 1 if image % 2 else 3
        for category, left, real in [(company, 20, True), (2, 300, company == 1)]:
            box = [left + rng.uniform(0, 100), rng.uniform(0, 200), 120, 100]
            row = {"image_id": image, "category_id": category, "bbox": box}
            told = category != 2 or perfect
            rows.append(row | {"score": rng.uniform(0, 0.2) + (0.1 + 0.65 * real if told else 0.4)})
            if real:
                annotations.append(row | {"id": len(annotations) + 1})
    labels = {
        "images": [
            {"id": i, "file_name": f"{i}.jpg", "width": 640, "height": 480} for i in range(images)
        ],
        "annotations": annotations,
        "categories": [{"id": number, "name": name} for number, name in NAMES.items()],
    }
    (folder / "raw.json").write_text(json.dumps(rows))
    (folder / "labels.json").write_text(json.dumps(labels))
    return "train", folder / "raw.json", "--labels", folder / "labels.json", "-o", folder / "m.onnx"


def crate_beside(model, company):
    boxes = ([50, 50, 170, 150], company, 0.85), ([350, 80, 470, 180], "crate", 0.5)
    return Refiner(model=str(model), min_score=0).refine(scene(*boxes), SIZE).scores[1]


def test_it_learns_a_rule_about_classes_it_never_heard_of_and_repeats_itself(tmp_path, capsys):
    command, model = warehouse(tmp_path), tmp_path / "m.onnx"
    result = json.loads(run(capsys, *command, "--json").out)
    raw, refined = result["results"]
    assert result["helps"] and refined["AP"] > raw["AP"] + 10
    assert crate_beside(model, "pallet") > 0.8 > 0.2 > crate_beside(model, "forklift")
    info = Model.load(str(model)).info
    assert info.classes == tuple(NAMES.values()) and info.held_out["raw"]["AP"] == raw["AP"]

    first = model.read_bytes()
    assert "refined" in run(capsys, *command).out
    assert model.read_bytes() == first


@pytest.mark.parametrize("data", [{"perfect": True, "images": 30}, {"images": 2}])
def test_a_fit_that_does_not_beat_raw_says_so_and_does_no_harm(tmp_path, capsys, data):
    assert "does not beat raw" in succeed(capsys, *warehouse(tmp_path, **data))
    assert crate_beside(tmp_path / "m.onnx", "forklift") == pytest.approx(0.5, abs=1e-4)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"image_id": 9999}, "share no image"),
        ({"category_id": 77}, "class"),
        ({"bbox": [0.1, 0.1, 0.2, 0.2]}, "in pixels"),
    ],
)
def test_files_that_do_not_belong_together(tmp_path, capsys, change, cause):
    command = warehouse(tmp_path, 30)
    rows = json.loads((tmp_path / "raw.json").read_text())
    (tmp_path / "raw.json").write_text(json.dumps([row | change for row in rows]))
    (tmp_path / "m.onnx").write_text("old")
    assert cause in fail(capsys, *command)
    assert (tmp_path / "m.onnx").read_text() == "old"


class Colours:
    """A backbone whose features are the image's own pixels."""

    def __init__(self, name):
        pass

    def features(self, rgb):
        grid = rgb.astype(np.float32) + 1
        return grid, grid.mean(axis=(0, 1))


def test_image_context_is_learnt_and_a_missing_image_is_survived(monkeypatch):
    for module in (trainer, refiner_module):
        monkeypatch.setattr(module, "Backbone", Colours)
    rng = np.random.default_rng(0)
    red, green = (np.full((6, 8, 3), colour, np.uint8) for colour in ([200, 0, 0], [0, 200, 0]))
    box = [100, 100, 300, 300]
    frames = [
        Frame(
            i,
            scene((box, "crate", rng.uniform(0.4, 0.6))),
            SIZE,
            load_image=(red, green)[i % 2].copy,
        )
        for i in range(120)
    ]
    truths = [GroundTruth.plain([box] * (1 - i % 2), ["crate"] * (1 - i % 2)) for i in range(120)]
    about = ModelInfo(("crate",), backbone="colours")
    trained = trainer.train(LabelledSet(("crate",), frames, truths), about)

    refiner = Refiner(loaded=Model(trained.content, "crates"), min_score=0)
    crate = scene((box, "crate", 0.5))
    real, unseen, false = (
        refiner.refine(crate, SIZE, image=i).scores[0] for i in (red, None, green)
    )
    assert refiner.needs_image and real > 0.8 > unseen > 0.2 > false


def test_protected_classes_reach_the_node_through_the_model(tmp_path, capsys):
    succeed(capsys, *warehouse(tmp_path, images=60), "--protected-classes", "crate")
    refiner = Refiner(model=str(tmp_path / "m.onnx"))
    boxes = ([50, 50, 170, 150], "forklift", 0.85), ([350, 80, 470, 180], "crate", 0.7)
    assert refiner.protected_classes == ("crate",) and refiner.refine(scene(*boxes), SIZE).kept[1]


def test_a_pair_is_fitted_to_a_second_detector_that_is_always_wrong(tmp_path, capsys):
    command = warehouse(tmp_path, images=60)
    rows = json.loads((tmp_path / "raw.json").read_text())
    false = [
        row | {"score": 0.9} for row in rows if row["category_id"] == 2 and row["image_id"] % 2 == 0
    ]
    faint = [row | {"score": 0.01} for row in rows if row["category_id"] != 2]
    (tmp_path / "second.json").write_text(json.dumps(false + faint))
    succeed(capsys, *command, "--second-opinion", tmp_path / "second.json")
    weights = Model.load(str(tmp_path / "m.onnx")).info.opinion_weights
    assert weights.own > 0 > OpinionWeights().own  # the first detector now counts for more
    assert weights.support < OpinionWeights().support
