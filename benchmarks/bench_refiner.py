"""The refiner from Python, beside the core of the best published rescorer; and training."""

import time
from collections.abc import Callable
from itertools import count, cycle

import numpy as np
import torch

from benchmarks.timing import Row, median_ms, side_by_side
from ctx_perception import Detections, Refiner
from ctx_perception.core.frames import Frame, GroundTruth, LabelledSet
from ctx_perception.core.labels import COCO_NAMES
from ctx_perception.models.info import ModelInfo
from ctx_perception.training import trainer

SIZE = (640, 480)


def frames(boxes: int, hypotheses: int, length: int = 100) -> list[Detections]:
    """Boxes that drift there and back, with new scores in every frame."""
    rng = np.random.default_rng(boxes)
    sizes, phases = rng.uniform(20, 160, (boxes, 2)), rng.uniform(0, 7, (boxes, 2))
    labels = [rng.permutation(COCO_NAMES[:20])[:hypotheses].tolist() for _ in range(boxes)]
    made = []
    for index in range(length):
        low = (SIZE - sizes) * (1 + np.sin(phases + abs(index - length / 2) / 100)) / 2
        scores = -np.sort(-rng.uniform(0.05, 1, (boxes, hypotheses))) / np.arange(1, hypotheses + 1)
        made.append(Detections(np.c_[low, low + sizes], labels, scores))
    return made


def refining(boxes: int, hypotheses: int, memory: bool = True) -> Callable[[], object]:
    refiner, stream = Refiner(memory=memory), cycle(frames(boxes, hypotheses))
    stamps = count(0, 10**9 // 30)
    return lambda: refiner.refine(next(stream), SIZE, stamp_ns=next(stamps))


def training(length: int) -> Callable[[], object]:
    """The strongest boxes are the labels."""
    found = [Frame(index, boxes, SIZE) for index, boxes in enumerate(frames(60, 3, length))]
    sure = [frame.detections[frame.detections.best_scores > 0.95] for frame in found]
    truths = [GroundTruth.plain(boxes.boxes_xyxy, boxes.best_labels) for boxes in sure]
    return lambda: trainer.train(LabelledSet(COCO_NAMES, found, truths), ModelInfo(COCO_NAMES))


def measure() -> list[Row]:
    torch.set_num_threads(1)
    gru, sequence = torch.nn.GRU(85, 256, 3, bidirectional=True), torch.randn(100, 1, 85)
    with torch.inference_mode():
        ours, theirs = side_by_side(refining(100, 5), lambda: gru(sequence), seconds=3)
    rows = [Row("Refiner, 100 boxes x 5", ours, theirs, "3-layer BiGRU", note="target: 6x")]
    for boxes, hypotheses in ((20, 1), (100, 5), (1000, 5)):
        jobs = (refining(boxes, hypotheses, memory) for memory in (True, False))
        with_memory, without = side_by_side(*jobs)
        note = f"memory adds {with_memory / without - 1:.0%}"
        what = f"Refiner with memory, {boxes} boxes x {hypotheses}"
        rows.append(Row(what, with_memory, without, "without memory", note=note))
    explain = Refiner().refine(frames(100, 5, 1)[0], SIZE).scene_graph
    rows.append(Row("Scene graph, 100 boxes", median_ms(explain)))
    for length in (60, 600):
        start = time.perf_counter()
        training(length)()
        rows.append(
            Row(f"Training, {length} frames x 60 boxes", time.perf_counter() - start, unit="s")
        )
    return rows
