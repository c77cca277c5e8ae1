"""What each family of relations adds to the paper's network: its table VII."""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from ctx_perception.core.relations import FAMILIES, RELATIONS
from ctx_perception.evaluation.average_precision import mean_known
from ctx_perception.evaluation.ranking import class_auc
from ctx_perception.reporting.page import Block, Plot, Table, new_figure
from ctx_perception.studies.paper_network import Examples, fit_network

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


def mean_auc(examples: Examples, scores: np.ndarray) -> float:
    classes = examples.classes
    return float(mean_known(class_auc(scores, examples.right, classes, classes.max(initial=0) + 1)))


def measure(
    train: Examples, test: Examples, families: tuple[str, ...], seeds: int
) -> dict[str, Any]:
    """Fit a network on those families alone, once a seed."""
    train, test = _narrowed(train, families), _narrowed(test, families)
    aucs = []
    for seed in range(seeds):
        network = fit_network(train, seed)
        aucs.append(mean_auc(test, network.sparse_logits(test.scores, test.bits).numpy()))
    return {
        "families": list(families),
        "inputs": 1 + train.bits.shape[1],
        "AUC": float(np.mean(aucs)),
        "deviation": float(np.std(aucs, ddof=1)) if seeds > 1 else np.nan,
        "by seed": aucs,
    }


def _narrowed(examples: Examples, families: tuple[str, ...]) -> Examples:
    wanted = [RELATIONS.index(name) for family in families for name in FAMILIES[family]]
    by_relation = examples.bits.reshape(len(examples.bits), len(RELATIONS), -1)
    return replace(examples, bits=by_relation[:, wanted].reshape(len(by_relation), -1))


def finding(result: dict[str, Any]) -> str:
    models, detector = result["models"], result["detector AUC"]
    best = max(models, key=lambda model: model["AUC"])
    return (
        f"{sum(model['AUC'] > detector for model in models)} of {len(models)} combinations beat "
        f"the detector's mean AUC of {detector:.2f}. Best: {_name(best)}, at {best['AUC']:.2f}."
    )


def tables(result: dict[str, Any]) -> list[Table]:
    detector = result["detector AUC"]
    rows = [
        [_name(model), model["inputs"], model["AUC"], model["deviation"], model["AUC"] - detector]
        for model in result["models"]
    ]
    return [
        Table(
            f"Mean AUC by relation, at threshold {result['threshold']:g}",
            ["relations", "inputs", "AUC", "deviation", "against the detector"],
            [["detector", 1, detector, None, None], *rows],
            f"In percent. The deviation is over {result['seeds']} seeds, on one test set.",
        )
    ]


def details(result: dict[str, Any]) -> list[Block]:
    models = result["models"]
    figure = new_figure(height=1 + 0.25 * len(models))
    axes = figure.subplots()
    axes.errorbar(
        [model["AUC"] for model in models],
        [_name(model) for model in models],
        xerr=np.nan_to_num([model["deviation"] for model in models]),
        fmt="o",
    )
    axes.axvline(result["detector AUC"], color="black", linestyle=":")
    axes.invert_yaxis()
    axes.set_xlabel("mean AUC over classes (%)")
    axes.grid(alpha=0.3)
    return [Plot("Each combination", figure, "The dotted line is the detector.")]


def _name(model: dict[str, Any]) -> str:
    return "all" if len(model["families"]) == len(FAMILIES) else " + ".join(model["families"])
