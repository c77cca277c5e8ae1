"""What the tracker says of one frame."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Coasted:
    """Confirmed objects that should be in view and that no box stands for."""

    boxes_xyxy: np.ndarray
    classes: np.ndarray
    scores: np.ndarray
    ids: np.ndarray


@dataclass(frozen=True)
class History:
    """Attributes:
    scores, classes, ids: (N,) for the frame's boxes, in input order.
    tracks: (N,) the row in the tracker's store that each box speaks for, or -1.
    appeared, lost: The ids of the objects that this frame confirmed, and of those it ended.
    pose_jumped: The world's origin moved, and the map was moved with it.
    """

    scores: np.ndarray
    classes: np.ndarray
    ids: np.ndarray
    tracks: np.ndarray
    coasted: Coasted | None
    appeared: list[str]
    lost: list[str]
    pose_jumped: bool
