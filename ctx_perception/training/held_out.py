"""Raw against refined, on frames that a model was not fitted on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ctx_perception.core.detections import Detections
from ctx_perception.core.frames import GroundTruth
from ctx_perception.evaluation.matching import Matching, match
from ctx_perception.evaluation.metrics import summarize
from ctx_perception.evaluation.ranking import Ranking
from ctx_perception.evaluation.tuned_detector import tune_detector
from ctx_perception.evaluation.tuning import recall_threshold
from ctx_perception.models.info import ModelInfo
from ctx_perception.models.model import Model
from ctx_perception.refiner.refiner import Refiner
from ctx_perception.refiner.settings import RefinerSettings
from ctx_perception.training.examples import Example

HIGHEST_MIN_SCORE = 0.5
FIGURES = ("AP", "AP50", "best F1", "false positives", "ECE")
Comparison = dict[str, dict[str, float]]  # "raw", "tuned" and "refined", then by figure


@dataclass(frozen=True)
class Trial:
    """One fold's frames, before and after refining."""

    raw: list[Detections]
    refined: list[Detections]
    truths: list[GroundTruth]
    classes: Sequence[str]

    def matched(self) -> tuple[Matching, Matching]:
        return match(self.raw, self.truths, self.classes), match(
            self.refined, self.truths, self.classes
        )

    def comparison(self) -> Comparison:
        before, after = self.matched()
        tuned = tune_detector(self.raw, before.objects).matching
        sides = {
            "raw": summarize(before),
            "tuned": summarize(tuned, before),
            "refined": summarize(after, before),
        }
        return {side: {name: found[name] for name in FIGURES} for side, found in sides.items()}


def still_refiner(model: Model, examples: Sequence[Example], settings: RefinerSettings) -> Refiner:
    """One that takes each frame alone, removes no box, and has the examples' image features."""
    embeddings = {
        item.frame.key: item.image_features.embeddings for item in examples if item.image_features
    }
    return Refiner(
        settings,
        loaded=model,
        embeddings=lambda frame: embeddings.get(frame.key),
        memory=False,
        min_score=0,
    )


def try_out(model: Model, examples: Sequence[Example], settings: RefinerSettings) -> Trial:
    refiner = still_refiner(model, examples, settings)

    def named(boxes: Detections) -> Detections:
        names = list(map(refiner.class_name, boxes.best_labels))
        return Detections(boxes.boxes_xyxy, names, boxes.best_scores)

    raw = [named(item.frame.detections) for item in examples]
    refined = [named(refiner.refine_frame(item.frame).detections) for item in examples]
    return Trial(raw, refined, [example.truth for example in examples], model.info.classes)


def with_thresholds(about: ModelInfo, trials: Sequence[Trial]) -> ModelInfo:
    """Set the detector's threshold of best F1, and the default `min_score`.

    That finds more than the detector does there, and is wrong less often. It lies midway between
    those two limits, so that both are likely to hold on new data.
    """
    raw, refined, truths = (
        [item for trial in trials for item in getattr(trial, name)]
        for name in ("raw", "refined", "truths")
    )
    before, after = Trial(raw, refined, truths, trials[0].classes).matched()
    highest = min(recall_threshold(before, after, about.protected_classes), HIGHEST_MIN_SCORE)
    ranking, best = Ranking(after), Ranking(before).best_f1()
    lowest = ranking.scores[~ranking.right][best.false_positives :].max(initial=0)
    min_score = math.floor(50 * (min(lowest, 0.9 * highest) + highest)) / 100
    return replace(
        about, min_score=min_score, detector_threshold=math.floor(100 * best.threshold) / 100
    )


def mean_of(folds: Sequence[Comparison]) -> Comparison:
    """Average over the folds that had objects to find. False positives add up."""
    scored = [fold for fold in folds if np.isfinite(fold["raw"]["AP"])]
    if not scored:
        return {}

    def pooled(side: str, name: str) -> float:
        total = sum(fold[side][name] for fold in scored)
        return total if name == "false positives" else total / len(scored)

    return {side: {name: pooled(side, name) for name in FIGURES} for side in scored[0]}


def beats_raw(folds: Sequence[Comparison]) -> bool:
    """AP is up on average, and AP and best F1 together are up in most folds."""
    gains = np.array(
        [
            [fold["refined"][name] - fold["raw"][name] for name in ("AP", "best F1")]
            for fold in folds
        ]
    ).reshape(-1, 2)
    gains = gains[np.isfinite(gains).all(axis=1)]
    return bool(gains[:, 0].sum() > 0 and (gains.sum(axis=1) > 0.1).sum() >= 2)
