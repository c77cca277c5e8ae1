"""`ctx-perception train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ctx_perception.cli.extras import extras_flags
from ctx_perception.cli.options import (
    Topic,
    progress,
    say,
    settings_flags,
)
from ctx_perception.cli.results import AsJson, check_outputs, named_files, print_json, print_tables
from ctx_perception.models.catalog import DEFAULT_BACKBONE
from ctx_perception.refiner.settings import RefinerSettings

if TYPE_CHECKING:
    from ctx_perception.core.frames import LabelledSet
    from ctx_perception.formats.extras import Extras

_READ_BY_TRAINING = (
    "protected_classes",
    "class_ids",
    "label_file",
    "second_class_ids",
    "second_label_file",
)


@settings_flags(
    "settings", RefinerSettings, exclude=RefinerSettings.specs().keys() - _READ_BY_TRAINING
)
@extras_flags
def train(
    detections: Annotated[
        Path, typer.Argument(help="A COCO result file, YOLO predictions or a bag.")
    ],
    labels: Annotated[Path, typer.Option(metavar="TRUTH", help="COCO, VOC or YOLO labels.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")
    ],
    settings: RefinerSettings,
    extras: "Extras",
    image_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Add image context, from the images here.")
    ] = None,
    image_context: Annotated[
        bool, typer.Option("--image-context", help="Add image context, from a bag's own images.")
    ] = False,
    backbone: Annotated[
        str, typer.Option(help="The backbone for image context: a hub name or a folder.")
    ] = DEFAULT_BACKBONE,
    topic: Topic = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same model.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Fit a context model to a detector's output, and measure it on held-out frames."""
    check_outputs([output], [detections, labels, *named_files(settings), *extras.files()])
    from ctx_perception.evaluation.class_check import read_checked
    from ctx_perception.formats.output import atomic_output
    from ctx_perception.models.info import ModelInfo
    from ctx_perception.reporting.page import Cell, Table

    data = read_checked(
        detections, labels, settings, image_dir=image_dir, topic=topic, extras=extras
    )
    from ctx_perception.training import held_out, trainer

    about = ModelInfo(
        data.classes,
        detector=detections.name,
        training_data=f"{len(data.frames)} frames of {labels.name}",
        backbone=backbone if image_dir or image_context else "",
    )
    with atomic_output(output) as draft:
        trained = trainer.train(data, about, settings, seed=seed, progress=progress)
        draft.write_bytes(trained.content)

    if as_json:
        sides = {side: {"name": side, **figures} for side, figures in trained.held_out.items()}
        tuned = sides.pop("tuned", None)
        print_json({"results": list(sides.values()), "tuned": tuned, "helps": trained.helps})
    else:
        rows: list[list[Cell]] = [
            [side, *figures.values()] for side, figures in trained.held_out.items()
        ]
        note = (
            "Three-fold cross-validation. Tuned is raw with the NMS that does best on each fold. "
            "False positives are at raw's recall at a score of 0.5."
        )
        print_tables([Table("Held-out frames", ["", *held_out.FIGURES], rows, note)])
    if trained.helps:
        say(f"Wrote {output}.{_on_the_pair(data, bool(trained.info.opinion_weights))}")
    else:
        say(
            f"The fit does not beat raw on held-out frames, so {output} keeps the detector's own "
            f"scores and labels. {_advice(data)}"
        )


def _on_the_pair(data: "LabelledSet", fitted: bool) -> str:
    if not any(frame.opinions for frame in data.frames):
        return ""
    if fitted:
        return " It holds the weights of this pair of detectors."
    return (
        " The second opinion keeps its usual weights, because each came after its own frame. To "
        "fit them, give both detectors' result files, and no --second-opinion-delay."
    )


def _advice(data: "LabelledSet") -> str:
    """The generic model knows COCO's classes and no others."""
    from ctx_perception.core.labels import COCO_NAMES, canonical

    labels = [canonical(label) for truth in data.truths for label in truth.labels]
    coco = set(map(canonical, COCO_NAMES))
    if 2 * sum(label in coco for label in labels) > len(labels):
        return "Label more frames, or use the generic model, which knows most of these objects."
    return (
        "The generic model does not know most of these classes either, so only more labelled "
        "frames can give them scene context. History, depth and the map need no training."
    )
