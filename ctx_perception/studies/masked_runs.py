"""Runs a detector on images with one class greyed out."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ctx_perception.core.detections import Detections
from ctx_perception.core.errors import InputError
from ctx_perception.detectors.base import Detector
from ctx_perception.detectors.loading import load_detector
from ctx_perception.detectors.settings import DetectorSettings
from ctx_perception.formats.coco_masks import Segmentation, rasterise
from ctx_perception.formats.images import read_image

GREY = 128
UNMASKED = None

_loaded = threading.local()  # a Dask worker may have many threads, and a detector serves one


@dataclass(frozen=True)
class MaskedImage:
    """One image, and the classes to grey out in turn. UNMASKED is the image as it is."""

    image_id: int | str
    path: Path
    size_wh: tuple[int, int] | None
    masks: Mapping[str, Sequence[Segmentation]]
    masked: tuple[str | None, ...]


@dataclass(frozen=True)
class MaskedResult:
    """Each box with its best hypothesis, as AP reads no more; None if the mask changes no pixel."""

    boxes: Detections | None


def own_pixels(
    masks: Mapping[str, Sequence[Segmentation]], size_wh: tuple[int, int]
) -> dict[str, np.ndarray]:
    """Return each class's (H, W) bool mask, without the pixels that another class shares."""
    covered = {name: rasterise(items, size_wh) for name, items in masks.items()}
    alone = np.sum(list(covered.values()), axis=0, dtype=np.uint16) == 1
    return {name: mask & alone for name, mask in covered.items()}


def detector_for(settings: DetectorSettings) -> Detector:
    """Load a detector once for all the jobs of this thread."""
    if getattr(_loaded, "settings", None) != settings:
        _loaded.detector, _loaded.settings = load_detector(settings), settings
    return _loaded.detector


def run_job(settings: DetectorSettings, job: MaskedImage) -> list[MaskedResult]:
    """Return a result for each of `job.masked`."""
    rgb = read_image(job.path)
    size_wh = rgb.shape[1], rgb.shape[0]
    if job.size_wh not in (None, size_wh):
        raise InputError(
            f"{job.path} is {size_wh} pixels but its labels say {job.size_wh}. "
            "Use the images that were labelled, at their own size and rotation."
        )
    try:
        pixels = own_pixels(job.masks, size_wh)
    except InputError as error:
        raise InputError(f"{job.path}: {error}") from error
    detector = detector_for(settings)

    def detect(name: str | None) -> MaskedResult:
        image = rgb
        if name is not None:
            if not pixels[name].any():
                return MaskedResult(None)
            image = rgb.copy()
            image[pixels[name]] = GREY
        found = detector.detect(image)
        return MaskedResult(Detections(found.boxes_xyxy, found.best_labels, found.best_scores))

    return [detect(name) for name in job.masked]
