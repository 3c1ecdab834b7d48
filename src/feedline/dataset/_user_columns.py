"""Calling a user's source or transform, and checking the columns that it returns."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from feedline._errors import FeatureError
from feedline.dataset._chunk import ColumnType, column_type
from feedline.dataset._context import Context, SingleRowsNeeded
from feedline.dataset._elements import collate, copied, is_array_like, to_numpy
from feedline.dataset._ragged import Ragged, join_ragged
from feedline.dataset._source import Column

_NUMBERS = (bool, int, float, complex, np.number, np.bool_)


class ColumnTypes:
    """Refuses a column whose type changes, since that depends on which examples share a call."""

    def __init__(self, name: str, remedy: str = "") -> None:
        self._name, self._remedy = name, remedy
        self._first: dict[Any, ColumnType] = {}

    def check(self, columns: Mapping[Any, Column]) -> None:
        for key, column in columns.items():
            found = column_type(column)
            if (first := self._first.setdefault(key, found)) != found:
                shown = (f"{t[1]} of shape {t[0]}" if t else "a Ragged" for t in (first, found))
                raise FeatureError(
                    f"{self._name} returned {key!r} as {' and then as '.join(shown)}.",
                    "Keep to one dtype and shape, or return a list for arrays that differ in size."
                    + self._remedy,
                )


def call_checked(
    name: str,
    method: Callable[[slice, Context], Any],
    keys: Sequence[Any],
    declared: Collection[Any],
    context: Context,
) -> dict[Any, Column]:
    """Return the columns `keys` of what `method(rows, context)` gives for all rows.

    `name` is the method as errors should name it. It may also return other `declared` keys.
    """

    def call_one(row: int, alone: Context) -> dict[Any, Column]:
        rows = slice(row, row + 1)
        return call_checked(name, lambda *_: method(rows, alone), keys, declared, alone)

    try:
        made = method(slice(None), context)
    except SingleRowsNeeded:
        rows = _call_for_each_row(call_one, keys, context)
        return {key: _joined(name, key, [columns[key] for columns in rows]) for key in keys}
    except StopIteration as error:
        # Raised as it is, it would look like the end of the data.
        raise RuntimeError(f"{name} raised StopIteration") from error
    for row, reported in context._errors.items():
        if not isinstance(reported, Exception):
            raise TypeError(f"{name} must pass an exception to context.fail, not {reported!r}")
        if not 0 <= row < context.rows:
            raise IndexError(
                f"{name} passed row {row} to context.fail in a call of {context.rows} rows: "
                "a row counts from 0 within the call, and is not the example's index"
            )
    if not isinstance(made, Mapping):
        raise FeatureError(
            f"{name} returned {type(made).__name__}, not a dict of columns.",
            f"Return a dict with the keys {list(keys)}.",
        )
    for key in keys:
        if key not in made:
            raise FeatureError(f"{name} returned no {key!r}.", f"It returned {list(made)}.")
    for key in made:
        if key not in declared:
            raise FeatureError(
                f"{name} returned {key!r}, which its class does not declare.",
                f"Add it to the declared keys, {list(declared)}, or leave it out.",
            )
    return {key: _as_column(name, key, made[key], context) for key in keys}


def unshared(columns: dict[Any, Column]) -> dict[Any, Column]:
    """Copy each column that shares memory with an earlier one, since later steps may write."""
    apart: dict[Any, Column] = {}
    for key, column in columns.items():
        shared = any(_overlap(column, earlier) for earlier in apart.values())
        apart[key] = copied(column) if shared else column
    return apart


def _overlap(first: Any, second: Any) -> bool:
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.may_share_memory(first, second)
    columns = isinstance(first, np.ndarray | Ragged) and isinstance(second, np.ndarray | Ragged)
    return columns and any(map(_overlap, first, second))


def _as_column(name: str, key: Any, values: Any, context: Context) -> Column:
    column = to_numpy(values) if is_array_like(values) else values
    if not isinstance(column, Ragged | list) and not (
        isinstance(column, np.ndarray) and column.ndim
    ):
        found = "an array with no axes" if isinstance(values, np.ndarray) else type(values).__name__
        raise FeatureError(
            f"{name} returned {found} for {key!r}.",
            "A column is an array, a Ragged or a list, with a row for each example.",
        )
    if len(column) != context.rows:
        raise FeatureError(
            f"{name} returned {len(column)} rows of {key!r} for {context.rows} examples.",
            "Give a row for each example, even for one that goes to context.fail.",
        )
    if np.ma.is_masked(values):
        raise FeatureError(f"{name} returned masked values in {key!r}.", "Use .filled(value).")
    if isinstance(column, np.ndarray):
        if column.dtype.kind in "OSUT":
            return Ragged(column.tolist())
        return np.require(column, column.dtype.newbyteorder("="), ["WRITEABLE", "ENSUREARRAY"])
    if isinstance(column, Ragged):
        return column
    # Arrays in a list never stack, since their shapes might agree in one call and not in the next.
    sound = [value for row, value in enumerate(column) if row not in context._errors]
    if not sound or not all(isinstance(value, _NUMBERS) for value in sound):
        return Ragged(to_numpy(value) if is_array_like(value) else value for value in column)
    numbers: Column = collate(
        [sound[0] if row in context._errors else value for row, value in enumerate(column)], ()
    )
    return numbers


def _call_for_each_row(
    call: Callable[[int, Context], dict[Any, Column]], keys: Sequence[Any], context: Context
) -> list[dict[Any, Any]]:
    """Return each row's columns. A row that is lost gets those of another row."""
    contexts = context._split_by_row()
    made: dict[int, dict[Any, Any]] = {}

    def call_row(row: int) -> None:
        alone = contexts[row]
        columns = call(row, alone)
        if alone._errors:
            context.fail(row, alone._errors[0])
        else:
            made[row] = columns

    context._errors.clear()
    context.parallel(context.rows, lambda start, stop: list(map(call_row, range(start, stop))))
    filler = made[min(made)] if made else dict.fromkeys(keys, np.zeros(1))
    return [made.get(row, filler) for row in range(context.rows)]


def _joined(name: str, key: Any, parts: list[Any]) -> Column:
    if len(set(map(column_type, parts))) > 1:
        raise FeatureError(
            f"{name} returned {key!r} with shapes or types that differ between examples.",
            "Return a Ragged or a list for such a column.",
        )
    return join_ragged(parts) if isinstance(parts[0], Ragged) else np.concatenate(parts)
