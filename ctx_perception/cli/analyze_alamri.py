"""`ctx-perception analyze paper`, `relations`, `iterations` and `out-of-context`."""

from pathlib import Path
from types import ModuleType
from typing import Annotated

import typer

from ctx_perception.cli.options import Topic, numbering_flags, progress, say
from ctx_perception.cli.results import (
    AsJson,
    Report,
    check_outputs,
    named_files,
    print_json,
    print_tables,
    print_text,
)
from ctx_perception.refiner.settings import RefinerSettings

PAPER_THRESHOLDS = (0.5, 0.6, 0.7)

Tested = Annotated[Path, typer.Argument(help="The detections to test on: a result file or a bag.")]
Labels = Annotated[Path, typer.Option(metavar="TRUTH", help="Their COCO, VOC or YOLO labels.")]
Train = Annotated[Path, typer.Option(metavar="DETECTIONS", help="The detections to train on.")]
TrainLabels = Annotated[Path, typer.Option(metavar="TRUTH", help="The labels to train on.")]
Model = Annotated[str, typer.Option(help="Our model: a bundled name or a model file.")]
Threshold = Annotated[
    float, typer.Option(min=0, max=1, help="Use only the boxes that the detector scores this high.")
]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Seeds all that is random.")]


@numbering_flags
def paper(
    detections: Tested,
    settings: RefinerSettings,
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
    from ctx_perception.refiner.refiner import Refiner
    from ctx_perception.studies import paper as study
    from ctx_perception.studies.stills import read_split

    check_outputs(
        [output, report],
        [detections, labels, train, train_labels, Path(model), *named_files(settings)],
    )
    Refiner(model=model)  # a bad model is reported before any training
    split = read_split(train, train_labels, detections, labels, settings, topic)
    levels = threshold or PAPER_THRESHOLDS
    result = study.run(
        *split, levels, model, source=train.name, seed=seed, output=output, progress=progress
    )
    if output:
        say(f"Wrote {output}, trained on the boxes that score {min(levels):g} or more.")
    _present(study, "The method of Alamri and Pugeault", result, as_json, report)


@numbering_flags
def relations(
    detections: Tested,
    settings: RefinerSettings,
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
    from ctx_perception.studies.stills import read_split

    check_outputs([report], [detections, labels, train, train_labels, *named_files(settings)])
    split = read_split(train, train_labels, detections, labels, settings, topic)
    result = study.run(*split, threshold, seeds, progress)
    _present(study, "What each family of relations adds", result, as_json, report)


@numbering_flags
def iterations(
    detections: Tested,
    settings: RefinerSettings,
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
    from ctx_perception.studies.stills import read_split

    check_outputs(
        [report], [detections, labels, train, train_labels, Path(model), *named_files(settings)]
    )
    Refiner(model=model)  # a bad model is reported before any training
    split = read_split(train, train_labels, detections, labels, settings, topic)
    result = study.run(*split, threshold, model, up_to, seed=seed, progress=progress)
    _present(study, "Accuracy against iterations", result, as_json, report)


@numbering_flags
def out_of_context(
    detections: Tested,
    settings: RefinerSettings,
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
    from ctx_perception.studies import out_of_context as study
    from ctx_perception.studies.cooccurrence import count_labels
    from ctx_perception.studies.stills import read_named

    check_outputs([report], [detections, labels, train_labels, Path(model), *named_files(settings)])
    test = read_named(detections, labels, settings, topic)
    counts = count_labels(train_labels)
    result = study.run(test, counts, threshold, model, seed=seed, progress=progress)
    _present(study, "Objects out of context", result, as_json, report)


def _present(
    study: ModuleType, title: str, result: object, as_json: bool, report: Path | None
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
