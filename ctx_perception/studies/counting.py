"""One result counted in two ways: the paper's, and the standard one. Fractions are in percent.

The paper scores only the boxes that survive, so each method is judged on different boxes, and an
object that no box finds costs nothing. It does not define its mAP. Its baseline rises with the
threshold, which COCO's cannot; AP with recall taken over the objects that were found does.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct, field

from ctx_perception.core.detections import Detections
from ctx_perception.core.frames import LabelledSet
from ctx_perception.evaluation.average_precision import mean_known, voc_ap
from ctx_perception.evaluation.matching import match
from ctx_perception.evaluation.metrics import summarize
from ctx_perception.evaluation.ranking import Ranking
from ctx_perception.refiner.refinement import Refinement


class Counted(Struct):
    """Figures by name, in the paper's way and the standard one."""

    boxes: int
    classes_with_auc: dict[str, int] = field(name="classes with an AUC")
    paper: dict[str, float]
    standard: dict[str, float]
    auc_by_class: dict[str, dict[str, float]] = field(name="AUC by class")


def count(data: LabelledSet, refinements: Sequence[Refinement] | None = None) -> Counted:
    """Score refinements of the frames, or else the frames' own boxes."""
    if refinements is None:
        survivors = everything = [frame.detections for frame in data.frames]
    else:
        survivors = [refinement.detections for refinement in refinements]
        everything = [_with_removed_last(refinement) for refinement in refinements]
    matching = match(survivors, data.truths, data.classes)
    ranking, figures = Ranking(matching), summarize(matching)
    survivor_auc = ranking.class_auc()
    auc = Ranking(match(everything, data.truths, data.classes)).class_auc()
    found = np.bincount(matching.boxes.classes[matching.voc().right[0]], minlength=len(auc))
    ap_of_found = voc_ap(matching) * matching.objects.counts() / np.maximum(found, 1)
    shown = np.bincount(ranking.classes, minlength=len(auc)) > 0
    return Counted(
        boxes=len(matching.boxes.scores),
        classes_with_auc={
            "paper": int(np.isfinite(survivor_auc).sum()),
            "standard": int(np.isfinite(auc).sum()),
        },
        paper={
            "AUC": float(mean_known(survivor_auc)),
            "mAP50": float(mean_known(ap_of_found[shown])),
            "F1": ranking.at(0.0).f1,
        },
        standard={
            "AUC": float(mean_known(auc)),
            **{name: figures[name] for name in ("AP50", "AP", "best F1")},
        },
        auc_by_class={
            name: {"paper": float(survivor_auc[index]), "standard": float(auc[index])}
            for index, name in enumerate(matching.objects.names)
        },
    )


def _with_removed_last(refinement: Refinement) -> Detections:
    """A removed box stays in the ranking, with its old label and a score of 0."""
    raw, kept = refinement.raw, refinement.kept
    labels = np.where(kept, refinement.labels, raw.best_labels)
    return Detections(raw.boxes_xyxy, labels, np.where(kept, refinement.scores, 0))
