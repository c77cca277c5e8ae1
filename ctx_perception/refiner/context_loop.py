"""Iterate the context network over a scene, relabel, and rescore."""

import numpy as np

from ctx_perception.core.scene import Scene
from ctx_perception.models.embeddings import Embeddings, embedding_feed
from ctx_perception.models.inputs import (
    DUPLICATE_IOU,
    NO_ALTERNATIVES,
    Candidates,
    Role,
    candidate_fraction,
)
from ctx_perception.models.model import Model
from ctx_perception.refiner.scene_scores import Influences, SceneScores
from ctx_perception.refiner.settings import RefinerSettings

RELABEL_MARGIN = 1.2  # the new label must be this many times as likely as the old
RELABEL_MIN_SCORE = 0.1  # and have this score: swapping one wild guess for another helps nobody


def score_in_context(
    model: Model,
    scene: Scene,
    settings: RefinerSettings,
    protected: np.ndarray,
    embeddings: Embeddings | None = None,
) -> SceneScores:
    """`protected` is a bool for each class. `embeddings` follows the scene's order."""

    def inputs(candidates: Candidates, chosen: np.ndarray | None = None) -> dict[str, np.ndarray]:
        feed = candidates.feed(chosen)
        feed["protected"] = protected[candidates.classes].astype(np.float32)
        if model.info.backbone:
            feed |= embedding_feed(embeddings, candidates.box, model.info.backbone_depth)
        return feed

    fraction = candidate_fraction(embeddings is not None) if settings.relabel else NO_ALTERNATIVES
    candidates = Candidates.of(scene, len(model.info.classes), fraction)
    feed, new_context = inputs(candidates), np.zeros(len(candidates.box), np.float32)
    for _ in range(settings.iterations):
        context = new_context
        scores, new_context, effects, fit_effects = model.run(feed | {"context": context})

    table = np.full(scene.scores.shape, np.nan)
    table[candidates.box, candidates.column] = scores
    chosen = _relabel(scene, candidates, scores, protected, settings.relabel_below)
    if chosen.max() >= len(scene):
        # The last iteration again, with the new labels and without the hypotheses that lost.
        rows = np.concatenate((np.arange(len(scene)), np.sort(chosen[chosen >= len(scene)])))
        candidates, chosen = candidates[rows], rows.searchsorted(chosen)
        feed = inputs(candidates, chosen) | {"context": context[rows]}
        scores, _, effects, fit_effects = model.run(feed)
        table[candidates.box, candidates.column] = scores

    def alone() -> np.ndarray:
        lonely = {"roles": np.zeros_like(feed["roles"]), "context": np.zeros_like(scores)}
        return model.run(feed | lonely)[0][chosen]

    duplicates = feed["roles"][Role.DUPLICATE, chosen] > 0
    influences = Influences(
        candidates.near[chosen], effects[chosen], fit_effects[chosen], duplicates, alone
    )
    return SceneScores(table, candidates.column[chosen], influences)


def _relabel(
    scene: Scene, candidates: Candidates, scores: np.ndarray, protected: np.ndarray, below: float
) -> np.ndarray:
    """Return (N,): the candidate that each box takes."""
    chosen = np.arange(len(scene))
    if len(scores) == len(scene):
        return chosen
    old = scores[candidates.box]
    wins = (scores > np.maximum(old * RELABEL_MARGIN, RELABEL_MIN_SCORE)) & (old < below)
    winners = np.flatnonzero(wins & ~protected[candidates.classes[candidates.box]])
    if not len(winners):
        return chosen
    winners = winners[np.argsort(-scores[winners], kind="stable")]
    overlapping = scene.iou(candidates.box[winners], slice(None)) >= DUPLICATE_IOU
    for winner, close in zip(winners.tolist(), overlapping, strict=True):
        box = candidates.box[winner]
        duplicate = candidates.classes[winner] in candidates.classes[chosen[close]]
        if chosen[box] == box and not duplicate:
            chosen[box] = winner
    return chosen
