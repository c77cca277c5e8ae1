"""`ctx-perception prepare`."""

from pathlib import Path
from typing import Annotated

import typer

from ctx_perception.cli.options import Topic, progress, say, settings_flags
from ctx_perception.core.errors import SettingError
from ctx_perception.detectors.settings import DetectorSettings


@settings_flags("settings", DetectorSettings, exclude=("min_score", "max_boxes"))
def prepare(
    settings: DetectorSettings,
    model: Annotated[
        list[str] | None,
        typer.Option(help="A context model to prepare; may repeat. Default: the detector's own."),
    ] = None,
    context_only: Annotated[
        bool, typer.Option("--context-only", help="Skip the detector: you run your own.")
    ] = False,
    calibrate_on: Annotated[
        Path | None,
        typer.Option(
            metavar="SOURCE",
            help="A bag, video or folder of photos from your camera, for --precision int8.",
        ),
    ] = None,
    topic: Topic = None,
) -> None:
    """Fetch weights and build caches, so that the nodes start without a network."""
    from ctx_perception.detectors.loading import load_detector
    from ctx_perception.jobs.calibration import read_calibration
    from ctx_perception.models.catalog import GENERIC, model_for
    from ctx_perception.refiner.refiner import Refiner

    if calibrate_on and (context_only or settings.precision != "int8"):
        raise SettingError("--calibrate-on needs --precision int8, and no --context-only.")
    if not context_only:
        calibration = read_calibration(calibrate_on, topic, progress) if calibrate_on else None
        detector = load_detector(settings, calibration)
        detector.warm_up()
        say(f"{settings.detector} is ready on {detector.device} ({detector.description}).")
    for name in model or [GENERIC if context_only else model_for(settings.detector)]:
        Refiner(model=name).warm_up()
        say(f"The context model {name} is ready.")
