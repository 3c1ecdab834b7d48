"""A progress bar that appears only on a terminal, and only when work takes long."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from operator import length_hint
from typing import TYPE_CHECKING, TypeVar

from feedline._errors import printable

if TYPE_CHECKING:
    import rich.progress

_T = TypeVar("_T")
# A terminal has room for one live display; work inside other work stays quiet.
_terminal = threading.Lock()


class Progress(AbstractContextManager["Progress"]):
    """Use in a `with` block, and call `advance` from any thread."""

    def __init__(self, title: str, total: int | None = None, *, delay: float = 1.0) -> None:
        self._title = printable(title)
        self._total = total
        self._done = 0
        self._due = time.monotonic() + delay
        self._lock = threading.Lock()
        self._bar: rich.progress.Progress | None = None
        self._wanted = sys.stderr is not None and sys.stderr.isatty()

    def advance(self, amount: int = 1) -> None:
        if not self._wanted:
            return
        with self._lock:
            self._done += amount
            if self._bar is None and self._wanted and time.monotonic() >= self._due:
                self._show()
            if self._bar is not None:
                self._bar.update(self._bar.task_ids[0], completed=self._done)

    def _show(self) -> None:
        if not _terminal.acquire(blocking=False):
            return
        from rich import console, progress

        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(text_format_no_percentage="{task.completed:,.0f}"),
            progress.TimeRemainingColumn(),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._bar.add_task(self._title, total=self._total)
        self._bar.start()

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._wanted = False
            if self._bar is not None:
                self._bar.stop()
                self._bar = None
                _terminal.release()


def tracked(title: str, items: Iterable[_T], total: int | None = None) -> Iterator[_T]:
    """Yield the items under a progress bar. Give their `total` if they have no length."""
    with Progress(title, length_hint(items) if total is None else total) as progress:
        for item in items:
            yield item
            progress.advance()
