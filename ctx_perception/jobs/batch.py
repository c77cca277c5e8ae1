"""Running `detect` or `refine` on many inputs: an output each, skipping those that are done."""

import logging
import os
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

from ctx_perception.core.errors import CtxError, InputError
from ctx_perception.core.progress import Progress, silent
from ctx_perception.core.scratch import remove_abandoned_drafts
from ctx_perception.formats.output import protect_inputs
from ctx_perception.formats.text import is_json
from ctx_perception.parallel.pool import map_jobs
from ctx_perception.parallel.resume import ResumeCache, fingerprint

R = TypeVar("R")
log = logging.getLogger(__name__)
_DONE = ".done"


@dataclass(frozen=True)
class BatchResult(Generic[R]):
    """What came of each input: it was converted, was done already, or failed for some reason."""

    converted: dict[Path, R] = field(default_factory=dict)
    skipped: list[Path] = field(default_factory=list)
    failed: dict[Path, str] = field(default_factory=dict)

    def raise_failures(self) -> None:
        if self.failed:
            total = len(self.converted) + len(self.skipped) + len(self.failed)
            names = ", ".join(source.name for source in list(self.failed)[:5])
            raise CtxError(
                f"{len(self.failed)} of {total} inputs failed ({names}). A rerun tries only these."
            )


@dataclass(frozen=True)
class _Conversion:
    """`key` is a fingerprint of the input and of all else that decides the output."""

    source: Path
    output: Path
    key: str
    written_with: Callable[[Path], list[Path]]

    @property
    def _outputs(self) -> ResumeCache[str]:
        """The fingerprint of each output as it was written."""
        return ResumeCache(self.output.parent / _DONE, str)

    def is_done(self) -> bool:
        return self._outputs.get(self.key) == self._fingerprint()

    def run(self, convert: Callable[[Path, Path], R]) -> R:
        result = convert(self.source, self.output)
        self._outputs.put(self.key, self._fingerprint())
        return result

    def _fingerprint(self) -> str:
        return fingerprint(self.output, *self.written_with(self.output))


def _nothing(output: Path) -> list[Path]:
    return []


def convert_all(
    convert: Callable[[Path, Path], R],
    sources: Sequence[Path],
    output: Path,
    depends_on: Sequence[object],
    scheduler: str | None = None,
    workers: int | None = None,
    progress: Progress = silent,
    gives_json: Callable[[Path], bool] = is_json,
    written_with: Callable[[Path], list[Path]] = _nothing,
) -> BatchResult[R]:
    """Call `convert(source, output)` for each source, and log each result as it comes.

    With several sources, `output` is a folder and one failure does not stop the others.
    `depends_on` holds the settings and the paths of the other files that decide the result.
    `gives_json` says which of several sources get a result file and not a bag, and
    `written_with` which other files belong to an output.
    """
    protect_inputs(output, *sources, *(part for part in depends_on if isinstance(part, Path)))
    if len(sources) > 1:
        conversions = _plan(_output_names(sources, gives_json), output, depends_on, written_with)
        return _convert_many(convert, conversions, scheduler, workers, progress)
    pair = (sources[0].resolve(), output.resolve()) if scheduler else (sources[0], output)
    [job] = map_jobs(partial(_call, convert), [pair], scheduler=scheduler)
    if job.result is None:
        raise CtxError(job.error)
    log.info("%s", job.result)
    return BatchResult({sources[0]: job.result})


def _plan(
    names: dict[Path, str],
    output: Path,
    depends_on: Sequence[object],
    written_with: Callable[[Path], list[Path]],
) -> list[_Conversion]:
    if is_json(output) or _is_single_file_bag(output) or output.is_file():
        raise InputError(f"With several inputs, -o is a folder for their outputs, not {output}.")
    shared, folder = fingerprint(*depends_on), output.resolve()
    if link := next((output / n for n in names.values() if (output / n).is_symlink()), None):
        raise InputError(
            f"{link} is a link, and writing it would replace {os.path.realpath(link)}. "
            "Remove the link, or choose another output folder."
        )
    return [
        _Conversion(source, folder / name, fingerprint(shared, source, name), written_with)
        for source, name in names.items()
    ]


def _convert_many(
    convert: Callable[[Path, Path], R],
    conversions: list[_Conversion],
    scheduler: str | None,
    workers: int | None,
    progress: Progress,
) -> BatchResult[R]:
    batch: BatchResult[R] = BatchResult(skipped=[c.source for c in conversions if c.is_done()])
    if skipped := set(batch.skipped):
        log.info("%d of %d are done already and have not changed.", len(skipped), len(conversions))
    jobs = map_jobs(
        partial(_Conversion.run, convert=convert),
        [conversion for conversion in conversions if conversion.source not in skipped],
        scheduler=scheduler,
        workers=workers,
        description="Inputs",
        progress=progress,
    )
    try:
        with closing(jobs):
            for job in jobs:
                source = job.item.source
                if job.result is None:
                    batch.failed[source] = error = str(job.error)
                    log.info("failed: %s%s", "" if str(source) in error else f"{source}: ", error)
                else:
                    batch.converted[source] = job.result
                    log.info("%s", job.result)
    finally:  # local workers are killed on Ctrl-C
        remove_abandoned_drafts(conversions[0].output.parent)
    return batch


def _is_single_file_bag(path: Path) -> bool:
    return path.suffix.lower() in (".mcap", ".db3")


def _call(convert: Callable[[Path, Path], R], pair: tuple[Path, Path]) -> R:
    return convert(*pair)


def _output_names(sources: Sequence[Path], gives_json: Callable[[Path], bool]) -> dict[Path, str]:
    """Name each output after its input, with as much of its path as tells it from the others."""
    paths = list(dict.fromkeys(Path(os.path.abspath(source)) for source in sources))
    root = Path(os.path.commonpath([path.parent for path in paths]))
    for name_of in (lambda path: path.name, lambda path: "_".join(path.relative_to(root).parts)):
        names = {path: _output_name(path, name_of(path), gives_json(path)) for path in paths}
        if len(set(names.values())) == len(paths):
            return names
    raise InputError("Two inputs would get the same output name. Rename one, or run them apart.")


def _output_name(path: Path, name: str, as_json: bool) -> str:
    """Result files and single-file ROS 2 bags keep their format; other bags become folders."""
    if as_json and not is_json(path):
        return f"{name}.json"
    keeps = path.is_dir() or is_json(path) or _is_single_file_bag(path)
    return name if keeps else Path(name).stem
