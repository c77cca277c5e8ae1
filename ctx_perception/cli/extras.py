"""The flags for depth, poses and a second opinion, which refine, evaluate and train share."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ctx_perception.cli.options import image_size, with_flags

if TYPE_CHECKING:
    from ctx_perception.formats.extras import Extras


def _extras(
    depth_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the listed images' depth files are.")
    ] = None,
    depth_topic: Annotated[
        str | None,
        typer.Option(metavar="NAME", help='A bag\'s depth, if it is not found. "" uses none.'),
    ] = None,
    world_frame: Annotated[
        str | None,
        typer.Option(metavar="NAME", help='The world in a bag\'s tf, if not odom. "" uses none.'),
    ] = None,
    camera_matrix: Annotated[
        str, typer.Option(metavar="auto|K|P", help="The matrix of camera_info that fits the boxes.")
    ] = "auto",
    second_opinion: Annotated[
        str | None,
        typer.Option(
            metavar="DETECTIONS",
            help="A second detector's boxes on some of the same images. For a bag, their topic.",
        ),
    ] = None,
    second_opinion_delay: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long after its frame each one arrives.")
    ] = 0.0,
    second_image_width: Annotated[
        int,
        typer.Option(
            metavar="N", min=0, max=100_000, help="Width of the image that those boxes lie in."
        ),
    ] = 0,
    second_image_height: Annotated[
        int, typer.Option(metavar="N", min=0, max=100_000, help="Height of that image.")
    ] = 0,
) -> "Extras":
    from ctx_perception.formats.extras import Extras

    return Extras(
        depth_dir,
        second_opinion,
        second_opinion_delay,
        second_size_wh=image_size(second_image_width, second_image_height, "second-image"),
        depth_topic=depth_topic,
        world_frame=world_frame,
        camera_matrix=camera_matrix,
    )


def extras_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command these flags; it receives them as one object, `extras`."""
    return with_flags(command, "extras", inspect.signature(_extras).parameters.values(), _extras)
