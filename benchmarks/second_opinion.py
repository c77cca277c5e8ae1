"""A second opinion on stills, for docs/accuracy.md: `python -m benchmarks.second_opinion DATA`."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import typer

from benchmarks.stream_data import DETR, YOLOS, best_hypotheses
from ctx_perception import Detections, Refiner
from ctx_perception.core.frames import LabelledSet
from ctx_perception.core.opinion import Opinion
from ctx_perception.evaluation.matching import match
from ctx_perception.evaluation.metrics import summarize
from ctx_perception.evaluation.relabelling import count_relabellings
from ctx_perception.formats.sources import read_labelled

YOLO, YOLOX = YOLOS


@cache
def read(root: Path, detector: str) -> LabelledSet:
    folder = root / "coco"
    return read_labelled(folder / "detections" / f"{detector}.dev.json.gz", folder / "dev.json.gz")


def pair_figures(root: Path, first: str, second: str, scale: float = 1.0) -> dict[str, float]:
    """One hypothesis a box. `scale` multiplies the second detector's scores."""
    data, model = read(root, first), DETR if first == DETR else "generic"
    raw = [best_hypotheses(frame.detections) for frame in data.frames]
    theirs = [best_hypotheses(frame.detections) for frame in read(root, second).frames]
    opinions = [Opinion(Detections(d.boxes_xyxy, d.labels, d.scores * scale)) for d in theirs]
    frames = [
        replace(frame, detections=boxes, opinions=(opinion,))
        for frame, boxes, opinion in zip(data.frames, raw, opinions, strict=True)
    ]
    ranked, published = (
        list(map(Refiner(model=model, min_score=min_score).refine_frame, frames))
        for min_score in (0, None)
    )
    before, alone, after = (
        summarize(match(found, data.truths))
        for found in (raw, theirs, [r.detections for r in ranked])
    )
    labels = count_relabellings(
        raw, [r.detections for r in published], data.truths, [r.source for r in published]
    )
    return {
        "first AP": before["AP"],
        "second AP": alone["AP"],
        "AP gain": after["AP"] - before["AP"],
        "F1 gain": after["best F1"] - before["best F1"],
        "ECE": after["ECE"],
        "fixed": labels.fixed,
        "broken": labels.broken,
    }


def main(data: Path) -> None:
    pairs = [
        (YOLO, DETR),
        (YOLOX, DETR),
        (YOLOX, YOLO),
        (YOLOX, YOLO, 0.4),
        (YOLO, YOLOX),
        (DETR, YOLOX),
    ]
    for pair in pairs:
        figures = pair_figures(data, *pair)
        print(
            *pair, {name: float(np.round(value, 2)) for name, value in figures.items()}, flush=True
        )


if __name__ == "__main__":
    typer.run(main)
