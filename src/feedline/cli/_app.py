"""The list of commands, and what becomes of their errors.

Exit codes: 0 for success, 1 for a fault in the data or the machine, 2 for a wrong argument and
130 for Ctrl-C. Commands import the library inside their bodies, so that `--help` is quick.
"""

import os
import sys
import warnings
from typing import Annotated, Any, NoReturn

import typer

from feedline import __version__
from feedline._errors import FeedlineError
from feedline.cli._bench import bench
from feedline.cli._convert import convert
from feedline.cli._demo import demo
from feedline.cli._devices import devices
from feedline.cli._index import index
from feedline.cli._inspect import inspect
from feedline.cli._preview import preview
from feedline.cli._printing import complain
from feedline.cli._recon import recon
from feedline.cli._verify import verify

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (convert, inspect, verify, index, preview, bench, demo, recon, devices):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"feedline {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Imaging data from disk to a training loop, and back, without TensorFlow."""


def main() -> None:
    warnings.showwarning = _show_warning
    try:
        app(prog_name="feedline")
    except (FeedlineError, OSError, ImportError, MemoryError) as error:
        _fail(error, 1)
    except ValueError as error:
        _fail(error, 2)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    complain(f"warning: {message}")


def _fail(error: Exception, code: int) -> NoReturn:
    if os.environ.get("FEEDLINE_TRACEBACK"):
        raise error
    complain(f"error: {str(error) or type(error).__name__}")
    sys.exit(code)
