"""Variable-length rows in the other byte order, which h5py hands over unswapped as native."""

from __future__ import annotations

import functools
import io
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray


def mend_byte_order(values: NDArray[Any], stored: np.dtype[Any]) -> None:
    """Correct, in place, what h5py read from a dataset of type `stored`."""
    for name in stored.base.names or ():
        if stored.base[name].hasobject:
            mend_byte_order(values[name], stored.base[name])
    inner = h5py.check_vlen_dtype(stored.base)
    if isinstance(inner, np.dtype) and not inner.isnative and not inner.names and _misreads():
        for place in np.ndindex(values.shape):
            values[place] = values[place].byteswap()


@functools.cache
def _misreads() -> bool:
    """Asked of h5py itself, so that a version that is right is left alone."""
    row = np.ones(1, np.dtype(np.int32).newbyteorder())
    with h5py.File(io.BytesIO(), "w") as file:
        dataset = file.create_dataset("probe", (1,), h5py.vlen_dtype(row.dtype))
        dataset[0] = row
        return bool(dataset[0][0] != 1)
