"""Columns whose values differ in size."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._native.order import total_length
from feedline.dataset._kept_arrays import is_kept_by_user

Indices = NDArray[np.int64]

_SCALARS = (bytes, str, int, float)
_SAMPLED = 8
_MOST_KEYS = 256
#: Containers are looked into this many levels deep, since they may hold themselves.
DEEPEST = 5


class Ragged:
    """A column whose values differ in size, with one value for each example of a batch.

    Strings, lists of boxes and images of different sizes come in this form. Use `len`, indexing
    and iteration as with a list. A slice, a mask or an array of indices gives another `Ragged`.

    Args:
        values: The values, such as arrays of any shape, byte strings or text.

    Example:
        >>> column = fl.Ragged([np.array([1, 2, 3]), np.array([4])])
        >>> len(column), column[1]
        (2, array([4]))
        >>> column.tolist()
        [array([1, 2, 3]), array([4])]
        >>> column.padded().tolist()
        [[1, 2, 3], [4, 0, 0]]
    """

    __slots__ = ("_items",)

    def __init__(self, values: Iterable[Any]) -> None:
        self._items = list(values)

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: Any) -> Any:
        """One example's value; or, for a slice, a mask or an array of indices, a `Ragged`."""
        if isinstance(index, slice):
            return self._select(index)
        if isinstance(index, int | np.integer):
            return self._item(int(index))
        rows = np.arange(len(self))[index]
        return self._select(rows) if rows.ndim else self._item(int(rows))

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def __repr__(self) -> str:
        return f"<Ragged of {len(self)} values>"

    def __array__(self, *_: object, **__: object) -> NDArray[Any]:
        raise TypeError("a Ragged is not one array: call .padded() or .tolist(), or index it")

    def tolist(self) -> list[Any]:
        """Return the values as a list."""
        return list(self._items)

    def padded(self, fill: Any = 0) -> NDArray[Any]:
        """Stack the values into one array, padding each at the end of every axis.

        A byte string counts as uint8 values, and so does text, in UTF-8.

        Args:
            fill: The value of the padding. Lists of strings give an array of objects, which by
                default is padded with empty strings.

        Returns:
            An array of shape `(len(self), ...)`, in which each further axis is as long as the
            longest value's.

        Example:
            >>> fl.Ragged([np.array([1, 2]), np.array([3])]).padded(-1).tolist()
            [[1, 2], [3, -1]]
        """
        arrays = [_as_array(item, fill) for item in self]
        if not arrays:
            return np.empty((0, 0))
        if len({array.ndim for array in arrays}) > 1:
            raise ValueError("values with different numbers of axes cannot be padded")
        shape = tuple(map(max, zip(*(array.shape for array in arrays), strict=True)))
        filled = [array for array in arrays if array.size] or arrays
        dtype = np.result_type(*{array.dtype for array in filled})
        if dtype.hasobject and isinstance(fill, int) and fill == 0 and filled[0].size:
            fill = type(filled[0].flat[0])()
        if dtype.kind in "biu" and not _holds(dtype, fill):
            raise ValueError(f"{dtype} values cannot be padded with {fill!r}: cast them first")
        out = np.empty((len(arrays), *shape), dtype)
        out.fill(fill)
        for row, array in enumerate(arrays):
            out[(slice(row, row + 1), *(slice(size) for size in array.shape))] = array
        return out

    def _item(self, row: int) -> Any:
        return self._items[row]

    def _select(self, rows: slice | Indices) -> Ragged:
        if isinstance(rows, slice):
            return Ragged(self._items[rows])
        return Ragged([self._items[row] for row in rows.tolist()])

    def _nbytes(self) -> int:
        return sum(map(nbytes, self._items))


class Spans(Ragged):
    """A `Ragged` with no Python object per example: value i is `buffer[starts[i]:ends[i]]`.

    `kind` is `bytes` or `str` for a `uint8` buffer of strings, and None for arrays, which are
    cut along the buffer's first axis. Text must be valid UTF-8.
    """

    __slots__ = ("buffer", "ends", "kind", "starts")

    def __init__(
        self, buffer: NDArray[Any], starts: Indices, ends: Indices, kind: type | None = None
    ) -> None:
        self.buffer, self.starts, self.ends, self.kind = buffer, starts, ends, kind

    def __len__(self) -> int:
        return len(self.starts)

    def __reduce__(self) -> tuple[Any, ...]:
        # The buffer may hold far more than these values.
        return Ragged, (self.tolist(),)

    def tolist(self) -> list[Any]:
        bounds = zip(self.starts.tolist(), self.ends.tolist(), strict=True)
        if self.kind is None:
            return [self.buffer[start:end] for start, end in bounds]
        view = self.buffer.data
        if self.kind is str:
            return [str(view[start:end], "utf-8") for start, end in bounds]
        return [bytes(view[start:end]) for start, end in bounds]

    def _item(self, row: int) -> Any:
        part = self.buffer[self.starts[row] : self.ends[row]]
        if self.kind is None:
            return part
        return part.tobytes().decode() if self.kind is str else part.tobytes()

    def _select(self, rows: slice | Indices) -> Ragged:
        return Spans(self.buffer, self.starts[rows], self.ends[rows], self.kind)

    def _nbytes(self) -> int:
        return total_length(self.starts, self.ends) * (self.buffer.strides[0] or 1)


def byte_spans(column: Iterable[Any]) -> Spans:
    """A column of byte strings in the form that native code takes; no copy if it has that form."""
    if isinstance(column, Spans) and column.buffer.dtype == np.uint8 and column.buffer.ndim == 1:
        return column
    values = list(column)
    lengths = np.array([memoryview(value).nbytes for value in values], np.int64)
    ends = np.cumsum(lengths)
    return Spans(np.frombuffer(b"".join(values), np.uint8), ends - lengths, ends, bytes)


def join_ragged(parts: Sequence[Ragged]) -> Ragged:
    """The values of all parts, in order."""
    return Ragged([item for part in parts for item in part])


def nbytes(value: Any) -> int:
    """About how much memory a value, an example or a batch holds."""
    if isinstance(value, np.ndarray):
        return sum(map(nbytes, value.flat)) if value.dtype.hasobject else value.nbytes
    if isinstance(value, dict):
        return sum(map(nbytes, value.values()))
    if isinstance(value, np.generic):
        return value.nbytes
    if isinstance(value, _SCALARS):
        return value.__sizeof__()
    if isinstance(value, Ragged):
        return value._nbytes()
    if isinstance(value, (tuple, list)):
        return sum(map(nbytes, value))
    if hasattr(value, "getbands"):  # a Pillow image, which pads colour pixels to four bytes
        return int(value.width * value.height) * (1 if value.mode in ("1", "L", "P") else 4)
    size = getattr(value, "nbytes", None)
    if isinstance(size, int):
        return size
    # Objects may refer to each other, so only the arrays and strings directly in this one count.
    fields = getattr(value, "__dict__", {})
    plain = (one for one in fields.values() if isinstance(one, np.ndarray | bytes | str))
    return sys.getsizeof(value) + sum(map(nbytes, plain))


def estimated_bytes(value: Any, depth: int = DEEPEST, sampled: int = _SAMPLED) -> int:
    """Like `nbytes`, from a sample of long containers, and without arrays that lie elsewhere."""
    if type(value) is np.ndarray and not value.dtype.hasobject:
        return 0 if is_kept_by_user(value) else value.nbytes
    items = value._items if type(value) is Ragged else value
    if isinstance(items, dict):
        sample: Any = list(islice(items.values(), _MOST_KEYS))
    elif isinstance(items, list | tuple):
        sample = items[:: len(items) // sampled + 1]
    else:
        return 0 if _lies_in_a_file(value) else nbytes(value)
    if not sample or not depth:
        return 0
    size = sum(estimated_bytes(one, depth - 1, sampled) for one in sample)
    return size * len(items) // len(sample)


def _lies_in_a_file(value: Any) -> bool:
    """Whether it is a memory map, or a lazy array such as those of h5py, Zarr and Dask."""
    if isinstance(value, np.memmap):
        return value.filename is not None
    return hasattr(type(value), "chunks") and hasattr(type(value), "dtype")


def _holds(dtype: np.dtype[Any], value: Any) -> bool:
    with np.errstate(all="ignore"):
        return bool(np.array(value).astype(dtype) == value)


def _as_array(item: Any, fill: Any) -> NDArray[Any]:
    if isinstance(item, bytes | str):
        return np.frombuffer(item.encode() if isinstance(item, str) else item, np.uint8)
    if isinstance(item, Ragged | list) and all(isinstance(v, bytes | str) for v in item):
        return np.array(list(item), object)
    return item.padded(fill) if isinstance(item, Ragged) else np.asarray(item)
