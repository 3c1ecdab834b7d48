"""From what the native parser leaves to finished columns: one reader for each kind of feature."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._buffers import allocate
from feedline._errors import warn
from feedline._native import records as native
from feedline._native.order import total_length
from feedline.dataset._ragged import Indices, Ragged, Spans, byte_spans
from feedline.dataset._source import Column
from feedline.formats.tfrecord._column_reader import BatchRecords, Bytes, ColumnReader, ParsedColumn
from feedline.formats.tfrecord._features import Fixed, Raw, SerializedTensor, VarLen
from feedline.formats.tfrecord._stored import (
    INT64,
    SIBLING,
    ArrayDescription,
    ColumnSpec,
    encode_key,
    list_kind,
    parse_description,
    quoted,
)
from feedline.formats.tfrecord._tensor_column import TensorReader
from feedline.formats.tfrecord._tensor_proto import recognised_tensor
from feedline.formats.tfrecord._tensors import feature_for, tensor_summary

_NEVER = b"!"  # No array's description begins with this.


class _DenseReader(ColumnReader):
    needs_buffer = False

    def __init__(self, wanted: ColumnSpec, feature: Fixed | Raw, dtype: np.dtype[Any]) -> None:
        self._shape, self._dtype = feature.shape, dtype
        self._default = feature.default if isinstance(feature, Fixed) else None
        description = ArrayDescription(dtype, feature.shape).text()
        if len(feature.shape) <= 1 and not wanted.inferred:
            description = _any_shape(dtype)
        count = math.prod(feature.shape)
        super().__init__(wanted, _numbers(wanted, native.Mode.DENSE, description, dtype, count))

    def allocate(self, rows: int) -> list[NDArray[Any]]:
        return [allocate((rows, *self._shape), self._dtype)]

    def finish(self, parsed: list[ParsedColumn], rows: BatchRecords) -> Column:
        values, marks = parsed[0]
        if native.any_set(marks):
            if self._default is not None:
                values[marks == native.ABSENT] = self._default
                marks = marks * (marks != native.ABSENT)
            for row, value in self._general(marks, rows):
                values[row] = value
        return _in_native_order(values)


class _NumbersReader(ColumnReader):
    def __init__(self, wanted: ColumnSpec, dtype: np.dtype[Any], description: bytes) -> None:
        self._dtype = dtype
        super().__init__(wanted, _numbers(wanted, native.Mode.NUMBERS, description, dtype))

    def finish(self, parsed: list[ParsedColumn], rows: BatchRecords) -> Column:
        return self._patched(self._flat(parsed[0], rows), parsed[0].marks == native.ODD, rows)

    def _flat(self, parsed: ParsedColumn, rows: BatchRecords) -> Spans:
        starts, ends, counts = parsed.values
        stops = np.cumsum(counts)
        values = allocate((int(counts.sum()),), self._dtype)
        self.columns[0].fill(rows.buffer, starts, ends, counts, parsed.marks, as_bytes(values))
        return Spans(_in_native_order(values), stops - counts, stops)


class _ShapedReader(_NumbersReader):
    """Arrays that take their shapes from their descriptions."""

    def __init__(self, wanted: ColumnSpec, dtype: np.dtype[Any]) -> None:
        super().__init__(wanted, dtype, _any_shape(dtype))
        sibling = native.Column(encode_key(wanted.key + SIBLING), native.Mode.STRING, b"")
        self.columns += (sibling,)

    def finish(self, parsed: list[ParsedColumn], rows: BatchRecords) -> Column:
        arrays = self._flat(parsed[0], rows).tolist()
        odd = (parsed[0].marks == native.ODD) | (parsed[1].marks == native.ODD)
        for row, text in enumerate(native.strings(rows.buffer, *parsed[1].values[:2])):
            if text:
                found = parse_description(text)
                if found and found.dtype == self._dtype and math.prod(found[1]) == arrays[row].size:
                    arrays[row] = arrays[row].reshape(found.shape)
                else:
                    odd[row] = True
        return self._patched(Ragged(arrays), odd, rows)


class _FreeAxisReader(_NumbersReader):
    """Raw bytes with one axis as long as they make it."""

    def __init__(self, wanted: ColumnSpec, feature: Raw) -> None:
        self._shape, self._looked = feature.shape, False
        super().__init__(wanted, feature.dtype, _NEVER)

    def finish(self, parsed: list[ParsedColumn], rows: BatchRecords) -> Column:
        flat = self._flat(parsed[0], rows)
        odd = (parsed[0].marks != 0) | (parsed[0].values[2] % -math.prod(self._shape) != 0)
        arrays = [a if bad else a.reshape(self._shape) for a, bad in zip(flat, odd, strict=True)]
        for row, value in self._general(odd, rows):
            arrays[row] = _in_native_order(value)
        if not self._looked and not odd.all():
            self._looked = True
            self._warn_of_header(flat[int(odd.argmin())])
        return Ragged(arrays)

    def _warn_of_header(self, values: NDArray[Any]) -> None:
        """A free axis takes a serialized tensor too, with its header as the first values."""
        if tensor := recognised_tensor(values.astype(self._dtype).tobytes()):
            warn(
                f"{quoted(self.wanted.key)} holds {tensor_summary(tensor)}, and Raw takes its "
                f"header for values. Read it with fl.{feature_for(tensor)!r}."
            )


class _AnyTypeReader(ColumnReader):
    """Values that each keep the type that they were stored with."""

    def __init__(self, wanted: ColumnSpec) -> None:
        super().__init__(wanted, native.Column(encode_key(wanted.key), native.Mode.STRING, _NEVER))

    def finish(self, parsed: list[ParsedColumn], rows: BatchRecords) -> Column:
        (_, _, counts), marks = parsed[0]
        empty = Ragged(np.empty(0, np.float32) for _ in marks)
        return self._patched(empty, (marks != 0) | (counts != 0), rows)


class _StringReader(ColumnReader):
    def __init__(self, wanted: ColumnSpec, feature: Fixed) -> None:
        self._kind = str if feature.dtype is str else bytes
        self._default = None if feature.default is None else feature.default.item()
        key, description = encode_key(wanted.key), _NEVER * wanted.inferred
        text = self._kind is str
        super().__init__(wanted, native.Column(key, native.Mode.STRING, description, text=text))

    def finish(self, parsed: list[ParsedColumn], rows: BatchRecords) -> Column:
        (starts, ends, _), marks = parsed[0]
        column = _compacted(rows.buffer, starts, ends, self._kind)
        if not native.any_set(marks):
            return column
        absent = (marks == native.ABSENT) & (self._default is not None)
        others = {row: value.item() for row, value in self._general(marks * ~absent, rows)}
        if not others and not (absent.any() and self._default):
            return column
        items = [self._default if gone else item for item, gone in zip(column, absent, strict=True)]
        items = [others.get(row, item) for row, item in enumerate(items)]
        return byte_spans(items) if self._kind is bytes else Ragged(items)


class _StringListReader(ColumnReader):
    def __init__(self, wanted: ColumnSpec) -> None:
        key, description = encode_key(wanted.key), _NEVER * wanted.inferred
        super().__init__(wanted, native.Column(key, native.Mode.STRINGS, description))

    def finish(self, parsed: list[ParsedColumn], rows: BatchRecords) -> Column:
        (places, marks), feature = parsed[0], self.wanted.feature
        starts, ends, bounds = split(rows.buffer, places, steps=False)
        strings: list[Any] = native.strings(rows.buffer, starts, ends)
        odd = marks == native.ODD
        if feature.dtype is str:
            for place, string in enumerate(strings):
                try:
                    strings[place] = string.decode()
                except UnicodeDecodeError:
                    odd[np.searchsorted(bounds, place, "right") - 1] = True
        values = np.array(strings, object)
        arrays = [values[start:stop] for start, stop in pairwise(bounds.tolist())]
        if isinstance(feature, Fixed):
            size = math.prod(feature.shape)
            arrays = [a.reshape(feature.shape) if a.size == size else a for a in arrays]
            # A row that has failed already has no values either, and keeps its first error.
            odd |= (marks != 0) | (places[2] != size)
        return self._patched(Ragged(arrays), odd, rows)


def as_bytes(array: NDArray[Any]) -> Bytes:
    return array.reshape(-1).view(np.uint8)


def reader_for(wanted: ColumnSpec) -> ColumnReader:
    """For a feature, or for the steps of a feature list."""
    feature, dtype = wanted.feature, wanted.feature.dtype
    if isinstance(feature, SerializedTensor):
        return TensorReader(wanted, feature)
    if dtype is None:
        return _AnyTypeReader(wanted)
    if isinstance(dtype, type):
        if isinstance(feature, Fixed) and feature.shape == ():
            return _StringReader(wanted, feature)
        return _StringListReader(wanted)
    if isinstance(feature, VarLen):
        if feature.shaped and not wanted.sequence:
            return _ShapedReader(wanted, dtype)
        return _NumbersReader(wanted, dtype, _NEVER if wanted.inferred else _any_shape(dtype))
    if isinstance(feature, Raw) and -1 in feature.shape:
        return _FreeAxisReader(wanted, feature)
    return _DenseReader(wanted, feature, dtype)


def _any_shape(dtype: np.dtype[Any]) -> bytes:
    return f"{dtype.str}[".encode()


def _numbers(
    wanted: ColumnSpec, mode: native.Mode, description: bytes, dtype: np.dtype[Any], count: int = 0
) -> native.Column:
    kind = list_kind(dtype)
    lowest, highest = 0, 1
    if kind == INT64 and dtype.kind != "b":
        lowest, highest = np.iinfo(dtype).min, min(np.iinfo(dtype).max, 2**63 - 1)
    raw = isinstance(wanted.feature, Raw)
    key = encode_key(wanted.key)
    return native.Column(key, mode, description, kind, count, dtype.itemsize, lowest, highest, raw)


def _in_native_order(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.isnative:
        return values
    return values.byteswap(inplace=True).view(values.dtype.newbyteorder("="))


def split(buffer: Bytes, places: Indices, steps: bool) -> tuple[Indices, Indices, Indices]:
    """The starts and ends of all rows' strings or steps, and the bounds of each row's share."""
    bounds = np.zeros(places.shape[1] + 1, np.int64)
    np.cumsum(places[2], out=bounds[1:])
    starts, ends = np.empty((2, bounds[-1]), np.int64)
    native.split(buffer, places[0], places[1], steps, starts, ends)
    return starts, ends, bounds


def _compacted(buffer: Bytes, starts: Indices, ends: Indices, kind: type) -> Spans:
    """Strings where they lie; or a copy, if a few names would keep whole images in memory."""
    total = total_length(starts, ends)
    if total > len(buffer) // 2:
        return Spans(buffer, starts, ends, kind)
    own = allocate((total,), np.uint8)
    native.pack(buffer, starts, ends, own)
    return Spans(own, starts, ends, kind)
