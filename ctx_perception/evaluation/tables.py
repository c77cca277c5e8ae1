"""Every box and every labelled object of a data set, as flat arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields

import numpy as np

from ctx_perception.core.detections import Detections
from ctx_perception.core.frames import GroundTruth
from ctx_perception.core.labels import canonical


@dataclass(frozen=True)
class BoxTable:
    """The first hypothesis of each box, as in a COCO result row. Best score first.

    Attributes:
        frames: (N,) the position of each box's frame in the list that was scored.
        rows: (N,) its row in that frame's Detections.
        classes: (N,) index into ObjectTable.names; past the end for a class that is not there.
    """

    frames: np.ndarray
    rows: np.ndarray
    classes: np.ndarray
    boxes_xyxy: np.ndarray
    scores: np.ndarray


class ObjectTable:
    """The labelled objects of many frames.

    Args:
        classes: The classes to judge. Boxes and objects of any other class are left out. With
            None, every class counts as labelled.
    """

    def __init__(self, truths: Sequence[GroundTruth], classes: Iterable[str] | None = None) -> None:
        none = GroundTruth.plain(np.empty((0, 4)), np.empty(0, object))
        joined = GroundTruth(
            *(
                np.concatenate([getattr(t, f.name) for t in (none, *truths)])
                for f in fields(GroundTruth)
            )
        )
        spellings: dict[str, str] = {}
        for name in dict.fromkeys(joined.labels.tolist()) if classes is None else classes:
            spellings.setdefault(canonical(name), name)
        self.names = tuple(spellings.values())
        self._index = {key: index for index, key in enumerate(spellings)}
        self._all_classes_count = classes is None

        self.frame_count = len(truths)
        self.frames = np.repeat(np.arange(len(truths)), [len(t.labels) for t in truths])
        self.classes = self.class_indices(joined.labels)
        self.boxes_xyxy = joined.boxes_xyxy
        self.areas = joined.areas
        self.track_ids = joined.track_ids
        self.crowd = joined.crowd.astype(bool)
        self.required = ~(self.crowd | joined.difficult.astype(bool))
        self.required &= self.classes < len(self.names)

    def class_indices(self, labels: np.ndarray) -> np.ndarray:
        """Return each label's index in `names`, or len(names) where it has none."""
        spelt = labels.tolist()
        index = {name: self._index.get(canonical(name), len(self.names)) for name in set(spelt)}
        return np.array([index[name] for name in spelt], np.int64)

    def counts(self) -> np.ndarray:
        """(C,): how many objects of each class a detector has to find."""
        return np.bincount(self.classes[self.required], minlength=len(self.names))

    def tabulate(self, detections: Sequence[Detections]) -> BoxTable:
        """Flatten one Detections a frame."""
        if len(detections) != self.frame_count:
            raise ValueError(f"{len(detections)} frames of boxes for {self.frame_count} of labels.")
        padded = (Detections.empty(), *detections)
        sizes = np.array([len(frame) for frame in detections], np.int64)
        frames = np.repeat(np.arange(len(sizes)), sizes)
        classes = self.class_indices(np.concatenate([frame.labels[:, 0] for frame in padded]))
        scores = np.concatenate([frame.scores[:, 0] for frame in padded])
        boxes = np.concatenate([frame.boxes_xyxy for frame in padded])
        order = np.argsort(-scores, kind="stable")
        if not self._all_classes_count:
            order = order[classes[order] < len(self.names)]
        rows = positions_in_runs(sizes)
        return BoxTable(frames[order], rows[order], classes[order], boxes[order], scores[order])


def positions_in_runs(lengths: np.ndarray) -> np.ndarray:
    """Count from 0 within each run: lengths [2, 3] give [0, 1, 0, 1, 2]."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def ranks_in_groups(groups: np.ndarray) -> np.ndarray:
    """Return how many earlier entries have the same value as each entry."""
    ranks = np.empty(len(groups), np.int64)
    lengths = np.unique(groups, return_counts=True)[1]
    ranks[np.argsort(groups, kind="stable")] = positions_in_runs(lengths)
    return ranks


def rows_by_value(values: np.ndarray, count: int) -> list[np.ndarray]:
    """Return the rows that hold each value from 0 to `count` - 1, in the order given."""
    order = np.argsort(values, kind="stable")
    ends = np.searchsorted(values[order], np.arange(count), side="right")
    return np.split(order, ends)[:count]
