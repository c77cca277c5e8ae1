"""`ctx-perception refine`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ctx_perception.cli.extras import extras_flags
from ctx_perception.cli.options import (
    ImageDir,
    ImageHeight,
    Images,
    ImageTopic,
    ImageWidth,
    Output,
    Scheduler,
    Topic,
    Workers,
    image_size,
    progress,
    settings_flags,
)
from ctx_perception.refiner.settings import RefinerSettings

if TYPE_CHECKING:
    from ctx_perception.formats.extras import Extras


@settings_flags("settings", RefinerSettings)
@extras_flags
def refine(
    detections: Annotated[
        list[Path],
        typer.Argument(
            metavar="DETECTIONS", help="COCO result files, folders of YOLO predictions, or bags."
        ),
    ],
    output: Output,
    settings: RefinerSettings,
    extras: "Extras",
    objects: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.json",
            help="Write the final map. Several videos or inputs give FILE.NAME.json for each.",
        ),
    ] = None,
    images: Images = None,
    image_dir: ImageDir = None,
    topic: Topic = None,
    image_topic: ImageTopic = None,
    image_width: ImageWidth = 0,
    image_height: ImageHeight = 0,
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Rescore and relabel detections from their scene, history and geometry."""
    from ctx_perception.jobs.refine import refine_files
    from ctx_perception.jobs.refine_run import Inputs

    size_wh = image_size(image_width, image_height)
    inputs = Inputs(images, image_dir, topic, image_topic, size_wh, extras)
    refine_files(
        detections,
        output,
        settings,
        inputs,
        objects=objects,
        scheduler=scheduler,
        workers=workers,
        progress=progress,
    ).raise_failures()
