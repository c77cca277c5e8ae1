"""The one optimiser loop."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


def optimise(
    network: nn.Module, loss: Callable[[], Tensor], steps: int, rate: float, decay: float
) -> None:
    """Take `steps` of AdamW on a new `loss` each time. The rate rises, then falls to nothing."""
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(weights, rate, weight_decay=decay, fused=True)
    network.train()
    for step in range(steps):
        share = (step + 0.5) / steps
        optimiser.param_groups[0]["lr"] = rate * min(share / 0.1, (1 - share) / 0.9)
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()
    network.eval()
