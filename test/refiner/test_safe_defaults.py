"""What a robot must still see under default settings."""

from dataclasses import replace

import numpy as np
import pytest
from refining_scenes import DESK, SIZE, random_scene, scene

from ctx_perception import Detections, Refiner
from ctx_perception.core.geometry import iou
from ctx_perception.core.notes import NoteKind


@pytest.mark.parametrize(
    ("settings", "box"),
    [
        ({"model": "detr_resnet50"}, ([300, 200, 304, 209], "person", 0.9)),
        ({"protected_classes": ["mouse"]}, ([20, 20, 600, 100], "mouse", 0.26)),
    ],
)
def test_a_protected_box_that_the_detector_would_publish_is_published(settings, box):
    result = Refiner(**settings).refine(scene(box), SIZE)
    assert result.kept[0] and result.scores[0] < Refiner(**settings).min_score
    assert not Refiner(**settings | {"protected_classes": []}).refine(scene(box), SIZE).kept[0]
    assert not Refiner(**settings, min_score=0.5).refine(scene(box), SIZE).kept[0]


@pytest.mark.parametrize("seed", range(10))
def test_in_any_stream_a_protected_box_is_removed_only_as_a_duplicate(seed):
    streaming, stills = Refiner(), Refiner()
    for index in range(12):
        raw = random_scene(seed + index // 4, 40, hypotheses=1)
        raw = Detections(raw.boxes_xyxy, raw.labels, np.roll(raw.scores, index))
        result, person = (
            streaming.refine(raw, SIZE, stamp_ns=index * 10**8),
            raw.best_labels == "person",
        )
        assert result.kept[person & stills.refine(raw, SIZE).kept].all()
        removed = raw.boxes_xyxy[person & ~result.kept & (raw.best_scores >= 0.25)]
        assert (iou(removed, raw.boxes_xyxy[person & result.kept]) >= 0.5).any(axis=1).all()


def test_the_default_threshold_comes_down_to_a_detector_that_scores_low():
    def played(factor, seeds):
        refiner = Refiner()
        for raw in map(random_scene, seeds):
            refiner.refine(Detections(raw.boxes_xyxy, raw.labels, raw.scores * factor), SIZE)
        return refiner.min_score

    assert played(1, range(20)) == pytest.approx(0.2)
    assert played(0.5, range(20)) == pytest.approx(0.1)
    assert played(0.5, [1] * 200) == pytest.approx(0.2)  # one dull view says nothing


@pytest.mark.parametrize("stamp_ns", [None, 1])
def test_crossed_knives_are_two_things(stamp_ns):
    def kept(angles):
        knives = Detections([[200, 230, 440, 250]] * 2, ["knife"] * 2, [0.6, 0.5], angles=angles)
        refiner = Refiner()
        return [refiner.refine(knives, SIZE, stamp_ns=stamp_ns) for _ in range(5)][-1].detections

    assert kept([0.7, -0.7]).angles.tolist() == [0.7, -0.7]
    assert len(kept([0.7, 0.71])) == 1


def test_image_features_that_are_not_numbers_are_done_without():
    class Broken:
        def features(self, rgb):
            return np.full((24, 32, 384), np.nan, np.float32), np.ones(384, np.float32)

    refiner = Refiner(model="detr_resnet50_image")
    refiner._backbone = Broken()
    result = refiner.refine(scene(*DESK), image=np.zeros((480, 640, 3), np.uint8))
    assert result.scores.tolist() == refiner.refine(scene(*DESK), SIZE).scores.tolist()
    assert [note.kind for note in result.notes] == [NoteKind.IMAGE_UNUSABLE]


def test_one_class_with_a_number_for_a_name_costs_only_its_own_context():
    result = Refiner().refine(scene(*DESK, ([5, 5, 40, 40], "7", 0.1)), SIZE)
    assert result.scores.tolist() == [*Refiner().refine(scene(*DESK), SIZE).scores, 0.1]


def test_the_class_filter_takes_plurals_and_names_what_it_cannot_find(caplog):
    frame = scene(([50, 50, 150, 300], "person", 0.9), *DESK)
    assert Refiner(classes=["persons"]).refine(frame, SIZE).detections.best_labels == ["person"]
    misspelt = Refiner(classes=["presen", "laptpo"])
    for _ in range(3):
        assert "Did you mean 'laptop'?" in str(misspelt.refine(frame, SIZE).notes[1])
    assert caplog.text.count("presen") == 1
    pallets = Refiner(classes=["pallet"]).refine(scene(([0, 0, 9, 9], "pallet", 0.5), *DESK), SIZE)
    assert len(pallets.detections) == 1 and not pallets.notes


def test_a_box_that_was_left_out_is_noted():
    found, _ = Detections.usable([[0, 0, np.nan, 5], DESK[0][0]], ["cup", "tv"], [0.5, 0.9])
    result = Refiner().refine(found, SIZE)
    assert len(result.detections) == 1 and "NaN" in str(result.notes[0])


def test_the_models_protected_classes_are_the_default():
    model = Refiner().model
    model.info = replace(model.info, protected_classes=("mouse",))
    faint = scene(([20, 20, 600, 100], "mouse", 0.26))
    assert Refiner(loaded=model).refine(faint, SIZE).kept[0]
    assert Refiner(loaded=model, protected_classes=["cat"]).protected_classes == ("cat",)
