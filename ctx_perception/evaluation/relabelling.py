"""Labels fixed against labels broken."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ctx_perception.core.detections import Detections
from ctx_perception.core.frames import GroundTruth
from ctx_perception.core.labels import canonical
from ctx_perception.evaluation.matching import Matching
from ctx_perception.evaluation.tables import ObjectTable


@dataclass(frozen=True)
class Relabellings:
    """Of the boxes whose label changed, how many became right and how many stopped being right.

    Right means the first box to find an object of its class at IoU 0.5. A box that is relabelled
    into a duplicate is not fixed.
    """

    changed: int
    fixed: int
    broken: int


def source_rows(raw: Detections, refined: Detections) -> np.ndarray:
    """(M,): the raw box that each refined box is, going by its corners; -1 for a new box."""
    sources = np.full(len(refined), -1)
    unused = set(range(len(raw)))
    raw_keys, refined_keys = _keys(raw), _keys(refined)
    # One box may be listed under several classes: pair those that kept their class first.
    for length in (5, 4):
        waiting = defaultdict(list)
        for row in sorted(unused, reverse=True):
            waiting[raw_keys[row][:length]].append(row)
        for row in np.flatnonzero(sources < 0).tolist():
            if same := waiting.get(refined_keys[row][:length]):
                sources[row] = same.pop()
                unused.remove(sources[row])
    return sources


def relabelled_rows(raw: Detections, refined: Detections, sources: np.ndarray) -> np.ndarray:
    """Return the rows of `refined` whose class is not that of their source."""
    rows = np.flatnonzero(sources >= 0)
    old, new = raw.labels[sources[rows], 0], refined.labels[rows, 0]
    respelt = np.flatnonzero(old != new)
    return rows[[row for row in respelt if canonical(old[row]) != canonical(new[row])]]


def count_relabellings(
    raw: Sequence[Detections],
    refined: Sequence[Detections],
    truths: Sequence[GroundTruth],
    sources: Sequence[np.ndarray] | None = None,
    classes: Iterable[str] | None = None,
) -> Relabellings:
    """Judge the changes of label. `sources` holds each frame's Refinement.source, if known."""
    objects = ObjectTable(truths, classes)
    was_right, is_right = (_right_boxes(Matching(side, objects)) for side in (raw, refined))
    changed = fixed = broken = 0
    for frame, (before, after) in enumerate(zip(raw, refined, strict=True)):
        source = source_rows(before, after) if sources is None else sources[frame]
        for row in relabelled_rows(before, after, source):
            old, new = (frame, source[row]) in was_right, (frame, row) in is_right
            changed += 1
            fixed += new and not old
            broken += old and not new
    return Relabellings(changed, fixed, broken)


def _right_boxes(matching: Matching) -> set[tuple[int, int]]:
    boxes, right = matching.boxes, matching.right
    return set(zip(boxes.frames[right].tolist(), boxes.rows[right].tolist(), strict=True))


def _keys(detections: Detections) -> list[tuple[float | str, ...]]:
    corners = detections.boxes_xyxy.round(3).tolist()
    labels = detections.labels[:, 0]
    return [(*box, canonical(label)) for box, label in zip(corners, labels, strict=True)]
