"""One value at a time: the general path behind the native one, and the source of its errors."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline._arguments import nearest
from feedline._errors import CorruptRecordError, FeatureError, counted, printable
from feedline._native import records as native
from feedline.formats.tfrecord._features import (
    DType,
    Feature,
    Fixed,
    Raw,
    SerializedTensor,
    VarLen,
    can_be_fixed,
    convert,
)
from feedline.formats.tfrecord._tensor_proto import StoredTensor, as_field, recognised_tensor
from feedline.formats.tfrecord._tensors import TensorParser, feature_for, tensor_summary

SIBLING = "/.array"  # KEY/.array describes the array under KEY: a feature, else a feature list
NOT_TEXT = "is not UTF-8 text"
NO_KIND, BYTES, FLOAT, INT64 = range(4)
LIST_TYPES: dict[int, DType] = {BYTES: bytes, FLOAT: np.dtype("f4"), INT64: np.dtype("i8")}

_DESCRIPTION = re.compile(rb"([<|][biufc][0-9]{1,2})\[((?:[0-9]{1,18}(?:,[0-9]{1,18}){0,63})?)\]")


class ArrayDescription(NamedTuple):
    """The dtype and shape that our writer stores beside an array."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    def text(self) -> bytes:
        return f"{self.dtype.str}[{','.join(map(str, self.shape))}]".encode()

    def step(self) -> ArrayDescription:
        """The description of one entry along the first axis."""
        return ArrayDescription(self.dtype, self.shape[1:])


class ColumnSpec(NamedTuple):
    """Which key one column of a dataset is read from, and as what."""

    key: str
    feature: Feature
    inferred: bool = False
    sequence: bool = False
    may_share_key: bool = True  # of a feature list, with a feature


class EncodedFeature(NamedTuple):
    """What a record has under one key, still encoded."""

    feature: bytes | None
    sibling: bytes | None = None
    entries: tuple[dict[bytes, bytes], dict[bytes, bytes]] = ({}, {})  # the whole record
    step_description: bytes = b""  # in place of a sibling, for a step of a feature list


def encode_key(key: str) -> bytes:
    return key.encode(errors="surrogateescape")


def decode_key(key: bytes) -> str:
    return key.decode(errors="surrogateescape")


@functools.lru_cache(maxsize=4096)
def parse_description(text: bytes) -> ArrayDescription | None:
    match = _DESCRIPTION.fullmatch(text)
    if not match:
        return None
    shape = tuple(int(size) for size in match[2].split(b",") if size)
    if math.prod(filter(None, shape)) >= 1 << 56:  # NumPy refuses these even with an empty axis
        return None
    try:
        return ArrayDescription(np.dtype(match[1].decode()), shape)
    except TypeError:
        return None


def steps_are_listed(step: ArrayDescription) -> bool:
    """Whether the writer puts such steps of an array into lists of numbers, not byte strings."""
    label = not step.shape and step.dtype.kind in "biu" and step.dtype != np.uint64
    return label or step.dtype.str in ("<f4", "<i8")


def false_description_error(key: str, held: str, texts: list[bytes]) -> CorruptRecordError:
    text = printable(b", ".join(texts)[:80].decode(errors="replace"))
    return CorruptRecordError(
        f"{quoted(key)} holds {held}, which is not the array that "
        f"{quoted(key + SIBLING)} describes ({text}).",
        "A tool that changed the values should have changed or dropped their description.",
    )


def malformed_error() -> CorruptRecordError:
    return CorruptRecordError(
        "the record's checksums are right, but it is not an Example or SequenceExample.",
        "Use read_records for payloads of other kinds.",
    )


def look_up(payload: bytes, key: str) -> EncodedFeature:
    entries = native.entries(payload)
    if entries is None:
        raise malformed_error()
    name = encode_key(key)
    return EncodedFeature(entries[0].get(name), entries[0].get(name + SIBLING.encode()), entries)


def list_steps(feature_list: bytes) -> list[bytes]:
    """A feature list has the wire format of a list of strings, so it is wrapped as one."""
    return byte_list(as_field(1, feature_list))


def byte_list(feature: bytes) -> list[bytes]:
    values = native.values(feature)
    return values[1] if values and values[0] == BYTES else []


def stored_name(payload: bytes) -> str | None:
    """The file name that an image's record gives it."""
    entries = native.entries(payload)
    values = entries and native.values(entries[0].get(b"image/filename", b""))
    if values and values[0] == BYTES and values[1]:
        return values[1][0][:200].decode(errors="replace") or None
    return None


def interpret(wanted: ColumnSpec, stored: EncodedFeature) -> NDArray[Any]:
    """The value that `wanted` asks for, with strings as objects. Raises if there is none."""
    feature = wanted.feature
    values, described = _decode(wanted, stored)
    dtype = feature.dtype
    if values is None:
        if isinstance(feature, VarLen):
            return np.empty(0, object if isinstance(dtype, type) else dtype or np.float32)
        if isinstance(feature, Fixed) and feature.default is not None:
            return np.broadcast_to(feature.default, feature.shape).copy()
        raise missing_error(wanted, stored)

    def mismatch(better: Feature | None = None) -> FeatureError:
        cause = f"{quoted(wanted.key)} holds {_summary(values, described)}, but {_origin(wanted)}."
        return FeatureError(cause, _remedy(wanted, better or _suitable(wanted, values, described)))

    if isinstance(feature, SerializedTensor):
        if not values.dtype.hasobject or values.size != 1:
            raise mismatch()
        return TensorParser(feature, quoted(wanted.key)).values(values[0]).copy()
    shaped = isinstance(feature, VarLen) and feature.shaped
    if wanted.inferred and isinstance(feature, VarLen) and not values.size and not described:
        return interpret(wanted, EncodedFeature(None))
    exact = isinstance(feature, Fixed) and (values.dtype, values.shape) == (dtype, feature.shape)
    if wanted.inferred and described and not (shaped or exact):
        raise mismatch()
    if dtype is None:
        return values
    if isinstance(feature, Raw):
        result = _from_bytes(feature, values, described)
    elif isinstance(dtype, type):
        result = _strings(wanted, values) if values.dtype.hasobject else None
    elif values.dtype.hasobject or (wanted.inferred and values.dtype != dtype and described):
        result = None
    elif described or list_kind(dtype) == list_kind(values.dtype) or _is_half(dtype, values):
        result = convert(values, dtype)
        if result is None:
            cause = f"{quoted(wanted.key)} holds a value that does not fit {dtype}."
            raise FeatureError(cause, _remedy(wanted, _suitable(wanted, values, described)))
    else:
        result = None
    if result is None:
        raise mismatch()
    if isinstance(feature, VarLen):
        return result if shaped else result.reshape(-1)
    # As in TensorFlow a flat list takes any shape, and any array can be read flat.
    try:
        fitted = result.reshape(feature.shape)
    except ValueError:
        raise mismatch() from None
    if described and len(feature.shape) > 1 and fitted.shape != values.shape:
        raise mismatch()
    return fitted


def list_kind(dtype: np.dtype[Any]) -> int:
    """The list from which native code can fill an array of this type."""
    if dtype.kind in "biu":
        return INT64
    return FLOAT if dtype.kind == "f" and dtype.itemsize in (4, 8) else NO_KIND


def missing_error(wanted: ColumnSpec, stored: EncodedFeature) -> FeatureError:
    features, lists = ([decode_key(key) for key in part] for part in stored.entries)
    own, other = (lists, features) if wanted.sequence else (features, lists)
    name, feature = quoted(wanted.key), wanted.feature
    dtype = bytes if isinstance(feature, SerializedTensor) else feature.dtype
    optional = _remedy(wanted, VarLen(dtype, shaped=_has_axes(wanted)))
    if wanted.key in own or (wanted.sequence and stored.feature is not None):
        return FeatureError(f"{name} has no value, but {_origin(wanted)}.", optional)
    present = [key for key in sorted(features + lists) if not key.endswith(SIBLING)]
    cause = f"the record has no key {name}. Its keys are: {_listed(present) or 'none'}."
    if wanted.inferred:
        return FeatureError(f"{cause} But {_origin(wanted)}.", optional)
    if wanted.key in other:
        right = "features" if wanted.sequence else "sequence_features"
        what = "a plain feature" if wanted.sequence else "a feature list"
        return FeatureError(f"{name} is {what} in this record.", f"Name it in {right}.")
    close = nearest(wanted.key, own[:1000], 0.8)
    remedy = f"Did you mean {quoted(close)}?" if close else "Ask for one of those keys."
    if isinstance(feature, Fixed):
        remedy += " If only some records lack it, give it a default."
    return FeatureError(cause, remedy)


def unknown_key_error(payload: bytes, columns: Iterable[ColumnSpec]) -> FeatureError:
    """The error for a record with a key that inference never saw."""
    known = {(wanted.sequence, wanted.key) for wanted in columns}
    entries = look_up(payload, "").entries
    present = {(bool(part), decode_key(key)) for part in (0, 1) for key in entries[part]}
    siblings = {(False, key + SIBLING) for _, key in known | present}
    sequence, key = min(present - known, key=lambda entry: (entry in siblings, entry))
    stored = look_up(payload, key)
    arrays = sequence and stored.sibling is not None
    if sequence:
        stored = EncodedFeature(native.first_step(entries[1][encode_key(key)]))
    wanted = ColumnSpec(key, VarLen(None, shaped=True), True, sequence)
    values, described = _decode(wanted, stored)
    better = VarLen(np.float32) if values is None else _suitable(wanted, values, described)
    better = wanted.feature if arrays else better
    return FeatureError(
        f"the record has a key {quoted(key)} that the records sampled for inference lack.",
        f"{_remedy(wanted, better)} To do without it, select the other keys.",
    )


def quoted(key: str) -> str:
    return '"' + printable(key.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def _decode(wanted: ColumnSpec, stored: EncodedFeature) -> tuple[NDArray[Any] | None, bool]:
    """The values, or None for no list; and whether a description gave them dtype and shape."""
    parsed, sibling = native.values(stored.feature or b""), native.values(stored.sibling or b"")
    if parsed is None or sibling is None:
        raise malformed_error()
    kind, parts = parsed
    values: NDArray[Any] = np.array(parts, object)
    if kind in (FLOAT, INT64):
        values = np.frombuffer(parts[0], LIST_TYPES[kind]).copy()
    as_stored = isinstance(wanted.feature.dtype, type) and not wanted.inferred
    bare = stored.sibling is None and not stored.step_description
    if bare or stored.feature is None or as_stored:
        return None if kind == NO_KIND else values, False
    texts = sibling[1] if sibling[0] == BYTES else [stored.step_description]
    description = parse_description(texts[0]) if len(texts) == 1 else None
    if description:
        dtype, shape = description
        size = math.prod(shape)
        if kind == BYTES and len(parts) == 1 and len(parts[0]) == size * dtype.itemsize:
            return np.frombuffer(parts[0], dtype).reshape(shape).copy(), True
        if values.size == size and (values.dtype == dtype or size == 0):
            return values.astype(dtype, copy=False).reshape(shape), True
        listed = kind == INT64 == list_kind(dtype) and values.size == size
        if listed and (integers := convert(values, dtype)) is not None:
            return integers.reshape(shape), True
    raise false_description_error(wanted.key, _summary(values, False), texts)


def _from_bytes(feature: Raw, values: NDArray[Any], described: bool) -> NDArray[Any] | None:
    if described:
        return values if values.dtype == feature.dtype else None
    if values.dtype.hasobject and values.size == 1 and len(values[0]) % feature.dtype.itemsize == 0:
        return np.frombuffer(values[0], feature.dtype).copy()
    return None


def _strings(wanted: ColumnSpec, values: NDArray[Any]) -> NDArray[Any]:
    if wanted.feature.dtype is bytes:
        return values
    try:
        return np.array([value.decode() for value in values], object)
    except UnicodeDecodeError as error:
        cause = f"{quoted(wanted.key)} {NOT_TEXT} ({error.reason} at byte {error.start})."
        raise FeatureError(cause, _remedy(wanted, _suitable(wanted, values, False))) from None


def _is_half(dtype: np.dtype[Any], values: NDArray[Any]) -> bool:
    return dtype == np.float16 and values.dtype == np.float32


def _has_axes(wanted: ColumnSpec) -> bool:
    feature = wanted.feature
    numbers = not isinstance(feature.dtype, type)
    return numbers and isinstance(feature, Fixed | Raw) and len(feature.shape) > 1


def _suitable(wanted: ColumnSpec, values: NDArray[Any], described: bool) -> Feature:
    """A feature that reads this value, and if it can, those that `wanted` reads."""
    feature = wanted.feature
    dtype = bytes if values.dtype.hasobject else values.dtype
    same = type(dtype) is type(feature.dtype) and dtype == feature.dtype
    if wanted.inferred and (described or not same):
        if not same and feature.dtype is not None:
            return VarLen(None, shaped=True)
        return VarLen(dtype, shaped=described)
    if not wanted.inferred and (tensor := _as_tensor(values)):
        return feature_for(tensor)
    if isinstance(feature, Raw) and dtype is bytes and values.size == 1:
        whole = len(values[0]) % feature.dtype.itemsize == 0
        return Raw((-1,), feature.dtype if whole else np.uint8)
    fixable = values.size and can_be_fixed(values.shape, dtype)
    if same or isinstance(feature, VarLen) or not fixable:
        return VarLen(dtype, shaped=described)
    return Fixed(values.shape if described or values.size > 1 else (), dtype)


def _as_tensor(values: NDArray[Any]) -> StoredTensor | None:
    return recognised_tensor(values[0]) if values.dtype.hasobject and values.size == 1 else None


def _summary(values: NDArray[Any], described: bool) -> str:
    if tensor := _as_tensor(values):
        return tensor_summary(tensor)
    if described:
        return f"an array of {values.dtype} with shape {values.shape}"
    if values.dtype.hasobject and values.size == 1:
        return f"one string of {len(values[0]):,} bytes"
    noun = "byte string" if values.dtype.hasobject else f"{values.dtype} value"
    return counted(values.size, noun)


def _origin(wanted: ColumnSpec) -> str:
    how = "inferred from a sample of the records" if wanted.inferred else "asked for"
    return f"{wanted.feature!r:.200} was {how}"


def _remedy(wanted: ColumnSpec, better: Feature) -> str:
    argument = "sequence_features" if wanted.sequence else "features"
    return f"To read it, put {quoted(wanted.key)}: fl.{better!r} in {argument}."


def _listed(keys: list[str], most: int = 60) -> str:
    more = f" and {len(keys) - most:,} more" if len(keys) > most else ""
    return ", ".join(quoted(key[:200]) for key in keys[:most]) + more
