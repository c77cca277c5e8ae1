"""A frame's published boxes in space."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Boxes3D:
    """K boxes along the axes of the camera's optical frame: x right, y down, z forward.

    Attributes:
        rows: (K,) the published 2D box that each one is. Those without depth have none.
        centres, sizes: (K, 3) float64 metres.
    """

    rows: np.ndarray
    centres: np.ndarray
    sizes: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)
