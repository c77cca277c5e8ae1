"""What `evaluate` found, in plain words."""

from ctx_perception.evaluation.bootstrap import FEWEST_UNITS
from ctx_perception.evaluation.results import GainOverTuned, Published, Summary, VersionResult
from ctx_perception.evaluation.tuned_detector import NO_NMS

# Percentage points that make a difference worth a sentence.
CLEAR_F1, CLEAR_RECALL, CLEAR_ECE = 1.0, 2.0, 2.0


def verdict(summary: Summary) -> tuple[list[str], str]:
    """Return the finding's lines, and "better" or "worse" if all versions plainly are so."""
    (raw, *others), tuned = summary.results, summary.tuned
    if not others:
        lines = ["There is nothing to compare: add --model generic, or a refined file."]
        if tuned and tuned.published:
            lines[0] = f"AP is {raw.ap:.2f}. {lines[0]}"
            found = _finds(tuned.published, summary.objects)
            lines.append(f"Tuned, with {_values(tuned)}, your detector {found}.")
        return lines + _current(summary), ""
    if tuned is None:
        lines = [line for result in others for line in _unlabelled(result)]
        return [*lines, "Without --labels, whether that helps is unknown."], ""
    if summary.tuning and not summary.tuning.settings["iterations"]:
        return ["No setting beat raw, so iterations is 0: the node passes its input through."], ""
    lines, tones = [], set()
    for result in others:
        assert result.over_tuned
        drawbacks = _drawbacks(result, result.over_tuned, tuned, summary)
        lines += [_against_tuned(result, result.over_tuned, tuned, summary.objects), *drawbacks]
        lines += filter(None, (_best_threshold(result, tuned), _ids(result), _ap(result)))
        is_mixed = drawbacks and result.over_tuned.verdict == "better"
        tones.add("" if is_mixed else result.over_tuned.verdict)
    return lines + _current(summary), tones.pop() if len(tones) == 1 else ""


def _subject(result: VersionResult) -> str:
    return result.name.capitalize() if result.name in ("refined", "recorded") else result.name


def _values(tuned: VersionResult) -> str:
    nms = "no further NMS" if tuned.nms_iou == NO_NMS else f"NMS at IoU {tuned.nms_iou:g}"
    return f"{nms} and a threshold of {tuned.threshold:.3g}"


def _finds(published: Published, objects: int) -> str:
    return (
        f"finds {published.found:,} of {objects:,} objects with "
        f"{published.false_positives:,} false boxes"
    )


def _against_tuned(
    result: VersionResult, gain: GainOverTuned, tuned: VersionResult, objects: int
) -> str:
    ours, theirs, name = result.published, tuned.published, _subject(result)
    assert ours and theirs
    cut = " at its present threshold" if _best_threshold(result, tuned) else ""
    interval = f"95% interval {gain.low:+.1f} to {gain.high:+.1f}"
    if gain.verdict == "better":
        finding = f"{name} is better than the tuned detector."
    elif gain.verdict == "worse":
        finding = f"Tuning your detector does better than {result.name}{cut}."
    elif gain.verdict == "too few":
        finding = f"{name} cannot be judged on so few frames."
        interval = f"an interval needs {FEWEST_UNITS} separate images or stretches of video"
    elif gain.f1 < CLEAR_F1:
        finding = f"Tuning your detector does as well as {result.name}{cut}."
    else:
        finding = f"{name} is ahead of the tuned detector, but within noise."
    return (
        f"{finding} {name} {_finds(ours, objects)}; with {_values(tuned)}, the detector finds "
        f"{theirs.found:,} with {theirs.false_positives:,}. F1 is {ours.f1:.1f} against "
        f"{theirs.f1:.1f} ({gain.f1:+.1f}; {interval})."
    )


def _drawbacks(
    result: VersionResult, gain: GainOverTuned, tuned: VersionResult, summary: Summary
) -> list[str]:
    """What got clearly worse, whatever became of F1."""
    assert result.published
    recall, lines = result.published.recall, []
    for baseline, who in ((tuned, "tuned detector"), (summary.current, "detector as you run it")):
        if baseline and baseline.published and recall < baseline.published.recall - CLEAR_RECALL:
            lines.append(
                f"finds fewer objects than the {who}: recall is {recall:.1f} against "
                f"{baseline.published.recall:.1f}."
            )
    detector_ece = min(summary.results[0].ece or 0, tuned.ece or 0)
    if result.ece is not None and result.ece > detector_ece + CLEAR_ECE:
        lines.append(
            f"is worse calibrated: its scores are off by {result.ece:.1f} points against "
            f"{detector_ece:.1f} (ECE)."
        )
    first = "But it" if gain.f1 > 0 else "It"
    return [f"{'It also' if n else first} {line}" for n, line in enumerate(lines)]


def _best_threshold(result: VersionResult, tuned: VersionResult) -> str:
    assert result.published and result.best_f1 is not None and tuned.best_f1 is not None
    if result.best_f1 < max(result.published.f1 + CLEAR_F1, tuned.best_f1):
        return ""
    return (
        f"At its best threshold, {result.threshold:.3g}, it would reach an F1 of "
        f"{result.best_f1:.1f}."
    )


def _ids(result: VersionResult) -> str:
    if not (tracks := result.tracks):
        return ""
    if result.idf1 is not None:
        return (
            f"It gives {tracks.ids:,} ids: IDF1 is {result.idf1:.1f}, with "
            f"{result.id_switches:,} id switches."
        )
    return (
        f"It gives {tracks.ids:,} ids, {tracks.ids_per_minute:.0f} a minute; half of them last "
        f"{tracks.median_seconds:.1f} s or more."
    )


def _ap(result: VersionResult) -> str:
    gain = result.gain
    assert gain
    interval = (
        "" if gain.verdict == "too few" else f"; 95% interval {gain.low:+.2f} to {gain.high:+.2f}"
    )
    cut = " It has lost its faint boxes, so raw is cut to as many of each class."
    return (
        f"Its AP is {result.ap:.2f} against raw's {gain.raw_ap:.2f} ({gain.ap:+.2f}{interval})."
        f"{'' if gain.raw_cut_to is None else cut}"
    )


def _current(summary: Summary) -> list[str]:
    current = summary.current
    if not (current and current.published):
        return []
    return [
        f"As you run it, at {current.raw_threshold:g}, the detector "
        f"{_finds(current.published, summary.objects)}: F1 is {current.published.f1:.1f}."
    ]


def _unlabelled(result: VersionResult) -> list[str]:
    changes = result.changes or {}
    lines = [
        f"{_subject(result)} removes {changes['removed']} of {changes['boxes']} boxes "
        f"({changes['confident removed']} that scored 0.5 or more) and relabels "
        f"{changes['relabelled from']}.",
        _ids(result),
        f"Its map has {result.mapped_objects} objects." if result.mapped_objects else "",
    ]
    return [" ".join(filter(None, lines))]
