"""From Python values to framed records: which list each value goes into."""

from __future__ import annotations

import functools
import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from feedline._errors import FeatureError
from feedline._native import encode
from feedline.dataset._ragged import Ragged
from feedline.formats.tfrecord._stored import (
    SIBLING,
    ArrayDescription,
    encode_key,
    parse_description,
)

LONGEST_RECORD = 2**31 - 1  # protobuf's limit
_DESCRIPTION = SIBLING.encode()

# A kind of native/encode/example.h, and its buffers.
_Feature = tuple[int, Sequence[Any]]
_EMPTY, _BYTES, _FLOAT, _INT64, _MESSAGE = range(5)
_ARRAY_KINDS = {"<f4": _FLOAT, "<i8": _INT64}
_LIST_KINDS = {"bytes_list": _BYTES, "float_list": _FLOAT, "int64_list": _INT64}
_BINARY = (bytes, bytearray, memoryview)
_STRINGS = (str, *_BINARY)
_INTEGERS = (int, np.integer, np.bool_)
_NUMBERS = (float, np.floating, *_INTEGERS)
_STORABLE = "Store numbers, bytes, strings, lists of these, or numeric arrays."


def sequence_keys(sequence_features: Iterable[str] | None) -> frozenset[str]:
    """The checked `sequence_features` argument of a writer."""
    keys = frozenset(() if sequence_features is None else sequence_features)
    if isinstance(sequence_features, str) or not all(isinstance(key, str) for key in keys):
        raise TypeError(f"sequence_features must be a list of keys, not {sequence_features!r}")
    return keys


def encode_record(example: Any, sequences: frozenset[str] = frozenset()) -> bytes:
    """One framed record from a dict of values, a payload, or a protobuf message."""
    if isinstance(example, dict | Mapping):
        record = encode.example_record(*_features(example, sequences), LONGEST_RECORD)
    elif isinstance(example, _BINARY):
        record = encode.payload_record(_string(example), LONGEST_RECORD)
    elif hasattr(example, "SerializeToString"):
        record = encode.payload_record(_serialise(example), LONGEST_RECORD)
    else:
        raise TypeError(
            "an example must be a dict, bytes, or a message with SerializeToString(), "
            f"not {type(example).__name__}"
        )
    if record is None:
        raise FeatureError(
            "the example is past the limit of 2 GiB a record.", "Split it into smaller examples."
        )
    return record


def encode_payload(example: Any) -> bytes:
    """A serialised example, without a record's length and checksums."""
    return encode_record(example)[12:-4]


def as_int64_list(key: str, array: NDArray[Any]) -> dict[str, Any]:
    """The entries of an example that store integers as a list, if they fit, and their type."""
    if int(array.max()) >= 2**63:
        return {key: array}
    return {key: array.ravel().tolist(), key + SIBLING: _describe(array.dtype, array.shape)[1]}


def is_byte_string(value: Any) -> bool:
    """Whether a value is of numbers that go into a bytes list."""
    numeric = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufc"
    return numeric and value.dtype.char not in "gG" and _feature(value)[0][0] == _BYTES


def _serialise(message: Any) -> Any:
    # Protobuf orders a map differently in each process, unless it is told not to.
    if hasattr(message, "DESCRIPTOR"):
        return message.SerializeToString(deterministic=True)
    return message.SerializeToString()


def _features(
    example: Mapping[Any, Any], sequences: frozenset[str]
) -> tuple[dict[bytes, _Feature], dict[bytes, list[_Feature]]]:
    features: dict[bytes, _Feature] = {}
    lists: dict[bytes, list[_Feature]] = {}
    for key, value in example.items():
        try:
            if not isinstance(key, str):
                raise ValueError("keys must be strings")
            name = encode_key(key)
            if key in sequences:
                lists[name], descriptions = _steps(value)
            else:
                features[name], description = _feature(value)
                descriptions = (description,) if description else ()
            if descriptions:
                if key + SIBLING in example:
                    raise ValueError(f"the key {key + SIBLING!r} is needed for its shape")
                features[name + _DESCRIPTION] = _BYTES, descriptions
        except (ValueError, TypeError, OverflowError) as error:
            raise FeatureError(f"{key!r} cannot be stored: {error}.", _STORABLE) from None
    return features, lists


def _steps(value: Any) -> tuple[list[_Feature], tuple[bytes, ...]]:
    """The steps; and the description of the array that they stack to, or else one for each."""
    if isinstance(value, (*_STRINGS, Mapping)) or not isinstance(value, Iterable):
        raise ValueError("a sequence feature needs a list or an array, with one entry a step")
    if isinstance(value, np.ndarray) and value.ndim and value.dtype.kind in "biufc":
        if not len(value):
            return [], (_array(value)[1] or b"",)
        if value.ndim == 1 and value.dtype.kind == "u" and value.itemsize == 8:
            # As scalars, these would go into two kinds of list, depending on their values.
            value = [value[step, ...] for step in range(len(value))]
    encoded = [_feature(step) for step in value]
    steps, texts = [step for step, _ in encoded], tuple(text or b"" for _, text in encoded)
    if not any(texts):
        return steps, ()
    found = list(map(parse_description, set(texts)))
    if len(found) == 1 and found[0]:
        if len(found[0].shape) == 64:
            raise ValueError("its steps would stack to more than 64 axes")
        return steps, (ArrayDescription(found[0].dtype, (len(steps), *found[0].shape)).text(),)
    # Flat lists of one of their own two types read back as they are, and far faster.
    forms = {each and (each.dtype.str, len(each.shape)) for each in found}
    return steps, () if forms in ({("<f4", 1)}, {("<i8", 1)}) else texts


def _feature(value: Any) -> tuple[_Feature, bytes | None]:
    """The feature, and for an array its description."""
    kind = type(value)
    if kind is np.ndarray:
        return _array(value)
    if kind is bytes:
        return (_BYTES, (value,)), None
    if isinstance(value, _STRINGS):
        return (_BYTES, (_string(value),)), None
    # These two are what an int64 or a float list reads back as, so they need no description.
    if kind is np.int64 or (kind is int and -(2**63) <= value < 2**63):
        return (_INT64, (struct.pack("<q", value),)), None
    if isinstance(value, int):
        return _list(_INT64, (value,)), None
    if kind is np.float32:
        return (_FLOAT, (value.tobytes(),)), None
    # A label of any width is an int64 list to TensorFlow, and its description restores the type.
    if isinstance(value, np.generic) and value.dtype.kind in "biu" and int(value) < 2**63:
        return _list(_INT64, (value,)), _describe(value.dtype.newbyteorder("<"), ())[1]
    if isinstance(value, np.generic):
        return _array(np.asarray(value))
    if isinstance(value, float):
        return _list(_FLOAT, (value,)), None
    if isinstance(value, list | tuple | range | Ragged):
        return _values(list(value))
    if isinstance(value, Mapping):
        return _spelt_out(value), None
    if hasattr(value, "SerializeToString") and hasattr(value, "int64_list"):
        return (_MESSAGE, (value.SerializeToString(),)), None
    if isinstance(value, np.ma.MaskedArray):
        raise ValueError("a masked array would lose its mask; call .filled()")
    if isinstance(value, complex) or hasattr(value, "__array__"):
        return _array(np.asarray(value))
    raise ValueError("it is None" if value is None else f"it is a {kind.__name__}")


def _values(values: list[Any]) -> tuple[_Feature, bytes | None]:
    types = set(map(type, values))
    if not types:
        return (_EMPTY, ()), None
    for kind, accepted in (_INT64, _INTEGERS), (_FLOAT, _NUMBERS), (_BYTES, _STRINGS):
        if all(issubclass(each, accepted) for each in types):
            return _list(kind, values), None
    try:
        array = np.asarray(values)
    except (ValueError, TypeError):
        raise ValueError("its entries differ in shape; name it in sequence_features") from None
    if array.dtype.kind not in "biufc":
        raise ValueError("a list must hold only 64-bit numbers, or be a flat list of strings")
    if types <= {list, tuple} and array.dtype.kind in "biuf":
        leaves = np.asarray(values, object).ravel().tolist()
        # Nested lists follow the rule of flat ones, and keep their shape.
        feature = _values(leaves)[0] if leaves else (_FLOAT, (b"",))
        return feature, _describe("<i8" if feature[0] == _INT64 else "<f4", array.shape)[1]
    return _array(array)


def _list(kind: int, values: Sequence[Any]) -> _Feature:
    if kind == _BYTES:
        return kind, [_string(value) for value in values]
    if kind == _FLOAT:
        try:
            return kind, (struct.pack(f"<{len(values)}f", *values),)
        except (OverflowError, struct.error):
            raise ValueError(
                "a value does not fit a 32-bit float; a float64 array keeps every bit"
            ) from None
    whole = [int(value) if isinstance(value, np.bool_) else value for value in values]
    try:
        return kind, (struct.pack(f"<{len(whole)}q", *whole),)
    except struct.error:
        raise ValueError("a value does not fit a signed 64-bit integer") from None


def _string(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode()
    if not isinstance(value, _BINARY):
        raise ValueError(f"a list of bytes cannot hold a {type(value).__name__}")
    return value.tobytes() if isinstance(value, memoryview) else value


def _spelt_out(feature: Mapping[Any, Any]) -> _Feature:
    """A `tf.train.Feature` in the form of a dict: `{"int64_list": {"value": [1]}}`."""
    if len(feature) == 1:
        ((name, content),) = feature.items()
        if name in _LIST_KINDS and isinstance(content, Mapping) and set(content) <= {"value"}:
            return _list(_LIST_KINDS[name], list(content.get("value", ())))
    raise ValueError("it is a dict; give each of its entries a key of its own")


def _array(array: NDArray[Any]) -> tuple[_Feature, bytes | None]:
    dtype = array.dtype
    if dtype.kind in "SUT" or (
        dtype.kind == "O" and all(isinstance(v, _STRINGS) for v in array.flat)
    ):
        return _list(_BYTES, array.reshape(-1).tolist()), None
    if dtype.hasobject:
        raise ValueError("it is an array of objects; convert it with .astype() or .tolist()")
    # A long double has another layout on each processor.
    if dtype.kind not in "biufc" or dtype.char in "gG":
        raise ValueError(f"its dtype is {dtype}")
    if dtype.byteorder == ">" or not array.flags.c_contiguous:
        array = array.astype(dtype.newbyteorder("<"), order="C")
    kind, description = _describe(array.dtype, array.shape)
    return (kind, (array,)), description


@functools.lru_cache(maxsize=1024)
def _describe(dtype: DTypeLike, shape: tuple[int, ...]) -> tuple[int, bytes]:
    """The list that such an array goes into, and its description."""
    description = ArrayDescription(np.dtype(dtype), shape)
    return _ARRAY_KINDS.get(description.dtype.str, _BYTES), description.text()
