"""Plant objects in other scenes, and see whether the scene graph's fit singles them out.

Every object is scored at home and again as a plant, with the same class, score, size and place in
the image. As a plant it takes the seat of another object, drawn at random, so that it has as
many neighbours on average: crowded scenes hold more objects, and mere company would give it away.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from msgspec import Struct, field, to_builtins

from ctx_perception.core.detections import Detections
from ctx_perception.core.errors import InputError
from ctx_perception.core.frames import Frame, LabelledSet
from ctx_perception.core.geometry import iou
from ctx_perception.core.labels import canonical
from ctx_perception.core.progress import Progress, silent
from ctx_perception.core.relations import OVERLAP_IOU
from ctx_perception.evaluation.bootstrap import resampling_units
from ctx_perception.evaluation.matching import match
from ctx_perception.evaluation.ranking import auc
from ctx_perception.refiner.refiner import Refiner
from ctx_perception.reporting.page import Block, Plot, Table, new_figure
from ctx_perception.studies.cooccurrence import Cooccurrence
from ctx_perception.studies.stills import cut

HOSTS = {"absent": "scenes without its class", "any": "any other scene"}
_POOLINGS: dict[str, Callable[[np.ndarray], Any]] = {
    "mean": np.mean,
    "max": np.max,
    "min": np.min,
    "sum": np.sum,
}
_FEWEST_PLANTS = 10
_BINS = np.linspace(0, 1, 21)


class Plants(Struct):
    """How well the objects planted in one kind of host are told from the same ones at home."""

    plants: int
    fit_auc: float = field(name="fit AUC")
    cooccurrence_auc: float = field(name="co-occurrence AUC")
    cooccurrence_pooling: str = field(name="co-occurrence pooling")
    neighbour_count_auc: float = field(name="neighbour count AUC")
    distance_closed: float = field(name="distance closed")
    flagged: dict[str, float]
    fit_histogram: dict[str, list[int]] = field(name="fit histogram")


class OutOfContextResult(Struct):
    model: str
    threshold: float
    hosts: dict[str, Plants]


@dataclass(frozen=True)
class _Sighting:
    """How one object looks in one scene, to the model and to each pooling of co-occurrence."""

    fit: float
    flagged: bool
    neighbours: int
    affinities: list[float]


class _Scorer:
    def __init__(self, refiner: Refiner, counts: Cooccurrence) -> None:
        self._refiner = refiner
        self._index = {canonical(name): index for index, name in enumerate(counts.classes)}
        by_chance = np.outer(counts.scenes_with, counts.scenes_with) / counts.scenes
        # Pointwise mutual information, smoothed. The last row and column are for unseen classes.
        self._affinity = np.pad(np.log((counts.together + 0.5) / (by_chance + 0.5)), (0, 1))

    def sightings(self, frame: Frame, rows: Iterable[int]) -> dict[int, _Sighting]:
        """Score those of the rows that have company and a class that the model knows."""
        boxes = frame.detections
        nodes = self._refiner.refine(boxes, frame.size_wh).scene_graph()["nodes"]
        classes = np.array([self._index.get(canonical(name), -1) for name in boxes.best_labels])
        apart = iou(boxes.boxes_xyxy, boxes.boxes_xyxy) < OVERLAP_IOU
        np.fill_diagonal(apart, False)
        found = {}
        for row in rows:
            company = self._affinity[classes[row], np.unique(classes[apart[row]])]
            if len(company) and nodes[row]["fit"] is not None:
                affinities = [float(pool(company)) for pool in _POOLINGS.values()]
                found[row] = _Sighting(
                    nodes[row]["fit"], nodes[row]["out_of_context"], apart[row].sum(), affinities
                )
        return found


def run(
    data: LabelledSet,
    counts: Cooccurrence,
    threshold: float,
    model: str,
    *,
    seed: int = 0,
    progress: Progress = silent,
) -> OutOfContextResult:
    """Plant each right box that scores `threshold` or more. `counts` feeds the baseline."""
    refiner, data = Refiner(model=model, relabel=False, min_score=0.0), cut(data, threshold)
    frames, scorer, random = data.frames, _Scorer(refiner, counts), np.random.default_rng(seed)
    if unsized := [frame.key for frame in frames if frame.size_wh is None]:
        raise InputError(
            f"Image {unsized[0]} has no size, which planting needs. Give each image a width and "
            "a height in the labels."
        )
    matching = match([frame.detections for frame in frames], data.truths, data.classes)
    objects, boxes = matching.objects, matching.boxes
    holds = np.zeros((len(objects.names) + 1, len(frames)), bool)
    holds[objects.classes, objects.frames] = holds[boxes.classes, boxes.frames] = True
    accompanied = np.array([len(frame.detections) > 1 for frame in frames])
    seats = matching.right & accompanied[boxes.frames]
    seat_frames, seat_rows = boxes.frames[seats], boxes.rows[seats]
    units = resampling_units(frames)

    pairs: dict[str, list[tuple[_Sighting, _Sighting]]] = {kind: [] for kind in HOSTS}
    for home in progress(np.unique(seat_frames).tolist(), "Scenes"):
        rows = seat_rows[seat_frames == home].tolist()
        own_classes = objects.class_indices(frames[home].detections.best_labels)
        elsewhere = units[seat_frames] != units[home]
        for row, at_home in scorer.sightings(frames[home], rows).items():
            allowed = {
                "absent": elsewhere & ~holds[own_classes[row], seat_frames],
                "any": elsewhere,
            }
            for kind, hosts in allowed.items():
                if hosts.any():
                    seat = random.choice(np.flatnonzero(hosts))
                    scene = plant(frames[home], row, frames[seat_frames[seat]], seat_rows[seat])
                    away = scorer.sightings(scene, [len(scene.detections) - 1])
                    pairs[kind] += [(at_home, sighting) for sighting in away.values()]
    if len(pairs["any"]) < _FEWEST_PLANTS:
        raise InputError(
            f"Only {len(pairs['any'])} objects could be planted. The study needs scenes with "
            "several right boxes, and a model that knows their classes and gives them a fit."
        )
    figures = {kind: _figures(found) for kind, found in pairs.items() if found}
    return OutOfContextResult(model, threshold, figures)


def plant(donor: Frame, row: int, host: Frame, instead_of: int) -> Frame:
    """Return the host less one box, and last the donor's, at the same fraction of the image."""
    box, there = (
        donor.detections[row],
        host.detections[np.arange(len(host.detections)) != instead_of],
    )
    scale = np.tile(np.divide(host.size_wh or 1, donor.size_wh or 1), 2)
    joined = Detections(
        np.concatenate([there.boxes_xyxy, box.boxes_xyxy * scale]),
        there.labels.tolist() + box.labels.tolist(),
        there.scores.tolist() + box.scores.tolist(),
    )
    return replace(host, detections=joined)


def _figures(pairs: Sequence[tuple[_Sighting, _Sighting]]) -> Plants:
    sightings = [sighting for pair in pairs for sighting in pair]
    at_home = np.arange(len(sightings)) % 2 == 0
    fit, flagged = np.array([s.fit for s in sightings]), np.array([s.flagged for s in sightings])
    affinities = np.array([sighting.affinities for sighting in sightings]).T
    # The baseline is given the benefit of hindsight: its best pooling on these very plants.
    baseline, pooling = max(zip((auc(a, at_home) for a in affinities), _POOLINGS, strict=True))
    ours = auc(fit, at_home)
    sides = {"at home": at_home, "planted": ~at_home}
    return Plants(
        plants=len(pairs),
        fit_auc=ours,
        cooccurrence_auc=baseline,
        cooccurrence_pooling=pooling,
        neighbour_count_auc=auc(np.array([s.neighbours for s in sightings]), at_home),
        distance_closed=100 * (ours - baseline) / (100 - baseline) if baseline < 100 else np.nan,
        flagged={name: 100 * float(flagged[side].mean()) for name, side in sides.items()},
        fit_histogram={n: np.histogram(fit[s], _BINS)[0].tolist() for n, s in sides.items()},
    )


def finding(result: OutOfContextResult) -> str:
    return " ".join(
        f"Planted in {HOSTS[kind]}, an object is singled out with an AUC of {found.fit_auc:.1f} "
        f"by its fit and {found.cooccurrence_auc:.1f} by co-occurrence alone."
        for kind, found in result.hosts.items()
    )


def tables(result: OutOfContextResult) -> list[Table]:
    hosts = result.hosts
    rows = [
        [name, *(to_builtins(found)[name] for found in hosts.values())]
        for name in (
            "plants",
            "fit AUC",
            "co-occurrence AUC",
            "distance closed",
            "neighbour count AUC",
        )
    ] + [
        [f"flagged {side}", *(found.flagged[side] for found in hosts.values())]
        for side in ("planted", "at home")
    ]
    note = (
        "In percent. Distance closed is the fraction of co-occurrence's distance from an AUC of "
        "100 that the fit makes up. The neighbour count is a control: near 50 for any scene."
    )
    return [Table("Planted objects", ["planted in", *(HOSTS[kind] for kind in hosts)], rows, note)]


def details(result: OutOfContextResult) -> list[Block]:
    figure = new_figure()
    panels = figure.subplots(1, len(result.hosts), sharey=True, squeeze=False)[0]
    for axes, (kind, found) in zip(panels, result.hosts.items(), strict=True):
        for side, counts in found.fit_histogram.items():
            axes.stairs(counts, _BINS, fill=True, alpha=0.55, label=side)
        axes.set(title=f"Planted in {HOSTS[kind]}", xlabel="fit")
    panels[0].set_ylabel("objects")
    panels[0].legend()
    return [Plot("Fit at home and as a plant", figure)]
