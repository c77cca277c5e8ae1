"""Red people and blue skis, and a detector that sees skis only beside a person."""

import json
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from pycocotools import mask as coco
from tiny_detectors import person_and_skis, ultralytics_output, yolo_file

from ctx_perception.core.errors import CtxError, InputError
from ctx_perception.detectors.base import Detector
from ctx_perception.detectors.settings import DetectorSettings
from ctx_perception.formats.coco_masks import RunLengths, rasterise
from ctx_perception.studies.masked_runs import own_pixels
from ctx_perception.studies.masking import Masking, agreements
from ctx_perception.studies.masking_run import MaskingRun

BOXES = {1: (8, 8, 16, 32), 2: (32, 40, 24, 8)}
COLOURS = {1: (255, 0, 0), 2: (0, 0, 255)}


def polygon(x, y, width, height):
    return [[x, y, x + width, y, x + width, y + height, x, y + height]]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Three images with a person, two of them with skis."""
    monkeypatch.setenv("CTX_PERCEPTION_CACHE", str(tmp_path / "cache"))
    images, annotations = [], []
    for number, categories in enumerate([(1, 2), (1, 2), (1,)]):
        rgb = np.full((64, 64, 3), number, np.uint8)
        for category in categories:
            x, y, width, height = box = BOXES[category]
            rgb[y : y + height, x : x + width] = COLOURS[category]
            annotations.append(
                {
                    "image_id": number,
                    "category_id": category,
                    "bbox": box,
                    "segmentation": polygon(*box),
                }
            )
        cv2.imwrite(str(tmp_path / f"{number}.png"), rgb[..., ::-1])
        images.append({"id": number, "file_name": f"{number}.png", "width": 64, "height": 64})
    categories = [{"id": i, "name": name} for i, name in enumerate(["person", "skis", "cat"], 1)]
    labels = {"images": images, "annotations": annotations, "categories": categories}
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    person_and_skis(tmp_path / "tiny.onnx")
    return tmp_path


@pytest.fixture
def runs(monkeypatch):
    """Counts the detector's runs; Ctrl-C comes when `left` reaches zero."""
    state, detect = {"made": 0, "left": -1}, Detector.detect

    def counted(self, rgb):
        if state["left"] == 0:
            raise KeyboardInterrupt
        state.update(made=state["made"] + 1, left=state["left"] - 1)
        return detect(self, rgb)

    monkeypatch.setattr(Detector, "detect", counted)
    return state


def study(folder, *masks):
    settings = DetectorSettings(detector=str(folder / "tiny.onnx"), threads=1)
    return MaskingRun(folder / "labels.json", folder, masks, workers=1).study(settings, 3)


def edit_labels(folder, change):
    labels = json.loads((folder / "labels.json").read_text())
    change(labels)
    (folder / "labels.json").write_text(json.dumps(labels))


def test_skis_lose_everything_without_the_person_and_the_person_nothing_without_skis(folder, runs):
    result = study(folder)
    assert result.ap == {"person": 100, "skis": 100}
    assert result.retained == {
        "person": {"person": 0, "skis": 0},
        "skis": {"person": 100, "skis": 0},
    }
    assert result.exposed["skis"] == {"person": 2, "skis": 2}
    assert result.is_reliable("person") and not result.is_reliable("person", "skis")
    assert runs["made"] == 3 + 5  # the image without skis is not run again for them


def test_it_resumes_and_reruns_only_an_image_that_changed(folder, runs):
    runs["left"] = 4
    with pytest.raises(KeyboardInterrupt):
        study(folder)
    runs.update(made=0, left=-1)
    whole = study(folder)
    assert runs["made"] == 5
    assert study(folder, "Person").retained == {"person": whole.retained["person"]}
    assert runs["made"] == 5
    cv2.imwrite(str(folder / "2.png"), np.zeros((64, 64, 3), np.uint8))
    assert study(folder).ap["person"] < 70 and runs["made"] == 7


def test_the_command_compares_detectors_over_dask(folder):
    blind = yolo_file(
        folder / "blind.onnx",
        ultralytics_output([[16, 24, 16, 32, 0.9, 0]], 2),
        metadata={"names": "{0: 'person', 1: 'skis'}"},
    )
    command = [sys.executable, "-m", "ctx_perception", "analyze", "masking", "--workers", "2"]
    command += ["--labels", "labels.json", "--image-dir", ".", "--detector", "tiny.onnx"]
    first = subprocess.run(
        [*command, "--mask", "person"], cwd=folder, capture_output=True, text=True
    )
    assert "person 0.0% *" in first.stdout, first.stderr
    command += ["--detector", blind, "--workers", "1", "--json", "--report", "page.html"]
    result = json.loads(subprocess.check_output(command, cwd=folder))
    assert result["retained"]["person"]["skis"] == 0
    assert result["detectors"][blind]["retained"]["person"] == {"person": 100, "skis": None}
    assert result["agreement"][0]["detectors"] == ["tiny.onnx", blind]
    assert "AP against the number of objects" in (folder / "page.html").read_text()


def test_polygons_and_both_kinds_of_rle_give_the_same_pixels():
    wanted = np.zeros((4, 5), bool)
    wanted[1:3, 1:3] = True
    text = coco.encode(np.asfortranarray(wanted, np.uint8))["counts"].decode()
    kinds = polygon(1, 1, 2, 2), RunLengths((4, 5), [5, 2, 2, 2, 9]), RunLengths((4, 5), text)
    for segmentation in kinds:
        assert (rasterise([segmentation], (5, 4)) == wanted).all()
    assert rasterise([polygon(-1e7, -1e7, 2e7, 2e7), [[1, 1, 2, 2]]], (5, 4)).all()


def test_pixels_shared_with_another_class_are_spared_and_those_within_a_class_are_not():
    masks = {"table": [polygon(0, 0, 3, 1), polygon(1, 0, 3, 1)], "cup": [polygon(3, 0, 2, 1)]}
    pixels = own_pixels(masks, (6, 1))
    assert pixels["table"].tolist() == [[1, 1, 1, 0, 0, 0]]
    assert pixels["cup"].tolist() == [[0, 0, 0, 0, 1, 0]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: [a.pop("segmentation") for a in d["annotations"]], "has no `segmentation`"),
        (lambda d: d["annotations"][0].update(segmentation=[]), "1 objects without a"),
        (lambda d: d["images"][1].update(file_name="gone.png"), "'gone.png', which is not in"),
        (lambda d: d["images"][0].update(width=32), "labels say"),
        (
            lambda d: d["annotations"][0].update(segmentation={"size": [9, 9], "counts": [81]}),
            "0.png: A mask is 9x9",
        ),
        (
            lambda d: d["annotations"][0].update(
                segmentation={"size": [64, 64], "counts": [1, 10**9]}
            ),
            "mask is damaged",
        ),
    ],
)
def test_bad_labels_get_a_clear_error(folder, change, message):
    edit_labels(folder, change)
    with pytest.raises(CtxError, match=message):
        study(folder)


def test_a_class_that_is_not_there_cannot_be_masked(folder):
    with pytest.raises(InputError, match=r"'cat' to mask\. It has person, skis"):
        study(folder, "cat")


def figures(kept_without_person):
    names = ["person", *kept_without_person]
    retained = {name: {n: 50.0 if n == name else 100.0 for n in names} for name in names}
    retained["person"].update(kept_without_person)
    counts = dict.fromkeys(names, 10)
    return Masking(dict.fromkeys(names, 40.0), counts, retained, dict.fromkeys(names, counts), 10)


def test_influences_and_agreement():
    a = figures({"skis": 20.0, "kite": 70.0, "tv": 110.0})
    assert a.influences("skis") == [("person", 20), ("skis", 50)]
    assert a.by_dependence(list(a.ap)) == ["skis", "kite", "tv"]
    assert a.context_over_object() == [("skis", "person")]
    faint = replace(
        a, ap={**a.ap, "skis": 0.5}, exposed={**a.exposed, "person": {**a.instances, "kite": 9}}
    )
    assert faint.by_dependence(list(a.ap)) == ["tv"]
    alike = figures({"skis": 60.0, "kite": 80.0, "tv": 99.0})
    unlike = figures({"skis": 95.0, "kite": 90.0, "tv": 10.0})
    same, opposed, _ = agreements({"a": a, "alike": alike, "unlike": unlike})
    assert (same.classes, same.correlation, same.same_context) == (3, pytest.approx(1), 3)
    assert opposed.correlation < 0 and opposed.shared_top == ["skis", "kite", "tv"]
