"""Accuracy against the number of iterations, for the paper's loop and ours: its figure 10."""

from pathlib import Path
from typing import Any

from ctx_perception.core.frames import LabelledSet
from ctx_perception.refiner.settings import RefinerSettings
from ctx_perception.reporting.page import Block, Plot, Table, new_figure
from ctx_perception.studies.counting import count
from ctx_perception.studies.paper_model import paper_settings
from ctx_perception.studies.stills import refine_stills

_LOOPS = {"paper": "the paper's loop", "ours": "our loop"}
_FIGURES = ("AUC", "AP")


def measure(
    test: LabelledSet, paper_model: Path, our_model: str, iterations: int
) -> dict[str, Any]:
    """Rescore only: no box is relabelled or removed, so both ways of counting agree."""
    loops = {
        "paper": paper_settings(paper_model, iterations, relabel=False),
        "ours": RefinerSettings(model=our_model, iterations=iterations, relabel=False, min_score=0),
    }
    row: dict[str, Any] = {"iterations": iterations}
    for name, settings in loops.items():
        figures = count(test, refine_stills(test, settings))["standard"]
        row[name] = {figure: figures[figure] for figure in _FIGURES}
    return row


def finding(result: dict[str, Any]) -> str:
    raw, first, last = (result["rows"][index] for index in (0, 1, -1))
    return (
        f"Mean AUC is {raw['paper']['AUC']:.1f} for the detector. After 1 and {last['iterations']} "
        f"iterations it is {first['paper']['AUC']:.1f} and {last['paper']['AUC']:.1f} for the "
        f"paper's loop, and {first['ours']['AUC']:.1f} and {last['ours']['AUC']:.1f} for ours."
    )


def tables(result: dict[str, Any]) -> list[Table]:
    return [
        Table(
            f"Accuracy by iteration, at threshold {result['threshold']:g}",
            [
                "iterations",
                *(f"{figure}, {name}" for figure in _FIGURES for name in _LOOPS.values()),
            ],
            [
                [row["iterations"], *(row[loop][figure] for figure in _FIGURES for loop in _LOOPS)]
                for row in result["rows"]
            ],
            "In percent. Iteration 0 is the detector.",
        )
    ]


def details(result: dict[str, Any]) -> list[Block]:
    rows = result["rows"]
    figure = new_figure()
    for axes, name in zip(figure.subplots(1, 2), _FIGURES, strict=True):
        for loop, label in _LOOPS.items():
            axes.plot([row[loop][name] for row in rows], "o-", label=label)
        axes.axhline(rows[0]["paper"][name], color="black", linestyle=":", label="detector")
        axes.set(xlabel="iterations", ylabel=f"{name} (%)")
        axes.locator_params("x", integer=True)
        axes.grid(alpha=0.3)
    figure.axes[0].legend()
    return [Plot("The two loops", figure)]
