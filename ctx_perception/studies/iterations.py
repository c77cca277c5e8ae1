"""Accuracy against the number of iterations, for the paper's loop and ours: its figure 10."""

from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct

from ctx_perception.core.frames import LabelledSet
from ctx_perception.core.progress import Progress, silent
from ctx_perception.refiner.settings import RefinerSettings
from ctx_perception.reporting.page import Block, Plot, Table, new_figure
from ctx_perception.studies.counting import count
from ctx_perception.studies.paper_model import paper_settings, train_paper_model
from ctx_perception.studies.stills import cut, refine_stills

_LOOPS = {"paper": "the paper's loop", "ours": "our loop"}
_FIGURES = ("AUC", "AP")


class Iteration(Struct):
    """Each loop's AUC and AP after so many iterations."""

    iterations: int
    paper: dict[str, float]
    ours: dict[str, float]


class IterationsResult(Struct):
    model: str
    threshold: float
    rows: list[Iteration]


def run(
    training: LabelledSet,
    test: LabelledSet,
    threshold: float,
    model: str,
    up_to: int,
    *,
    seed: int = 0,
    progress: Progress = silent,
) -> IterationsResult:
    """Train the paper's network once, and run both loops for 0 to `up_to` iterations."""
    training, test = cut(training, threshold), cut(test, threshold)
    with TemporaryDirectory() as folder:
        path = Path(folder, "paper.onnx")
        train_paper_model(training, threshold, "the study", seed, path)
        rows = [_measure(test, path, model, n) for n in progress(range(up_to + 1), "Iterations")]
    return IterationsResult(model, threshold, rows)


def _measure(test: LabelledSet, paper_model: Path, our_model: str, iterations: int) -> Iteration:
    """Rescore only: no box is relabelled or removed, so both ways of counting agree."""
    loops = {
        "paper": paper_settings(paper_model, iterations, relabel=False),
        "ours": RefinerSettings(model=our_model, iterations=iterations, relabel=False, min_score=0),
    }
    row = {}
    for name, settings in loops.items():
        figures = count(test, refine_stills(test, settings)).standard
        row[name] = {figure: figures[figure] for figure in _FIGURES}
    return Iteration(iterations, **row)


def finding(result: IterationsResult) -> str:
    raw, first, last = (result.rows[index] for index in (0, 1, -1))
    return (
        f"Mean AUC is {raw.paper['AUC']:.1f} for the detector. After 1 and {last.iterations} "
        f"iterations it is {first.paper['AUC']:.1f} and {last.paper['AUC']:.1f} for the "
        f"paper's loop, and {first.ours['AUC']:.1f} and {last.ours['AUC']:.1f} for ours."
    )


def tables(result: IterationsResult) -> list[Table]:
    return [
        Table(
            f"Accuracy by iteration, at threshold {result.threshold:g}",
            [
                "iterations",
                *(f"{figure}, {name}" for figure in _FIGURES for name in _LOOPS.values()),
            ],
            [
                [
                    row.iterations,
                    *(getattr(row, loop)[figure] for figure in _FIGURES for loop in _LOOPS),
                ]
                for row in result.rows
            ],
            "In percent. Iteration 0 is the detector.",
        )
    ]


def details(result: IterationsResult) -> list[Block]:
    rows = result.rows
    figure = new_figure()
    for axes, name in zip(figure.subplots(1, 2), _FIGURES, strict=True):
        for loop, label in _LOOPS.items():
            axes.plot([getattr(row, loop)[name] for row in rows], "o-", label=label)
        axes.axhline(rows[0].paper[name], color="black", linestyle=":", label="detector")
        axes.set(xlabel="iterations", ylabel=f"{name} (%)")
        axes.locator_params("x", integer=True)
        axes.grid(alpha=0.3)
    figure.axes[0].legend()
    return [Plot("The two loops", figure)]
