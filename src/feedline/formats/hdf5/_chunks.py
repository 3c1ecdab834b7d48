"""Where the chunks of a dataset lie, and their decoding one by one, outside h5py's lock.

`_batches.py` is the fast way. This one takes the chunks that it refuses, and words the errors.
"""

from __future__ import annotations

import itertools
import math
from array import array
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from zlib_ng import zlib_ng

from feedline._errors import CorruptRecordError, or_skip
from feedline._native import chunks
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices
from feedline.formats.hdf5._file import Hdf5File
from feedline.formats.hdf5._layout import CHECKSUM, DEFLATE, SHUFFLE, DatasetLayout

_GRAIN_BYTES = 256 << 10
_MOST_CHUNKS = 1 << 60


class UndecodableChunkError(Exception):
    """A chunk is not what its dataset promises. h5py is asked to read it instead."""


def damaged_data(name: str, detail: str) -> CorruptRecordError:
    return CorruptRecordError(
        f"the stored data of {name!r} is damaged: {detail}.",
        or_skip("Restore the file"),
    )


def inflated(data: bytes | memoryview, size: int) -> bytes | None:
    """At most one byte more than `size` of what `data` inflates to; None if it is broken."""
    library: Any = zlib_ng
    with suppress(library.error):
        inflater = library.decompressobj()
        if len(head := inflater.decompress(data, size + 1)) > size or inflater.eof:
            return head  # type: ignore[no-any-return]
    return None


def decoded_chunk(data: NDArray[np.uint8], mask: int, layout: DatasetLayout) -> NDArray[Any]:
    """The values of a direct dataset's chunk, from its stored bytes."""
    assert layout.chunks
    if CHECKSUM in dict(layout.filters):
        raise UndecodableChunkError
    size = layout.chunk_bytes
    # The mask marks filters that were left out of this chunk.
    applied = [code for bit, (code, _) in enumerate(layout.filters) if not mask >> bit & 1]
    if DEFLATE in applied:
        if (plain := inflated(data.data, size)) is None:
            raise UndecodableChunkError
        data = np.frombuffer(plain, np.uint8)
    if len(data) != size:
        # Not left to h5py, which pads a short chunk with whatever lies next in memory.
        raise damaged_data(layout.name, f"a chunk does not hold {size:,} bytes")
    if SHUFFLE in applied and layout.dtype.itemsize > 1:
        shuffled, data = data, np.empty_like(data)
        chunks.unshuffle(shuffled, layout.dtype.itemsize, data)
    return data.view(layout.dtype).reshape(layout.chunks)


def read_chunk(file: Hdf5File, layout: DatasetLayout, entry: Sequence[int]) -> NDArray[Any]:
    """The values of the chunk that has this row in the table of a `ChunkIndex`."""
    _, offset, size, mask = entry
    if offset < 0 or offset + size > file.stored.size:
        raise UndecodableChunkError
    return decoded_chunk(_stored(file, offset, size), mask, layout)


def entries_of(table: Indices, numbers: Sequence[int] | Indices) -> Indices:
    """The rows of a `ChunkIndex`'s table for those of these chunks that it has."""
    places = table[:, 0].searchsorted(numbers)
    is_inside = places < len(table)
    entries: Indices = table[places[is_inside]]
    return entries[entries[:, 0] == np.asarray(numbers)[is_inside]]  # type: ignore[no-any-return]


def _stored(file: Hdf5File, offset: int, size: int) -> NDArray[np.uint8]:
    data = np.empty(size, np.uint8)
    file.read(np.array([offset], np.int64), data)
    return data


class ChunkIndex:
    """The chunks of a direct dataset, numbered in C order. Those never written are absent."""

    def __init__(self, file: Hdf5File, layout: DatasetLayout) -> None:
        assert layout.chunks
        self._file, self._layout, self._shape = file, layout, layout.chunks
        counts = layout.chunk_counts
        fields = array("Q")  # in int64, what is absurdly large turns negative
        with file.opened() as handle:
            dataset = handle[layout.name]
            dataset.id.chunk_iter(
                lambda at: fields.extend(
                    (at.byte_offset, at.size, at.filter_mask, *at.chunk_offset)
                )
            )
            table = np.frombuffer(fields, np.int64).reshape(-1, 3 + len(layout.shape))
            if handle.userblock_size and len(table):
                # Some versions of HDF5 count from the end of the user block.
                stored = dataset.id.read_direct_chunk(tuple(table[0, 3:].tolist()))[1]
                if _stored(file, *table[0, :2]).tobytes() != stored:
                    table[:, 0] += handle.userblock_size
            table = table[(table[:, 3:] < layout.shape).all(axis=1)]
            if math.prod(counts) > _MOST_CHUNKS:
                raise ValueError("it has more chunks than can be numbered")
            places, rest = np.divmod(table[:, 3:], self._shape)
            weights = [math.prod(counts[axis + 1 :]) for axis in range(len(counts))]
            numbers = places @ np.array(weights, np.int64)
            #: A row for each chunk, in order: its number, offset, stored size and mask of filters.
            self.table = np.column_stack([numbers, table[:, :3]])[numbers.argsort()]
            if (places < 0).any() or rest.any() or not np.diff(self.table[:, 0]).all():
                raise ValueError("a chunk is listed twice, or outside its dataset")
        if not layout.filters:
            self.table[:, 2] = layout.chunk_bytes  # whatever is listed, which h5py would trust
        self._per_slab = weights[0]
        #: Whether every row lies in the file in one piece, as it will in memory.
        self.has_plain_rows = not layout.slab_rows and len(table) == counts[0]

    def offsets(self, rows: Indices) -> Indices:
        """Where rows begin, given `has_plain_rows`."""
        slabs, within = np.divmod(rows, self._shape[0])
        offsets: Indices = self.table[slabs, 1] + within * self._layout.row_bytes
        return offsets

    def extents(self, rows: Indices) -> tuple[Indices, Indices]:
        """The offsets and sizes of the chunks that hold these rows, in the order of their use."""
        slabs = np.array(list(dict.fromkeys((rows // self._shape[0]).tolist())))
        numbers = np.add.outer(slabs * self._per_slab, np.arange(self._per_slab))
        entries = entries_of(self.table, numbers.ravel())
        return entries[:, 1], entries[:, 2]

    def decode(self, slab: int, rows: slice | Indices, out: NDArray[Any], context: Context) -> None:
        """Fill `out` with these rows of a slab, counted from its first."""
        layout, first = self._layout, slab * self._per_slab
        start, stop = self.table[:, 0].searchsorted((first, first + self._per_slab))
        if stop - start < self._per_slab:
            raise UndecodableChunkError
        axes = map(range, itertools.repeat(0), layout.shape[1:], self._shape[1:])
        parts = list(zip(self.table[start:stop].tolist(), itertools.product(*axes), strict=True))

        def fill(begin: int, end: int) -> None:
            for entry, corner in parts[begin:end]:
                spans = (slice(at, at + n) for at, n in zip(corner, self._shape[1:], strict=True))
                target = out[(slice(None), *spans)]
                chunk = read_chunk(self._file, layout, entry)
                target[...] = chunk[(rows, *map(slice, target.shape[1:]))]

        context.parallel(len(parts), fill, max(1, _GRAIN_BYTES // layout.chunk_bytes))
