"""The co-occurrence counts and the masking study's scoring, on generated scenes."""

from functools import partial

import numpy as np

from benchmarks.timing import Row, median_ms
from ctx_perception.core.detections import Detections
from ctx_perception.core.frames import GroundTruth
from ctx_perception.core.labels import COCO_NAMES
from ctx_perception.studies import cooccurrence, masking


def boxes(random: np.random.Generator, count: int) -> np.ndarray:
    return np.sort(random.uniform(0, 640, (count, 2, 2)), axis=1).reshape(count, 4)


def counting(random: np.random.Generator, scenes: int) -> Row:
    sizes = random.geometric(1 / 7.3, scenes)  # as many boxes a scene as COCO has
    arrays = boxes(random, sizes.sum()), random.integers(0, 80, sizes.sum()), sizes
    taken = median_ms(partial(cooccurrence.count, *arrays, COCO_NAMES), 0, 1)
    note = "target 10 s" if scenes > 100_000 else ""
    return Row(f"cooccurrence, {scenes:,} scenes", taken / 1000, unit="s", note=note)


def scoring(random: np.random.Generator, images: int) -> Row:
    truths = [
        GroundTruth.plain(boxes(random, 7), random.choice(COCO_NAMES, 7)) for _ in range(images)
    ]
    found = [
        Detections(np.tile(t.boxes_xyxy, (10, 1)), np.tile(t.labels, 10), random.random(70))
        for t in truths
    ]
    masked = {
        name: {index: found[index][::2] for index, t in enumerate(truths) if name in t.labels}
        for name in COCO_NAMES
    }
    taken = median_ms(partial(masking.measure, truths, COCO_NAMES, found, masked), 0, 1)
    return Row(f"masking, scoring 80 masks on {images:,} images", taken / 1000, unit="s")


def measure() -> list[Row]:
    random = np.random.default_rng(0)
    return [
        *(counting(random, scenes) for scenes in (11_700, 117_000)),
        *(scoring(random, images) for images in (100, 1000)),
    ]
