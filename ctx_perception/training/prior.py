"""What labelled scenes look like: a network that tells an object at home from one planted."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ctx_perception.core.relations import Pairs
from ctx_perception.models import inputs
from ctx_perception.training.optimiser import optimise

WIDTH = 32
TRAITS = 5


class ScenePrior(nn.Module):
    """Gives the log-odds that a box belongs in its scene, as a sum over its neighbours.

    It never sees the box's own score. `traits` describes each class by its labelled boxes.
    """

    traits: Tensor

    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.geometry = nn.Linear(inputs.GEOMETRY_FEATURES, WIDTH, bias=False)
        self.as_subject = nn.Parameter(0.3 * torch.randn(class_count, 2 * WIDTH))
        self.as_neighbour = nn.Parameter(0.3 * torch.randn(class_count, WIDTH))
        self.out = nn.Linear(WIDTH, 2)
        self.register_buffer("traits", torch.zeros(class_count, TRAITS))

    def forward(self, classes: Tensor, theirs: Tensor, geometry: Tensor, belief: Tensor) -> Tensor:
        """Return (M, K) from classes (M,), theirs (M, K), geometry (G, M, K) and belief (M, K)."""
        offset, gain = nn.functional.embedding(classes, self.as_subject)[:, None].split(WIDTH, 2)
        given = offset + gain * nn.functional.embedding(theirs, self.as_neighbour)
        value, attention = pair_layers(given, geometry, self.geometry, self.out).split(1)
        weight = belief * attention.clamp(max=10).exp()
        return (value * weight / (1 + weight.sum(2, keepdim=True)))[0]


def pair_layers(given: Tensor, features: Tensor, first: nn.Linear, last: nn.Linear) -> Tensor:
    """Two layers on every pair: (M, K, W) `given` and (F, M, K) features to (outputs, M, K).

    They are spelt out so that each is one matrix product in ONNX Runtime, with planes as output.
    """
    hidden = torch.addmm(given.flatten(0, 1), features.flatten(1).T, first.weight.T).relu()
    return torch.addmm(last.bias[:, None], last.weight, hidden.T).reshape(-1, *features.shape[1:])


@dataclass(frozen=True)
class LabelledScenes:
    """All labelled boxes, grouped by scene: scene (B,), classes (B,), corners as shares (B, 4)."""

    scene: np.ndarray
    classes: np.ndarray
    boxes_xyxy: np.ndarray


def class_traits(scenes: LabelledScenes, class_count: int) -> Tensor:
    """Return (C, TRAITS): usual shape and size, their spread, and instances in a scene."""
    shapes = inputs.box_shapes(scenes.boxes_xyxy, (1, 1))
    features = np.array([shapes.aspect, shapes.size])
    count = np.bincount(scenes.classes, minlength=class_count) + 1.0

    def mean(values: np.ndarray) -> np.ndarray:
        return np.stack([np.bincount(scenes.classes, row, class_count) for row in values]) / count

    usual = mean(features)
    spread = np.sqrt(mean((features - usual[:, scenes.classes]) ** 2) + 1 / count)
    present = np.unique(scenes.scene * class_count + scenes.classes) % class_count
    flocking = np.log(count / (np.bincount(present, minlength=class_count) + 1))
    return torch.from_numpy(np.vstack([usual, spread, flocking]).T.astype(np.float32))


def fit_prior(
    prior: ScenePrior, scenes: LabelledScenes, steps: int, rate: float, rng: np.random.Generator
) -> None:
    """Teach the prior to tell each box from the same box set down in another scene."""
    _, starts, scene_of, sizes = np.unique(
        scenes.scene, return_index=True, return_inverse=True, return_counts=True
    )
    subjects = np.flatnonzero(sizes[scene_of] > 1)
    if len(starts) < 2 or not len(subjects):
        return
    # Rare classes are drawn more often than they occur, so that each is learnt.
    odds = np.cumsum(np.bincount(scenes.classes)[scenes.classes[subjects]] ** -0.5)
    corners = np.ascontiguousarray(scenes.boxes_xyxy.T, np.float32)
    half, slots = 256, np.arange(12)
    at_home = torch.arange(2 * half) < half

    def loss() -> Tensor:
        subject = np.tile(subjects[np.searchsorted(odds, rng.random(half) * odds[-1])], 2)
        host = np.r_[subject[:half], rng.permutation(subject[:half])]
        start, size = starts[scene_of[host], None], sizes[scene_of[host], None]
        others = start + (host[:, None] - start + 1 + slots) % size
        seen = (slots < size - 1) & (rng.random(others.shape) < 0.8)  # detectors miss some
        geometry = inputs.pair_geometry(Pairs(corners[:, subject, None], corners[:, others]))
        fit = prior(
            torch.from_numpy(scenes.classes[subject]),
            torch.from_numpy(scenes.classes[others]),
            torch.from_numpy(geometry),
            torch.from_numpy(seen * rng.uniform(0.3, 1, seen.shape)).float(),
        ).sum(1)
        return nn.functional.binary_cross_entropy_with_logits(fit, at_home.float())

    optimise(prior, loss, steps, rate, 0.0)
