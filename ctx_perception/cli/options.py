"""What the commands share: flags made from settings, messages and progress."""

import functools
import inspect
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sized
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from ctx_perception.core.errors import SettingError
from ctx_perception.core.settings import Settings, Spec
from ctx_perception.refiner.settings import RefinerSettings

T = TypeVar("T")
_METAVARS = {int: "N", float: "NUMBER", str: "TEXT", tuple: "A,B"}
_BAR_SHOWN = threading.Lock()

Output = Annotated[
    Path,
    typer.Option(
        "--output",
        "-o",
        metavar="OUT",
        help="A COCO result file (.json, .json.gz), or else a bag. With several inputs, a folder.",
    ),
]
Images = Annotated[
    Path | None,
    typer.Option(metavar="LIST", help="A COCO file or data.yaml, read for its images and classes."),
]
ImageDir = Annotated[Path | None, typer.Option(metavar="DIR", help="Where the images are.")]
Topic = Annotated[
    str | None, typer.Option(metavar="NAME", help="The topic to read, if a bag has several.")
]
ImageTopic = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The topic with the images, if a camera has several."),
]
ImageWidth = Annotated[
    int,
    typer.Option(
        metavar="N",
        min=0,
        max=100_000,
        help="Width of the image that the boxes lie in. 0 takes it from the bag or the list.",
    ),
]
ImageHeight = Annotated[
    int, typer.Option(metavar="N", min=0, max=100_000, help="Height of that image.")
]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Spread the work over this Dask cluster."),
]
Workers = Annotated[
    int | None,
    typer.Option(
        metavar="N", min=1, help="Local processes to spread the work over; one a core by default."
    ),
]


def image_size(width: int, height: int, flag: str = "image") -> tuple[int, int] | None:
    if bool(width) != bool(height):
        raise SettingError(f"Give both --{flag}-width and --{flag}-height, or neither.")
    return (width, height) if width else None


def settings_flags(
    parameter: str, kind: type[Settings], *, exclude: Iterable[str] = ()
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command a flag for each setting; it receives them as one object, `parameter`."""
    specs = {name: spec for name, spec in kind.specs().items() if name not in exclude}

    def build(**given: Any) -> Settings:
        return kind(**{name: _value(specs[name], value) for name, value in given.items()})

    flags = [_flag(name, spec) for name, spec in specs.items()]
    return functools.partial(with_flags, parameter=parameter, flags=flags, build=build)


def with_flags(
    command: Callable[..., None],
    parameter: str,
    flags: Collection[inspect.Parameter],
    build: Callable[..., object],
) -> Callable[..., None]:
    """Add flags to a command, which receives what `build` makes of them as `parameter`."""

    @functools.wraps(command)
    def wrapped(**arguments: Any) -> None:
        values = {flag.name: arguments.pop(flag.name) for flag in flags}
        command(**arguments, **{parameter: build(**values)})

    own = [
        item for item in inspect.signature(command).parameters.values() if item.name != parameter
    ]
    parameters = [item.replace(kind=item.KEYWORD_ONLY) for item in (*own, *flags)]
    wrapped.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapped.__annotations__ = {item.name: item.annotation for item in parameters}
    return wrapped


def numbering_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command --class-ids and --label-file; it receives them as `settings`."""
    others = RefinerSettings.specs().keys() - {"class_ids", "label_file"}
    return settings_flags("settings", RefinerSettings, exclude=others)(command)


def _flag(name: str, spec: Spec) -> inspect.Parameter:
    default, metavar = spec.default, "|".join(spec.choices) or _METAVARS.get(spec.kind)
    if isinstance(default, tuple):
        default = ",".join(default)
    option = typer.Option(help=spec.description, metavar=metavar, show_default=default != "")
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=default,
        annotation=Annotated[str if spec.kind is tuple else spec.kind, option],
    )


def _value(spec: Spec, given: Any) -> Any:
    if spec.kind is tuple and given is not None:
        return [item.strip() for item in given.split(",")]
    return given


def say(message: object) -> None:
    """Print one line on standard error. Control characters from a file's text are shown escaped."""
    print(printable(" ".join(str(message).splitlines())), file=sys.stderr)


def printable(text: str) -> str:
    """Spell out control characters, so that a name cannot drive the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield the items, with a bar on a terminal and a line every ten seconds elsewhere."""
    if total is None and isinstance(items, Sized):
        total = len(items)
    if threading.current_thread() is not threading.main_thread():  # on a Dask worker
        return iter(items)
    return (_with_bar if sys.stderr.isatty() else _with_lines)(items, description, total)


def _with_bar(items: Iterable[T], description: str, total: int | None) -> Iterator[T]:
    from rich import progress as bars
    from rich.console import Console

    if _BAR_SHOWN.locked():  # these items are part of a larger job
        yield from items
        return
    bar = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    with _BAR_SHOWN, bar:
        task = bar.add_task(description, total=total)
        for item in items:
            yield item
            bar.advance(task)


def _with_lines(items: Iterable[T], description: str, total: int | None) -> Iterator[T]:
    last = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if time.monotonic() - last > 10:
            last = time.monotonic()
            say(f"{description}: {done}" + (f" of {total}" if total else ""))
