"""How far a second detector's opinion moves a box's log-odds."""

from typing import NamedTuple


class OpinionWeights(NamedTuple):
    """One weight for each feature of refiner/opinion_stage.py. Support is IoU² times score.

    The defaults are 85% of a fit on COCO, with DETR-R50 as the second opinion on YOLOX-nano.

    Attributes:
        own: On the box's own log-odds: with a second source, they count for less.
        support: On the logarithm of the support.
        won: On the support, where this box has the best claim to it.
        both: On the product of the support and the box's own log-odds.
        lost: On the overlap with an opinion that another box has a better claim to.
        relabel, relabel_own: A constant, and a further weight on `own`, for another class.
    """

    bias: float = 1.13
    own: float = -0.52
    support: float = 0.68
    won: float = 1.4
    both: float = -0.23
    lost: float = -4.3
    relabel: float = -0.8
    relabel_own: float = -0.26
