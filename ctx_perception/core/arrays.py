"""Arrays from values that a user gave."""

from typing import Any

import numpy as np


def as_floats(values: Any) -> np.ndarray:
    """Return a copy. What is not numbers becomes an empty array, which no check accepts."""
    try:
        return np.array(values, np.float64)
    except (TypeError, ValueError, OverflowError):
        return np.empty(0)
