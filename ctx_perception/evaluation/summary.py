"""The figures of `evaluate` as a verdict and tables, for the terminal and the page."""

from collections.abc import Sequence
from typing import Any

import msgspec

from ctx_perception.evaluation.bootstrap import FEWEST_UNITS
from ctx_perception.evaluation.evidence import CHANGES
from ctx_perception.evaluation.results import GainOverRaw, Summary, VersionResult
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
_VERDICTS = {
    "better": "is better than raw",
    "worse": "is worse than raw",
    "noise": "cannot be told from raw, as the difference is within noise",
    "too few": "cannot be judged on so few frames",
}


def verdict(summary: Summary) -> tuple[str, str]:
    """Return the finding in plain words, and "better" or "worse" if all versions agree."""
    raw, *others = summary.results
    if not others:
        scored = "" if raw.ap is None else f"AP is {raw.ap:.2f}. "
        return f"{scored}There is nothing to compare: add --model generic, or a refined file.", ""
    if raw.ap is None:
        changed = " ".join(_what_changed(result) for result in others)
        return f"{changed} Without --labels, whether that helps is unknown.", ""
    if summary.tuning and not summary.tuning.settings["iterations"]:
        return "No setting beat raw, so iterations is 0: the node passes its input through.", ""
    verdicts = {result.gain.verdict for result in others if result.gain}
    text = " ".join(_judgement(result, result.gain) for result in others if result.gain)
    return text, verdicts.pop() if len(verdicts) == 1 else ""


def _subject(result: VersionResult) -> str:
    return result.name.capitalize() if result.name in ("refined", "recorded") else result.name


def _judgement(result: VersionResult, gain: GainOverRaw) -> str:
    interval = f"95% interval {gain.low:+.2f} to {gain.high:+.2f}"
    if gain.verdict == "too few":
        interval = f"an interval needs {FEWEST_UNITS} separate images or stretches of video"
    text = (
        f"{_subject(result)} {_VERDICTS[gain.verdict]}: AP {gain.raw_ap:.2f} to "
        f"{result.ap:.2f} ({gain.ap:+.2f}; {interval})."
    )
    if gain.raw_cut_to is not None:
        text += " It has lost its faint boxes, so raw is cut to as many of each class."
    return text


def _what_changed(result: VersionResult) -> str:
    changes = result.changes or {}
    return (
        f"{_subject(result)} removes {changes['removed']} of {changes['boxes']} boxes "
        f"({changes['confident removed']} that scored 0.5 or more) and relabels "
        f"{changes['relabelled from']}."
    )


def overview(summary: Summary) -> list[Table]:
    """The tables that fit on a screen. Rows are named as the figures are in JSON."""
    results, tables = summary.results, []
    columns = ["", *(result.name for result in results)]
    if results[0].ap is not None:
        figures = {name: values for name, *values in _rows(results)}
        rows = [[_ROW_NAMES.get(n, n), *figures[n]] for n in _ACCURACY if n in figures]
        note = (
            f"{summary.objects} objects in {summary.labelled_frames} labelled frames, of "
            f"{summary.frames} read. Fractions are in percent. Equal recall is raw's at score 0.5."
        )
        tables.append(Table("Accuracy", columns, rows, note))
        rows = _rows([result.published for result in results])
        rows += _rows([result.labels for result in results], "labels ")
        note = (
            "Only the boxes that are output. When refining on the fly, the table above also ranks "
            "those that min_score removes."
        )
        tables.append(Table("As published", columns, rows, note))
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
