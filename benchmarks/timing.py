"""What a benchmark returns, and how it times things."""

import importlib
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """One line of the table. Lower is better for `ours` and `baseline`.

    Attributes:
        what: The job and its input.
        ours: Our figure. None when it could not be measured here; `note` then says why.
        baseline: The alternative's figure, from the same run.
        against: What the alternative is.
        unit: Of both figures.
        note: The target, or whatever else the reader needs.
    """

    what: str
    ours: float | None
    baseline: float | None = None
    against: str = ""
    unit: str = "ms"
    note: str = ""


def side_by_side(
    *jobs: Callable[[], object],
    seconds: float = 1.0,
    at_least: int = 5,
    average: Callable[[list[float]], float] = statistics.median,
) -> list[float]:
    """Return each job's average in milliseconds, after one untimed call.

    The jobs take turns, so that a slow spell of the machine falls on all of them.
    """
    for job in jobs:
        job()
    samples: list[list[float]] = [[] for _ in jobs]
    end = time.perf_counter() + seconds
    while len(samples[0]) < at_least or time.perf_counter() < end:
        for job, taken in zip(jobs, samples, strict=True):
            start = time.perf_counter()
            job()
            taken.append(time.perf_counter() - start)
    return [1000 * average(taken) for taken in samples]


def median_ms(job: Callable[[], object], seconds: float = 1.0, at_least: int = 5) -> float:
    """Return one job's median in milliseconds, after one untimed call."""
    return side_by_side(job, seconds=seconds, at_least=at_least)[0]


def run_topic(topic: str) -> list[Row]:
    return importlib.import_module(f"benchmarks.bench_{topic}").measure()
