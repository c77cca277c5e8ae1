"""What a model makes of a scene."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Influences:
    """What its neighbours did to each of a scene's N boxes.

    Attributes:
        near: (N, K) the neighbours, as rows of the scene.
        effects: (N, K) what each did to the box's log-odds.
        fit_effects: (N, K) what each adds to the log-odds that the box belongs in the scene.
        duplicates: (N, K) bool: the box is a duplicate of that neighbour.
        alone: Returns (N,), the scores without any neighbour. It runs the model again.
    """

    near: np.ndarray
    effects: np.ndarray
    fit_effects: np.ndarray
    duplicates: np.ndarray
    alone: Callable[[], np.ndarray]


@dataclass(frozen=True)
class SceneScores:
    """New scores for a scene's N boxes.

    Attributes:
        scores: (N, H) by hypothesis; NaN for those that the model did not score.
        chosen: (N,) the hypothesis that each box takes.
        influences: None where the model cannot explain.
    """

    scores: np.ndarray
    chosen: np.ndarray
    influences: Influences | None = None

    @property
    def best(self) -> np.ndarray:
        return self.scores[np.arange(len(self.chosen)), self.chosen]
