"""`ctx-perception evaluate`: does refining help on this data?"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ctx_perception.cli.extras import extras_flags
from ctx_perception.cli.options import (
    ImageDir,
    ImageHeight,
    Images,
    ImageWidth,
    Scheduler,
    Topic,
    Workers,
    image_size,
    progress,
    say,
    settings_flags,
)
from ctx_perception.cli.results import (
    AsJson,
    Report,
    check_outputs,
    named_files,
    print_json,
    print_tables,
    print_text,
)
from ctx_perception.core.errors import InputError
from ctx_perception.refiner.settings import RefinerSettings

if TYPE_CHECKING:
    from ctx_perception.formats.extras import Extras

_CLASSES_ON_SCREEN = 15


@settings_flags("settings", RefinerSettings, exclude=("model",))
@extras_flags
def evaluate(
    detections: Annotated[
        list[Path],
        typer.Argument(help="Raw detections, then any refined versions of them; or many bags."),
    ],
    settings: RefinerSettings,
    extras: "Extras",
    labels: Annotated[
        Path | None,
        typer.Option(
            metavar="TRUTH", help="A COCO file, a data.yaml, or a folder of VOC or YOLO files."
        ),
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="Refine on the fly, with a bundled model or a model file.")
    ] = None,
    raw_threshold: Annotated[
        float | None,
        typer.Option(metavar="S", help="Also score the detector at the threshold that you run."),
    ] = None,
    report: Report = None,
    as_json: AsJson = False,
    tune: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.yaml",
            help="Choose iterations and thresholds on half of the labelled frames, report on the "
            "other half, and write a parameter file for the context node.",
        ),
    ] = None,
    pool: Annotated[
        bool | None,
        typer.Option(
            "--pool/--compare",
            help="Whether several bags are separate recordings or versions of one. They are "
            "pooled by default with --model, or if each holds both raw and refined detections.",
            show_default=False,
        ),
    ] = None,
    images: Images = None,
    image_dir: ImageDir = None,
    topic: Topic = None,
    image_width: ImageWidth = 0,
    image_height: ImageHeight = 0,
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Compare raw detections with refined ones, against labels or without."""
    from ctx_perception.evaluation.collect import Reading
    from ctx_perception.evaluation.parameter_file import check_parameter_file, write_parameters
    from ctx_perception.evaluation.run import evaluate_files
    from ctx_perception.evaluation.summary import change_tables, overview, stream_tables
    from ctx_perception.evaluation.verdict import verdict
    from ctx_perception.formats.labels import read_labels, read_listing
    from ctx_perception.refiner.class_map import ClassMap

    settings = replace(settings, model=settings.model if model is None else model)
    read = *detections, labels, images, *named_files(settings), *extras.files()
    check_outputs((report, tune), read)
    if tune:
        check_parameter_file(tune)
    if tune and report and tune.resolve() == report.resolve():
        raise InputError("--tune and --report name the same file. Give each its own.")
    only_reading = RefinerSettings(
        class_ids=settings.class_ids, label_file=settings.label_file, classes=settings.classes
    )
    size_wh, name_of = image_size(image_width, image_height), ClassMap((), settings).name
    known = None
    if labels:
        known = read_labels(
            labels,
            detections=detections[0],
            image_dir=image_dir,
            size_wh=size_wh,
            class_name=name_of,
        )
    reading = Reading(
        settings,
        known,
        read_listing(images, detections[0]) if images else None,
        image_dir,
        topic,
        size_wh,
        extras,
    )
    summary, comparison = evaluate_files(
        detections,
        reading,
        refine=model is not None or settings != only_reading or extras.is_given,
        tune=tune is not None,
        raw_threshold=raw_threshold,
        pool=pool,
        scheduler=scheduler,
        workers=workers,
        progress=progress,
    )
    if tune and summary.tuning:
        size = {"image_width": image_width, "image_height": image_height} if image_width else {}
        write_parameters(tune, summary.tuning.settings | size, summary.tuning.frames)
        say(f"Wrote {tune}. Give it to the context node with --ros-args --params-file.")
    for note in summary.notes:
        say(f"note: {note}")
    if report:
        from ctx_perception.evaluation.report import write_report

        write_report(report, detections, comparison, summary, reading)
        say(f"Wrote {report}.")
    if as_json:
        print_json(summary)
    else:
        for line in verdict(summary)[0]:
            print_text(line)
        print_tables(overview(summary) + stream_tables(summary))
        if not labels:
            print_tables(change_tables(summary, _CLASSES_ON_SCREEN))
    if summary.failed:
        raise InputError(f"{len(summary.failed)} of {len(detections)} bags could not be evaluated.")
