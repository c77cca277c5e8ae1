"""The tables of docs/accuracy-stills.md: `python -m benchmarks.accuracy DATA TABLE [--photos DIR]`.

DATA holds `coco/`, laid out as docs/training.md describes. Models are fitted on
`train` and measured on `dev`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
import typer

from ctx_perception import Detections, Refiner
from ctx_perception.core.frames import Frame, LabelledSet
from ctx_perception.evaluation.bootstrap import ap_gain, resampling_units
from ctx_perception.evaluation.matching import match
from ctx_perception.evaluation.metrics import summarize
from ctx_perception.evaluation.ranking import Ranking
from ctx_perception.evaluation.relabelling import count_relabellings
from ctx_perception.evaluation.tuned_detector import tune_detector
from ctx_perception.formats.sources import read_labelled
from ctx_perception.models.backbone import DEFAULT_BACKBONE
from ctx_perception.models.info import ModelInfo
from ctx_perception.models.model import Model
from ctx_perception.refiner.class_map import ClassMap
from ctx_perception.refiner.settings import RefinerSettings
from ctx_perception.training import export, fitting, knowledge, trainer
from ctx_perception.training.network import ContextNetwork, Outputs

DETR, YOLO, YOLOX = DETECTORS = ("detr_resnet50", "yolo11n", "yolox_nano")


class WithoutNeighbours(ContextNetwork):
    def forward(
        self,
        own: Any,
        classes: Any,
        pairs: Any,
        neighbours: Any,
        roles: Any,
        *rest: Any,
        **named: Any,
    ) -> Outputs:  # type: ignore[override]
        return super().forward(own, classes, pairs, neighbours, roles * 0, *rest, **named)


@cache
def read(folder: Path, detector: str, split: str, photos: Path | None = None) -> LabelledSet:
    detections = folder / "detections" / f"{detector}.{split}.json.gz"
    return read_labelled(detections, folder / f"{split}.json.gz", image_dir=photos)


def trained(data: LabelledSet, backbone: str = "") -> Model:
    result = trainer.train(data, ModelInfo(data.classes, backbone=backbone))
    return Model(result.content, "trained" if result.helps else "no gain on held-out frames")


def refined(frames: Sequence[Frame], model: Model, **settings: Any) -> list[Detections]:
    refiner = Refiner(loaded=model, **{"min_score": 0, **settings})
    return [refiner.refine_frame(frame).detections for frame in frames]


def compared(data: LabelledSet, found: list[Detections]) -> str:
    """AP and calibration against raw; best F1 against the tuned detector."""
    raw = [frame.detections for frame in data.frames]
    before, after = match(raw, data.truths), match(found, data.truths)
    old, new = summarize(before), summarize(after, before)
    tuned = Ranking(tune_detector(raw, before.objects).matching).best_f1().f1
    gain = ap_gain(before, after, resampling_units(data.frames))
    return (
        f"AP {old['AP']:.2f} {gain.gain:+.2f} ({gain.low:+.2f} to {gain.high:+.2f}) | "
        f"best F1 raw {old['best F1']:.2f}, tuned {tuned:.2f}, "
        f"over tuned {new['best F1'] - tuned:+.2f} | "
        f"ECE {old['ECE']:.1f} to {new['ECE']:.1f}"
    )


def judged(data: LabelledSet, model: Model) -> str:
    """The figures with every box kept, then the tuned detector against default settings."""
    raw, found = [frame.detections for frame in data.frames], refined(data.frames, model)
    kept = refined(data.frames, model, min_score=None)
    published = match(kept, data.truths)
    old = Ranking(tune_detector(raw, published.objects).matching).best_f1()
    new = Ranking(published).at(0)
    return (
        f"{compared(data, found)} | all {count_relabellings(raw, found, data.truths)} | "
        f"at {model.info.min_score}: {count_relabellings(raw, kept, data.truths)}, "
        f"F1 {old.f1:.2f} to {new.f1:.2f}, recall {old.recall:.1f} to {new.recall:.1f}, "
        f"wrong {old.false_positives} to {new.false_positives}"
    )


def cut(data: LabelledSet, threshold: float, sized: bool = True) -> LabelledSet:
    """As most detectors publish: one hypothesis, above a threshold."""
    frames = []
    for frame in data.frames:
        boxes = frame.detections[frame.detections.best_scores >= threshold]
        plain = Detections(boxes.boxes_xyxy, boxes.best_labels, boxes.best_scores)
        frames.append(replace(frame, detections=plain, size_wh=frame.size_wh if sized else None))
    return replace(data, frames=frames)


def boxes(root: Path, _: Path | None) -> Iterator[str]:
    for name in DETECTORS:
        train, dev = (read(root / "coco", name, split) for split in ("train", "dev"))
        model = Model.load(name) if name == DETR else trained(train)
        yield f"{name} | {judged(dev, model)}"
        classes, rng = (
            ClassMap(train.classes, RefinerSettings(), ["person"]),
            np.random.default_rng(0),
        )
        examples = trainer.read_examples(train, train.classes, classes)
        alone = WithoutNeighbours(len(train.classes))
        alone.load_state_dict(knowledge.starting_network(train.classes, examples, rng).state_dict())
        graph = export.context_graph(
            fitting.fit(alone, examples, classes.protected, fitting.TrainConfig(), rng)
        )
        own = Model(export.with_info(graph, ModelInfo(train.classes)), "own")
        yield f"{name}, without neighbours | {compared(dev, refined(dev.frames, own))}"
        few = cut(dev, 0.25, sized=False)
        yield f"{name}, cut, no size | {compared(few, refined(few.frames, model))}"


def image(root: Path, photos: Path | None) -> Iterator[str]:
    for name in DETECTORS:
        train, dev = (read(root / "coco", name, split, photos) for split in ("train", "dev"))
        model = Model.load(f"{name}_image") if name == DETR else trained(train, DEFAULT_BACKBONE)
        yield f"{name} | {judged(dev, model)}"
        blind = [replace(frame, load_image=None) for frame in dev.frames]
        yield f"{name}, images missing | {compared(dev, refined(blind, model))}"


def generic(root: Path, _: Path | None) -> Iterator[str]:
    for name, threshold, sized in [
        (YOLO, 0.05, True),
        (YOLO, 0.25, True),
        (YOLO, 0.25, False),
        (YOLO, 0.5, True),
        (DETR, 0.5, True),
    ]:
        data = cut(read(root / "coco", name, "dev"), threshold, sized)
        yield f"{name} at {threshold}, size {sized} | {judged(data, Model.load('generic'))}"


def labels(root: Path, _: Path | None) -> Iterator[str]:
    for name in (YOLO, DETR):
        train, dev = (read(root / "coco", name, split) for split in ("train", "dev"))
        for size in (100, 300, 1000):
            model = trained(replace(train, frames=train.frames[:size], truths=train.truths[:size]))
            figures = compared(dev, refined(dev.frames, model))
            yield f"{name}, {size} images, {model.name} | {figures}"


TABLES = {table.__name__: table for table in (boxes, image, generic, labels)}


def main(data: Path, table: str, photos: Path | None = None) -> None:
    """TABLE is boxes, image, generic or labels. The image table needs --photos."""
    if table not in TABLES:
        raise typer.BadParameter(f"choose from {', '.join(TABLES)}")
    torch.manual_seed(0)
    for line in TABLES[table](data, photos):
        print(line, flush=True)


if __name__ == "__main__":
    typer.run(main)
