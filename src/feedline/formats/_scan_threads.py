"""Reading several volumes at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar

from feedline._errors import FeedlineError
from feedline._machine import usable_cores
from feedline.storage._background import in_order

_T = TypeVar("_T")
_R = TypeVar("_R")


def on_all_cores(work: Callable[[_T], _R], items: Iterable[_T]) -> Iterator[_R | FeedlineError]:
    """The results in order. An item that cannot be read gives its error."""

    def attempt(item: _T) -> _R | FeedlineError:
        try:
            return work(item)
        except FeedlineError as error:
            return error.with_traceback(None)  # Its frames would hold the last block of voxels.

    return in_order((partial(attempt, item) for item in items), usable_cores())
