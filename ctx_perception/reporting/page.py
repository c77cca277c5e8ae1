"""The parts of a report, and one self-contained HTML page made of them."""

import base64
import io
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING

from ctx_perception.formats.output import atomic_output

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Cell = str | int | float | None


@dataclass(frozen=True)
class Text:
    title: str
    paragraphs: Sequence[str]


@dataclass(frozen=True)
class Table:
    """Rows of cells. Floats are shown with two decimals, and None or NaN as a dash."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""

    def texts(self) -> list[list[str]]:
        return [[format_cell(cell) for cell in row] for row in self.rows]


@dataclass(frozen=True)
class Plot:
    title: str
    figure: "Figure"
    note: str = ""


@dataclass(frozen=True)
class Gallery:
    """Images as (JPEG bytes, caption). `small` ones stand many to a row."""

    title: str
    images: Sequence[tuple[bytes, str]]
    note: str = ""
    small: bool = False


Block = Text | Table | Plot | Gallery


def format_cell(cell: Cell) -> str:
    if cell is None or (isinstance(cell, float) and not math.isfinite(cell)):
        return "-"
    return f"{cell:.2f}" if isinstance(cell, float) else str(cell)


def new_figure(width: float = 9.0, height: float = 3.8) -> "Figure":
    """Return a figure, sized in inches, that needs no display."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def write_page(path: Path, title: str, lead: str, blocks: Sequence[Block], tone: str = "") -> None:
    """Write a page that loads nothing and runs nothing.

    Args:
        lead: The finding, shown first. Its later lines are set smaller.
        tone: "better" or "worse" colours it.
    """
    import jinja2

    source = resources.files(__package__).joinpath("templates/page.html").read_text("utf-8")
    template = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(source)
    html = template.render(
        title=title,
        lead=lead,
        tone=tone,
        blocks=[(type(block).__name__, block) for block in blocks],
        figure_uri=_figure_uri,
        data_uri=_data_uri,
    )
    with atomic_output(path) as temporary:
        temporary.write_text(html, encoding="utf-8", errors="replace")


def _data_uri(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _figure_uri(figure: "Figure") -> str:
    import matplotlib
    from matplotlib.text import Text as Label

    svg = io.BytesIO()
    # A name with dollar signs is not a formula, and the browser has more glyphs than matplotlib.
    style = {"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "ctx_perception"}
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for label in figure.findobj(Label):
            label.set_parse_math(False)
            label.set_text(
                "".join(c if c.isprintable() or c == "\n" else "?" for c in label.get_text())
            )
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return _data_uri("svg+xml", svg.getvalue())
