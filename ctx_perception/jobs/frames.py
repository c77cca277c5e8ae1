"""Exporting a bag's images for labelling."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ctx_perception.core.progress import Progress, silent
from ctx_perception.formats.bags.reader import Bag
from ctx_perception.formats.labelling import export, frames_to_label, spaced


@dataclass(frozen=True)
class ExportResult:
    output: Path
    images: int
    boxes: int
    draft: str

    def __str__(self) -> str:
        return (
            f"Wrote {self.output}: {self.images} images in images/, "
            f"{self.boxes} boxes in {self.draft}."
        )


def export_frames(
    bag: Path | str,
    output: Path | str,
    *,
    every_s: float = 1.0,
    min_score: float = 0.5,
    yolo: bool = False,
    topic: str | None = None,
    image_topic: str | None = None,
    class_name: Callable[[str], str] = str,
    progress: Progress = silent,
) -> ExportResult:
    """Write a new folder of images, with draft labels from the boxes that reach `min_score`.

    `class_name` says what a numeric class id stands for. `yolo` writes the draft in that form.
    """
    candidates, total = frames_to_label(Bag(Path(bag)), topic, image_topic)
    chosen = spaced(progress(candidates, "Reading", total), every_s)
    counts = export(chosen, Path(output), min_score, class_name, yolo)
    return ExportResult(Path(output), *counts, "labels/" if yolo else "draft.json")
