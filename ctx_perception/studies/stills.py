"""Labelled frames as the first paper takes them: cut at a threshold, and refined one by one."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from ctx_perception.core.detections import Detections
from ctx_perception.core.errors import InputError
from ctx_perception.core.frames import LabelledSet
from ctx_perception.core.labels import canonical
from ctx_perception.core.scene import MAX_SCENE_BOXES
from ctx_perception.evaluation.class_check import read_checked
from ctx_perception.refiner.class_map import ClassMap
from ctx_perception.refiner.refinement import Refinement
from ctx_perception.refiner.refiner import Refiner
from ctx_perception.refiner.settings import RefinerSettings

log = logging.getLogger(__name__)
FEWEST_BOXES = 20


def read_named(
    detections: Path, labels: Path, settings: RefinerSettings, topic: str | None = None
) -> LabelledSet:
    """Return the labelled frames, with the names that the settings give their class numbers."""
    data, name_of = (
        read_checked(detections, labels, settings, topic=topic),
        ClassMap((), settings).name,
    )
    frames = [replace(f, detections=named(f.detections, name_of)) for f in data.frames]
    return LabelledSet(data.classes, frames, data.truths)


def named(boxes: Detections, name_of: Callable[[str], str]) -> Detections:
    labels = np.frompyfunc(lambda label: None if label is None else name_of(label), 1, 1)
    return Detections.unchecked(
        boxes.boxes_xyxy, labels(boxes.labels), boxes.scores, boxes.ids, boxes.angles
    )


def read_split(
    train: Path,
    train_labels: Path,
    test: Path,
    test_labels: Path,
    settings: RefinerSettings,
    topic: str | None = None,
) -> tuple[LabelledSet, LabelledSet]:
    """Return the frames to train on and those to test on."""
    training = read_named(train, train_labels, settings, topic)
    testing = read_named(test, test_labels, settings, topic)
    if not set(map(canonical, training.classes)) & set(map(canonical, testing.classes)):
        raise InputError(
            f"{train_labels} and {test_labels} share no class. Use the same names in both."
        )
    if both := _identities(training) & _identities(testing):
        log.warning(
            "%d test images are also trained on, which flatters the paper's network.", len(both)
        )
    return training, testing


def _identities(data: LabelledSet) -> set[tuple[int | str, bytes]]:
    pairs = zip(data.frames, data.truths, strict=True)
    return {(frame.key, truth.boxes_xyxy.tobytes()) for frame, truth in pairs if len(truth.labels)}


def cut(data: LabelledSet, threshold: float) -> LabelledSet:
    """Keep the boxes of labelled classes that the detector scores `threshold` or more."""
    known = set(map(canonical, data.classes))
    frames = []
    for frame in data.frames:
        boxes = frame.detections[frame.detections.best_scores >= threshold]
        boxes = boxes[np.array([canonical(name) in known for name in boxes.best_labels], bool)]
        boxes = boxes[np.sort(np.argsort(-boxes.best_scores, kind="stable")[:MAX_SCENE_BOXES])]
        frames.append(replace(frame, detections=boxes.best_first()[0]))
    count = sum(len(frame.detections) for frame in frames)
    if count < FEWEST_BOXES:
        raise InputError(
            f"Only {count} boxes of the labelled classes score {threshold:g} or more; the study "
            f"needs {FEWEST_BOXES}. Lower --threshold, or check that the class names agree."
        )
    return replace(data, frames=frames)


def refine_stills(data: LabelledSet, settings: RefinerSettings) -> list[Refinement]:
    """Refine each frame alone, as the paper does."""
    refiner = Refiner(settings, memory=False)
    return [refiner.refine_frame(frame) for frame in data.frames]
