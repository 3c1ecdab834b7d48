"""Checks of arguments, so that a mistake raises at the call that took it."""

import operator
from collections.abc import Collection
from typing import Any, TypeVar

_T = TypeVar("_T")


def integer(name: str, value: Any, minimum: int = 0) -> int:
    """`value` as an int of at least `minimum`."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    number = operator.index(value)
    if number < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {number}")
    return number


def one_of(name: str, value: _T, choices: Collection[_T]) -> _T:
    """`value`, if it is among `choices`."""
    if value not in tuple(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def process_count(processes: int | bool | None, usual: int) -> int:
    """How many worker processes `processes=` asks for. True is the usual number."""
    if processes is None or isinstance(processes, bool):
        return usual if processes else 0
    return integer("processes", processes)


def skips_errors(on_error: str) -> bool:
    """Whether a reader's `on_error` asks to pass over damage."""
    return one_of("on_error", on_error, ("raise", "skip")) == "skip"
