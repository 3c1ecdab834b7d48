"""Checks of arguments, so that a mistake raises at the call that took it."""

from __future__ import annotations

import operator
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args

if TYPE_CHECKING:
    import numpy as np

_T = TypeVar("_T")

OnError = Literal["raise", "skip"]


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
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}, not {value!r}{hint(value, choices)}")
    return value


def hint(value: object, choices: Iterable[object]) -> str:
    """The end of a sentence about a wrong `value`: ". Did you mean ...?", or else nothing."""
    name = nearest(value, choices)
    return "" if name is None else f". Did you mean {name!r}?"


def nearest(value: object, choices: Iterable[object], likeness: float = 0.6) -> str | None:
    """The text among `choices` that `value` may be a misspelling of, whatever its case."""
    from difflib import get_close_matches

    if not isinstance(value, str):
        return None
    names = {choice.lower(): choice for choice in choices if isinstance(choice, str)}
    close = get_close_matches(value.lower(), names, 1, likeness)
    return names[close[0]] if close else None


def numpy_dtype(name: str, value: Any) -> np.dtype[Any]:
    """`value` as a dtype."""
    import numpy as np

    try:
        dtype: np.dtype[Any] = np.dtype(value)
    except TypeError:
        raise TypeError(f"{name} must be a NumPy dtype, not {value!r}{dtype_hint(value)}") from None
    return dtype


def dtype_hint(value: object, *others: str) -> str:
    """The `hint` for a misspelt name of a type of number, or of one of `others`."""
    import numpy as np

    return hint(value, [*(np.dtype(code).name for code in "?bBhHiIqQefdFD"), *others])


def first_line(value: object) -> str:
    """The start of a wrong value's `repr`, to quote in a sentence. A dataset's has many lines."""
    return repr(value).partition("\n")[0][:80]


def process_count(processes: int | bool | None, usual: int) -> int:
    """How many worker processes `processes=` asks for. True is the usual number."""
    if processes is None or isinstance(processes, bool):
        return usual if processes else 0
    return integer("processes", processes)


def skips_errors(on_error: OnError) -> bool:
    """Whether a reader's `on_error` asks to pass over damage."""
    return one_of("on_error", on_error, get_args(OnError)) == "skip"
