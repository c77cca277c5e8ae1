"""From a backbone's features to what they say about each class."""

import numpy as np
import torch
from torch import Tensor, nn

from ctx_perception.models.embeddings import CONTRASTS
from ctx_perception.training.optimiser import optimise

WIDTH, EPOCHS, BATCH = 512, 4, 256
APPEARANCE_FEATURES = 6 + CONTRASTS  # the last is the whole image's opinion


class Appearance(nn.Module):
    """Classifies a box, with background as the last class, and says which classes an image has.

    It is fitted before the rest of the network, which then learns how far to trust it from its
    opinions on images that it has not seen.
    """

    mean: Tensor

    def __init__(self, class_count: int, depth: int) -> None:
        super().__init__()
        self.of_box = nn.Sequential(
            nn.Dropout(0.1),
            nn.Linear(depth, WIDTH),
            nn.ReLU(),
            nn.Dropout(0.3),
            nn.Linear(WIDTH, class_count + 1),
        )
        self.of_scene = nn.Linear(depth, class_count)
        self.register_buffer("mean", torch.zeros(depth))

    def classify(self, inside: Tensor) -> Tensor:
        return self.of_box((inside - self.mean) * len(self.mean) ** 0.5)

    def forward(
        self, inside: Tensor, contrasts: Tensor, scene: Tensor, box: Tensor, classes: Tensor
    ) -> Tensor:
        """Return (M, APPEARANCE_FEATURES) for each `box` (M,) taken as `classes` (M,)."""
        odds = self.classify(inside).log_softmax(1)[box]
        own = odds.gather(1, classes[:, None])
        lead = own - odds[:, :-1].amax(1, keepdim=True)
        logs = torch.cat([own, lead, odds[:, -1:]], 1).clamp(min=-10) * 0.4 + 1
        present = self.of_scene(scene)[classes][:, None]
        return torch.cat([torch.ones_like(own), logs, own.exp() * 2, contrasts[box], present], 1)


def fit_appearance(
    inside: np.ndarray, classes: np.ndarray, scenes: np.ndarray, present: np.ndarray
) -> Appearance:
    """Fit on boxes (B, D) of `classes` (B,), and on images (F, D) that hold `present` (F, C)."""
    class_count, depth = present.shape[1], scenes.shape[1]
    network = Appearance(class_count, depth)
    features, wanted = torch.from_numpy(inside), torch.from_numpy(classes)
    weights = (torch.bincount(wanted, minlength=class_count + 1) + 20.0) ** -0.5

    def loss() -> Tensor:
        rows = torch.randint(len(wanted), (BATCH,))
        odds = network.classify(features[rows].float())
        return nn.functional.cross_entropy(odds, wanted[rows], weights)

    if len(wanted):
        network.mean = features.mean(0, dtype=torch.float32)
        optimise(network.of_box, loss, max(60, EPOCHS * len(wanted) // BATCH), 3e-3, 0.1)

    centred = scenes - scenes.mean(axis=0)
    gram = centred.T @ centred
    ridge = (np.trace(gram) / depth + 1) * np.eye(depth)
    slopes = np.linalg.solve(gram + ridge, centred.T @ present)
    network.of_scene.weight.data = torch.tensor(slopes.T, dtype=torch.float32)
    network.of_scene.bias.data = torch.tensor(-scenes.mean(axis=0) @ slopes, dtype=torch.float32)
    return network.eval()
