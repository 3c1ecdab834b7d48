"""Checks and iterates over the examples that a writer is given."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from feedline._errors import FeedlineError
from feedline._progress import Progress
from feedline.storage._remote_folder import Url
from feedline.storage._report import Skip, WriteReport


def check_examples(examples: object) -> None:
    iterable = hasattr(examples, "__iter__") or hasattr(examples, "__getitem__")
    if not iterable or isinstance(examples, str | bytes | Mapping):
        raise TypeError(
            f"examples must be a dataset or an iterable of examples, not {type(examples).__name__}"
            + "; for a dict of columns, use from_arrays" * isinstance(examples, Mapping)
        )


def skips_of(errors: Iterable[object]) -> list[Skip]:
    """The errors that an iterator skipped, in the form that a report lists."""
    return [
        Skip(type(error).__name__, str(error._location or error.cause))
        for error in errors
        if isinstance(error, FeedlineError)
    ]


@contextmanager
def consuming(
    examples: Any, target: Path | Url, report: WriteReport
) -> Iterator[tuple[Iterator[Any], Progress]]:
    """Give an iterator and a progress bar. What the iterator skips is added to the report."""
    total = None
    with suppress(TypeError, OverflowError):
        total = len(examples)
    items = iter(examples)
    try:
        with Progress(f"Writing {target.name}", total) as progress:
            yield items, progress
        for skip in skips_of(getattr(items, "skipped", ())):
            report._count(skip)
    finally:
        if items is not examples and hasattr(items, "close"):
            items.close()
