"""The map: the confirmed tracks that have a place, each with a box around its body."""

from dataclasses import dataclass

import numpy as np

from ctx_perception.tracking import bodies
from ctx_perception.tracking.bodies import Bodies
from ctx_perception.tracking.store import Store

PART_MARGIN_M = 0.05


@dataclass(frozen=True)
class Mapped:
    """T objects, the highest score first.

    Attributes:
        rows: (T,) theirs in the store.
        on, inside: (T,) the object among these that carries each, and that encloses it; or -1.
    """

    rows: np.ndarray
    bodies: Bodies
    on: np.ndarray
    inside: np.ndarray


def mapped(store: Store, among: np.ndarray | None = None) -> Mapped:
    """Return the whole map, or the part of it that is among some rows of the store."""
    tracks = store.tracks
    shown = tracks.confirmed & tracks.placed
    rows = shown.nonzero()[0] if among is None else among[shown[among]]
    rows = rows[np.argsort(-tracks.score[rows], kind="stable")]
    found = store.bodies(rows)
    whole = ~_parts(found, tracks.label[rows])
    rows, found = rows[whole], found[whole]
    on, inside = bodies.carriers(found, store.clouds, rows), bodies.containers(found)
    # A table's box reaches around what lies on it, and a chair's under it.
    is_carrier = np.isin(inside, on)
    return Mapped(rows, found, on, np.where(is_carrier, -1, inside))


def _parts(found: Bodies, labels: np.ndarray) -> np.ndarray:
    """Return (T,): the body is a part of a stronger one of its class, or a group around it."""
    inner, outer = bodies.nearby_pairs(found)
    within = found.offsets(outer, found.centres[inner]) < found.sizes[outer] / 2 + PART_MARGIN_M
    same = within.all(axis=1) & (labels[inner] == labels[outer])
    parts = np.zeros(len(labels), bool)
    pairs = zip(*np.sort([inner[same], outer[same]], axis=0).tolist(), strict=True)
    for stronger, weaker in sorted(pairs):
        parts[weaker] |= not parts[stronger]
    return parts
