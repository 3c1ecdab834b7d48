"""Elements in the forms that users give: dicts, tuples and bare values, perhaps nested."""

from __future__ import annotations

import copy
import os
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._arguments import hint, nearest
from feedline._buffers import COUNTED_BYTES, allocate, copy_of, hold
from feedline._errors import FeatureError
from feedline.dataset._ragged import Ragged

_SMALL_ARRAY_BYTES = 8 << 10
_JOINED_BYTES = 96 << 10  # This stays in the processor's cache, and malloc reuses its memory.
# Pillow decodes an opened file on first use, which is not safe on two threads at once.
_loading: dict[int, threading.Lock] = {}
_LOADING_LOCKS = 251
os.register_at_fork(after_in_child=_loading.clear)


class MissingKeyError(FeatureError, ValueError):
    """A key is missing. It is a `ValueError` too, since the mistake may be in an argument."""


class MismatchError(FeatureError):
    """An example that does not stack with the first of its batch."""

    row = 0


def check_keys(wanted: Iterable[Any], present: Collection[Any], user: str) -> None:
    for key in wanted:
        if key not in present:
            raise missing_key(key, present, user)


def missing_key(key: Any, present: Collection[Any], user: str) -> MissingKeyError:
    listed = ", ".join(map(repr, present)) or "none"
    end = hint(key, present) or "."
    if (encoded := f"{key}/encoded") in present:
        end = f". Decode {encoded!r} first, with fl.image.Decode."
    remedy = f"The keys present: {listed}{end}"
    return MissingKeyError(f"{user} needs the key {key!r}.", remedy)


def as_dict(element: Any) -> dict[Any, Any]:
    """An element's values by key; a tuple's keys are positions, and a bare value's is 0."""
    if isinstance(element, Mapping):
        return dict(element)
    return dict(enumerate(element if isinstance(element, tuple) else (element,)))


def like(element: Any, values: dict[Any, Any]) -> Any:
    """`values` in the form of `element`, if they still have its positions; else as a dict."""
    if isinstance(element, Mapping) or values.keys() != as_dict(element).keys():
        return values
    if not isinstance(element, tuple):
        return values[0]
    ordered = [values[position] for position in range(len(element))]
    return getattr(element, "_make", tuple)(ordered)


def map_values(function: Callable[[Any], Any], element: Any) -> Any:
    """Apply `function` to each value, keeping the nesting of dicts and tuples."""
    if not isinstance(element, Mapping | tuple):
        return function(element)
    return like(element, {k: map_values(function, v) for k, v in as_dict(element).items()})


def copied(value: Any) -> Any:
    """A copy that shares no array or container with `value`."""
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject:
            return copy.deepcopy(value)
        return value.copy() if value.nbytes < COUNTED_BYTES else copy_of(value)
    if type(value) is dict:
        return {key: copied(item) for key, item in value.items()}
    if type(value) in (int, float, str):
        return value
    if isinstance(value, bytes):
        if len(value) >= COUNTED_BYTES:
            hold(len(value))  # It needs no copy, but it may have been made for this example.
        return value
    if isinstance(value, Ragged):
        return Ragged(map(copied, value))
    if isinstance(value, list):
        return list(map(copied, value))
    if isinstance(value, Mapping | tuple):
        return map_values(copied, value)
    if hasattr(value, "clone") and hasattr(value, "__array__"):  # a PyTorch tensor
        return value.clone()
    if is_array_like(value) or isinstance(value, bytearray | set):
        return value.copy() if hasattr(value, "copy") else value
    return value


def is_array_like(value: Any) -> bool:
    """Whether the value is another library's array, such as a tensor or a Pillow image."""
    # Look at the type, since a Pillow image makes its pixels anew for each access.
    known = hasattr(type(value), "__array__") or hasattr(type(value), "__array_interface__")
    return known and not isinstance(value, np.ndarray | np.generic | Ragged)


def as_array(value: Any) -> NDArray[Any]:
    """Return a user's array, tensor or list as an array. Only a tensor is copied."""
    return np.asarray(to_numpy(value) if is_array_like(value) else value)


def to_numpy(value: Any) -> Any:
    """Return a copy of a user's value, with NumPy arrays for its tensors and Pillow images."""
    if isinstance(value, Mapping | tuple):
        return map_values(to_numpy, value)
    if isinstance(value, list):
        return list(map(to_numpy, value))
    if not is_array_like(value):
        return copied(value)
    if hasattr(value, "detach"):  # This is a PyTorch tensor. NumPy lacks its narrowest floats.
        value = (
            value.float()
            if str(value.dtype).startswith(("torch.bfloat", "torch.float8"))
            else value
        )
        return copy_of(value.numpy(force=True))
    if hasattr(value, "getbands"):  # This is a Pillow image.
        with _loading.setdefault(id(value) % _LOADING_LOCKS, threading.Lock()):
            value.load()
        if value.mode == "CMYK":  # It would be taken for RGBA.
            value = value.convert("RGB")
    return copy_of(np.asarray(value))


def count_rows(batch: Any) -> int:
    """The length of the first axis, which all of a batch's values must share."""
    lengths: list[int | None] = []
    map_values(lambda value: lengths.append(_length(value)), batch)
    if len(set(lengths)) != 1 or lengths[0] is None:
        raise FeatureError(
            f"the element is not a batch: its values have the lengths {lengths}.",
            "Every value of a batch must have the same first axis.",
        )
    return lengths[0]


def take_rows(batch: Any, rows: Any) -> Any:
    """Index every value of a batch along its first axis."""
    return map_values(lambda v: (Ragged(v) if isinstance(v, list) else v)[rows], batch)


def collate(examples: Sequence[Any], ragged: Collection[Any], key: Any = None) -> Any:
    """Stack examples into a batch of the same form."""
    first = examples[0]
    nested = isinstance(first, Mapping | tuple)
    if key in ragged or (key is None and not nested and 0 in ragged):
        return Ragged(examples)
    if not nested:
        return _stack(examples, 0 if key is None else key, ragged)
    tables = [example if type(example) is dict else as_dict(example) for example in examples]
    for row, table in enumerate(tables):
        if table.keys() != tables[0].keys():
            raise mismatch(
                row,
                f"has the keys {list(table)}, but the first of its batch has {list(tables[0])}.",
                "Give every example the same keys.",
            )
    return like(first, {k: collate([table[k] for table in tables], ragged, k) for k in tables[0]})


def _stack(values: Sequence[Any], key: Any, ragged: Collection[Any]) -> Any:
    if (stacked := stack_alike(values)) is not None:
        return stacked
    if any(map(_is_opaque, values)):
        return Ragged(values)
    arrays = []
    for row, value in enumerate(values):
        try:
            arrays.append(np.asarray(value))
        except ValueError:
            raise _uneven(row, key, "holds lists of different lengths", ragged) from None
        if isinstance(value, list) and arrays[row].dtype.kind in "SU":
            return Ragged(values)  # numbers beside strings, which NumPy has made strings too
        if arrays[row].shape != arrays[0].shape:
            shapes = f"{arrays[row].shape}, but the first of its batch has {arrays[0].shape}"
            raise _uneven(row, key, f"has the shape {shapes}", ragged)
    dtype = np.result_type(*{array.dtype for array in arrays})
    if dtype.kind == "f" and all(array.dtype.kind in "biu" for array in arrays):
        # Integers on both sides of 2^63, such as hashes, which NumPy would round to floats.
        dtype = np.dtype(object if any((array < 0).any() for array in arrays) else np.uint64)
        arrays = [array.astype(dtype) for array in arrays]
    if dtype.hasobject:
        return Ragged(values)
    if not arrays[0].ndim:
        return np.array(arrays, dtype)
    return np.stack(arrays, out=allocate((len(arrays), *arrays[0].shape), dtype))


def _uneven(row: int, key: Any, fault: str, ragged: Collection[Any]) -> MismatchError:
    remedy = f"Bring the values to one shape, or pass ragged=[{key!r}] to batch()."
    # After a user's function, `batch` could not check the names that it was given.
    if (given := nearest(key, ragged)) is not None:
        remedy += f" It was given {given!r}. Did you mean {key!r}?"
    return mismatch(row, f"{key!r} {fault}.", remedy)


def stack_alike(values: Sequence[Any]) -> Any:
    """Stack NumPy numbers or arrays of one shape and dtype quickly. Return None for all else."""
    first = values[0]
    if not isinstance(first, np.ndarray | np.generic) or first.dtype.kind not in "biufc":
        return None
    if len(set(map(type, values))) > 1:
        return None
    if isinstance(first, np.generic):
        return np.array(values, first.dtype)
    if type(first) is not np.ndarray or not first.ndim:
        return None
    if len({(value.shape, value.dtype) for value in values}) > 1:
        return None
    out = allocate((len(values), *first.shape), first.dtype.newbyteorder("="))
    if not 0 < first.nbytes <= _SMALL_ARRAY_BYTES or not first.dtype.isnative:
        np.concatenate(values, out=out.reshape(len(values) * len(first), *first.shape[1:]))
        return out
    # NumPy releases the GIL for each array, which takes longer than copying a small one twice.
    target, count = out.reshape(-1).view(np.uint8).data, _JOINED_BYTES // first.nbytes
    for row in range(0, len(values), count):
        arrays: list[Any] = list(map(np.ascontiguousarray, values[row : row + count]))
        target[row * first.nbytes : (row + count) * first.nbytes] = b"".join(arrays)
    return out


def _is_opaque(value: Any) -> bool:
    """Whether NumPy would mangle the value: it drops the trailing zeros of strings."""
    if isinstance(value, list):
        return bool(value) and _is_opaque(value[0])
    return isinstance(value, bytes | bytearray | str | Ragged)


def _length(value: Any) -> int | None:
    has_rows = isinstance(value, Ragged | list) or getattr(value, "ndim", 0) > 0
    return len(value) if has_rows else None


def mismatch(row: int, cause: str, remedy: str) -> MismatchError:
    error = MismatchError(cause, remedy)
    error.row = row
    return error
