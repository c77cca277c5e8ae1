"""The figures of `evaluate` as tables, for the terminal and the page."""

from collections.abc import Sequence
from typing import Any

import msgspec

from ctx_perception.evaluation.evidence import CHANGES
from ctx_perception.evaluation.results import Summary, VersionResult
from ctx_perception.reporting.page import Cell, Table

_ACCURACY = (
    "AP", "AP50", "AP75", "AP small", "AP medium", "AP large", "VOC AP", "AUC", "best F1",
    "threshold", "precision", "recall", "ECE", "false positives", "dropouts", "label changes",
)  # fmt: skip
_ROW_NAMES = {
    "AUC": "AUC, mean over classes",
    "threshold": "threshold of best F1",
    "precision": "precision at best F1",
    "recall": "recall at best F1",
    "ECE": "calibration error (ECE)",
    "false positives": "false positives at equal recall",
    "dropouts": "dropouts at equal recall",
    "label changes": "label changes at equal recall",
}
_PUBLISHED = ("found", "false positives", "precision", "recall", "F1", "AP")


def overview(summary: Summary) -> list[Table]:
    """The tables that fit on a screen. Rows are named as the figures are in JSON."""
    results, tables = summary.results, []
    columns = ["", *(result.name for result in results)]
    if summary.tuned:
        tables += [_published_table(summary, summary.tuned), _ranking_table(summary, summary.tuned)]
    if rows := _rows([result.tracks for result in results]):
        note = f"The ids of published boxes, over all {summary.frames} frames."
        tables.append(Table("Tracks", columns, rows, note))
    if rows := _rows([result.flicker for result in results]):
        note = (
            f"Boxes that score 0.5 or more, over all {summary.frames} frames. A blink is a box "
            "missing for one frame."
        )
        tables.append(Table("Flicker", columns, rows, note))
    if tuning := summary.tuning:
        rows = [
            [name, value, ap, "chosen" if float(value) == tuning.settings[name] else ""]
            for name, tried in tuning.trials.items()
            for value, ap in tried.items()
        ]
        if tuning.settings["iterations"] and "min_score" in tuning.settings:
            rows.append(["min_score", f"{tuning.settings['min_score']:g}", None, "chosen"])
        note = f"Chosen on {tuning.frames} labelled frames. The figures above are from the rest."
        tables.append(Table("Settings tried", ["setting", "value", "AP", ""], rows, note))
    return tables


def _published_table(summary: Summary, tuned: VersionResult) -> Table:
    """Raw with all its faint boxes is not what anybody runs, so it stands here only if alone."""
    shown = [*filter(None, [summary.current]), tuned, *(summary.results[1:] or summary.results)]
    figures = {name: values for name, *values in _rows([result.published for result in shown])}
    rows = [["objects found" if name == "found" else name, *figures[name]] for name in _PUBLISHED]
    rows += [row for row in _rows(shown) if row[0] in ("IDF1", "id switches")]
    rows += _rows([result.labels for result in shown], "labels ")
    note = (
        f"{summary.objects} objects in {summary.labelled_frames} labelled frames, of "
        f"{summary.frames} read. Fractions are in percent. Tuned is the raw detector with the NMS "
        "and threshold that do best on these labels."
    )
    return Table("As published", ["", *(result.name for result in shown)], rows, note)


def _ranking_table(summary: Summary, tuned: VersionResult) -> Table:
    shown = [summary.results[0], tuned, *summary.results[1:]]
    figures = {name: values for name, *values in _rows(shown)}
    rows = [[_ROW_NAMES.get(n, n), *figures[n]] for n in _ACCURACY if n in figures]
    note = (
        "Boxes under a threshold or min_score count here too, where they are known. Equal recall "
        "is raw's at score 0.5."
    )
    return Table("As ranked", ["", *(result.name for result in shown)], rows, note)


def class_table(summary: Summary) -> Table:
    results = summary.results
    classes, figures = [result.classes or {} for result in results], ("AP", "AP50", "AUC")
    rows: list[list[Cell]] = []
    for name, raw in sorted(classes[0].items(), key=lambda item: -item[1]["objects"]):
        own = [version[name] for version in classes]
        gains = [f"{version['AP'] - raw['AP']:+.2f}" for version in own[1:]]
        rows.append([name, raw["objects"], *gains, *(v[f] for f in figures for v in own)])
    columns = [
        "class",
        "objects",
        *(f"AP gain {result.name}" for result in results[1:]),
        *(f"{figure} {result.name}" for figure in figures for result in results),
    ]
    return Table("By class", columns, rows, "A class with few objects moves a lot by chance.")


def stream_tables(summary: Summary) -> list[Table]:
    rows = _rows([result.ap_by_stream for result in summary.results])
    columns = ["stream", *(result.name for result in summary.results)]
    return [Table("AP by stream", columns, rows)] if len(rows) > 1 else []


def change_tables(summary: Summary, most: int | None = None) -> list[Table]:
    """A table for each refined version, the most changed classes first."""
    tables = []
    for result in summary.results[1:]:
        by_class = (result.changes_by_class or {}).items()
        rows: list[list[Any]] = [[name, *counts.values()] for name, counts in by_class]
        rows.sort(key=lambda row: (-sum(row[3:]), -row[2]))
        note = "A confident box is one that the detector scored 0.5 or more."
        if most is not None and len(rows) > most:
            note += f" {len(rows) - most} more classes are in --json and --report."
        total: list[Cell] = ["all classes", *(result.changes or {}).values()]
        title = f"What changed: {result.name}"
        tables.append(Table(title, ["class", *CHANGES], [total, *rows[:most]], note))
    return tables


def _rows(versions: Sequence[object], prefix: str = "") -> list[list[Any]]:
    """A row for each figure that any version has, with a column a version."""
    columns = [msgspec.to_builtins(version) or {} for version in versions]
    names = dict.fromkeys(name for column in columns for name in column)
    return [[prefix + name, *(column.get(name) for column in columns)] for name in names]
