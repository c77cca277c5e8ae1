"""Nemes and Jordan's study: the fraction of its AP that each class keeps when another is masked."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ctx_perception.core.detections import Detections
from ctx_perception.core.frames import GroundTruth
from ctx_perception.evaluation.average_precision import coco_ap
from ctx_perception.evaluation.matching import Matching
from ctx_perception.evaluation.tables import ObjectTable

TOP = 10
MIN_AP = 2.0  # a share of less than this is mostly noise


@dataclass(frozen=True)
class Masking:
    """One detector's figures.

    Attributes:
        ap: COCO AP in percent on the unmasked images, for each class that has objects.
        instances: How many objects each of those classes has.
        retained: By masked class, then by class: percent of its AP. None where that AP was 0.
        exposed: By masked class, then by class: its objects in the images that the mask changed.
        min_instances: A figure that rests on fewer objects is unreliable.
    """

    ap: dict[str, float]
    instances: dict[str, int]
    retained: dict[str, dict[str, float | None]]
    exposed: dict[str, dict[str, int]]
    min_instances: int

    def influences(self, name: str) -> list[tuple[str, float]]:
        """The masked classes, itself included, that moved a class's AP, the furthest first."""
        shares = [(masked, row[name]) for masked, row in self.retained.items()]
        known = [(masked, share) for masked, share in shares if share is not None]
        return sorted((item for item in known if item[1] != 100), key=lambda i: -abs(i[1] - 100))

    def context(self, name: str) -> tuple[str, float] | None:
        """The other class that moved its AP furthest, of those with a reliable figure."""
        others = (item for item in self.influences(name) if item[0] != name)
        return next((item for item in others if self.is_reliable(name, item[0])), None)

    def dependence(self, name: str) -> float:
        """How far that class moved its AP, in percent of that AP."""
        return abs(found[1] - 100) if (found := self.context(name)) else 0.0

    def by_dependence(self, names: Sequence[str]) -> list[str]:
        return sorted((n for n in names if self.context(n)), key=self.dependence, reverse=True)

    def context_over_object(self) -> list[tuple[str, str]]:
        """Each (class, masked class) where masking the other costs more than masking the class."""
        return [
            (name, masked)
            for name in self.ap
            if (own := self.retained.get(name, {}).get(name)) is not None
            for masked, share in self.influences(name)
            if share < min(own, 100)
        ]

    def is_reliable(self, name: str, masked: str | None = None) -> bool:
        count = self.instances[name] if masked is None else self.exposed[masked][name]
        return count >= self.min_instances and self.ap[name] >= MIN_AP

    def ap_against_instances(self) -> float:
        return rank_correlation(list(self.ap.values()), list(self.instances.values()))


@dataclass(frozen=True)
class Agreement:
    """How far two detectors lean on the same context, over classes with reliable figures.

    Attributes:
        correlation: Spearman's, of the classes' dependence on context.
        shared_top: Classes that both have among their TOP most dependent.
        same_context: Classes whose most influential other class is the same for both.
    """

    detectors: tuple[str, str]
    classes: int
    correlation: float
    shared_top: list[str]
    same_context: int


def measure(
    truths: Sequence[GroundTruth],
    classes: Sequence[str],
    unmasked: Sequence[Detections],
    masked: Mapping[str, Mapping[int, Detections]],
    min_instances: int = 10,
) -> Masking:
    """Score the runs. `masked[name][i]` replaces frame i's boxes when that class is greyed out."""
    objects = ObjectTable(truths, classes)
    counts = objects.counts()
    present = {objects.names[index]: index for index in np.flatnonzero(counts).tolist()}

    def class_ap(frames: Sequence[Detections]) -> dict[str, float]:
        values = coco_ap(Matching(frames, objects)).mean(axis=0)
        return {name: float(values[index]) for name, index in present.items()}

    before = class_ap(unmasked)
    retained, exposed = {}, {}
    for name, changed in masked.items():
        after = class_ap([changed.get(index, found) for index, found in enumerate(unmasked)])
        retained[name] = {
            n: round(100 * after[n] / ap, 4) if ap else None for n, ap in before.items()
        }
        rows = objects.required & np.isin(objects.frames, list(changed))
        seen = Counter(objects.classes[rows].tolist())
        exposed[name] = {other: seen[index] for other, index in present.items()}
    instances = {name: int(counts[index]) for name, index in present.items()}
    return Masking(before, instances, retained, exposed, min_instances)


def agreements(studies: Mapping[str, Masking]) -> list[Agreement]:
    """Compare every two detectors."""
    found = []
    for (name_a, a), (name_b, b) in itertools.combinations(studies.items(), 2):
        # A class that meets no other often enough would tie at zero, and pass for agreement.
        names = [name for name in a.ap if a.context(name) and b.context(name)]
        top_a, top_b = (study.by_dependence(names)[:TOP] for study in (a, b))
        contexts = [(a.context(name), b.context(name)) for name in names]
        found.append(
            Agreement(
                (name_a, name_b),
                len(names),
                rank_correlation([*map(a.dependence, names)], [*map(b.dependence, names)]),
                [name for name in top_a if name in top_b],
                sum(bool(x and y and x[0] == y[0]) for x, y in contexts),
            )
        )
    return found


def rank_correlation(a: Sequence[float], b: Sequence[float]) -> float:
    """Spearman's coefficient; NaN for fewer than three values, or where one side is constant."""
    from scipy.stats import spearmanr

    if len(a) < 3 or len(set(a)) == 1 or len(set(b)) == 1:
        return math.nan
    return float(spearmanr(a, b)[0])
