"""Co-occurrence counts as a table, a heat map, CSV and JSON."""

import csv
from pathlib import Path

import msgspec
import numpy as np

from ctx_perception.core.relations import FAMILIES, RELATIONS
from ctx_perception.formats.output import atomic_output
from ctx_perception.reporting.page import Cell, Plot, Table, new_figure
from ctx_perception.studies.cooccurrence import Cooccurrence

_SHOWN_PAIRS, _SHOWN_CLASSES = 20, 80
_USUAL_SHARE = 0.7
_ENOUGH_SCENES = 10
_TELLING = (*FAMILIES["scale"], *FAMILIES["boundary"], *FAMILIES["central"], "overlaps", "near")


class CooccurrenceResult(msgspec.Struct):
    """What `--json` prints. Matrices are lists of rows, in the order of `classes`."""

    classes: tuple[str, ...]
    scenes: int
    scenes_with: list[int]
    together: list[list[int]]
    relations: dict[str, list[list[int]]]

    @classmethod
    def of(cls, counts: Cooccurrence) -> "CooccurrenceResult":
        relations = dict(zip(RELATIONS, counts.relations.tolist(), strict=True))
        tables = counts.scenes_with.tolist(), counts.together.tolist()
        return cls(counts.classes, counts.scenes, *tables, relations)


def write_csv(counts: Cooccurrence, path: Path) -> None:
    """Write a row for each ordered pair of classes that ever meet."""
    # A spreadsheet would run a name that starts like a formula.
    names = [f"'{n}" if n.lstrip().startswith(tuple("=+-@")) else n for n in counts.classes]
    conditional, lift = counts.conditional, counts.lift
    with (
        atomic_output(path) as draft,
        draft.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        writer = csv.writer(file)
        head = ["class", "other", "scenes_with_class", "scenes_together", "p_other", "lift"]
        writer.writerow([*head, *RELATIONS])
        for a, b in np.argwhere(counts.together):
            scenes = counts.scenes_with[a], counts.together[a, b]
            shares = f"{conditional[a, b]:.6g}", "" if a == b else f"{lift[a, b]:.6g}"
            writer.writerow([names[a], names[b], *scenes, *shares, *counts.relations[:, a, b]])


def tables(counts: Cooccurrence) -> list[Table]:
    """The commonest pairs, and those furthest above chance. The rarer class of each comes first."""
    rank = counts.scenes_with.argsort(kind="stable").argsort()
    pairs = np.argwhere((counts.together > 0) & (rank[:, None] < rank))
    together, lift = counts.together[tuple(pairs.T)], counts.lift[tuple(pairs.T)]
    by_lift = np.argsort(-lift, kind="stable")
    return [
        _pair_table("The commonest pairs", counts, pairs[np.argsort(-together, kind="stable")]),
        _pair_table(
            f"The pairs furthest above chance, of those in {_ENOUGH_SCENES} scenes or more",
            counts,
            pairs[by_lift[together[by_lift] >= _ENOUGH_SCENES]],
        ),
    ]


def heat_map(counts: Cooccurrence) -> Plot:
    shown = np.sort(np.argsort(-counts.scenes_with, kind="stable")[:_SHOWN_CLASSES])
    names = [counts.classes[index][:24] for index in shown]
    side = min(11.0, 4 + len(shown) / 10)
    figure = new_figure(side + 0.8, side)
    axes = figure.subplots()
    shares = 100 * counts.conditional[np.ix_(shown, shown)]
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=100, interpolation="none")
    axes.set_xticks(range(len(shown)), names, rotation=90, fontsize=7)
    axes.set_yticks(range(len(shown)), names, fontsize=7)
    axes.set(ylabel="Of the scenes with a", xlabel="this share also holds a")
    figure.colorbar(image, shrink=0.5, label="%")
    note = f"The {len(shown)} commonest classes. The diagonal counts a second object of the class."
    return Plot("Which classes occur together", figure, note)


def _pair_table(title: str, counts: Cooccurrence, pairs: np.ndarray) -> Table:
    conditional, lift = counts.conditional, counts.lift
    rows: list[list[Cell]] = []
    for a, b in pairs[:_SHOWN_PAIRS]:
        held = dict(zip(RELATIONS, counts.relations[:, a, b], strict=True))
        usual = [name for name in _TELLING if held[name] >= _USUAL_SHARE * held["co_occurs"]]
        figures = int(counts.together[a, b]), float(100 * conditional[a, b]), float(lift[a, b])
        rows.append([counts.classes[a], counts.classes[b], *figures, ", ".join(usual) or None])
    note = (
        "%: of the scenes with the class. Lift: times more often than chance. Usually: the "
        f"relations of the class to the other that hold for {_USUAL_SHARE:.0%} of their box pairs."
    )
    return Table(title, ("Class", "Other", "Scenes", "%", "Lift", "Usually"), rows, note)
