"""Whatever a robot sends, in whatever order, the results stay well formed."""

import numpy as np
import pytest
from room import INTRINSICS, SIZE, camera

from ctx_perception import Detections, Refiner
from ctx_perception.core.opinion import Opinion

pytestmark = pytest.mark.filterwarnings("error")
CLASSES = ["person", "cup", "chair", "widget"]


def boxes_near(usual, rng):
    """Some of the usual boxes, of which a few have no area or lie partly outside the image."""
    rows = np.flatnonzero(rng.random(len(usual)) < rng.choice([0, 0.5, 1, 1]))
    low = usual[rows, :2] + rng.normal(0, 3, (len(rows), 2))
    sides = usual[rows, 2:] * (rng.random((len(rows), 1)) > 0.05)
    labels = [CLASSES[(row + (rng.random() < 0.1)) % len(CLASSES)] for row in rows]
    return Detections(np.c_[low, low + sides], labels, rng.choice([0, 0.1, 0.6, 1], len(rows)))


def some_depth(rng):
    metres = np.full((30, 40), rng.choice([0.06, 2, 2, 2, 59]), np.float32)
    metres[rng.random(metres.shape) < rng.choice([0, 0.3, 1])] = rng.choice([0, np.nan, np.inf])
    millimetres = np.nan_to_num(metres * 1000, posinf=0).astype(np.uint16)
    return [None, metres, metres, millimetres][rng.integers(4)]


@pytest.mark.parametrize("seed", range(6))
def test_ids_are_unique_and_numbers_finite(seed):
    rng, refiner = np.random.default_rng(seed), Refiner(min_score=0, coast=seed % 2)
    usual = rng.uniform((-20, -20, 10, 10), (560, 400, 150, 150), (12, 4))
    stamp_ns, target, mapped = 10**10, np.array([2.2, 0, 0.75]), 0
    for _ in range(250):
        stamp_ns += int(1e9 * rng.choice([0.03, 0, 0.5, -0.1, 3], p=[0.9, 0.03, 0.04, 0.02, 0.01]))
        target += rng.normal(0, rng.choice([0.002, 2], p=[0.98, 0.02]), 3)
        late = Opinion(boxes_near(usual, rng), stamp_ns - 10**8) if rng.random() < 0.1 else None
        result = refiner.refine(
            boxes_near(usual, rng),
            SIZE,
            stamp_ns=stamp_ns,
            camera="rear" if rng.random() < 0.05 else "front",
            intrinsics=INTRINSICS,
            depth=some_depth(rng),
            pose=camera(target=target) if rng.random() < 0.95 else None,
            second_opinion=late,
        )
        found = result.detections
        assert len(set(found.ids)) == len(found) and np.isfinite(found.boxes_xyxy).all()
        assert ((found.scores >= 0) & (found.scores <= 1)).all()
        assert result.boxes_3d is None or np.isfinite(result.boxes_3d.centres).all()
        objects = refiner.object_map().objects
        assert np.isfinite([[*item.position, *item.size, item.score] for item in objects]).all()
        mapped += len(objects)
    assert mapped
