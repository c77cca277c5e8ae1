"""The figures of one set of detections. Fractions are in percent, and NaN means undefined."""

import math

import numpy as np

from ctx_perception.evaluation.average_precision import coco_ap, mean_known, voc_ap
from ctx_perception.evaluation.matching import Matching
from ctx_perception.evaluation.ranking import REFERENCE_THRESHOLD, Ranking

_IOU_50, _IOU_75 = 0, 5  # rows of IOU_THRESHOLDS


def mean_ap(matching: Matching) -> float:
    """COCO's AP alone."""
    return float(mean_known(coco_ap(matching).ravel()))


def summarize(matching: Matching, raw: Matching | None = None) -> dict[str, float]:
    """Return the headline figures.

    "false positives" are counted at the recall that `raw` (or else `matching` itself) has at a
    score of 0.5, and are infinite if that recall is never reached.
    """
    ap, ranking = coco_ap(matching), Ranking(matching)
    best = ranking.best_f1()
    wanted = Ranking(raw or matching).found_at(REFERENCE_THRESHOLD)
    shown = ranking.boxes_to_find(wanted)
    return {
        "AP": float(mean_known(ap.ravel())),
        "AP50": float(mean_known(ap[_IOU_50])),
        "AP75": float(mean_known(ap[_IOU_75])),
        "best F1": best.f1,
        "threshold": best.threshold,
        "precision": best.precision,
        "recall": best.recall,
        "ECE": ranking.calibration_error(),
        "false positives": math.inf if shown is None else shown - wanted,
    }


def ap_by_size(matching: Matching) -> dict[str, float]:
    return {
        f"AP {size}": float(mean_known(coco_ap(matching, size).ravel()))
        for size in ("small", "medium", "large")
    }


def by_class(matching: Matching) -> dict[str, dict[str, float]]:
    """Return the figures of each class that has objects."""
    ap, counts = coco_ap(matching), matching.objects.counts()
    voc, auc = voc_ap(matching), Ranking(matching).class_auc()
    return {
        matching.objects.names[index]: {
            "objects": int(counts[index]),
            "AP": float(ap[:, index].mean()),
            "AP50": float(ap[_IOU_50, index]),
            "VOC AP": float(voc[index]),
            "AUC": float(auc[index]),
        }
        for index in np.flatnonzero(counts)
    }


def class_mean(classes: dict[str, dict[str, float]], figure: str) -> float:
    """Average one figure of `by_class` over the classes where it is defined."""
    return float(mean_known(np.array([figures[figure] for figures in classes.values()])))
