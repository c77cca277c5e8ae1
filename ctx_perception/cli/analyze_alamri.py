"""`ctx-perception analyze paper`, `relations`, `iterations` and `out-of-context`."""

from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ctx_perception.cli.options import Topic, progress, say
from ctx_perception.cli.results import (
    AsJson,
    Report,
    check_outputs,
    print_json,
    print_tables,
    print_text,
)
from ctx_perception.core.errors import InputError

if TYPE_CHECKING:
    from ctx_perception.core.frames import LabelledSet

PAPER_THRESHOLDS = (0.5, 0.6, 0.7)

Tested = Annotated[Path, typer.Argument(help="The detections to test on: a result file or a bag.")]
Labels = Annotated[Path, typer.Option(metavar="TRUTH", help="Their COCO or VOC labels.")]
Train = Annotated[Path, typer.Option(metavar="DETECTIONS", help="The detections to train on.")]
TrainLabels = Annotated[Path, typer.Option(metavar="TRUTH", help="The labels to train on.")]
Model = Annotated[str, typer.Option(help="Our model: a bundled name or a model file.")]
Threshold = Annotated[
    float, typer.Option(min=0, max=1, help="Use only the boxes that the detector scores this high.")
]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Seeds all that is random.")]


def paper(
    detections: Tested,
    labels: Labels,
    train: Train,
    train_labels: TrainLabels,
    model: Model = "generic",
    threshold: Annotated[
        list[float] | None,
        typer.Option(
            min=0, max=1, help="A detector threshold; may repeat. Default: 0.5, 0.6, 0.7."
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", metavar="MODEL", help="Keep the network of the lowest threshold."
        ),
    ] = None,
    seed: Seed = 0,
    topic: Topic = None,
    as_json: AsJson = False,
    report: Report = None,
) -> None:
    """Train the method of Alamri and Pugeault, and set it beside the detector and our model."""
    from ctx_perception.formats.output import atomic_output
    from ctx_perception.refiner.refiner import Refiner
    from ctx_perception.studies import paper as study
    from ctx_perception.studies.paper_model import train_paper_model
    from ctx_perception.studies.stills import cut

    check_outputs([output, report], [detections, labels, train, train_labels, Path(model)])
    Refiner(model=model)  # a bad model is reported before any training
    training, test = _read_pair(train, train_labels, detections, labels, topic)
    cuts = {t: (cut(training, t), cut(test, t)) for t in sorted(set(threshold or PAPER_THRESHOLDS))}
    result: dict[str, Any] = {"model": model, "thresholds": {}}
    with TemporaryDirectory() as folder:
        for level, (fitted_on, tested_on) in progress(cuts.items(), "Thresholds"):
            path = Path(folder, f"{level}.onnx")
            train_paper_model(fitted_on, level, train.name, seed, path)
            result["thresholds"][f"{level:g}"] = study.compare_methods(tested_on, path, model)
        if output:
            with atomic_output(output) as draft:
                draft.write_bytes(Path(folder, f"{min(cuts)}.onnx").read_bytes())
            say(f"Wrote {output}, trained on the boxes that score {min(cuts):g} or more.")
    _present(study, "The method of Alamri and Pugeault", result, as_json, report)


def relations(
    detections: Tested,
    labels: Labels,
    train: Train,
    train_labels: TrainLabels,
    threshold: Threshold = 0.7,
    seeds: Annotated[int, typer.Option(min=1, max=100, help="Fits of each combination.")] = 5,
    topic: Topic = None,
    as_json: AsJson = False,
    report: Report = None,
) -> None:
    """Train the paper's network on each family of relations, alone and in combination."""
    from ctx_perception.studies import relations as study
    from ctx_perception.studies.paper_model import encode
    from ctx_perception.studies.stills import cut

    check_outputs([report], [detections, labels, train, train_labels])
    pair = _read_pair(train, train_labels, detections, labels, topic)
    training, test = (encode(cut(data, threshold), pair[0].classes) for data in pair)
    result = {
        "threshold": threshold,
        "seeds": seeds,
        "detector AUC": study.mean_auc(test, test.scores),
        "models": [
            study.measure(training, test, families, seeds)
            for families in progress(study.COMBINATIONS, "Combinations")
        ],
    }
    _present(study, "What each family of relations adds", result, as_json, report)


def iterations(
    detections: Tested,
    labels: Labels,
    train: Train,
    train_labels: TrainLabels,
    model: Model = "generic",
    threshold: Threshold = 0.7,
    up_to: Annotated[int, typer.Option(min=1, max=50, help="The most iterations to try.")] = 12,
    seed: Seed = 0,
    topic: Topic = None,
    as_json: AsJson = False,
    report: Report = None,
) -> None:
    """Measure accuracy against the number of iterations, for the paper's loop and ours."""
    from ctx_perception.refiner.refiner import Refiner
    from ctx_perception.studies import iterations as study
    from ctx_perception.studies.paper_model import train_paper_model
    from ctx_perception.studies.stills import cut

    check_outputs([report], [detections, labels, train, train_labels, Path(model)])
    Refiner(model=model)  # a bad model is reported before any training
    pair = _read_pair(train, train_labels, detections, labels, topic)
    training, test = (cut(data, threshold) for data in pair)
    with TemporaryDirectory() as folder:
        path = Path(folder, "paper.onnx")
        train_paper_model(training, threshold, train.name, seed, path)
        rows = [
            study.measure(test, path, model, n) for n in progress(range(up_to + 1), "Iterations")
        ]
    result = {"model": model, "threshold": threshold, "rows": rows}
    _present(study, "Accuracy against iterations", result, as_json, report)


def out_of_context(
    detections: Tested,
    labels: Labels,
    train_labels: Annotated[
        Path, typer.Option(metavar="TRUTH", help="Other labels, to count co-occurrence from.")
    ],
    model: Model = "generic",
    threshold: Threshold = 0.5,
    seed: Seed = 0,
    topic: Topic = None,
    as_json: AsJson = False,
    report: Report = None,
) -> None:
    """Plant objects in other scenes, and measure how well their fit singles them out."""
    from ctx_perception.evaluation.class_check import read_checked
    from ctx_perception.formats.labels import read_labels
    from ctx_perception.refiner.refiner import Refiner
    from ctx_perception.studies import out_of_context as study
    from ctx_perception.studies.cooccurrence import count_scenes
    from ctx_perception.studies.stills import cut

    check_outputs([report], [detections, labels, train_labels, Path(model)])
    refiner = Refiner(model=model, relabel=False, min_score=0.0)
    test = cut(read_checked(detections, labels, topic=topic), threshold)
    counts = count_scenes(
        [(t.boxes_xyxy, t.labels) for t in read_labels(train_labels).truths.values()]
    )
    hosts = study.measure(test, refiner, counts, seed, lambda homes: progress(homes, "Scenes"))
    result = {"model": model, "threshold": threshold, "hosts": hosts}
    _present(study, "Objects out of context", result, as_json, report)


def _read_pair(
    train: Path, train_labels: Path, detections: Path, labels: Path, topic: str | None
) -> tuple["LabelledSet", "LabelledSet"]:
    from ctx_perception.core.labels import canonical
    from ctx_perception.evaluation.class_check import read_checked

    training = read_checked(train, train_labels, topic=topic)
    test = read_checked(detections, labels, topic=topic)
    if not set(map(canonical, training.classes)) & set(map(canonical, test.classes)):
        raise InputError(f"{train_labels} and {labels} share no class. Use the same names in both.")
    seen, tested = (
        {
            (f.key, t.boxes_xyxy.tobytes())
            for f, t in zip(d.frames, d.truths, strict=True)
            if len(t.labels)
        }
        for d in (training, test)
    )
    if seen & tested:
        say(
            f"warning: {len(seen & tested)} test images are also trained on, which flatters the "
            "paper's network."
        )
    return training, test


def _present(
    study: ModuleType, title: str, result: dict[str, Any], as_json: bool, report: Path | None
) -> None:
    """A study module turns its result into a `finding`, `tables` and `details` for the page."""
    if report:
        from ctx_perception.reporting.page import write_page

        blocks = [*study.tables(result), *study.details(result)]
        write_page(report, title, study.finding(result), blocks)
        say(f"Wrote {report}.")
    if as_json:
        print_json(result)
    else:
        print_text(study.finding(result))
        print_tables(study.tables(result))
