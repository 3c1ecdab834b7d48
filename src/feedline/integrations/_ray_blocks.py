"""Between our columns and the Arrow tables that Ray Data keeps."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._buffers import allocate
from feedline.dataset._ragged import Ragged, Spans
from feedline.integrations._ray_tasks import import_ray

# The dtypes that a plain list is written back with.
_LIST_DTYPES = (np.dtype(np.int64), np.dtype(np.float32))


def to_table(batch: Any) -> Any:
    """A batch as a block. A bare array is the column `item`, as in Ray's own `from_items`."""
    if isinstance(batch, tuple):
        batch = {f"item_{number}": column for number, column in enumerate(batch)}
    elif not isinstance(batch, Mapping):
        batch = {"item": batch}
    return import_ray("pyarrow").table({str(key): _column(key, v) for key, v in batch.items()})


def _column(key: object, column: Any) -> Any:
    arrow, kinds = import_ray("pyarrow"), import_ray("ray.data.extensions")
    if isinstance(column, Spans) and (array := _from_spans(column)) is not None:
        return array
    if isinstance(column, np.ndarray) and _is_plain(column):
        if column.ndim == 1:
            return arrow.array(column)
        if column.size:
            return kinds.ArrowTensorArray.from_numpy(np.ascontiguousarray(column))
    if not isinstance(column, Ragged | np.ndarray | list):
        raise TypeError(f"{key!r} must be an array or a Ragged, not a {type(column).__name__}")
    values = [value.tolist() if _holds_objects(value) else value for value in column]
    if all(isinstance(value, np.ndarray) and _is_plain(value) for value in values):
        if all(value.ndim == 1 and value.dtype in _LIST_DTYPES for value in values):
            return arrow.array(values, arrow.large_list(arrow.from_numpy_dtype(values[0].dtype)))
        return kinds.ArrowVariableShapedTensorArray.from_numpy(values)
    for kind, arrow_type in (bytes, arrow.large_binary()), (str, arrow.large_string()):
        if all(isinstance(value, kind) for value in values):
            return arrow.array(values, arrow_type)
    if all(_is_strings(value) for value in values):
        return arrow.array(values)
    # Arrow has no complex numbers, for one.
    return kinds.ArrowPythonObjectArray.from_objects(values)


def _is_plain(array: NDArray[Any]) -> bool:
    return array.dtype.kind in "biuf" and array.dtype.isnative


def _holds_objects(value: Any) -> bool:
    return isinstance(value, Ragged) or (isinstance(value, np.ndarray) and value.dtype.hasobject)


def _is_strings(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, bytes | str) for each in value)


def _from_spans(column: Spans) -> Any:
    """Strings and flat lists, with no Python for each value. None for anything else."""
    arrow, buffer = import_ray("pyarrow"), column.buffer
    if buffer.ndim != 1 or (column.kind is None and buffer.dtype not in _LIST_DTYPES):
        return None
    starts, ends, count = column.starts, column.ends, len(column)
    offsets = np.concatenate([[0], np.cumsum(ends - starts)])
    if np.array_equal(starts[1:], ends[:-1]):
        values = buffer[starts[0] : ends[-1]]
    else:  # they lie among the other features of their records, and Arrow allows no gaps
        values = allocate((offsets[-1],), buffer.dtype)
        np.concatenate(list(Spans(buffer, starts, ends)), out=values)
    if column.kind is None:
        return arrow.LargeListArray.from_arrays(offsets, values)
    kind = arrow.large_string() if column.kind is str else arrow.large_binary()
    return arrow.Array.from_buffers(kind, count, [None, *map(arrow.py_buffer, (offsets, values))])


def to_examples(block: Any) -> Iterator[dict[str, Any]]:
    """The rows of a block. Tensors are arrays, the rest is plain Python, and nulls are left out."""
    table = import_ray("ray.data.block").BlockAccessor.for_block(block).to_arrow()
    for batch in table.to_batches(max_chunksize=1024):
        keys = batch.schema.names
        for row in zip(*map(_values, batch.columns), strict=True):
            yield {key: value for key, value in zip(keys, row, strict=True) if value is not None}


def _values(array: Any) -> Any:
    if hasattr(array, "to_numpy_ndarray"):  # Arrow's own tensors, which would come as flat lists
        return array.to_numpy_ndarray()
    return array.to_pylist()
