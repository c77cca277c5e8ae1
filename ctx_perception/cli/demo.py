"""`ctx-perception demo`: what context changes in a few photos. `make demo` does it on ROS."""

from pathlib import Path
from typing import Annotated

import typer

from ctx_perception.demo import DEMO_FOLDER
from ctx_perception.models.catalog import DEFAULT_DETECTOR


def demo(
    output: Annotated[
        Path, typer.Option("--output", "-o", help="Folder for the images.")
    ] = DEMO_FOLDER,
    detector: Annotated[str, typer.Option(help="The detector to show.")] = DEFAULT_DETECTOR,
) -> None:
    """Detect and refine a few photos, then map two clips with depth. Needs no ROS."""
    from ctx_perception.demo.in_process import run_demo

    for changes in run_demo(output, detector):
        print(changes)
