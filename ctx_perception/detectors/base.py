"""What every detector offers, and the steps that they share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ctx_perception.core.detections import Detections
from ctx_perception.core.errors import InputError, ModelError
from ctx_perception.core.geometry import clipped
from ctx_perception.detectors.settings import DetectorSettings
from ctx_perception.runtime.devices import usable_cores

HYPOTHESES = 5
MIN_ALTERNATIVE_SCORE = 0.001


class RawDetections(NamedTuple):
    """A network's answer: (N, 4) boxes in the image's pixels, and (N, H) hypotheses, best first."""

    boxes_xyxy: np.ndarray
    scores: np.ndarray
    class_indices: np.ndarray


class Detector(ABC):
    """Finds objects in images, one at a time and from one thread at a time.

    Attributes:
        classes: The names that it can give.
        device: `cpu` or `cuda:N`.
        description: The engine and its precision, for the log.
    """

    def __init__(
        self, settings: DetectorSettings, classes: Sequence[str], device: str, description: str
    ) -> None:
        self.settings, self.classes = settings, tuple(classes)
        self.device, self.description = device, description

    @abstractmethod
    def _infer(self, rgb: np.ndarray) -> RawDetections: ...

    def detect(self, rgb: np.ndarray) -> Detections:
        """Return the boxes in an (H, W, 3) uint8 RGB image, best first, in its own pixels."""
        if rgb.ndim != 3 or rgb.shape[2] != 3 or rgb.dtype != np.uint8 or not rgb.size:
            raise InputError(f"Expected an (H, W, 3) uint8 image, not {rgb.shape} {rgb.dtype}.")
        boxes, scores, indices = self._infer(rgb)
        if not np.isfinite(scores).all() or np.isnan(boxes).any():
            raise ModelError(
                f"{self.settings.detector} gave NaN for this frame. Try precision: fp32."
            )
        rows = np.flatnonzero(scores[:, 0] >= self.settings.min_score)
        rows = rows[np.argsort(-scores[rows, 0], kind="stable")[: self.settings.max_boxes]]
        scores = scores[rows].astype(np.float64).clip(0, 1)
        labels = np.array(self.classes, object)[indices[rows].astype(np.intp)]
        faint = scores < MIN_ALTERNATIVE_SCORE
        faint[:, 0] = False
        labels[faint], scores[faint] = None, 0
        height, width = rgb.shape[:2]
        return Detections(clipped(boxes[rows], (width, height)), labels, scores)

    def warm_up(self) -> None:
        """Pay for the first run now, so that the first frame does not."""
        self.detect(np.full((480, 640, 3), 114, np.uint8))


def named_outputs(names: Sequence[str]) -> dict[int, str]:
    """Return the outputs that stand for a class. COCO's numbering has gaps, labelled N/A."""
    return {index: name for index, name in enumerate(names) if name not in ("", "N/A")}


def corners(boxes_cxcywh: np.ndarray) -> np.ndarray:
    centres, halves = boxes_cxcywh[:, :2].astype(np.float64), boxes_cxcywh[:, 2:4] / 2
    return np.hstack([centres - halves, centres + halves])


def threads_for(settings: DetectorSettings) -> int:
    return settings.threads or min(8, usable_cores())
