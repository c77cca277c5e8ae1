"""`ctx-perception analyze masking`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from ctx_perception.cli.options import Scheduler, Workers, progress, settings_flags
from ctx_perception.cli.results import AsJson, Report, check_outputs, print_json, print_tables
from ctx_perception.detectors.settings import DEFAULT_DETECTOR, DetectorSettings


@settings_flags("settings", DetectorSettings, exclude=("detector",))
def masking(
    settings: DetectorSettings,
    labels: Annotated[
        Path, typer.Option(metavar="FILE", help="COCO labels with polygons or RLE masks.")
    ],
    image_dir: Annotated[Path, typer.Option(metavar="DIR", help="Where the images are.")],
    mask: Annotated[
        list[str] | None,
        typer.Option(metavar="CLASS", help="A class to grey out; may repeat. Default: each one."),
    ] = None,
    detector: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help=f"May repeat, to compare. Default: {DEFAULT_DETECTOR}."),
    ] = None,
    min_instances: Annotated[
        int, typer.Option(min=1, help="Mark figures that rest on fewer objects than this.")
    ] = 10,
    as_json: AsJson = False,
    report: Report = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Grey out each class in turn, and see how much of their AP the others keep.

    Finished runs are kept in the cache, so an interrupted study goes on where it stopped.
    """
    from ctx_perception.reporting.page import write_page
    from ctx_perception.studies import masking_report
    from ctx_perception.studies.masking_run import MaskingRun

    check_outputs([report], [labels])
    run = MaskingRun(labels, image_dir, mask or [], scheduler, workers, progress)
    studies = {
        name: run.study(replace(settings, detector=name), min_instances)
        for name in dict.fromkeys(detector or [DEFAULT_DETECTOR])
    }
    if report:
        lead, blocks = masking_report.finding(studies), masking_report.page_blocks(studies)
        write_page(report, "Masking: what each class owes to the others", lead, blocks)
    if as_json:
        print_json(masking_report.MaskingResult.of(studies))
    else:
        print_tables(masking_report.summary_tables(studies))
