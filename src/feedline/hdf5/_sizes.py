"""Sizes that a file only declares, checked before memory is spent or HDF5 trusts them."""

from __future__ import annotations

import itertools
import math

import h5py
import numpy as np
from h5py import h5z

from feedline._errors import Location, StorageError
from feedline._machine import memory_shortage
from feedline.hdf5._chunks import damaged_data, inflated
from feedline.hdf5._file import H5PY_ERRORS
from feedline.hdf5._layout import DEFLATE, SHUFFLE, Layout

_COPIES = 3  # of an example that is not read straight into its batch
_BLOCK_BYTES = 24  # what the cache and a windowed shuffle keep for each run of rows
_BLOCK_ROWS = 1024
_CHECKSUM = h5z.FILTER_FLETCHER32


def require_room(layout: Layout, whole: bool, path: str) -> None:
    """Refuse a dataset that memory cannot serve. An example is a row, or the `whole` of it."""
    example = layout.row_bytes * (layout.rows if whole else 1)
    needs = {
        "reading one example": example * (1 if layout.offset is not None else _COPIES),
        "keeping track of its rows": _BLOCK_BYTES
        * layout.rows
        // (layout.slab_rows or _BLOCK_ROWS),
    }
    if layout.slab_rows and layout.chunks:
        chunk = math.prod(layout.chunks) * layout.dtype.itemsize
        needs[f"decoding a chunk of {layout.chunks}"] = 2 * chunk
    what = max(needs, key=needs.__getitem__)
    if shortage := memory_shortage(needs[what]):
        raise StorageError(
            f"{layout.name!r} declares the shape {layout.shape}, and {what} {shortage}.",
            "If that is as it should be, leave it out, or write it anew in smaller parts.",
            Location(path),
        )


def check_chunks(dataset: h5py.Dataset, layout: Layout, first: int) -> None:
    """Raise if a chunk of the slab that begins at row `first` decodes to a wrong size.

    HDF5 would read past the end of a short one, and inflate a long one without limit.
    """
    codes = [code for code, _ in layout.filters]
    if not (layout.chunks and codes and {*codes} <= {SHUFFLE, DEFLATE, _CHECKSUM}):
        return
    size = math.prod(layout.chunks) * dataset.id.get_type().get_size()
    axes = map(range, itertools.repeat(0), layout.shape[1:], layout.chunks[1:])
    # More than deflate makes of any chunk. Without it, h5py allocates the size that is listed,
    # or a chance one if nothing was ever written.
    room = np.empty(size + size // 4 + 4096, np.uint8)
    for corner in itertools.product([first], *axes):
        try:
            mask, data = dataset.id.read_direct_chunk(corner, out=room)
        except ValueError:
            if (listed := dataset.id.get_chunk_info_by_coord(corner).size) > len(room):
                detail = f"a chunk of {size:,} bytes is listed as {listed:,}"
                raise damaged_data(layout.name, detail) from None
            continue
        except H5PY_ERRORS:
            continue  # it was never written, or the read will say what is wrong
        applied = [code for bit, code in enumerate(codes) if not mask >> bit & 1]
        sound = not data or len(data) >= size
        if DEFLATE in applied:
            expected = size + 4 * (_CHECKSUM in applied[: applied.index(DEFLATE)])
            found = inflated(data, expected)
            sound = found is None or len(found) == expected
        if not sound:
            raise damaged_data(layout.name, f"a chunk does not hold {size:,} bytes")
