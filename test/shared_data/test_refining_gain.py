"""The bundled models' figures on `dev`, by the independent scorer. They must not fall."""

import gzip
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from command_line import succeed

from benchmarks.second_opinion import pair_figures
from ctx_perception import Detections, Refiner
from ctx_perception.evaluation.matching import match
from ctx_perception.evaluation.metrics import mean_ap
from ctx_perception.evaluation.ranking import Ranking
from ctx_perception.formats.sources import read_labelled

pytestmark = pytest.mark.shared
SHARED = Path(__file__).parents[3] / "shared"
COCO = SHARED / "data" / "coco"


def dev(folder, detector):
    return folder / "detections" / f"{detector}.dev.json.gz"


def scored(capsys, tmp_path, folder, raw, model):
    labels, out = folder / "dev.json.gz", tmp_path / "refined.json"
    succeed(
        capsys, "refine", raw, "-o", out, "--images", labels, "--model", model, "--min-score", 0
    )
    command = [sys.executable, SHARED / "tools" / "score.py", labels, raw, out, "--json"]
    return json.loads(subprocess.check_output(command))


def refined(data, **settings):
    refiner = Refiner(**settings)
    return match([refiner.refine_frame(frame).detections for frame in data.frames], data.truths)


def test_detr_gains_and_is_calibrated(capsys, tmp_path):
    raw, ours = scored(capsys, tmp_path, COCO, dev(COCO, "detr_resnet50"), "detr_resnet50")
    assert ours["AP"] - raw["AP"] >= 0.8
    assert ours["false positives"] <= 0.8 * raw["false positives"]
    assert ours["ECE"] <= 1.5


@pytest.mark.parametrize(("threshold", "f1_gain"), [(0.05, 1.55), (0.25, 0.55)])
def test_generic_helps_a_detector_that_it_never_saw(capsys, tmp_path, threshold, f1_gain):
    rows = json.loads(gzip.decompress(dev(COCO, "yolo11n").read_bytes()))
    cut = tmp_path / "cut.json"
    cut.write_text(json.dumps([r | {"alternatives": []} for r in rows if r["score"] >= threshold]))
    raw, ours = scored(capsys, tmp_path, COCO, cut, "generic")
    assert ours["AP"] >= raw["AP"] and ours["best F1"] >= raw["best F1"] + f1_gain


@pytest.mark.parametrize(
    ("detector", "model"), [("detr_resnet50", "detr_resnet50"), ("yolo11n", "generic")]
)
def test_default_removal_keeps_raws_best_recall_with_fewer_false_positives(detector, model):
    data = read_labelled(dev(COCO, detector), COCO / "dev.json.gz")
    matching = match([frame.detections for frame in data.frames], data.truths)
    raw, ours = Ranking(matching), Ranking(refined(data, model=model))
    best = raw.best_f1()
    assert ours.at(0).recall >= best.recall
    assert ours.at(0).false_positives < best.false_positives
    (person,) = matching.objects.class_indices(np.array(["person"], object))
    people = raw.right & (raw.classes == person) & (raw.scores >= best.threshold)
    assert (ours.right & (ours.classes == person)).sum() >= people.sum() > 1000


def test_more_iterations_do_no_harm():
    data = read_labelled(dev(COCO, "detr_resnet50"), COCO / "dev.json.gz")
    one, *more = (
        mean_ap(refined(data, model="detr_resnet50", min_score=0, iterations=count))
        for count in (1, 2, 3, 7, 12)
    )
    assert min(more) >= one - 0.1


def test_a_detector_that_scores_half_as_high_keeps_its_recall():
    data = read_labelled(dev(COCO, "yolo11n"), COCO / "dev.json.gz")
    halved = [
        replace(f, detections=Detections(d.boxes_xyxy, d.labels, d.scores / 2))
        for f in data.frames
        for d in [f.detections]
    ]
    usual, low = (Ranking(refined(side)).at(0) for side in (data, replace(data, frames=halved)))
    assert low.recall >= usual.recall - 2


@pytest.mark.parametrize(
    ("first", "second", "gain", "fixed_per_broken"),
    [
        ("yolo11n", "detr_resnet50", 2.35, 2),
        ("yolox_nano", "detr_resnet50", 5.1, 12),
        ("yolox_nano", "yolo11n", 4.1, 8),
    ],
)
def test_a_second_opinion_gains(first, second, gain, fixed_per_broken):
    figures = pair_figures(SHARED / "data", first, second)
    assert figures["AP gain"] >= gain
    assert figures["fixed"] >= max(15, fixed_per_broken * figures["broken"])


def test_a_weaker_second_detector_does_no_harm():
    figures = pair_figures(SHARED / "data", "yolo11n", "yolox_nano")
    assert figures["AP gain"] >= 0.1 and figures["broken"] <= figures["fixed"]
