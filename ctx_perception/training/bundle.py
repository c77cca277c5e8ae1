"""Rebuild the bundled models: `python -m ctx_perception.training.bundle DATA [PHOTOS]`.

DATA holds `train.json.gz`, `train2017_boxes.npz` and `detections/DETECTOR.train.json.gz`, as
docs/training.md describes. The model with image context is rebuilt only if PHOTOS is given.
"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer

from ctx_perception.core.frames import LabelledSet
from ctx_perception.core.labels import COCO_NAME_BY_ID, COCO_NAMES
from ctx_perception.formats.sources import read_labelled
from ctx_perception.models.catalog import BUNDLED, DEFAULT_BACKBONE, DEFAULT_DETECTOR, GENERIC
from ctx_perception.models.info import ModelInfo
from ctx_perception.refiner.class_map import ClassMap
from ctx_perception.refiner.settings import RefinerSettings
from ctx_perception.training import export, trainer
from ctx_perception.training.batches import Augmentation
from ctx_perception.training.examples import Example
from ctx_perception.training.fitting import TrainConfig, fit
from ctx_perception.training.knowledge import save_knowledge
from ctx_perception.training.network import ContextNetwork
from ctx_perception.training.prior import LabelledScenes, class_traits, fit_prior

PRIOR_STEPS = 30_000
# Other people's detectors: often cut at a threshold, with one hypothesis, and never quite alike.
GENERIC_CONFIG = TrainConfig(trust=0.8, tightness=1.0, augmentation=Augmentation(0.5, 0.5, 0.2))


def rebuild(data: Path, photos: Annotated[Path | None, typer.Argument()] = None) -> None:
    def labelled(detector: str, image_dir: Path | None = None) -> LabelledSet:
        detections = data / "detections" / f"{detector}.train.json.gz"
        return read_labelled(detections, data / "train.json.gz", image_dir=image_dir)

    def about(detector: str, frames: LabelledSet, backbone: str = "") -> ModelInfo:
        source = f"{len(frames.frames)} images of COCO val2017; scene prior from COCO train2017"
        return ModelInfo(COCO_NAMES, detector=detector, training_data=source, backbone=backbone)

    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    network, scenes = ContextNetwork(len(COCO_NAMES)), _scenes(data / "train2017_boxes.npz")
    network.prior.traits = class_traits(scenes, len(COCO_NAMES))
    fit_prior(network.prior, scenes, PRIOR_STEPS, 1e-2, rng)

    classes, frames = ClassMap(COCO_NAMES, RefinerSettings(), ["person"]), labelled("yolox_nano")
    examples = trainer.read_examples(frames, COCO_NAMES, classes)
    others = trainer.read_examples(labelled("detr_resnet50"), COCO_NAMES, classes)[::2]
    examples += _on_the_scale_of(examples, others)
    network = fit(network, examples, classes.protected, GENERIC_CONFIG, rng)
    save_knowledge(network)
    info = replace(
        about("YOLOX-nano and DETR-R50", frames), any_detector=True, detector_threshold=0.25
    )
    content = export.with_info(export.context_graph(network), info)
    (BUNDLED / f"{GENERIC}.onnx").write_bytes(content)

    wanted = {"detr_resnet50": ""} | ({"detr_resnet50_image": DEFAULT_BACKBONE} if photos else {})
    for name, backbone in wanted.items():
        frames = labelled("detr_resnet50", photos if backbone else None)
        trained = trainer.train(frames, about(DEFAULT_DETECTOR, frames, backbone))
        (BUNDLED / f"{name}.onnx").write_bytes(trained.content)
        typer.echo(f"{name}: {trained.held_out}")


def _on_the_scale_of(reference: list[Example], examples: list[Example]) -> list[Example]:
    """Give one detector's scores the distribution of another's, so that the two can be mixed."""
    levels = np.linspace(0, 1, 201)
    old, new = (
        np.r_[0, np.quantile(np.concatenate([item.scene.scores[:, 0] for item in side]), levels)]
        for side in (examples, reference)
    )
    scores = (np.interp(item.scene.scores, old, new).astype(np.float32) for item in examples)
    return [
        replace(item, scene=replace(item.scene, scores=scaled))
        for item, scaled in zip(examples, scores, strict=True)
    ]


def _scenes(path: Path) -> LabelledScenes:
    with np.load(path, allow_pickle=False) as stored:
        order = np.argsort(stored["image_id"], kind="stable")
        return LabelledScenes(
            stored["image_id"][order].astype(np.int64),
            np.searchsorted(list(COCO_NAME_BY_ID), stored["category_id"][order]),
            (stored["xyxy"][order] / 65535).astype(np.float32),
        )


if __name__ == "__main__":
    typer.run(rebuild)
