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
    with_opinions: (N,) the scores once earlier second opinions count too. None without any.
    speakers: (N,) the box that speaks for each box's object: as a rule, itself.
    appeared, lost: The ids of the objects that this frame confirmed, and of those it ended.
    pose_jumped: The world's origin moved, and the map was moved with it.
    """

    scores: np.ndarray
    classes: np.ndarray
    ids: np.ndarray
    with_opinions: np.ndarray | None
    speakers: np.ndarray
    coasted: Coasted | None
    appeared: list[str]
    lost: list[str]
    pose_jumped: bool
