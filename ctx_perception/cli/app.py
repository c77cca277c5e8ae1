"""The `ctx-perception` command."""

import logging
import signal
import sys
from typing import Annotated

import typer

from ctx_perception import __version__
from ctx_perception.cli.analyze import analyze
from ctx_perception.cli.demo import demo
from ctx_perception.cli.detect import detect
from ctx_perception.cli.doctor import doctor
from ctx_perception.cli.evaluate import evaluate
from ctx_perception.cli.frames import frames
from ctx_perception.cli.options import say
from ctx_perception.cli.prepare import prepare
from ctx_perception.cli.refine import refine
from ctx_perception.cli.train import train
from ctx_perception.core.errors import CtxError
from ctx_perception.runtime.packages import pip_hint

# Plain help: formatting it with rich would take longer than the rest of start-up.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command()(demo)
app.command()(detect)
app.command()(refine)
app.command()(frames)
app.command()(train)
app.command()(evaluate)
app.command()(prepare)
app.command()(doctor)
app.add_typer(analyze, name="analyze")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Scene context for any 2D object detector."""


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warning = record.levelno >= logging.WARNING
        say(("warning: " if warning else "") + record.getMessage())


def main() -> None:
    logger = logging.getLogger("ctx_perception")
    logger.handlers, logger.propagate = [_Messages()], False
    logger.setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as for Ctrl-C
    try:
        app(prog_name="ctx-perception")
    except (CtxError, OSError) as error:
        say(f"error: {error}")
        sys.exit(1)
    except ModuleNotFoundError as error:
        say(
            f"error: this needs the package {error.name}, which is not installed. "
            f"Install the extras: {pip_hint('ctx-perception[all]')}"
        )
        sys.exit(1)
