"""Examples as other detectors might have reported them, stacked into tensors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ctx_perception.models import inputs
from ctx_perception.training.appearance import APPEARANCE_FEATURES
from ctx_perception.training.examples import Example

MAX_BOXES = 300  # of a frame; weaker ones teach little and cost as much
_THRESHOLDS = (0.05, 0.1, 0.25, 0.25, 0.5)


@dataclass(frozen=True)
class Augmentation:
    """How often a training frame loses what some detectors and robots do not give."""

    weak_boxes: float = 0.15
    alternatives: float = 0.1
    size: float = 0.1
    image: float = 0.2

    def apply(self, example: Example, rng: np.random.Generator) -> Example:
        scene = example.scene.head(MAX_BOXES)
        count, width = scene.scores.shape
        if rng.random() < self.weak_boxes:  # the targets of the stronger ones do not change
            count = int((scene.scores[:, 0] >= rng.choice(_THRESHOLDS)).sum())
        if rng.random() < self.alternatives:
            width = 1
        size_wh = None if rng.random() < self.size else scene.size_wh
        scene = replace(scene.head(count, width), size_wh=size_wh)
        truth = example.truth
        if rng.random() < 0.5:
            scene = replace(scene, boxes_xyxy=_mirrored(scene.boxes_xyxy))
            truth = replace(truth, boxes_xyxy=_mirrored(truth.boxes_xyxy))
        appearance_features = None if rng.random() < self.image else example.appearance_features
        return replace(example, scene=scene, truth=truth, appearance_features=appearance_features)


def _mirrored(boxes_xyxy: np.ndarray) -> np.ndarray:
    mirrored = boxes_xyxy.copy()
    mirrored[:, ::2] = -boxes_xyxy[:, 2::-2]
    return mirrored


def stack(
    examples: Sequence[Example],
    protected: np.ndarray,
    device: torch.device,
    alternatives: bool = True,
) -> tuple[dict[str, Tensor], Tensor]:
    """Return the network's inputs for the frames' candidates end to end, and their (M, 10) hits."""
    fractions = [
        inputs.candidate_fraction(item.appearance_features is not None)
        if alternatives
        else inputs.NO_ALTERNATIVES
        for item in examples
    ]
    frames = [
        inputs.Candidates.of(item.scene, len(protected) - 1, fraction)
        for item, fraction in zip(examples, fractions, strict=True)
    ]
    shape = sum(len(frame.box) for frame in frames), inputs.NEIGHBOURS
    classes = np.concatenate([frame.classes for frame in frames])
    batch = {
        "own": np.concatenate([frame.own for frame in frames], axis=1),
        "classes": classes,
        "pairs": np.zeros((inputs.PAIR_FEATURES, *shape), np.float32),
        "neighbours": np.zeros(shape, np.int64),
        "roles": np.zeros((inputs.ROLES, *shape), np.float32),
        "protected": protected[classes].astype(np.float32),
        "context": np.zeros(len(classes), np.float32),
    }
    if any(example.image_features for example in examples):
        batch["look"] = np.zeros((len(classes), APPEARANCE_FEATURES), np.float32)
    hits, start = [], 0
    for example, frame in zip(examples, frames, strict=True):
        count, near = frame.near.shape
        rows, feed = slice(start, start + count), frame.feed()
        batch["pairs"][:, rows, :near] = feed["pairs"]
        batch["roles"][:, rows, :near] = feed["roles"]
        batch["neighbours"][rows, :near] = feed["neighbours"] + start
        if example.appearance_features is not None:
            batch["look"][rows] = example.appearance_features[frame.box, frame.column]
        hits.append(example.hits[frame.box, frame.column])
        start += count
    tensors = {name: torch.from_numpy(array).to(device) for name, array in batch.items()}
    return tensors, torch.from_numpy(np.concatenate(hits)).to(device)
