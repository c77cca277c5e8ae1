"""One run of `refine`: how its input is read, and what it counts."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ctx_perception.core.frames import Frame
from ctx_perception.core.object_map import ObjectMap
from ctx_perception.formats.extras import Extras
from ctx_perception.refiner.final_maps import FinalMaps
from ctx_perception.refiner.refinement import Refinement
from ctx_perception.refiner.refiner import Refiner
from ctx_perception.refiner.settings import RefinerSettings

log = logging.getLogger(__name__)
_MAX_NOTES = 10


@dataclass(frozen=True)
class Inputs:
    """How to read the detections.

    Attributes:
        images: A COCO file or data.yaml with a result file's sizes, streams and class names.
        image_dir: Where the listed images are.
        topic, image_topic: Choose among a bag's topics.
        size_wh: The size of the image that the boxes lie in, where it is not the camera's.
        extras: Depth and second opinions.
    """

    images: Path | None = None
    image_dir: Path | None = None
    topic: str | None = None
    image_topic: str | None = None
    size_wh: tuple[int, int] | None = None
    extras: Extras = field(default_factory=Extras)


@dataclass
class RefineResult:
    """What was written. `boxes` counts the input's usable ones, and `unusable` the others.

    `maps` has the final map of each world that had poses.
    """

    output: Path
    model: str
    frames: int = 0
    boxes: int = 0
    kept: int = 0
    relabelled: int = 0
    unusable: int = 0
    notes: list[str] = field(default_factory=list)
    maps: list[ObjectMap] = field(default_factory=list)
    map_files: list[Path] = field(default_factory=list)

    def __str__(self) -> str:
        unusable = f", {self.unusable} unusable" if self.unusable else ""
        objects = sum(len(found.objects) for found in self.maps)
        names = ", ".join(map(str, self.map_files))
        return (
            f"Wrote {self.output}: {self.frames} frames, {self.kept} of {self.boxes} boxes kept, "
            f"{self.relabelled} relabelled{unusable} (model {self.model})."
        ) + (f" Wrote {objects} mapped objects to {names}." if names else "")


class CountingRefiner:
    """Refines frames, logs each note once, and counts what changed."""

    def __init__(self, settings: RefinerSettings, source: Path, output: Path) -> None:
        self.refiner, self.result = Refiner(settings), RefineResult(output, settings.model)
        self.maps, self.had_depth = FinalMaps(self.refiner), False
        self._source = source

    def __call__(self, frame: Frame) -> Refinement:
        self.maps.before(frame)
        self.had_depth |= frame.depth is not None
        refined, total = self.refiner.refine_frame(frame), self.result
        for note in map(str, (*refined.notes, *self._missing(frame))):
            if note not in total.notes and len(total.notes) < _MAX_NOTES:
                total.notes.append(note)
                log.warning("%s: %s", self._source.name, note)
        relabelled = refined.kept & (refined.labels != refined.raw.best_labels)
        total.frames += 1
        total.boxes += len(refined.raw)
        total.kept += int(np.count_nonzero(refined.kept))
        total.relabelled += int(np.count_nonzero(relabelled))
        total.unusable += len(frame.detections.left_out)
        return refined

    def _missing(self, frame: Frame) -> Iterator[str]:
        """Say what the model could have used and was not given."""
        if not (self.refiner.settings.iterations and len(frame.detections)):
            return
        if self.refiner.needs_image and not frame.load_image:
            yield (
                "Frames without an image are refined from their boxes alone. For a result file, "
                "give --images and --image-dir."
            )
        elif not frame.size_wh and not self.refiner.needs_image:
            yield (
                "The image size is unknown, so only relative geometry is used. It comes from "
                "--images for a result file, from camera_info or the images in a bag, or from "
                "--image-width and --image-height."
            )
