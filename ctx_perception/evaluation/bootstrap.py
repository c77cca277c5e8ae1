"""A paired bootstrap interval on a gain in AP or F1, so that noise is called noise."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from ctx_perception.core.frames import Frame
from ctx_perception.evaluation.average_precision import mean_known, weighted_coco_ap
from ctx_perception.evaluation.matching import IOU_THRESHOLDS, Matching
from ctx_perception.evaluation.metrics import mean_ap

BLOCK_NS = 3 * 10**9
UNSTAMPED_BLOCK_FRAMES = 90
ENOUGH_CLIPS = 20
FEWEST_UNITS = 8
RESAMPLES = 500
_VALUES_AT_ONCE = 20_000_000


@dataclass(frozen=True)
class Gain:
    """A version's figure less its baseline's, with a 95% interval: NaN with too few units."""

    gain: float
    low: float
    high: float
    units: int

    @property
    def verdict(self) -> str:
        """One of "better", "worse", "noise" and "too few"."""
        if math.isnan(self.low):
            return "too few"
        return "better" if self.low > 0 else "worse" if self.high < 0 else "noise"


def resampling_units(frames: Sequence[Frame]) -> np.ndarray:
    """(F,): number the groups of frames that are near enough independent of each other.

    A still is a unit of its own. Neighbouring frames of a stream show the same objects, so a unit
    is a whole clip where there are many, and otherwise a few seconds of one.
    """
    whole_clips = len({f.camera for f in frames if f.stamp_ns is not None}) >= ENOUGH_CLIPS
    unstamped: Counter[str] = Counter()
    numbers: dict[Hashable, int] = {}
    units = []
    for position, frame in enumerate(frames):
        key: Hashable
        if frame.stamp_ns is None:
            key = position
        elif whole_clips:
            key = frame.camera
        elif frame.stamp_ns:
            key = frame.camera, frame.stamp_ns // BLOCK_NS
        else:
            key = frame.camera, unstamped[frame.camera] // UNSTAMPED_BLOCK_FRAMES
            unstamped[frame.camera] += 1
        units.append(numbers.setdefault(key, len(numbers)))
    return np.array(units, np.int64)


def ap_gain(
    raw: Matching,
    refined: Matching,
    units: np.ndarray | None = None,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> Gain:
    """Compare two matchings of the same frames. `units` numbers the frames drawn together."""
    gain = mean_ap(refined) - mean_ap(raw)
    if units is None:
        units = np.arange(raw.objects.frame_count)
    distinct, units = np.unique(units, return_inverse=True)
    count = len(distinct)
    if np.count_nonzero(_objects_by_unit(raw, units, count)) < FEWEST_UNITS:
        return Gain(gain, math.nan, math.nan, count)

    random = np.random.default_rng(seed)
    largest = max(len(raw.boxes.scores), len(refined.boxes.scores), len(units))
    batch = max(1, _VALUES_AT_ONCE // (largest * len(IOU_THRESHOLDS)))
    gains = []
    for start in range(0, resamples, batch):
        draws = random.multinomial(count, np.full(count, 1 / count), min(batch, resamples - start))
        weights = draws[:, units].astype(np.float64)
        difference = weighted_coco_ap(refined, weights) - weighted_coco_ap(raw, weights)
        gains.append(mean_known(difference.reshape(len(weights), -1)))
    low, high = np.nanpercentile(np.concatenate(gains), [2.5, 97.5])
    return Gain(gain, float(low), float(high), count)


def f1_gain(baseline: Matching, version: Matching, units: np.ndarray, seed: int = 0) -> Gain:
    """Compare the F1 of two matchings of published boxes. `units` number from 0 without gaps."""
    count = int(units.max()) + 1
    objects = _objects_by_unit(baseline, units, count)
    draws = np.random.default_rng(seed).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    weights = np.vstack((np.ones(count), draws))  # the data as they are come first

    def f1(matching: Matching) -> np.ndarray:
        found, shown = (
            np.bincount(units[matching.boxes.frames[rows]], minlength=count)
            for rows in (matching.right, matching.judged)
        )
        return 200 * (weights @ found) / np.maximum(weights @ (shown + objects), 1)

    gains = f1(version) - f1(baseline)
    if np.count_nonzero(objects) < FEWEST_UNITS:
        return Gain(float(gains[0]), math.nan, math.nan, count)
    low, high = np.percentile(gains[1:], [2.5, 97.5])
    return Gain(float(gains[0]), float(low), float(high), count)


def _objects_by_unit(matching: Matching, units: np.ndarray, count: int) -> np.ndarray:
    objects = matching.objects
    return np.bincount(units[objects.frames[objects.required]], minlength=count)
