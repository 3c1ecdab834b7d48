"""From the members of examples, side by side in memory, to columns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline._buffers import allocate
from feedline._errors import (
    VERIFY_OR_SKIP,
    CorruptRecordError,
    FeatureError,
    FeedlineError,
    IncompleteExampleError,
    first_few,
    or_skip,
    printable,
)
from feedline._native import tar as native
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices, Ragged, Spans
from feedline.dataset._source import Column, Columns
from feedline.formats.tar._columns import KEY, Choice, kind_of
from feedline.formats.tar._npy import load_array
from feedline.formats.tar._walk import as_bytes, as_text

_SAMPLED_BYTES = 64 << 20


class Members(NamedTuple):
    """Examples in memory, and where their values lie."""

    buffer: NDArray[np.uint8]
    suffixes: list[str]
    #: For each example and each of `suffixes`, a start and an end.
    places: Indices
    #: Each example's key, which is empty if its headers are damaged.
    keys: list[bytes]

    @classmethod
    def find(
        cls, buffer: NDArray[np.uint8], starts: Indices, ends: Indices, suffixes: list[str]
    ) -> Members:
        places = np.empty((len(starts), len(suffixes), 2), np.int64)
        keys = native.find_values(buffer, starts, ends, list(map(as_bytes, suffixes)), places)
        return cls(buffer, suffixes, places, keys)


class ValueReader:
    """Turns members into the chosen columns."""

    def __init__(self, chosen: Choice, advice: str = "") -> None:
        """`advice` begins the remedy for a missing member."""
        self.chosen, self._advice = chosen, advice
        #: The shape and dtype of each column of arrays that stack.
        self._forms: dict[str, tuple[tuple[int, ...], np.dtype[Any]]] = {}

    def suffixes(self, keys: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(s for key in keys for s in self.chosen[key] if s != KEY))

    def array_keys(self) -> list[str]:
        return [key for key, suffixes in self.chosen.items() if kind_of(suffixes[0]) == "npy"]

    def stack_alike(self, keys: Sequence[str], sample: Iterator[Columns]) -> None:
        """From now on, stack the arrays under those keys that have one form throughout a sample."""
        forms: dict[str, set[Any]] = {key: set() for key in keys}
        size = 0
        for columns in sample if keys else ():
            for key in keys:
                arrays = [array for array in columns[key] if array is not None]
                forms[key].update((array.shape, array.dtype) for array in arrays)
                size += sum(array.nbytes for array in arrays)
            if size > _SAMPLED_BYTES:
                break
        self._forms = {key: found.pop() for key, found in forms.items() if len(found) == 1}

    def columns(
        self,
        members: Members,
        keys: Iterable[str],
        context: Context,
        suffixes_of: Callable[[int], list[str]],
    ) -> Columns:
        """`suffixes_of` lists all that the example in a row has, for errors."""
        if not all(members.keys):
            for row in (row for row, key in enumerate(members.keys) if not key):
                context.fail(row, CorruptRecordError("its headers are damaged.", VERIFY_OR_SKIP))
        columns: Columns = {}
        for key in keys:
            if (kind := kind_of(self.chosen[key][0])) == KEY:
                columns[key] = Ragged(map(as_text, members.keys))
                continue
            values = self._stored(members, key, context, suffixes_of)
            columns[key] = self._typed(values, key, kind, context) if kind else values
        return columns

    def lacking(self, start: int, wanted: Sequence[str], present: list[str]) -> FeedlineError:
        """The error for a value whose start says that it is absent, or comes twice."""
        fault = "no member" if start == native.ABSENT else "more than one member"
        cause = f"it has {fault} with the suffix {printable(' or '.join(wanted))}."
        remedy = or_skip('Choose other columns, or give alternatives as in "jpg;png"')
        listed = f"Its suffixes are {first_few(present, 20)}."
        return IncompleteExampleError(f"{cause} {listed}", self._advice + remedy)

    def _stored(
        self, members: Members, key: str, context: Context, suffixes_of: Callable[[int], list[str]]
    ) -> Spans:
        first, *others = map(members.suffixes.index, self.chosen[key])
        starts, ends = members.places[:, first].T.copy()
        for other in others:
            absent = starts == native.ABSENT
            starts[absent], ends[absent] = members.places[absent, other].T
        lacking = starts < 0
        for row in np.flatnonzero(lacking).tolist() if lacking.any() else ():
            if row not in context._errors:
                context.fail(row, self.lacking(starts[row], self.chosen[key], suffixes_of(row)))
            starts[row] = ends[row] = 0
        return Spans(members.buffer, starts, ends, bytes)

    def _typed(self, values: Spans, key: str, kind: str, context: Context) -> Column:
        if kind == "cls":
            numbers = np.empty(len(values), np.int64)
            if native.read_digits(values.buffer, values.starts, values.ends, numbers):
                return numbers
        stored = Spans(values.buffer, values.starts, values.ends) if kind == "npy" else values
        load = _LOADERS[kind]
        loaded: list[Any] = []
        for row, data in enumerate(stored):
            try:
                loaded.append(None if row in context._errors else load(data))
            except FeedlineError as error:
                cause = f"in {printable(' or '.join(self.chosen[key]))}, {error.cause}"
                context.fail(row, type(error)(cause, VERIFY_OR_SKIP))
                loaded.append(None)
        if kind == "cls":
            return np.array([number or 0 for number in loaded], np.int64)
        return self._stacked(loaded, key, context) if key in self._forms else Ragged(loaded)

    def _stacked(self, arrays: list[Any], key: str, context: Context) -> Column:
        shape, dtype = self._forms[key]
        out = allocate((len(arrays), *shape), dtype)
        for row, array in enumerate(arrays):
            if array is not None and (array.shape, array.dtype) == (shape, dtype):
                out[row] = array
            elif array is not None:
                found = f"{array.dtype} of shape {array.shape}"
                cause = f"{key!r} is {found}, and was {dtype} of shape {shape} in a sample."
                context.fail(row, FeatureError(cause, f"Pass ragged=[{key!r}] to the reader."))
        return out


def _text(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise CorruptRecordError(f"the text is not UTF-8, at byte {error.start:,}.") from None


def _integer(data: bytes) -> int:
    try:
        number = int(data.decode("utf-8-sig"))
    except ValueError:
        raise CorruptRecordError(f"{data[:40]!r} is not a whole number.") from None
    if not -(2**63) <= number < 2**63:
        raise CorruptRecordError(f"{data[:40]!r} is too large for int64.")
    return number


_LOADERS: dict[str, Callable[[Any], Any]] = {"cls": _integer, "txt": _text, "npy": load_array}
