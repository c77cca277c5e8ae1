"""The tuned detector, and what is said against it."""

import json

import numpy as np
import pytest
import torch
from command_line import fail, run
from PIL import Image
from room_files import write_room
from scoring_scenes import as_coco, boxes, random_scenes, square, truth, write_coco
from torchvision.ops import batched_nms

from ctx_perception.evaluation.matching import match
from ctx_perception.evaluation.ranking import Ranking
from ctx_perception.evaluation.tables import ObjectTable
from ctx_perception.evaluation.tuned_detector import NMS_IOUS, tune_detector

CATS = [(square(100 * n), "cat") for n in range(4)]
STRAYS = [(square(100 * n, 200), "cat") for n in range(4)]
DUPLICATE = (square(10), "cat")  # overlaps the first cat by 2/3


def scored(rows, score):
    return [(*row, score) for row in rows]


def evaluate(capsys, folder, raw, refined, *flags):
    paths = [
        write_coco(folder, stem, *as_coco([boxes(*rows)] * 10, [truth(*CATS)] * 10))
        for stem, rows in (("raw", raw), ("new", refined))
    ]
    done = run(capsys, "evaluate", paths[0][0], paths[1][0], "--labels", paths[0][1], *flags)
    assert done.status == 0, done.err
    return done.out


@pytest.mark.parametrize("seed", range(5))
def test_no_nms_of_torchvisions_does_better_than_the_tuned_detector(seed):
    detections, truths = random_scenes(seed)
    random = np.random.default_rng(seed)
    for frame in detections:  # the two order equal scores differently
        frame.scores[:] = random.random(frame.scores.shape)

    def best_f1(limit):
        left = []
        for frame in detections:
            classes = np.unique(frame.best_labels.astype(str), return_inverse=True)[1]
            tensors = map(torch.tensor, (frame.boxes_xyxy, frame.best_scores, classes))
            left.append(frame[batched_nms(*tensors, limit).numpy()])
        return Ranking(match(left, truths)).best_f1().f1

    tuned = tune_detector(detections, ObjectTable(truths))
    found = Ranking(tuned.matching).at(tuned.threshold).f1
    assert found == best_f1(tuned.nms_iou) == max(map(best_f1, NMS_IOUS))


def test_removing_duplicates_and_faint_boxes_is_no_gain_over_tuning(capsys, tmp_path):
    raw = [*scored(CATS[:1], 0.9), (*DUPLICATE, 0.8), *scored(CATS[1:], 0.7), *scored(STRAYS, 0.1)]
    arguments = capsys, tmp_path, raw, scored(CATS, 0.9)
    first = evaluate(*arguments).splitlines()[0]
    assert first.startswith("Tuning your detector does as well as new.json.")
    assert "NMS at IoU 0.6 and a threshold of 0.7" in first
    found = json.loads(evaluate(*arguments, "--json", "--raw-threshold", 0.75))
    tuned, current = found["tuned"], found["current"]["published"]
    assert (tuned["NMS IoU"], tuned["threshold"], tuned["published"]["F1"]) == (0.6, 0.7, 100)
    assert (current["found"], current["false positives"]) == (10, 10)
    assert found["results"][1]["over tuned"] == {"F1": 0, "low": 0, "high": 0, "verdict": "noise"}


def test_better_is_never_said_without_what_got_worse(capsys, tmp_path):
    raw, page = scored(CATS + STRAYS, 0.5), tmp_path / "report.html"
    said = evaluate(capsys, tmp_path, raw, scored(CATS, 1.0), "--report", page)
    assert said.startswith("new.json is better") and "But" not in said
    assert 'class="lead better"' in page.read_text()
    said = evaluate(capsys, tmp_path, raw, scored(CATS[:3], 0.3), "--report", page)
    assert said.startswith("new.json is better")
    assert (
        "But it finds fewer objects than the tuned detector: recall is 75.0 against 100.0" in said
    )
    assert "It also is worse calibrated" in said
    assert 'class="lead better"' not in page.read_text()


def test_a_good_ranking_with_a_bad_threshold_is_told_so(capsys, tmp_path):
    raw = scored(CATS + STRAYS[:1], 0.5) + scored(STRAYS[1:], 0.1)
    said = evaluate(capsys, tmp_path, raw, scored(CATS, 0.9) + scored(STRAYS, 0.1))
    assert said.startswith(
        "Tuning your detector does better than new.json at its present threshold"
    )
    assert "At its best threshold, 0.9, it would reach an F1 of 100.0." in said
    assert "needs --labels" in fail(
        capsys, "evaluate", tmp_path / "raw.json", "--raw-threshold", 0.5
    )


def test_a_drive_without_labels_shows_its_tracks_and_its_objects(capsys, tmp_path):
    for image in write_room(tmp_path, 21, videos=(1, 2))["images"]:
        Image.new("RGB", (320, 240)).save(tmp_path / image["file_name"])
    page = tmp_path / "report.html"
    command = "evaluate", tmp_path / "raw.json", "--image-dir", tmp_path, "--report", page, "--json"
    listed, depth = ("--images", tmp_path / "list.json"), ("--depth-dir", tmp_path / "depth")
    refined = json.loads(run(capsys, *command, *listed, *depth).out)["results"][1]
    tracks = refined["tracks"]
    assert (tracks["ids"], round(tracks["ids per minute"]), refined["mapped objects"]) == (2, 30, 2)
    assert tracks["median seconds"] == pytest.approx(2, abs=0.3)
    assert page.read_text().count("<h2>The map") == page.read_text().count("image/jpeg") == 2

    done = run(capsys, *command, "--labels", tmp_path / "list.json", "--model", "generic")
    refined = json.loads(done.out)["results"][1]
    assert refined["IDF1"] > 85 and refined["id switches"] == 0
    assert "The longest tracks" in page.read_text()
