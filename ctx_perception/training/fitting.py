"""Fit the context network to examples, then calibrate it."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from ctx_perception.core.scene import Scene
from ctx_perception.models.inputs import Own
from ctx_perception.training import targets
from ctx_perception.training.batches import Augmentation, stack
from ctx_perception.training.calibration import Calibration
from ctx_perception.training.examples import Example
from ctx_perception.training.network import ContextNetwork
from ctx_perception.training.optimiser import optimise

BATCH = 12  # frames
RATE, DECAY = 8e-3, 0.05
MIN_STEPS, MAX_STEPS = 100, 4000
MAX_CALIBRATION_FRAMES = 5000


@dataclass(frozen=True)
class TrainConfig:
    """Attributes:
    trust: The share of the fitted correction that the model applies.
    tightness: How soon, as a box grows likely, it is ranked by its fit to its object.
    """

    epochs: int = 12
    trust: float = 1.0
    tightness: float = 4.0
    augmentation: Augmentation = field(default_factory=Augmentation)

    def steps(self, frames: int) -> int:
        return min(max(self.epochs * frames // BATCH, MIN_STEPS), MAX_STEPS)


def fit(
    start: ContextNetwork,
    examples: Sequence[Example],
    protected: np.ndarray,
    config: TrainConfig,
    rng: np.random.Generator,
    tick: Callable[[], object] = lambda: None,
) -> ContextNetwork:
    """Return a fitted copy of `start`, on the CPU. `tick` is called once a step."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network = copy.deepcopy(start).to(device)
    network.calibration = Calibration(len(protected) - 1).to(device)
    network.prior.requires_grad_(False)
    network.trust.fill_(1)
    objects = np.concatenate([example.truth_classes for example in examples])
    counts = torch.from_numpy(np.bincount(objects + 1, minlength=len(protected))[1:]).to(device)
    labelled = counts > 0  # a class that nobody labelled says nothing about its boxes
    network.code_share[:, 0] = (counts / (0.1 * len(objects) + 50)).clamp(max=1) ** 2
    examples = [example for example in examples if len(example.scene)]
    if not examples:
        return network.cpu().eval()
    endless = _shuffled(examples, config.augmentation, rng)

    def loss() -> Tensor:
        tick()
        batch, hits = stack([next(endless) for _ in range(BATCH)], protected, device)
        if rng.random() < 0.5:  # the network must also work on its own beliefs
            with torch.no_grad():
                batch["context"] = network(**batch).new_context
        rank = network(**batch).rank
        weights = (~hits[:, 0].isnan() & labelled[batch["classes"]]) * batch["own"][
            Own.SCORE
        ] ** 0.25
        right, quality = hits[:, 0].nan_to_num(), hits.mean(1).nan_to_num()
        # A likely box is ranked by how tight it is, as COCO's AP asks; a doubtful one by whether
        # it is there at all.
        likely = (rank.detach().sigmoid() * config.tightness).clamp(max=1)
        wanted = torch.lerp(right, quality, likely)
        losses = torch.nn.functional.binary_cross_entropy_with_logits(
            rank, wanted, reduction="none"
        )
        return (losses * weights).sum() / 500

    optimise(network, loss, config.steps(len(examples)), RATE, DECAY)
    network.trust.fill_(config.trust)
    shown = [next(endless) for _ in range(min(2 * len(examples), MAX_CALIBRATION_FRAMES))]
    rank, classes, right = _outcomes(network, shown, protected, device)
    counted = ~right.isnan() & labelled[classes]
    network.calibration.fit(rank[counted], classes[counted], right[counted])
    return network.cpu()


def _shuffled(
    examples: Sequence[Example], augmentation: Augmentation, rng: np.random.Generator
) -> Iterator[Example]:
    while True:
        for index in rng.permutation(len(examples)):
            yield augmentation.apply(examples[index], rng)


@torch.no_grad()
def _outcomes(
    network: ContextNetwork,
    examples: Sequence[Example],
    protected: np.ndarray,
    device: torch.device,
) -> tuple[Tensor, ...]:
    """Return each box's rank, class and whether it is right once the boxes are in that order."""
    found = []
    for start in range(0, len(examples), 32):
        some = examples[start : start + 32]
        batch, _ = stack(some, protected, device, alternatives=False)
        ranks = network(**batch).rank.cpu().numpy()
        ends = np.cumsum([len(example.scene) for example in some])
        for example, rank in zip(some, np.split(ranks, ends[:-1]), strict=True):
            order = np.argsort(-rank)
            scene = example.scene
            boxes, classes = scene.boxes_xyxy[order], scene.classes[order, :1]
            ranked = Scene(boxes, classes, scene.scores[order, :1], order, None)
            right = targets.hits(ranked, example.truth, example.truth_classes)[:, 0, 0]
            found.append((rank[order], classes[:, 0], right))
    tensors = (torch.from_numpy(np.concatenate(c)).to(device) for c in zip(*found, strict=True))
    return tuple(tensors)
