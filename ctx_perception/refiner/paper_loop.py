"""Rescoring and relabelling as Alamri and Pugeault describe them, for a `paper` model."""

import numpy as np

from ctx_perception.core.scene import Scene
from ctx_perception.models.model import Model
from ctx_perception.models.paper import paper_features, relation_bits
from ctx_perception.refiner.scene_scores import SceneScores
from ctx_perception.refiner.settings import RefinerSettings


def score_as_paper(
    model: Model, scene: Scene, settings: RefinerSettings, protected: np.ndarray
) -> SceneScores:
    """Feed the scores back `iterations` times, then relabel. Background scores 0.

    Boxes under the model's threshold take no part, and keep their scores.
    """
    scores, columns = scene.scores[:, 0].copy(), np.zeros(len(scene), np.int64)
    active = np.flatnonzero(scores >= np.float32(model.info.threshold))
    guarded = protected[scene.classes[:, 0]]

    def bits_of(rows: np.ndarray) -> np.ndarray:
        classes = scene.classes[rows, columns[rows]]
        return relation_bits(scene.boxes_xyxy[rows], classes, len(model.info.classes))

    def rescore(given: np.ndarray, bits: np.ndarray) -> np.ndarray:
        return model.run({"features": paper_features(given, bits)})[0] if len(given) else given

    def iterate(rows: np.ndarray, bits: np.ndarray, times: int) -> None:
        for _ in range(times):
            scores[rows] = rescore(scores[rows], bits)
        # The network cannot say what a box would score with no scene, so the floor is its own.
        floor = rows[guarded[rows]]
        scores[floor] = np.maximum(scores[floor], scene.scores[floor, 0])

    bits = bits_of(active)
    iterate(active, bits, settings.iterations)
    if settings.relabel:
        doubtful = (scores[active] < settings.relabel_below) & ~guarded[active]
        for row, own_bits in zip(active[doubtful], bits[doubtful], strict=True):
            tried = rescore(scene.scores[row], np.tile(own_bits, (scene.scores.shape[1], 1)))
            tried[scene.classes[row] < 0] = 0
            won = tried.max() > settings.relabel_below
            columns[row], scores[row] = (tried.argmax(), tried.max()) if won else (0, 0)
        left = active[scores[active] > 0]
        iterate(left, bits_of(left), 1)
    table = np.full(scene.scores.shape, np.nan)
    table[np.arange(len(scene)), columns] = scores
    return SceneScores(table, columns)
