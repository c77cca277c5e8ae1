"""Running `detect` or `refine` on many inputs: an output each, skipping those that are done."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from ctx_perception.cli.fleet import fingerprint, spread
from ctx_perception.cli.options import say
from ctx_perception.core.errors import CtxError, InputError
from ctx_perception.core.settings import Settings
from ctx_perception.formats.output import atomic_output, protect_inputs, remove_abandoned_drafts
from ctx_perception.formats.text import is_json

S = TypeVar("S", bound=Settings)
_RECEIPTS = ".done"


@dataclass(frozen=True)
class Task:
    """`recipe` is a fingerprint of the input and of all else that decides the output."""

    source: Path
    output: Path
    receipt: Path
    recipe: str

    def is_done(self) -> bool:
        return (
            self.output.exists()
            and self.receipt.is_file()
            and self.receipt.read_bytes() == self._proof()
        )

    def run(self, convert: Callable[[Path, Path], str]) -> str:
        summary = convert(self.source, self.output)
        with atomic_output(self.receipt) as draft:
            draft.write_bytes(self._proof())
        return summary

    def _proof(self) -> bytes:
        return fingerprint(self.recipe, self.output).encode()


def convert_all(
    convert: Callable[[Path, Path], str],
    sources: Sequence[Path],
    output: Path,
    recipe: Sequence[object],
    scheduler: str | None,
    workers: int | None,
) -> None:
    """Call `convert(source, output)`, which returns a line about what it wrote.

    With several sources, `output` is a folder. `recipe` holds the settings and the paths of the
    other files that the result depends on.
    """
    protect_inputs(output, *sources, *(part for part in recipe if isinstance(part, Path)))
    if _is_single_file_bag(output) and output.resolve().parent in map(Path.resolve, sources):
        raise InputError(
            f"{output} is inside the input, and would become part of it. Put it elsewhere."
        )
    if len(sources) > 1:
        _convert_many(convert, _tasks(sources, output, recipe), scheduler, workers)
        return
    pair = (sources[0].resolve(), output.resolve()) if scheduler else (sources[0], output)
    [outcome] = spread(partial(_call, convert), [pair], scheduler=scheduler)
    if outcome.error:
        raise CtxError(outcome.error)
    say(outcome.result)


def _tasks(sources: Sequence[Path], output: Path, recipe: Sequence[object]) -> list[Task]:
    if is_json(output) or _is_single_file_bag(output) or output.is_file():
        raise InputError(f"With several inputs, -o is a folder for their outputs, not {output}.")
    shared, folder = fingerprint(*recipe), output.resolve()
    return [
        Task(source, folder / name, folder / _RECEIPTS / name, fingerprint(shared, source))
        for source, name in _output_names(sources).items()
    ]


def _convert_many(
    convert: Callable[[Path, Path], str],
    tasks: list[Task],
    scheduler: str | None,
    workers: int | None,
) -> None:
    waiting = [task for task in tasks if not task.is_done()]
    if len(waiting) < len(tasks):
        say(f"{len(tasks) - len(waiting)} of {len(tasks)} are done already and have not changed.")
    failed = []
    run = partial(Task.run, convert=convert)
    outcomes = spread(run, waiting, scheduler=scheduler, workers=workers, description="Inputs")
    try:
        with closing(outcomes):
            for done in outcomes:
                if done.error is None:
                    say(done.result)
                    continue
                source = done.item.source
                failed.append(source.name)
                place = "" if str(source) in done.error else f"{source}: "
                say(f"failed: {place}{done.error}")
    finally:
        if scheduler is None:  # local workers are killed on Ctrl-C; a cluster's finish their task
            for task in waiting:
                remove_abandoned_drafts(task.output.parent)
    if failed:
        raise CtxError(
            f"{len(failed)} of {len(tasks)} inputs failed ({', '.join(failed[:5])}). "
            f"The others are in {tasks[0].output.parent}; a rerun tries only these."
        )


def _is_single_file_bag(path: Path) -> bool:
    return path.suffix.lower() in (".mcap", ".db3")


def _call(convert: Callable[[Path, Path], str], pair: tuple[Path, Path]) -> str:
    return convert(*pair)


def _output_names(sources: Sequence[Path]) -> dict[Path, str]:
    """Name each output after its input, with as much of its path as tells it from the others."""
    paths = list(dict.fromkeys(Path(os.path.abspath(source)) for source in sources))
    root = Path(os.path.commonpath([path.parent for path in paths]))
    for name_of in (lambda path: path.name, lambda path: "_".join(path.relative_to(root).parts)):
        names = {path: _output_name(path, name_of(path)) for path in paths}
        if len(set(names.values())) == len(paths):
            return names
    raise InputError("Two inputs would get the same output name. Rename one, or run them apart.")


def _output_name(path: Path, name: str) -> str:
    """Result files and single-file ROS 2 bags keep their format; all else becomes a bag folder."""
    keeps = path.is_dir() or is_json(path) or _is_single_file_bag(path)
    return name if keeps else Path(name).stem


def portable(settings: S, *names: str) -> S:
    """Make these settings absolute where they name a file: a worker runs in another folder."""
    paths = {name: Path(value).expanduser() for name in names if (value := getattr(settings, name))}
    return replace(
        settings, **{n: str(path.resolve()) for n, path in paths.items() if path.exists()}
    )
