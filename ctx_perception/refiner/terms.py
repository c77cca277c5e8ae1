"""Why each box's score changed: terms in log-odds that add up to the change."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ctx_perception.refiner.boxes import Boxes, Stage
from ctx_perception.refiner.scene_stage import SceneResult


@dataclass(frozen=True)
class Changes:
    """Of a frame's N boxes, in input order.

    Attributes:
        by_stage: (N,) for each stage after the detector; 0 where it did not run.
        near: (N, K) the rows of each box's neighbours.
        effects: (N, K) their part of the scene's change. The rest of that is the box's own.
    """

    by_stage: dict[Stage, np.ndarray]
    near: np.ndarray
    effects: np.ndarray

    @classmethod
    def of(cls, boxes: Boxes, scene: SceneResult | None) -> "Changes":
        odds = {stage: _log_odds(scores) for stage, scores in boxes.after.items()}
        by_stage = dict.fromkeys(Stage, np.zeros(len(boxes)))
        by_stage |= {stage: odds[stage] - odds[before] for before, stage in pairwise(odds)}
        if scene is None or (found := scene.scores.influences) is None:
            return cls(by_stage, np.zeros((len(boxes), 0), np.int64), np.zeros((len(boxes), 0)))
        rows, shape = scene.scene.rows, (len(boxes), found.near.shape[1])
        near, effects = np.zeros(shape, np.int64), np.zeros(shape)
        # The network's effects come before its calibration, which stretches them all alike.
        together, total = (
            odds[Stage.SCENE][rows] - _log_odds(found.alone()),
            found.effects.sum(axis=1),
        )
        stretch = np.divide(together, total, out=np.ones(len(rows)), where=np.abs(total) > 1e-3)
        near[rows], effects[rows] = (
            rows[found.near],
            found.effects * np.maximum(stretch, 0)[:, None],
        )
        return cls(by_stage, near, effects.round(4))

    @property
    def own(self) -> np.ndarray:
        return self.by_stage[Stage.SCENE] - self.effects.sum(axis=1)


def _log_odds(scores: np.ndarray) -> np.ndarray:
    scores = np.clip(scores.astype(float), 1e-7, 1 - 1e-7)
    return np.log(scores / (1 - scores))
