"""The rescoring network of Alamri and Pugeault, and fitting it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, embedding_bag

from ctx_perception.core.errors import InputError

HIDDEN_UNITS = 1000
VALIDATION_SHARE = 0.15
_BATCH, _RATE = 256, 1e-3
_FEWEST_STEPS_BETWEEN_CHECKS, _MOST_CHECKS, _PATIENCE = 25, 60, 3


@dataclass(frozen=True)
class Examples:
    """Boxes as the network sees them.

    Attributes:
        scores: (N,) float32, the detector's.
        bits: (N, B) bool: each relation to each class.
        right: (N,) bool, at IoU 0.5.
        classes: (N,) the box's own class, which is no input.
        units: (N,) boxes of one image or stretch of video have the same number.
    """

    scores: np.ndarray
    bits: np.ndarray
    right: np.ndarray
    classes: np.ndarray
    units: np.ndarray


class PaperNetwork(nn.Module):
    """One layer of sigmoid units. One sigmoid output equals the paper's softmax over two."""

    def __init__(self, bit_count: int, usual_score: float, score_spread: float) -> None:
        super().__init__()
        self.usual_score, self.score_spread = usual_score, score_spread
        self.from_score = nn.Parameter(torch.randn(HIDDEN_UNITS))
        self.from_bits = nn.Parameter(0.01 * torch.randn(bit_count, HIDDEN_UNITS))
        self.bias = nn.Parameter(torch.randn(HIDDEN_UNITS))
        self.out = nn.Linear(HIDDEN_UNITS, 1)

    def forward(self, features: Tensor) -> Tensor:
        """Return (N,) scores from (N, 1 + B) features: the score, then the bits."""
        return self._logits(features[:, 0], features[:, 1:] @ self.from_bits).sigmoid()

    def sparse_logits(self, scores: np.ndarray, bits: np.ndarray) -> Tensor:
        """The same network before its last sigmoid. Few bits are set, so it adds up their rows."""
        rows, columns = np.divmod(np.flatnonzero(bits), max(bits.shape[1], 1))
        starts = torch.from_numpy(np.searchsorted(rows, np.arange(len(bits))))
        summed = embedding_bag(torch.from_numpy(columns), self.from_bits, starts, mode="sum")
        return self._logits(torch.from_numpy(scores), summed)

    def _logits(self, scores: Tensor, from_bits: Tensor) -> Tensor:
        standard = (scores[:, None] - self.usual_score) / self.score_spread
        hidden = (from_bits + standard * self.from_score + self.bias).sigmoid()
        logits: Tensor = self.out(hidden - 0.5)[:, 0]
        return logits


def fit_network(examples: Examples, seed: int) -> PaperNetwork:
    """Fit by Adam, and keep the weights that do best on images set aside."""
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    units = random.permutation(np.unique(examples.units))
    if len(units) < 2:
        raise InputError(
            "Training needs boxes from several images or stretches of video. Label more."
        )
    aside = np.isin(examples.units, units[: max(1, round(VALIDATION_SHARE * len(units)))])
    fitting, checking = np.flatnonzero(~aside), np.flatnonzero(aside)
    network = PaperNetwork(
        examples.bits.shape[1], float(examples.scores.mean()), float(examples.scores.std()) + 0.01
    )
    optimiser = torch.optim.Adam(network.parameters(), _RATE, fused=True)

    def loss(rows: np.ndarray) -> Tensor:
        logits = network.sparse_logits(examples.scores[rows], examples.bits[rows])
        return binary_cross_entropy_with_logits(
            logits, torch.from_numpy(examples.right[rows]).float()
        )

    best, best_loss, waited = network.state_dict(), np.inf, 0
    for _ in range(_MOST_CHECKS):
        for _ in range(max(_FEWEST_STEPS_BETWEEN_CHECKS, len(fitting) // _BATCH // 2)):
            optimiser.zero_grad()
            loss(random.choice(fitting, _BATCH)).backward()
            optimiser.step()
        with torch.no_grad():
            checked = float(loss(checking))
        if checked < best_loss - 1e-4:
            best = {name: value.clone() for name, value in network.state_dict().items()}
            best_loss, waited = checked, 0
        elif (waited := waited + 1) >= _PATIENCE:
            break
    network.load_state_dict(best)
    return network.eval().requires_grad_(False)
