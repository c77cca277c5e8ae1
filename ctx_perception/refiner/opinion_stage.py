"""The stage that weighs a second detector's opinion of this very frame."""

from dataclasses import dataclass

import numpy as np

from ctx_perception.core.odds import logit, sigmoid
from ctx_perception.models.opinion_weights import OpinionWeights
from ctx_perception.refiner.boxes import Boxes, Stage
from ctx_perception.refiner.class_map import ClassMap
from ctx_perception.tracking.opinions import MIN_SUPPORT, Votes, claims

RELABEL_MARGIN = 0.6  # log-odds
RELABEL_BELOW = 0.3  # above it, the first detector is right too often to be overruled
MIN_RELABEL_TRUST = 0.5


@dataclass(frozen=True)
class OpinionCandidates:
    """Every box under its own class, and then some under a class that the opinion gives them.

    Attributes:
        rows, classes: (M,) the box and the class that each candidate is.
        features: (M, F) in the order of OpinionWeights.
        known: (N,) bool: the second detector can report the box's own class.
    """

    rows: np.ndarray
    classes: np.ndarray
    log_odds: np.ndarray
    features: np.ndarray
    known: np.ndarray

    @classmethod
    def of(cls, boxes: Boxes, votes: Votes) -> "OpinionCandidates":
        own_classes, scores = boxes.classes[:, 0], boxes.scores[:, 0]
        # The last column stands for no vote.
        overlap, claim = (
            np.pad(table, ((0, 0), (0, 1)))
            for table in claims(boxes.raw.upright_xyxy, own_classes, scores, votes)
        )
        classes, theirs = np.append(votes.classes, -1), np.append(votes.scores, 0)
        support, same = overlap * overlap * theirs, own_classes[:, None] == classes
        for_own = support * same * (0.3 + 0.7 * claim)
        for_other = support * ~same * (claim == 1)
        others = np.flatnonzero(for_other.max(axis=1) > MIN_SUPPORT)
        own_votes = np.where(for_own.any(axis=1), for_own.argmax(axis=1), -1)

        rows = np.append(np.arange(len(boxes)), others)
        pairs = rows, np.append(own_votes, for_other[others].argmax(axis=1))
        odds, is_other = logit(np.maximum(scores[rows], 0.002)), np.arange(len(rows)) >= len(boxes)
        strength = overlap[pairs] ** 2 * np.sqrt(theirs[pairs[1]])
        features = {
            "bias": np.ones(len(rows)),
            "own": odds,
            "support": np.log(support[pairs] + 0.005),
            "won": strength * (claim[pairs] > 0.99),
            "both": odds * strength * claim[pairs],
            "lost": overlap[pairs] * (1 - claim[pairs]),
            "relabel": is_other,
            "relabel_own": is_other * odds,
        }
        return cls(
            rows,
            np.where(is_other, classes[pairs[1]], own_classes[rows]),
            logit(scores[rows]),
            np.stack([features[name] for name in OpinionWeights._fields], axis=1),
            votes.knows(own_classes),
        )


def rescore_by_opinion(
    boxes: Boxes,
    found: OpinionCandidates,
    weights: OpinionWeights,
    trust: float,
    class_map: ClassMap,
    relabel: bool,
) -> Boxes:
    """`trust` is the fraction of the change to apply. A class that it lacks is left alone."""
    count = len(boxes)
    odds = found.log_odds + trust * (found.features @ weights)
    own, known = boxes.classes[:, 0], found.known
    scores, classes = np.where(known, sigmoid(odds[:count]), boxes.scores[:, 0]), own.copy()
    if relabel and trust >= MIN_RELABEL_TRUST:
        rows = found.rows[count:]
        doubtful = known & ~class_map.protected[own] & (boxes.scores[:, 0] < RELABEL_BELOW)
        wins = (odds[count:] > odds[rows] + RELABEL_MARGIN) & doubtful[rows]
        scores[rows[wins]] = sigmoid(odds[count:][wins])
        classes[rows[wins]] = found.classes[count:][wins]
    return boxes.with_classes(classes, class_map).with_best_scores(Stage.SECOND_OPINION, scores)
