"""A frame with depth and a pose, beside BoT-SORT with its camera-motion compensation.

The times are means, since a keyframe costs more than the frames between.
"""

from collections.abc import Callable
from importlib.util import find_spec
from itertools import count
from statistics import fmean

import cv2
import numpy as np
from skimage import data

from benchmarks.stock_trackers import stock_tracker
from benchmarks.timing import Row, median_ms, side_by_side
from ctx_perception import Detections, Refiner
from ctx_perception.core.labels import COCO_NAMES

WALL_M, FOCAL = 3.0, 0.8  # the focal length is in image widths
STEP_NS = 10**9 // 15


class Corridor:
    """A camera that sways along a wall with things on it, a few of which it sees well."""

    def __init__(self, size_wh: tuple[int, int], boxes: int) -> None:
        rng, (width, height) = np.random.default_rng(boxes), size_wh
        self.size_wh, self.intrinsics = (
            size_wh,
            (FOCAL * width, FOCAL * width, width / 2, height / 2),
        )
        sides = rng.uniform(0.04, 0.2, (boxes, 2)) * width
        low = rng.uniform(0, 1, (boxes, 2)) * (size_wh - sides)
        self._boxes, self._labels = np.c_[low, low + sides], rng.choice(COCO_NAMES[39:], boxes)
        self._scores, self._rng = 0.9 / (1 + np.arange(boxes) / 4) ** 1.5 + 0.005, rng
        self._wall = cv2.resize(data.astronaut(), (width + 200, height))
        self._depth = np.full((height, width), 1000 * WALL_M, np.uint16)

    def shot(self, index: int, along_m: float = 0.0) -> tuple[Detections, np.ndarray, dict]:
        """Return a frame's boxes, its image, and the other arguments of `refine`."""
        shift = round(100 * np.sin(index / 20))
        boxes = self._boxes - [shift, 0, shift, 0] + self._rng.normal(0, 1, self._boxes.shape)
        boxes = boxes.clip(0, self.size_wh * 2)
        boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2])
        found = Detections(
            boxes, self._labels, self._scores * self._rng.uniform(0.7, 1, len(boxes))
        )
        x = along_m + shift * WALL_M / self.intrinsics[0]
        pose = np.array([[1, 0, 0, x], [0, 0, 1, 0], [0, -1, 0, 1], [0, 0, 0, 1]], float)
        image = np.ascontiguousarray(self._wall[:, 100 + shift :][:, : self.size_wh[0]])
        return found, image, {"intrinsics": self.intrinsics, "depth": self._depth, "pose": pose}


def refining(corridor: Corridor, refiner: Refiner, stamps: count) -> Callable[[], object]:
    shots, index = [corridor.shot(index) for index in range(126)], count()

    def job() -> object:
        found, _, more = shots[next(index) % len(shots)]
        return refiner.refine(found, corridor.size_wh, stamp_ns=next(stamps), **more).boxes_3d

    return job


def tracking(corridor: Corridor) -> Callable[[], object]:
    shots, index = [corridor.shot(index) for index in range(126)], count()
    track = stock_tracker("BoT-SORT", 0.25, 15)
    return lambda: track(*shots[next(index) % len(shots)][:2])


def after_mapping(objects: int) -> tuple[Refiner, count]:
    """A refiner that has driven past so many objects, 50 at a stop."""
    refiner, stamps, rng = Refiner(), count(0, STEP_NS), np.random.default_rng(0)
    low = np.array([(64 * (n % 10), 96 * (n // 10)) for n in range(50)]) + 10
    _, _, more = Corridor((640, 480), 1).shot(0)
    for stop in range(objects // 50):
        found = Detections(
            np.c_[low, low + 40], rng.choice(["book", "clock", "vase"], 50), [0.8] * 50
        )
        more["pose"][0, 3] = 10.0 * (stop + 1)
        for shown in (Detections.empty(), *[found] * 4):
            refiner.refine(shown, (640, 480), stamp_ns=next(stamps), **more)
    return refiner, stamps


def measure() -> list[Row]:
    cv2.setNumThreads(1)
    rows = []
    for size_wh in ((640, 480), (1280, 720)):
        for boxes in (10, 100):
            corridor = Corridor(size_wh, boxes)
            ours = refining(corridor, Refiner(), count(0, STEP_NS))
            what = f"Depth and a pose, {size_wh[0]}x{size_wh[1]}, {boxes} boxes"
            if find_spec("trackers"):
                times = side_by_side(ours, tracking(corridor), seconds=2, average=fmean)
                rows.append(Row(what, *times, "BoT-SORT", note="target: 2x"))
            else:
                rows.append(
                    Row(
                        what,
                        *side_by_side(ours, average=fmean),
                        note="install `trackers` for the baseline",
                    )
                )
    corridor, large, small = Corridor((640, 480), 20), after_mapping(5000), after_mapping(50)
    times = side_by_side(
        refining(corridor, *large), refining(corridor, *small), seconds=2, average=fmean
    )
    mapped = len(large[0].object_map().objects)
    rows.append(
        Row(f"A frame with {mapped} mapped objects", *times, "with 50", note="target: 0.67x")
    )
    rows.append(Row(f"Listing those {mapped} objects", median_ms(large[0].object_map)))
    return rows
