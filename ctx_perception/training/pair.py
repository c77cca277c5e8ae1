"""Fit the weights of a second opinion to one pair of detectors."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from ctx_perception.core.odds import sigmoid
from ctx_perception.core.scene import Scene
from ctx_perception.models.opinion_weights import OpinionWeights
from ctx_perception.refiner.opinion_stage import OpinionCandidates
from ctx_perception.refiner.refiner import Refiner
from ctx_perception.training import targets
from ctx_perception.training.examples import Example

TIGHTNESS = 0.6  # how much of the target is how well a box fits, and not only whether it is right
PRIOR = 2.0  # holds the weights near the usual ones, where there are few labels


def fit_pair(refiner: Refiner, examples: Sequence[Example]) -> OpinionWeights | None:
    """Rank as AP asks, then calibrate. None if no frame has an opinion of its own image."""
    found = [(item, refiner.refine_frame(item.frame).opinion_candidates) for item in examples]
    frames = [(item, candidates) for item, candidates in found if candidates and len(item.scene)]
    if not frames:
        return None
    features = np.concatenate([candidates.features for _, candidates in frames])
    odds = np.concatenate([candidates.log_odds for _, candidates in frames])
    classes = np.concatenate([candidates.classes for _, candidates in frames])
    known = classes < len(refiner.model.info.classes)
    # AP is a mean over classes, so the commonest counts for less.
    balance = np.where(classes == np.bincount(classes[known]).argmax(), 0.3, 1) * known
    usual = weights = np.array(OpinionWeights())

    def hits() -> np.ndarray:
        return np.concatenate([_hits(item, each, weights) for item, each in frames])

    for _ in range(2):  # which of two boxes on one object is right depends on their order
        reached = hits()
        wanted = TIGHTNESS * reached.mean(axis=1) + (1 - TIGHTNESS) * reached[:, 0]
        emphasis = balance * sigmoid(odds + features @ weights) ** 0.25
        weights = _logistic(features, odds, wanted, emphasis, usual)
    rank = odds + features @ weights
    line = np.c_[rank, np.ones(len(rank))]
    steeper, shift = _logistic(line, rank, hits()[:, 0], known * (rank > -4), np.zeros(2))
    scaled = OpinionWeights(*(weights * (1 + steeper)).tolist())
    return scaled._replace(bias=scaled.bias + float(shift), own=scaled.own + float(steeper))


def _hits(example: Example, found: OpinionCandidates, weights: np.ndarray) -> np.ndarray:
    """Return (M, 10): whether each candidate is right at each of COCO's IoU thresholds."""
    boxes = example.frame.detections.upright_xyxy
    columns = (np.arange(len(found.rows)) >= len(boxes)).astype(int)
    classes, scores = np.full((len(boxes), 2), -1), np.zeros((len(boxes), 2))
    classes[found.rows, columns] = found.classes
    scores[found.rows, columns] = sigmoid(found.log_odds + found.features @ weights)
    order = np.argsort(-scores[:, 0])
    scene = Scene(boxes[order], classes[order], scores[order], order, None)
    return targets.hits(scene, example.truth, example.truth_classes)[
        order.argsort()[found.rows], columns
    ]


def _logistic(
    features: np.ndarray,
    offset: np.ndarray,
    wanted: np.ndarray,
    emphasis: np.ndarray,
    prior: np.ndarray,
) -> np.ndarray:
    """Weighted logistic regression. Rows whose target is NaN do not count."""
    emphasis, wanted = emphasis * ~np.isnan(wanted), np.nan_to_num(wanted)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds, away = offset + features @ weights, weights - prior
        value = emphasis @ (np.logaddexp(0, odds) - wanted * odds) + PRIOR * away @ away / 2
        return value, features.T @ (
            emphasis * (sigmoid(odds.clip(-50, 50)) - wanted)
        ) + PRIOR * away

    return minimize(loss, prior, jac=True, method="L-BFGS-B").x
