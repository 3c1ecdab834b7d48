"""The list of commands, and what becomes of their errors.

Exit codes: 0 for success, 1 for a fault in the data or the machine, 2 for a wrong argument and
130 for Ctrl-C. Commands import the library inside their bodies, so that `--help` is quick.
"""

import logging
import os
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup

from feedline import __version__
from feedline._arguments import hint
from feedline._errors import FeedlineError, FeedlineWarning, for_command_line, printable
from feedline.cli._bench import bench
from feedline.cli._convert import convert
from feedline.cli._demo import demo
from feedline.cli._devices import devices
from feedline.cli._index import index
from feedline.cli._inspect import inspect
from feedline.cli._messages import LogLines
from feedline.cli._preview import preview
from feedline.cli._printing import complain
from feedline.cli._recon import recon
from feedline.cli._verify import verify

# Typer does not export the class of all usage errors.
_UsageError: Any = typer.BadParameter.__base__


@contextmanager
def _escaping_usage_errors() -> Iterator[None]:
    try:
        yield
    except _UsageError as error:
        error.message = printable(error.message)
        raise


class _Commands(TyperGroup):
    """Typer's messages repeat the arguments, and a glob can put any file's name among those."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not args:  # The error's message is then the help, with its own line breaks.
            return super().parse_args(ctx, args)
        with _escaping_usage_errors():
            return super().parse_args(ctx, args)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        # Only the later versions of Typer suggest a command themselves.
        if args[0] not in self.commands and not args[0].startswith("-"):
            ctx.fail(f"No such command {args[0]!r}{hint(args[0], self.commands) or '.'}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        with _escaping_usage_errors():
            return super().invoke(ctx)


app = typer.Typer(
    cls=_Commands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (inspect, preview, verify, convert, bench, index, recon, devices, demo):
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
    """Look at, check and convert imaging data for training.

    Begin with `feedline inspect PATH`. To see a command's options, run `feedline COMMAND --help`.
    """


def main() -> None:
    warnings.showwarning, logging.lastResort = _show_warning, LogLines()
    try:
        app(prog_name="feedline")
    except (FeedlineError, OSError, ImportError, MemoryError) as error:
        _fail(error, 1)
    except ValueError as error:
        _fail(error, 2)
    finally:
        sys.excepthook = _show_traceback  # Typer sets its own when it is called.


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    text = message.args[0] if isinstance(message, FeedlineWarning) else str(message)
    complain(f"warning: {for_command_line(text)}")


def _show_traceback(_: object, error: BaseException, __: TracebackType | None) -> None:
    for part in traceback.format_exception(error):
        # Frames are indented, and the words between two errors follow an empty line.
        is_message = not part.startswith((" ", "\n"))
        complain(*([part.removesuffix("\n")] if is_message else part.splitlines()))


def _fail(error: Exception, code: int) -> NoReturn:
    if os.environ.get("FEEDLINE_TRACEBACK"):
        raise error
    if isinstance(error, FeedlineError):
        place = f"{error._location}: " if str(error._location or "") else ""
        complain(f"error: {place}{error.cause}", *filter(None, [for_command_line(error.remedy)]))
    else:
        complain(f"error: {str(error) or type(error).__name__}")
    sys.exit(code)
