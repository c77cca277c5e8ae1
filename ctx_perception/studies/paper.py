"""The method of Alamri and Pugeault beside the raw detector and our model."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from msgspec import Struct

from ctx_perception.core.frames import LabelledSet
from ctx_perception.core.progress import Progress, silent
from ctx_perception.formats.output import atomic_output
from ctx_perception.refiner.settings import RefinerSettings
from ctx_perception.reporting.page import Block, Cell, Plot, Table, new_figure
from ctx_perception.studies.counting import Counted, count
from ctx_perception.studies.paper_model import PAPER_ITERATIONS, paper_settings, train_paper_model
from ctx_perception.studies.stills import cut, refine_stills

_PAPER_COLUMNS, _STANDARD_COLUMNS = ("AUC", "mAP50", "F1"), ("AUC", "AP50", "AP", "best F1")


class PaperResult(Struct):
    """Each method's figures, for each threshold of the detector."""

    model: str
    thresholds: dict[str, dict[str, Counted]]


def run(
    training: LabelledSet,
    test: LabelledSet,
    thresholds: Iterable[float],
    model: str,
    *,
    source: str,
    seed: int = 0,
    output: Path | None = None,
    progress: Progress = silent,
) -> PaperResult:
    """Train a network at each threshold. `output` keeps the lowest one's, which names `source`."""
    cuts = {level: (cut(training, level), cut(test, level)) for level in sorted(thresholds)}
    result = PaperResult(model, {})
    with TemporaryDirectory() as folder:
        for level, (fitted_on, tested_on) in progress(cuts.items(), "Thresholds"):
            path = Path(folder, f"{level}.onnx")
            train_paper_model(fitted_on, level, source, seed, path)
            result.thresholds[f"{level:g}"] = _compare_methods(tested_on, path, model)
        if output:
            with atomic_output(output) as draft:
                draft.write_bytes(Path(folder, f"{min(cuts)}.onnx").read_bytes())
    return result


def _compare_methods(test: LabelledSet, paper_model: Path, our_model: str) -> dict[str, Counted]:
    """Count each method's result on boxes already cut at the detector's threshold."""
    ours = RefinerSettings(model=our_model)
    methods = {
        "rescoring": paper_settings(paper_model, 1, relabel=False),
        "relabelling": paper_settings(paper_model, 1, relabel=True),
        "iterated rescoring": paper_settings(paper_model, PAPER_ITERATIONS, relabel=False),
        "iterated relabelling": paper_settings(paper_model, PAPER_ITERATIONS, relabel=True),
        "ours, rescoring": replace(ours, relabel=False, min_score=0.0),
        "ours, defaults": ours,
    }
    counted = {name: count(test, refine_stills(test, how)) for name, how in methods.items()}
    return {"detector": count(test), **counted}


def finding(result: PaperResult) -> str:
    threshold, methods = _strictest(result)
    auc = {name: method.standard["AUC"] for name, method in methods.items()}
    return (
        f"At threshold {threshold}, mean AUC is {auc['detector']:.1f} for the detector, "
        f"{auc['rescoring']:.1f} after one pass of the paper's network, "
        f"{auc['iterated rescoring']:.1f} after {PAPER_ITERATIONS}, and "
        f"{auc['ours, rescoring']:.1f} with {Path(result.model).name}."
    )


def tables(result: PaperResult) -> list[Table]:
    columns = ["method", "boxes", *(f"paper's {c}" for c in _PAPER_COLUMNS), *_STANDARD_COLUMNS]
    note = (
        "In percent. The paper's AUC and mAP count only surviving boxes, and its F1 takes them "
        "all. The standard AUC ranks removed boxes last, and AP counts missed objects."
    )
    last = list(result.thresholds)[-1]
    return [
        Table(
            f"Detector threshold {threshold}",
            columns,
            [
                [name, m.boxes, *m.paper.values(), *m.standard.values()]
                for name, m in methods.items()
            ],
            note if threshold == last else "",
        )
        for threshold, methods in result.thresholds.items()
    ]


def details(result: PaperResult) -> list[Block]:
    """The plot and the tables by class."""
    blocks: list[Block] = [_plot(result)]
    for threshold, methods in result.thresholds.items():
        for way, title in (("standard", "standard"), ("paper", "survivors only")):
            rows: list[list[Cell]] = [
                [name, *(method.auc_by_class[name][way] for method in methods.values())]
                for name, auc in methods["detector"].auc_by_class.items()
                if not np.isnan(auc[way])
            ]
            blocks.append(Table(f"AUC by class at {threshold}, {title}", ["class", *methods], rows))
    return blocks


def _strictest(result: PaperResult) -> tuple[str, dict[str, Counted]]:
    return max(result.thresholds.items(), key=lambda item: float(item[0]))


def _plot(result: PaperResult) -> Plot:
    threshold, methods = _strictest(result)
    figure = new_figure()
    panels = figure.subplots(1, 2, sharey=True)
    places = np.arange(len(methods))
    for axes, theirs, standard in zip(panels, ("AUC", "mAP50"), ("AUC", "AP50"), strict=True):
        for shift, way, name in ((-0.2, "paper", theirs), (0.2, "standard", standard)):
            values = np.nan_to_num([getattr(method, way)[name] for method in methods.values()])
            axes.bar_label(axes.barh(places + shift, values, 0.38), fmt="%.1f", padding=2, size=8)
        axes.set(xlabel=f"{standard} (%)", xlim=(0, 110))
    panels[0].set_yticks(places, list(methods))
    panels[0].invert_yaxis()
    names = ["the paper's way of counting", "the standard way"]
    figure.legend(panels[0].containers, names, loc="outside upper center", ncols=2, frameon=False)
    return Plot(f"Both ways of counting, at threshold {threshold}", figure)
