"""`ctx-perception frames`."""

from pathlib import Path
from typing import Annotated

import typer

from ctx_perception.cli.options import ImageTopic, numbering_flags, progress, say
from ctx_perception.refiner.settings import RefinerSettings


@numbering_flags
def frames(
    bag: Annotated[Path, typer.Argument(metavar="BAG", help="A bag with images.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="A new folder.")],
    settings: RefinerSettings,
    every: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="Time between images. 0 takes all.")
    ] = 1.0,
    topic: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The detections or image topic, if the bag has several."),
    ] = None,
    image_topic: ImageTopic = None,
    min_score: Annotated[
        float,
        typer.Option(metavar="S", min=0, max=1, help="Boxes under this stay out of the draft."),
    ] = 0.5,
    yolo: Annotated[
        bool, typer.Option("--yolo", help="Write the draft as YOLO labels, not COCO.")
    ] = False,
) -> None:
    """Export a bag's images for labelling, with a first draft."""
    from ctx_perception.jobs.frames import export_frames
    from ctx_perception.refiner.class_map import ClassMap

    result = export_frames(
        bag,
        output,
        every_s=every,
        min_score=min_score,
        yolo=yolo,
        topic=topic,
        image_topic=image_topic,
        class_name=ClassMap((), settings).name,
        progress=progress,
    )
    say(result)
