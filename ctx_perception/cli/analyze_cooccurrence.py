"""`ctx-perception analyze cooccurrence`."""

from pathlib import Path
from typing import Annotated

import typer

from ctx_perception.cli.options import Images, Topic, numbering_flags
from ctx_perception.cli.results import (
    AsJson,
    Report,
    check_outputs,
    named_files,
    print_json,
    print_tables,
)
from ctx_perception.core.errors import InputError
from ctx_perception.refiner.settings import RefinerSettings


@numbering_flags
def cooccurrence(
    settings: RefinerSettings,
    detections: Annotated[
        Path | None,
        typer.Argument(metavar="[DETECTIONS]", help="A COCO result file, label file or bag."),
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="TRUTH", help="Count these labels instead.")
    ] = None,
    images: Images = None,
    topic: Topic = None,
    min_score: Annotated[
        float, typer.Option(min=0, max=1, help="Count only detections with at least this score.")
    ] = 0.5,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write a row for each pair of classes.")
    ] = None,
    as_json: AsJson = False,
    report: Report = None,
) -> None:
    """Count which classes occur together, and in which relations."""
    from ctx_perception.reporting.page import write_page
    from ctx_perception.studies import cooccurrence_report
    from ctx_perception.studies.cooccurrence import count_detections, count_labels

    check_outputs([csv, report], [detections, labels, images, *named_files(settings)])
    if labels and not detections:
        counts = count_labels(labels)
    elif detections and not labels:
        counts = count_detections(detections, min_score, images, topic, settings)
    else:
        raise InputError("Give one thing to count: DETECTIONS, or --labels TRUTH.")
    if csv:
        cooccurrence_report.write_csv(counts, csv)
    if report:
        lead = f"{len(counts.classes)} classes in {counts.scenes:,} scenes."
        heat_map = cooccurrence_report.heat_map(counts)
        write_page(report, "Co-occurrence", lead, [heat_map, *cooccurrence_report.tables(counts)])
    if as_json:
        print_json(cooccurrence_report.CooccurrenceResult.of(counts))
    else:
        print_tables(cooccurrence_report.tables(counts))
