"""Arrays from the bytes of `.npy` files. Nothing is unpickled."""

from __future__ import annotations

import functools
import io
import math
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from feedline._errors import CorruptRecordError, IncompleteExampleError

LONGEST_HEADER = 10_012  # as in NumPy, with the bytes before its text


def read_header(data: NDArray[np.uint8]) -> tuple[tuple[int, ...], bool, np.dtype[Any], int]:
    """The shape, whether the order is Fortran's, the type, and where the values begin."""
    start = data[:12].tobytes()
    width = 2 if start[6:7] == b"\1" else 4
    end = 8 + width + int.from_bytes(start[8 : 8 + width], "little")
    return *_header(data[: min(end, LONGEST_HEADER)].tobytes()), end


def load_array(data: NDArray[np.uint8]) -> NDArray[Any]:
    """The array in this machine's byte order. It is a view of `data` if that is possible."""
    shape, fortran, dtype, end = read_header(data)
    if dtype.hasobject:
        raise IncompleteExampleError("the array holds pickled objects, which are never loaded.")
    size = math.prod(shape) * dtype.itemsize
    if min(shape, default=0) < 0 or size > len(data) - end:
        cause = f"the array of shape {shape} needs {size:,} bytes, and has {len(data) - end:,}."
        raise CorruptRecordError(cause)
    try:
        if data[6] == 3:  # Only NumPy's whole reader knows the UTF-8 names of its fields.
            array = npy.read_array(io.BytesIO(data.data), allow_pickle=False)
        else:
            order: Any = "F" if fortran else "C"
            array = np.ndarray(shape, dtype, data[end:].data, order=order)
    except (ValueError, TypeError, OverflowError):
        raise CorruptRecordError(f"no array can have the shape {shape}.") from None
    return np.require(array, array.dtype.newbyteorder("="), ["C", "A"])


@functools.lru_cache(256)
def _header(text: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    file = io.BytesIO(text)
    readers = {1: npy.read_array_header_1_0} | dict.fromkeys((2, 3), npy.read_array_header_2_0)
    try:
        return readers[npy.read_magic(file)[0]](file)
    except MemoryError:
        raise
    except Exception:  # NumPy passes on whatever Python's parser raises.
        raise CorruptRecordError("this is not an array in NumPy's format.") from None
