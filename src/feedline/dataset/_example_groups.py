"""Sorting single examples into groups that can share one call of a transform."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from feedline.dataset._elements import collate, is_array_like, stack_alike
from feedline.dataset._ragged import Ragged
from feedline.dataset._transform import Key


class ExampleGroup(NamedTuple):
    """Examples whose values have the same shapes and dtypes, as columns."""

    rows: list[int]
    columns: dict[Key, Any]
    ragged: frozenset[Any]  # the keys whose values came from a `Ragged` column

    def singles(self, places: Iterable[int]) -> list[ExampleGroup]:
        """Return a group of one example for each of these places in the group."""
        return [
            ExampleGroup(
                [self.rows[n]], {k: v[n : n + 1] for k, v in self.columns.items()}, self.ragged
            )
            for n in places
        ]


def group_examples(
    values: dict[Key, list[Any]], ragged: list[frozenset[Any]]
) -> list[ExampleGroup]:
    """Group examples, given each one's value for each key, and each one's ragged keys."""
    if len(set(ragged)) == 1 and ragged[0].isdisjoint(values):
        # Most often all examples are arrays of one shape, which is quick to see.
        columns = {key: stack_alike(column) for key, column in values.items()}
        if all(column is not None for column in columns.values()):
            return [ExampleGroup(list(range(len(ragged))), columns, ragged[0])]
    groups = defaultdict(list)
    kinds = (map(_kind, column) for column in values.values())
    for row, kind in enumerate(zip(ragged, *kinds, strict=True)):
        groups[kind].append(row)
    return [
        ExampleGroup(
            rows,
            {k: _stacked([column[row] for row in rows], k in own) for k, column in values.items()},
            own,
        )
        for (own, *_), rows in groups.items()
    ]


def _kind(value: Any) -> object:
    """Return what values must share to make one column that treats each as it would be alone."""
    if type(value) is np.ndarray:
        return value.shape, value.dtype
    if isinstance(value, bytes | str | float | np.number | np.bool_):
        return type(value)
    if type(value) is int:
        return int, abs(value) < 2**63 or value
    if hasattr(value, "getbands"):  # This is a Pillow image.
        return value.mode, value.size
    if is_array_like(value) and hasattr(value, "shape") and hasattr(value, "dtype"):
        return type(value), tuple(value.shape), value.dtype
    return object()  # Any other value gets a call of its own.


def _stacked(values: list[Any], ragged: bool) -> Any:
    first = values[0]
    if not ragged and isinstance(first, tuple) and all(isinstance(v, Number) for v in first):
        return collate(list(map(list, values)), ())
    return Ragged(values) if ragged or isinstance(first, Mapping | tuple) else collate(values, ())
