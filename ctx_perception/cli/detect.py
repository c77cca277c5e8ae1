"""`ctx-perception detect`."""

from pathlib import Path
from typing import Annotated

import typer

from ctx_perception.cli.options import (
    Images,
    Output,
    Scheduler,
    Topic,
    Workers,
    progress,
    say,
    settings_flags,
)
from ctx_perception.detectors.settings import DetectorSettings


@settings_flags("settings", DetectorSettings)
def detect(
    sources: Annotated[
        list[Path],
        typer.Argument(metavar="SOURCE", help="Photos, a folder of them, videos or bags."),
    ],
    output: Output,
    settings: DetectorSettings,
    images: Images = None,
    topic: Topic = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Run a detector on photos, a video or a bag."""
    from ctx_perception.formats.image_header import is_photo
    from ctx_perception.jobs.detect import detect_files, detect_photos

    if all(map(is_photo, sources)):
        say(detect_photos(sources, output, settings, listing=images, progress=progress))
        return
    detect_files(
        sources,
        output,
        settings,
        listing=images,
        topic=topic,
        scheduler=scheduler,
        workers=workers,
        progress=progress,
    ).raise_failures()
