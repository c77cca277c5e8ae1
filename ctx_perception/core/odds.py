"""Between probabilities and log-odds."""

import numpy as np


def logit(probability: np.ndarray) -> np.ndarray:
    """Finite at 0 and 1."""
    return np.log((probability + 1e-5) / (1.00001 - probability))


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-log_odds))
