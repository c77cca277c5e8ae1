"""Which classes occur together, and in which of the sixteen relations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ctx_perception.core.errors import InputError
from ctx_perception.core.labels import canonical
from ctx_perception.core.relations import RELATIONS, paired_relations
from ctx_perception.evaluation.tables import positions_in_runs, ranks_in_groups
from ctx_perception.formats.class_names import Numbering
from ctx_perception.formats.labels import read_labels
from ctx_perception.formats.result_writer import holds_labels
from ctx_perception.formats.sources import read_frames
from ctx_perception.refiner.class_map import ClassMap
from ctx_perception.refiner.settings import RefinerSettings
from ctx_perception.studies.stills import named

MAX_CLASSES = 2000  # the tables grow with its square
_PAIRS_AT_ONCE = 100_000


@dataclass(frozen=True)
class Cooccurrence:
    """Counts over C classes.

    Attributes:
        scenes: How many scenes were counted, empty ones too.
        scenes_with: (C,) the scenes that hold each class.
        together: (C, C) the scenes that hold both; on the diagonal, two or more of the class.
        relations: (16, C, C) ordered pairs of boxes. [r, a, b] counts "an a is RELATIONS[r] a b".
    """

    classes: tuple[str, ...]
    scenes: int
    scenes_with: np.ndarray
    together: np.ndarray
    relations: np.ndarray

    @property
    def conditional(self) -> np.ndarray:
        """(C, C): [a, b] is the fraction of the scenes with an a that also hold a b."""
        return self.together / self.scenes_with[:, None]

    @property
    def lift(self) -> np.ndarray:
        """(C, C): how many times more often than chance two classes meet. NaN on the diagonal."""
        lift = self.conditional * self.scenes / self.scenes_with
        np.fill_diagonal(lift, np.nan)
        return lift


def count_labels(path: Path) -> Cooccurrence:
    """Count the objects of a label file."""
    return count_scenes([(t.boxes_xyxy, t.labels) for t in read_labels(path).truths.values()])


def count_detections(
    path: Path,
    min_score: float,
    images: Path | None = None,
    topic: str | None = None,
    settings: RefinerSettings | None = None,
) -> Cooccurrence:
    """Count the boxes of a result file or bag that reach `min_score`; of a label file, all."""
    if holds_labels(path):
        return count_labels(path)
    settings = settings or RefinerSettings()
    numbered = Numbering.of(settings.class_ids, settings.label_file)
    frames = read_frames(path, images=images, topic=topic, numbered=numbered)
    name_of = ClassMap((), settings).name
    sure = (named(f.detections[f.detections.best_scores >= min_score], name_of) for f in frames)
    return count_scenes([(found.boxes_xyxy, found.best_labels) for found in sure])


def count_scenes(scenes: Sequence[tuple[np.ndarray, np.ndarray]]) -> Cooccurrence:
    """Count over scenes given as (boxes_xyxy, names). Spellings of one class count as one."""
    labels = [name for _, names in scenes for name in names.tolist()]
    if not labels:
        raise InputError("There is no box to count. For detections, try a lower --min-score.")
    spellings: dict[str, str] = {}
    for name in dict.fromkeys(labels):
        spellings.setdefault(canonical(name), name)
    names = sorted(spellings.values())
    position = {canonical(name): index for index, name in enumerate(names)}
    classes = np.array([position[canonical(name)] for name in labels])
    sizes = np.array([len(names) for _, names in scenes])
    return count(np.concatenate([boxes for boxes, _ in scenes]), classes, sizes, names)


def count(
    boxes_xyxy: np.ndarray, classes: np.ndarray, sizes: np.ndarray, names: Sequence[str]
) -> Cooccurrence:
    """Count over flat arrays, in which scene i owns the next `sizes[i]` boxes."""
    total = len(names)
    if total > MAX_CLASSES:
        raise InputError(f"There are {total} classes; the limit is {MAX_CLASSES}. Merge some.")
    classes = classes.astype(np.int64)
    corners = np.ascontiguousarray(boxes_xyxy.T, np.float64)
    ranks = ranks_in_groups(np.repeat(np.arange(len(sizes)), sizes) * total + classes)
    together, relations = (
        np.zeros(total**2, np.int64),
        np.zeros((len(RELATIONS), total**2), np.int64),
    )
    for boxes, others in _pairs(sizes, max(_PAIRS_AT_ONCE, total**2)):
        cells = classes[boxes] * total + classes[others]
        # One pair stands for its scene: the first box of each class, or the first two of one.
        stands = (ranks[boxes] == 0) & (ranks[others] == (classes[boxes] == classes[others]))
        together += np.bincount(cells[stands], minlength=total**2)
        bits = paired_relations(corners.take(boxes, axis=1), corners.take(others, axis=1))
        for counts, holds in zip(relations, bits, strict=True):
            counts += np.bincount(cells.compress(holds), minlength=total**2)
    return Cooccurrence(
        tuple(names),
        len(sizes),
        np.bincount(classes[ranks == 0], minlength=total),
        together.reshape(total, total),
        relations.reshape(-1, total, total),
    )


def _pairs(sizes: np.ndarray, at_once: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield every ordered pair of different boxes in one scene, as rows, a batch at a time."""
    starts, peers = np.repeat(np.cumsum(sizes) - sizes, sizes), np.repeat(sizes, sizes)
    breaks = np.flatnonzero(np.diff(np.cumsum(peers) // at_once)) + 1
    for rows in np.split(np.arange(len(peers)), breaks):
        boxes = np.repeat(rows, peers[rows])
        others = starts[boxes] + positions_in_runs(peers[rows])
        yield boxes[boxes != others], others[boxes != others]
