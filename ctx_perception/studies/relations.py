"""What each family of relations adds to the paper's network: its table VII."""

from dataclasses import replace
from itertools import combinations

import numpy as np
from msgspec import Struct, field

from ctx_perception.core.frames import LabelledSet
from ctx_perception.core.progress import Progress, silent
from ctx_perception.core.relations import FAMILIES, RELATIONS
from ctx_perception.evaluation.average_precision import mean_known
from ctx_perception.evaluation.ranking import class_auc
from ctx_perception.reporting.page import Block, Cell, Plot, Table, new_figure
from ctx_perception.studies.paper_model import encode
from ctx_perception.studies.paper_network import Examples, fit_network
from ctx_perception.studies.stills import cut

# The paper's combinations, and all six families together.
COMBINATIONS: tuple[tuple[str, ...], ...] = (
    *((family,) for family in FAMILIES),
    *combinations(("cooccurrence", "boundary", "central"), 2),
    *(
        (first, second)
        for first in ("cooccurrence", "boundary", "central")
        for second in ("overlap", "distance", "scale")
    ),
    ("cooccurrence", "boundary", "scale"),
    ("cooccurrence", "central", "scale"),
    ("cooccurrence", "boundary", "central"),
    ("boundary", "central", "scale"),
    ("cooccurrence", "boundary", "scale", "overlap"),
    ("cooccurrence", "central", "scale", "overlap"),
    tuple(FAMILIES),
)


class Combination(Struct):
    """The mean AUC of networks that see some families, and its deviation over the seeds."""

    families: list[str]
    inputs: int
    auc: float = field(name="AUC")
    deviation: float
    by_seed: list[float] = field(name="by seed")


class RelationsResult(Struct):
    threshold: float
    seeds: int
    detector_auc: float = field(name="detector AUC")
    models: list[Combination]


def run(
    training: LabelledSet,
    test: LabelledSet,
    threshold: float,
    seeds: int,
    progress: Progress = silent,
) -> RelationsResult:
    """Fit and test a network on each of COMBINATIONS."""
    fitted, tested = (encode(cut(data, threshold), training.classes) for data in (training, test))
    models = [
        _measure(fitted, tested, families, seeds)
        for families in progress(COMBINATIONS, "Combinations")
    ]
    return RelationsResult(threshold, seeds, _mean_auc(tested, tested.scores), models)


def _mean_auc(examples: Examples, scores: np.ndarray) -> float:
    classes = examples.classes
    return float(mean_known(class_auc(scores, examples.right, classes, classes.max(initial=0) + 1)))


def _measure(train: Examples, test: Examples, families: tuple[str, ...], seeds: int) -> Combination:
    """Fit a network on those families alone, once a seed."""
    train, test = _narrowed(train, families), _narrowed(test, families)
    aucs = []
    for seed in range(seeds):
        network = fit_network(train, seed)
        aucs.append(_mean_auc(test, network.sparse_logits(test.scores, test.bits).numpy()))
    deviation = float(np.std(aucs, ddof=1)) if seeds > 1 else np.nan
    return Combination(
        list(families), 1 + train.bits.shape[1], float(np.mean(aucs)), deviation, aucs
    )


def _narrowed(examples: Examples, families: tuple[str, ...]) -> Examples:
    wanted = [RELATIONS.index(name) for family in families for name in FAMILIES[family]]
    by_relation = examples.bits.reshape(len(examples.bits), len(RELATIONS), -1)
    return replace(examples, bits=by_relation[:, wanted].reshape(len(by_relation), -1))


def finding(result: RelationsResult) -> str:
    models, detector = result.models, result.detector_auc
    best = max(models, key=lambda model: model.auc)
    return (
        f"{sum(model.auc > detector for model in models)} of {len(models)} combinations beat "
        f"the detector's mean AUC of {detector:.2f}. Best: {_name(best)}, at {best.auc:.2f}."
    )


def tables(result: RelationsResult) -> list[Table]:
    detector = result.detector_auc
    rows: list[list[Cell]] = [
        [_name(model), model.inputs, model.auc, model.deviation, model.auc - detector]
        for model in result.models
    ]
    return [
        Table(
            f"Mean AUC by relation, at threshold {result.threshold:g}",
            ["relations", "inputs", "AUC", "deviation", "against the detector"],
            [["detector", 1, detector, None, None], *rows],
            f"In percent. The deviation is over {result.seeds} seeds, on one test set.",
        )
    ]


def details(result: RelationsResult) -> list[Block]:
    models = result.models
    figure = new_figure(height=1 + 0.25 * len(models))
    axes = figure.subplots()
    axes.errorbar(
        [model.auc for model in models],
        [_name(model) for model in models],
        xerr=np.nan_to_num([model.deviation for model in models]),
        fmt="o",
    )
    axes.axvline(result.detector_auc, color="black", linestyle=":")
    axes.invert_yaxis()
    axes.set_xlabel("mean AUC over classes (%)")
    axes.grid(alpha=0.3)
    return [Plot("Each combination", figure, "The dotted line is the detector.")]


def _name(model: Combination) -> str:
    return "all" if len(model.families) == len(FAMILIES) else " + ".join(model.families)
