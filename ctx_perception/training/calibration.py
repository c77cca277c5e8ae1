"""The monotonic calibration from the network's ranking to the chance of being right at IoU 0.5."""

import torch
from torch import Tensor, nn

KNOTS = (-40.0, -4.0, -2.0, -1.0, 0.0, 1.0, 2.0, 40.0)


class Calibration(nn.Module):
    """A shift for each class, then a piecewise linear map. Neither changes a class's ranking."""

    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.class_shift = nn.Parameter(torch.zeros(class_count))
        self.log_slopes = nn.Parameter(torch.zeros(len(KNOTS) - 1))
        self.shift = nn.Parameter(torch.zeros(1))

    def log_odds(self, rank: Tensor, classes: Tensor) -> Tensor:
        knots = rank.new_tensor(KNOTS)
        low, high = knots[:-1], knots[1:]
        spans = (rank + self.class_shift[classes])[:, None].clamp(low, high)
        slopes = self.log_slopes.exp()
        offset = self.shift - (torch.zeros_like(low).clamp(low, high) * slopes).sum()
        return (spans * slopes).sum(1) + offset

    def forward(self, rank: Tensor, classes: Tensor) -> Tensor:
        return self.log_odds(rank, classes).sigmoid()

    def fit(self, rank: Tensor, classes: Tensor, right: Tensor) -> None:
        """Fit to whether each box was right. A class with few boxes stays near the rest."""
        optimiser = torch.optim.LBFGS(self.parameters(), max_iter=80, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimiser.zero_grad()
            odds = self.log_odds(rank, classes)
            misfit = nn.functional.binary_cross_entropy_with_logits(odds, right, reduction="sum")
            doubt = 8 * self.class_shift.square().sum() + 4 * self.log_slopes.square().sum()
            total = (misfit + doubt + self.shift.square().sum()) / (len(rank) + 1)
            total.backward()
            return total

        optimiser.step(loss)
