"""Results on standard output, as tables or as JSON."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ctx_perception.cli.options import printable
from ctx_perception.core.errors import InputError
from ctx_perception.core.settings import Settings
from ctx_perception.formats.output import check_replaceable, protect_inputs, reporting_full_disk

if TYPE_CHECKING:
    from ctx_perception.reporting.page import Table


def _page_name(path: Path | None) -> Path | None:
    if path and path.is_file() and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(
            f"The report would replace {path}, which is not a page. Name an .html file."
        )
    return path


AsJson = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]
Report = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE.html", callback=_page_name, help="Write a self-contained page with plots."
    ),
]


def check_outputs(outputs: Iterable[Path | None], inputs: Sequence[Path | None]) -> None:
    """Refuse a bad name for an output file now, rather than after minutes of work."""
    for output in filter(None, outputs):
        protect_inputs(output, *inputs)
        if output.is_dir():
            raise InputError(f"{output} is a folder. Give the name of a file to write.")
        check_replaceable(output)


def named_files(settings: Settings) -> list[Path]:
    """The files that settings name, such as a model or a label file."""
    values = [
        getattr(settings, name) for name, spec in settings.specs().items() if spec.kind is str
    ]
    return [Path(path) for value in values if os.path.isfile(path := os.path.expanduser(value))]


def print_json(value: Any) -> None:
    """Print strict JSON: an undefined or infinite figure becomes null."""
    import json
    import math

    import msgspec

    def strict(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: strict(inner) for key, inner in item.items()}
        if isinstance(item, list | tuple):
            return [strict(inner) for inner in item]
        return None if isinstance(item, float) and not math.isfinite(item) else item

    plain = msgspec.to_builtins(value, enc_hook=lambda number: number.item())  # NumPy's numbers
    with reporting_full_disk("standard output"):
        print(json.dumps(strict(plain), indent=2, allow_nan=False), flush=True)


def print_text(text: str) -> None:
    print(printable(text))


def print_tables(tables: Iterable["Table"]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table as Grid

    # In a pipe or a file nothing limits the width, and no figure should be folded.
    width = None if sys.stdout.isatty() else 10_000
    console = Console(markup=False, emoji=False, highlight=False, width=width)
    for table in tables:
        grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for index, column in enumerate(table.columns):
            grid.add_column(
                printable(column), justify="right" if index else "left", overflow="fold"
            )
        for row in table.texts():
            grid.add_row(*map(printable, row))
        console.print(f"\n{printable(table.title)}", style="bold")
        console.print(grid)
        if table.note:
            console.print(printable(table.note), style="dim")
