"""The page that `evaluate --report` writes."""

from collections.abc import Sequence
from pathlib import Path

from ctx_perception.evaluation.collect import Reading
from ctx_perception.evaluation.comparison import Comparison
from ctx_perception.evaluation.gallery import galleries
from ctx_perception.evaluation.map_report import track_blocks
from ctx_perception.evaluation.ranking import Ranking
from ctx_perception.evaluation.results import Summary
from ctx_perception.evaluation.summary import (
    change_tables,
    class_table,
    overview,
    stream_tables,
)
from ctx_perception.evaluation.verdict import verdict
from ctx_perception.reporting.page import Block, Plot, Text, new_figure, write_page

_CURVE_POINTS = 600
RAW_COLOUR, TUNED_COLOUR = "#a9b1bd", "#2b3340"


def write_report(
    path: Path,
    inputs: Sequence[Path],
    comparison: Comparison,
    summary: Summary,
    reading: Reading,
) -> None:
    blocks: list[Block] = []
    if summary.notes:
        blocks.append(Text("Notes", summary.notes))
    tables = [*overview(summary), *stream_tables(summary)]
    tracks = track_blocks(comparison.evidence, reading)
    if comparison.matchings:
        blocks += [tables[0], _curves(comparison), *tracks, *tables[1:], class_table(summary)]
    else:
        blocks += [*tracks, *tables]
    blocks += [*change_tables(summary), *galleries(comparison, reading)]
    more = f" and {len(inputs) - 1} more" if len(inputs) > 1 else ""
    lines, tone = verdict(summary)
    lead = "\n".join(lines)
    write_page(path, f"Evaluation of {inputs[0].resolve().name}{more}", lead, blocks, tone)


def _curves(comparison: Comparison) -> Plot:
    figure = new_figure()
    trade_off, reliability = figure.subplots(1, 2)
    reliability.plot([0, 100], [0, 100], ":", color="black", linewidth=1)
    lines = []
    assert comparison.tuned
    (raw, *others), names = comparison.matchings, comparison.evidence.names
    curves = [(raw, RAW_COLOUR), (comparison.tuned.matching, TUNED_COLOUR)]
    for matching, colour in curves + [(other, f"C{n}") for n, other in enumerate(others)]:
        ranking = Ranking(matching)
        recall, precision = ranking.curve()
        step = -max(1, len(recall) // _CURVE_POINTS)
        lines += trade_off.plot(recall[::step], precision[::step], color=colour)
        best = ranking.best_f1()
        trade_off.plot(best.recall, best.precision, "o", color=colour)
        reliability.plot(*ranking.reliability()[1:], "o-", color=colour)
    trade_off.legend(lines, [names[0], "tuned", *names[1:]], loc="lower left")
    trade_off.set(xlabel="recall (%)", ylabel="precision (%)")
    reliability.set(xlabel="score (%)", ylabel="boxes that are right (%)")
    for axes in (trade_off, reliability):
        axes.set(xlim=(0, 102), ylim=(0, 102))
        axes.grid(alpha=0.3)
    note = (
        "At IoU 0.5, all classes together. Left: the dots mark the best F1. Right: on the "
        "diagonal, a score of 0.7 is right 70% of the time."
    )
    return Plot("Precision, recall and reliability", figure, note)
