"""What the transforms of numeric columns share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from feedline._arguments import numpy_dtype
from feedline._errors import FeatureError
from feedline.dataset._context import Context
from feedline.dataset._ragged import Ragged
from feedline.dataset._source import Column
from feedline.dataset._transform import Key, Transform

Keys = Key | Iterable[Key]


class UnfitValueError(Exception):
    """Some value cannot be transformed. The message completes a sentence about its key."""


def checked_keys(keys: Keys) -> tuple[Key, ...]:
    listed = tuple(keys) if isinstance(keys, Iterable) and not isinstance(keys, str) else (keys,)
    if not all(isinstance(key, str | int) and not isinstance(key, bool) for key in listed):
        raise TypeError(f"a key is a name, or a position in a tuple, not {keys!r}")
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"give at least one key, and each only once, not {listed!r}")
    return listed


def numeric_dtype(dtype: DTypeLike, kinds: str = "biufc") -> np.dtype[Any]:
    if dtype is None or (kind := numpy_dtype("dtype", dtype)).kind not in kinds:
        wanted = "a numeric" if "i" in kinds else "a float or complex"
        raise ValueError(f"dtype must be {wanted} type, not {dtype!r}")
    return kind


class ArrayTransform(Transform):
    """Replaces each of its columns with a function of it."""

    def __init__(self, keys: Keys) -> None:
        self.inputs = self.outputs = checked_keys(keys)

    @abstractmethod
    def _convert(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Convert examples of one shape, along the first axis. This may raise `UnfitValueError`."""

    def _convert_ragged(self, value: NDArray[Any]) -> Any:
        return self._convert(value[None])[0]

    def apply(self, columns: dict[Any, Column], context: Context) -> dict[Any, Column]:
        return {key: self._column(key, columns[key], context) for key in self.inputs}

    def _column(self, key: Key, column: Column, context: Context) -> Column:
        if not isinstance(column, Ragged):
            try:
                return self._convert(_numbers(column))
            except UnfitValueError:
                pass  # the slow way finds out which rows are to blame
        results: list[Any] = []
        for row, value in enumerate(column):
            try:
                if isinstance(column, Ragged):
                    results.append(self._convert_ragged(_numbers(value)))
                else:
                    results.append(self._convert(_numbers(column[row : row + 1]))[0])
            except UnfitValueError as error:
                context.fail(row, FeatureError(f"{type(self).__name__}: {key!r} {error}."))
                results.append(None)
        filler = next((result for result in results if result is not None), np.zeros(()))
        results = [filler if result is None else result for result in results]
        return Ragged(results) if isinstance(column, Ragged) else np.array(results)


def _numbers(value: Any) -> NDArray[Any]:
    if isinstance(value, bytes | str | Ragged):
        raise UnfitValueError("holds strings or nested lists, not numbers")
    array = np.asarray(value)
    if array.dtype.kind not in "biufc":
        raise UnfitValueError(f"holds {array.dtype}, not numbers")
    return array
