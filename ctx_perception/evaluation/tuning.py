"""Choosing `iterations` and the thresholds on half of the labelled frames."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from ctx_perception.core.errors import InputError
from ctx_perception.core.labels import canonical
from ctx_perception.evaluation.bootstrap import FEWEST_UNITS, resampling_units
from ctx_perception.evaluation.comparison import ranked
from ctx_perception.evaluation.evidence import Evidence, LabelledFrame
from ctx_perception.evaluation.matching import Matching
from ctx_perception.evaluation.metrics import mean_ap
from ctx_perception.evaluation.ranking import Ranking
from ctx_perception.evaluation.tables import ObjectTable
from ctx_perception.refiner.refiner import Refiner
from ctx_perception.refiner.settings import RefinerSettings

ITERATIONS = (1, 2, 3, 5)
RELABEL_BELOW = (0.0, 0.2, 0.4, 0.6)
TOO_CLOSE_AP = 0.05  # a smaller lead does not justify a costlier or less usual setting
_TUNED = ("model", "iterations", "relabel_below", "min_score")


@dataclass(frozen=True)
class Tuning:
    """The chosen settings, and the evidence on them from the frames that had no say.

    Attributes:
        trials: For each setting, the AP of each value tried on the other frames.
    """

    settings: RefinerSettings
    held_out: Evidence
    chosen_on: int
    trials: dict[str, dict[str, float]]

    def values(self) -> dict[str, object]:
        """The settings that were chosen, and those that differ from their defaults."""
        return {
            name: value
            for name, spec in self.settings.specs().items()
            if (value := getattr(self.settings, name)) is not None
            and (name in _TUNED or value != spec.default)
        }


def tune(
    settings: RefinerSettings,
    classes: Sequence[str] | None,
    run: Callable[[Sequence[RefinerSettings]], Evidence],
) -> Tuning:
    """Choose one setting after another. `run` refines all the data under each of some settings."""
    trials = {}
    candidates: dict[str, Sequence[float]] = {"iterations": (*ITERATIONS, 0)}
    if settings.relabel:
        candidates["relabel_below"] = list(dict.fromkeys((settings.relabel_below, *RELABEL_BELOW)))
    for name, values in candidates.items():
        variants = [replace(settings, **{name: value}) for value in values]  # type: ignore[arg-type]
        choosing = split(run(variants).labelled)[0]
        objects = ObjectTable([frame.truth for frame in choosing], classes)
        raw, *tried = (Matching(ranked(choosing, v), objects) for v in range(len(values) + 1))
        aps = np.array([mean_ap(matching) for matching in tried])
        trials[name] = {f"{v:g}": ap for v, ap in sorted(zip(values, aps.tolist(), strict=True))}
        best = int(np.argmax(aps >= aps.max() - TOO_CLOSE_AP))
        settings = variants[best]
        if not settings.iterations:
            break
    notes = []
    if settings.iterations:
        refiner = Refiner(settings)
        threshold = safe_threshold(raw, tried[best], refiner.protected_classes)
        unlabelled = _unlabelled_classes(refiner, objects)
        if unlabelled and threshold >= refiner.min_score:
            notes.append(
                f"min_score stays at {refiner.min_score:g}. It also applies to {len(unlabelled)} "
                f"classes without labelled objects, such as {unlabelled[0]}, which a higher one "
                "could hide. If the robot needs only the labelled classes, name them in --classes."
            )
        else:
            settings = replace(settings, min_score=math.floor(1000 * threshold) / 1000)
    evidence = run([settings])
    choosing, held_out = split(evidence.labelled)
    evidence = replace(evidence, labelled=held_out, notes=evidence.notes + notes)
    return Tuning(settings, evidence, len(choosing), trials)


def _unlabelled_classes(refiner: Refiner, objects: ObjectTable) -> list[str]:
    """The classes that the refiner would publish, and that the labels say nothing about."""
    labelled = set(map(canonical, compress(objects.names, objects.counts())))
    published = map(refiner.class_name, refiner.settings.classes or refiner.model.info.classes)
    return [name for name in published if canonical(name) not in labelled]


def split(frames: Sequence[LabelledFrame]) -> tuple[list[LabelledFrame], list[LabelledFrame]]:
    """Halve the frames at random, keeping neighbouring frames of a stream together."""
    units = resampling_units([frame.as_frame() for frame in frames])
    useful = np.unique(units[[len(frame.truth.labels) > 0 for frame in frames]])
    if len(useful) < FEWEST_UNITS:
        raise InputError(
            f"Choosing settings needs at least {FEWEST_UNITS} separate images or stretches of "
            f"video with labelled objects, and there are {len(useful)}. Label more frames."
        )
    order = np.random.default_rng(0).permutation(units.max() + 1)
    order = order[np.argsort(~np.isin(order, useful), kind="stable")]
    first = np.isin(units, order[::2])
    return list(compress(frames, first)), list(compress(frames, ~first))


def safe_threshold(raw: Matching, refined: Matching, protected: Sequence[str]) -> float:
    """The threshold of best F1, lowered until it finds as many objects as raw's best does."""
    return min(Ranking(refined).best_f1().threshold, recall_threshold(raw, refined, protected))


def recall_threshold(raw: Matching, refined: Matching, protected: Sequence[str]) -> float:
    """The highest threshold that finds as many objects as raw does at its best F1.

    That must hold for all classes together, and for each protected class alone.
    """
    before, after = Ranking(raw), Ranking(refined)
    found_before = before.classes[before.right & (before.scores >= before.best_f1().threshold)]
    threshold = 1.0
    singled_out = raw.objects.class_indices(np.array(protected, object))[:, None]
    for group in (np.arange(before.class_count), *singled_out):
        wanted = np.isin(found_before, group).sum()
        needed = after.scores[after.right & np.isin(after.classes, group)][:wanted]
        threshold = needed.min(initial=threshold)
    return float(threshold)
