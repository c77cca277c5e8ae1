"""The masking study as tables, plots and JSON."""

from collections.abc import Mapping, Sequence

import msgspec

from ctx_perception.reporting.page import Block, Cell, Plot, Table, format_cell, new_figure
from ctx_perception.studies.masking import MIN_AP, TOP, Agreement, Masking, agreements

_COLUMNS = ("Class", "Objects", "AP", "Most influential mask", "Second", "Third")


class ContextOverObject(msgspec.Struct):
    """Masking another class costs this one more than masking itself."""

    name: str = msgspec.field(name="class")
    masked: str
    reliable: bool


class DetectorResult(msgspec.Struct):
    """The attributes of a Masking, and what follows from them."""

    ap: dict[str, float]
    instances: dict[str, int]
    retained: dict[str, dict[str, float | None]]
    exposed: dict[str, dict[str, int]]
    min_instances: int
    most_influential: dict[str, dict[str, float]]
    context_over_object: list[ContextOverObject]
    ap_against_instances: float

    @classmethod
    def of(cls, study: Masking) -> "DetectorResult":
        cases = study.context_over_object()
        return cls(
            *(study.ap, study.instances, study.retained, study.exposed, study.min_instances),
            {name: dict(study.influences(name)[:3]) for name in study.ap},
            [ContextOverObject(*case, study.is_reliable(*case)) for case in cases],
            study.ap_against_instances(),
        )


class MaskingResult(msgspec.Struct):
    """What `--json` prints. `retained` is the first detector's."""

    retained: dict[str, dict[str, float | None]]
    detectors: dict[str, DetectorResult]
    agreement: list[Agreement]

    @classmethod
    def of(cls, studies: Mapping[str, Masking]) -> "MaskingResult":
        detectors = {name: DetectorResult.of(study) for name, study in studies.items()}
        return cls(next(iter(studies.values())).retained, detectors, agreements(studies))


def finding(studies: Mapping[str, Masking]) -> str:
    detector, study = next(iter(studies.items()))
    pairs = [
        (share, name, masked)
        for name in study.ap
        for masked, share in study.influences(name)
        if masked != name and share < 100 and study.is_reliable(name, masked)
    ]
    if not pairs:
        return f"With {detector}, no class with enough objects loses AP when another is masked."
    share, name, masked = min(pairs)
    return (
        f"With {detector}, {name} leans most on its context: it keeps {share:.0f}% of its AP "
        f"when {masked} is greyed out."
    )


def summary_tables(studies: Mapping[str, Masking]) -> list[Table]:
    tables = [table for item in studies.items() for table in _detector_tables(*item)]
    rows: list[Sequence[Cell]] = [
        (
            " and ".join(a.detectors),
            a.classes,
            a.correlation,
            a.same_context,
            ", ".join(a.shared_top),
        )
        for a in agreements(studies)
    ]
    columns = (
        "Detectors", "Classes", "Rank correlation", "Same context", f"In both top {TOP}s",
    )  # fmt: skip
    note = (
        "From the figures without a *, with classes ranked by how far another class moves their "
        "AP. Same context: the classes whose most influential other class is the same for both."
    )
    return [*tables, Table("How far the detectors agree", columns, rows, note)] if rows else tables


def page_blocks(studies: Mapping[str, Masking]) -> list[Block]:
    every = [
        _influence_table(f"{detector}: every class", study, list(study.ap))
        for detector, study in studies.items()
    ]
    return [*summary_tables(studies), *(_scatter(*item) for item in studies.items()), *every]


def _detector_tables(detector: str, study: Masking) -> list[Table]:
    def reliable_first(name: str, masked: str | None = None) -> bool:
        return not study.is_reliable(name, masked)

    best = sorted(study.ap, key=lambda name: (reliable_first(name), -study.ap[name]))
    dependent = study.by_dependence(list(study.ap))
    dependent += [  # too few objects to rank
        name
        for name in study.ap
        if name not in dependent and any(masked != name for masked, _ in study.influences(name))
    ]
    cases = sorted(study.context_over_object(), key=lambda case: reliable_first(*case))
    return [
        _influence_table(f"{detector}: the classes with the highest AP", study, best[:TOP]),
        _influence_table(
            f"{detector}: the classes that lean most on context", study, dependent[:15]
        ),
        Table(
            f"{detector}: where context matters more than the object",
            ("Class", "Objects", "Context masked", "Itself masked"),
            [
                (
                    name,
                    study.instances[name],
                    _share(study, name, masked),
                    _share(study, name, name),
                )
                for name, masked in cases[:15]
            ],
            f"{min(len(cases), 15)} of {len(cases)} cases, among the classes that were masked too.",
        ),
    ]


def _influence_table(title: str, study: Masking, names: Sequence[str]) -> Table:
    rows: list[Sequence[Cell]] = []
    for name in names:
        masks = [_share(study, name, masked) for masked, _ in study.influences(name)[:3]]
        marked = name + ("" if study.is_reliable(name) else " *")
        rows.append(
            [marked, study.instances[name], study.ap[name], *[*masks, None, None, None][:3]]
        )
    note = (
        "Percent of its AP that the class keeps when the named class is greyed out. "
        f"* rests on fewer than {study.min_instances} objects, or on an AP under {MIN_AP:g}."
    )
    return Table(title, _COLUMNS, rows, note)


def _share(study: Masking, name: str, masked: str) -> str:
    mark = "" if study.is_reliable(name, masked) else " *"
    return f"{masked} {study.retained[masked][name]:.1f}%{mark}"


def _scatter(detector: str, study: Masking) -> Plot:
    figure = new_figure()
    axes = figure.subplots()
    for reliable, face in ((True, "C0"), (False, "none")):
        names = [name for name in study.ap if study.is_reliable(name) == reliable]
        counts, values = [study.instances[n] for n in names], [study.ap[n] for n in names]
        axes.scatter(counts, values, facecolors=face, edgecolors="C0")
    axes.set(xscale="log", xlabel="Labelled objects", ylabel="AP", ylim=(-3, 103))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    note = (
        f"A point a class; hollow under {study.min_instances} objects or {MIN_AP:g} AP. "
        f"Rank correlation: {format_cell(study.ap_against_instances())}."
    )
    return Plot(f"{detector}: AP against the number of objects", figure, note)
