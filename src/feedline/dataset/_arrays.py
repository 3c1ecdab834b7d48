"""`from_arrays`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from feedline.dataset._checkpoint import digest
from feedline.dataset._context import Context
from feedline.dataset._dataset import Dataset
from feedline.dataset._elements import MismatchError, collate
from feedline.dataset._ragged import Indices, Ragged
from feedline.dataset._source import BuiltinSource, Columns
from feedline.dataset.indexed._cache import take_copies
from feedline.dataset.indexed._node import Read


def from_arrays(columns: Mapping[str, Any]) -> Dataset:
    """Make a dataset of the rows of arrays in memory.

    The arrays are not copied here, but every example and batch is a copy.

    Args:
        columns: A dict from each column's name to an array or a list, with one row for each
            example. A list of strings, or of arrays that differ in shape, comes as a `Ragged`
            in a batch.

    Example:
        >>> data = fl.from_arrays({"image": np.zeros((3, 8, 8)), "name": ["a", "b", "c"]})
        >>> len(data), data[1]["image"].shape, data[1]["name"]
        (3, (8, 8), 'b')
    """
    if not isinstance(columns, Mapping):
        raise TypeError(f"columns must be a dict of arrays by name, not {type(columns).__name__}")
    if not columns:
        raise ValueError("columns is empty")
    table = {key: _as_column(key, values) for key, values in columns.items()}
    if len(set(map(len, table.values()))) > 1:
        lengths = ", ".join(f"{key!r} has {len(values)}" for key, values in table.items())
        raise ValueError(f"the columns differ in their number of rows: {lengths}")
    return Dataset(Read(_ArraySource(table)))._showing("from_arrays")


def _as_column(key: Any, values: Any) -> Any:
    if not isinstance(key, str):
        raise TypeError(f"the names of columns must be strings, not {key!r}")
    if isinstance(values, list | tuple) and values:
        if any(isinstance(value, Mapping) for value in values):
            return list(values)
        try:
            values = collate([list(v) if isinstance(v, tuple) else v for v in values], ())
        except MismatchError:
            return _uneven(values)
    if isinstance(values, Ragged):
        return values.tolist()
    if np.ma.is_masked(values):
        raise ValueError(f"the column {key!r} has masked values: pass its .filled(value) instead")
    array = np.asarray(values)
    if not array.ndim:
        raise TypeError(f"the column {key!r} must have a row for each example, not be {values!r}")
    if array.dtype.kind in "OSUT":
        return array.tolist()
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _uneven(values: Sequence[Any]) -> list[Any]:
    """Arrays of several shapes. An empty list has no type, and takes that of the others."""
    arrays = [np.asarray(value) for value in values]
    dtype = next((array.dtype for array in arrays if array.size), None)
    return [
        array if array.size or isinstance(value, np.ndarray) else array.astype(dtype)
        for array, value in zip(arrays, values, strict=True)
    ]


class _ArraySource(BuiltinSource):
    def __init__(self, columns: dict[str, Any]) -> None:
        self._columns = columns
        self.keys = tuple(columns)

    def __len__(self) -> int:
        return len(self._columns[self.keys[0]])

    def read(self, indices: Indices, keys: tuple[str, ...], context: Context) -> Columns:
        return {key: take_copies(self._columns[key], indices) for key in keys}

    def fingerprint(self) -> str:
        parts: list[str | bytes] = []
        for key, column in self._columns.items():
            parts += [ascii(key), *map(sampled_bytes, column[:: len(self) // 64 + 1])]
        return digest(parts)


def sampled_bytes(value: Any) -> bytes:
    """Return what a value adds to a fingerprint. Only arrays and strings add anything."""
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return value.tobytes()
    return ascii(value[:4096]).encode() if isinstance(value, bytes | str) else b""
