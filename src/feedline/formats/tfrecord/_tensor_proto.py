"""TensorProto, the message that `tf.io.serialize_tensor` writes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline._errors import CorruptRecordError
from feedline._native import records as native
from feedline.formats.tfrecord import _tensor_types as types
from feedline.formats.tfrecord._tensor_types import TENSOR_TYPES, TensorType

_DTYPE, _SHAPE, _CONTENT = 1, 2, 4
_VARINT, _FIXED_SIZES, _SIZED = 0, {1: 8, 5: 4}, 2
_LISTED_AS_BYTES = (types.FLOATS, types.DOUBLES, types.COMPLEX, types.DOUBLE_COMPLEX)
_MOST_AXES = 32
_MOST_FILLED = 16 << 20  # the bytes of a tensor that repeats its last value


class StoredTensor(NamedTuple):
    """A message whose type and shape have been read."""

    kind: TensorType
    shape: tuple[int, ...]
    content: memoryview
    listed: list[memoryview]
    ends_with_content: bool

    def __str__(self) -> str:
        return f"{self.kind.name} with shape {self.shape}"

    def array(self) -> NDArray[Any]:
        """The values, perhaps as a view of the message. Raises if they do not fill the shape."""
        size, kind = math.prod(self.shape), self.kind
        if not self.content:
            return self._filled(self.listed_values(), size).reshape(self.shape)
        if kind.dtype.hasobject:
            return _packed_strings(self.content, size).reshape(self.shape)
        if len(self.content) != size * kind.width:
            raise _damaged(f"{len(self.content):,} bytes are not {self}")
        return kind.from_bytes(self.content).reshape(self.shape)

    def listed_values(self) -> NDArray[Any]:
        kind = self.kind
        if kind.dtype.hasobject:
            return np.array(list(map(bytes, self.listed)), object)
        data = b"".join(self.listed)
        if kind.field in (*_LISTED_AS_BYTES, types.SMALL_FLOATS):
            if len(data) % kind.width:
                raise _damaged("its list of values is cut short")
            return kind.from_bytes(data)
        numbers = _varints(data)
        if kind.field == types.HALVES or kind.narrow:  # The list holds their bit patterns.
            return kind.from_bytes(numbers.astype(f"<u{kind.width}").tobytes())
        values = numbers.astype(kind.dtype)
        if kind.width < 8 and (values != numbers).any():
            raise _damaged(f"it lists a value that does not fit {kind.name}")
        return values

    def _filled(self, values: NDArray[Any], size: int) -> NDArray[Any]:
        """A list may stop early. Its last value then repeats, or zero if it has none."""
        if len(values) == size:
            return values
        if len(values) > size:
            raise _damaged(f"{len(values):,} values are not {self}")
        if size * values.itemsize > _MOST_FILLED:
            raise CorruptRecordError(
                f"a tensor of {self} lists only {len(values):,} of its values, and the limit "
                f"for such a tensor is {_MOST_FILLED >> 20} MiB."
            )
        filled = np.empty(size, values.dtype)
        filled[: len(values)] = values
        zero = b"" if values.dtype.hasobject else 0
        filled[len(values) :] = values[-1] if len(values) else zero
        return filled


def begins_like_tensor(data: bytes | memoryview) -> bool:
    """Writers put the type first, and then the shape."""
    return len(data) >= 4 and data[0] == _DTYPE << 3 and data[2] == _SHAPE << 3 | _SIZED


def parse_tensor(data: bytes | memoryview) -> StoredTensor | None:
    """None if this is another kind of value. Raises for a tensor that cannot be read."""
    number, shape, content = 0, None, memoryview(b"")
    lists: dict[int, list[memoryview]] = {}
    try:
        for field, wire, value in _fields(memoryview(data)):
            if field == _DTYPE and wire == _VARINT:
                number = _varint(value, 0)[0]
            elif field == _SHAPE and wire == _SIZED:
                shape = _shape(value)
            elif field == _CONTENT and wire == _SIZED:
                content = value
            elif field in (_DTYPE, _SHAPE, _CONTENT) or not 0 < field <= types.SMALL_FLOATS:
                raise _damaged("it has a field that tensors lack")
            elif field != 3:  # Field 3 is a version number, which does not affect the values.
                lists.setdefault(field, []).append(value)
    except CorruptRecordError:
        if begins_like_tensor(data):
            raise
        return None
    if not number or (number not in TENSOR_TYPES and shape is None):
        return None
    if (kind := TENSOR_TYPES.get(number)) is None:
        raise CorruptRecordError(
            f"the tensor holds neither numbers nor strings: its type has the number {number}.",
            "Store a ragged or sparse tensor as its dense parts.",
        )
    if lists.keys() - {kind.field}:
        raise _damaged(f"it lists values of another type than {kind.name}")
    return StoredTensor(kind, shape or (), content, lists.get(kind.field, []), field == _CONTENT)


def recognised_tensor(data: bytes | memoryview) -> StoredTensor | None:
    """The tensor, if a value that could be anything is a whole and sound one."""
    try:
        if begins_like_tensor(data) and (tensor := parse_tensor(data)):
            if tensor.content:
                tensor.array()
            elif len(tensor.listed_values()) > math.prod(tensor.shape):
                return None
            return tensor
    except CorruptRecordError:
        pass
    return None


def as_field(number: int, data: bytes) -> bytes:
    """A message whose one field holds `data`."""
    length = [len(data) >> shift & 0x7F | 0x80 for shift in range(0, 35, 7)]
    return bytes([number << 3 | _SIZED, *length, 0]) + data


def _fields(data: memoryview) -> Iterator[tuple[int, int, memoryview]]:
    """Each field's number, wire type and bytes. Values that stand alone join into a packed list."""
    at = 0
    while at < len(data):
        tag, start = _varint(data, at)
        wire = tag & 7
        if wire == _VARINT:
            at = _varint(data, start)[1]
        elif wire == _SIZED:
            size, start = _varint(data, start)
            at = start + size
        elif wire in _FIXED_SIZES:
            at = start + _FIXED_SIZES[wire]
        else:
            raise _damaged("it has a field that tensors lack")
        if at > len(data):
            raise _damaged("it is cut short")
        yield tag >> 3, wire, data[start:at]


def _varint(data: memoryview, start: int) -> tuple[int, int]:
    """The number, and where it ends."""
    number = 0
    for at in range(start, min(start + 10, len(data))):
        number |= (data[at] & 0x7F) << 7 * (at - start)
        if data[at] < 0x80:
            return number, at + 1
    raise _damaged("it is cut short")


def _varints(data: bytes) -> NDArray[np.int64]:
    """The native parser reads them, once they are wrapped as a feature's list of integers."""
    if (parsed := native.values(as_field(3, as_field(1, data)))) is None:
        raise _damaged("its list of values is cut short")
    return np.frombuffer(parsed[1][0], np.int64)


def _shape(data: memoryview) -> tuple[int, ...]:
    shape = []
    for field, wire, axis in _fields(data):
        if (field, wire) == (2, _SIZED):
            sizes = [_varint(v, 0)[0] for f, w, v in _fields(axis) if (f, w) == (1, _VARINT)]
            shape.append(sizes[-1] if sizes else 0)
        elif (field, wire) != (3, _VARINT) or _varint(axis, 0)[0]:
            raise _damaged("its shape is not known")
        if len(shape) > _MOST_AXES:
            raise CorruptRecordError(f"the tensor has more than {_MOST_AXES} axes.")
    if math.prod(filter(None, shape)) >= 1 << 56:  # NumPy refuses these even with an empty axis.
        raise _damaged("its shape has an axis that is unknown or too long")
    return tuple(shape)


def _packed_strings(content: memoryview, count: int) -> NDArray[Any]:
    """All the lengths come first, and then all the strings."""
    lengths, at = [], 0
    for _ in range(count):
        length, at = _varint(content, at)
        lengths.append(length)
    if at + sum(lengths) != len(content):
        raise _damaged("its strings do not have the lengths that it gives")
    return np.array([bytes(content[at : (at := at + length)]) for length in lengths], object)


def _damaged(reason: str) -> CorruptRecordError:
    return CorruptRecordError(f"the serialized tensor is damaged: {reason}.")
