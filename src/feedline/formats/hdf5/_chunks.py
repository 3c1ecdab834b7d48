"""Where the chunks of a dataset lie, and their decoding outside h5py's lock."""

from __future__ import annotations

import math
from array import array
from contextlib import suppress
from typing import Any

import deflate
import numpy as np
from numpy.typing import NDArray
from zlib_ng import zlib_ng

from feedline._errors import CorruptRecordError, or_skip
from feedline._native import chunks
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices
from feedline.formats.hdf5._file import Hdf5File
from feedline.formats.hdf5._layout import DEFLATE, SHUFFLE, DatasetLayout

_GRAIN_BYTES = 256 << 10
# libdeflate takes the end of its input byte by byte, and a chunk of equal values is little else.
_SHORT_STREAM = 512


class UndecodableChunkError(Exception):
    """A chunk is not what its dataset promises. h5py is asked to read it instead."""


def damaged_data(name: str, detail: str) -> CorruptRecordError:
    return CorruptRecordError(
        f"the stored data of {name!r} is damaged: {detail}.",
        or_skip("Restore the file"),
    )


def inflated(data: bytes | memoryview, size: int) -> bytes | None:
    """At most one byte more than `size` of what `data` inflates to; None if it is broken."""
    if len(data) >= _SHORT_STREAM:
        with suppress(deflate.DeflateError):
            return deflate.zlib_decompress(data, size)  # type: ignore[no-any-return]
    library: Any = zlib_ng
    with suppress(library.error):  # libdeflate's does not tell a long stream from a broken one
        inflater = library.decompressobj()
        if len(head := inflater.decompress(data, size + 1)) > size or inflater.eof:
            return head  # type: ignore[no-any-return]
    return None


def decoded_chunk(data: NDArray[np.uint8], mask: int, layout: DatasetLayout) -> NDArray[Any]:
    """The values of a direct dataset's chunk, from its stored bytes."""
    assert layout.chunks
    size = math.prod(layout.chunks) * layout.dtype.itemsize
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


class ChunkIndex:
    """The chunks of a direct dataset, by slab. Chunks that were never written are absent."""

    def __init__(self, file: Hdf5File, layout: DatasetLayout) -> None:
        assert layout.chunks
        self._file, self._layout, self._shape = file, layout, layout.chunks
        self._bytes = math.prod(layout.chunks) * layout.dtype.itemsize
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
                if self._stored(*table[0, :2]).tobytes() != stored:
                    table[:, 0] += handle.userblock_size
            table = table[(table[:, 3:] < layout.shape).all(axis=1)]
            corners = table[np.lexsort(table[:, :2:-1].T), 3:]
            if (corners < 0).any() or (corners[1:] == corners[:-1]).all(axis=1).any():
                raise ValueError("a chunk is listed twice, or outside its dataset")
        if not layout.filters:
            table[:, 1] = self._bytes  # whatever is listed, which h5py would trust
        #: A row for each chunk: its offset, its stored size, its mask of filters and its corner.
        self.table = table[np.argsort(table[:, 3], kind="stable")]
        self._first_rows = self.table[:, 3].copy()
        counts = [-(-size // step) for size, step in zip(layout.shape, self._shape, strict=True)]
        self._per_slab = math.prod(counts[1:])
        #: Whether every row lies in the file in one piece, as it will in memory.
        self.has_plain_rows = not layout.slab_rows and len(table) == counts[0]

    def offsets(self, rows: Indices) -> Indices:
        """Where rows begin, given `has_plain_rows`."""
        slabs, within = np.divmod(rows, self._shape[0])
        offsets: Indices = self.table[slabs, 0] + within * self._layout.row_bytes
        return offsets

    def extents(self, rows: Indices) -> tuple[Indices, Indices]:
        """The offsets and sizes of the chunks that hold these rows, in the order of their use."""
        firsts = np.array(list(dict.fromkeys((rows - rows % self._shape[0]).tolist())))
        places = np.add.outer(self._first_rows.searchsorted(firsts), np.arange(self._per_slab))
        entries = self.table[places[places < len(self.table)]]
        return entries[:, 0], entries[:, 1]

    def decode(
        self, first: int, rows: slice | Indices, out: NDArray[Any], context: Context
    ) -> None:
        """Fill `out` with these rows, counted from `first`, of the slab that begins there."""
        start = int(self._first_rows.searchsorted(first))
        entries = self.table[start : start + self._per_slab].tolist()
        if len(entries) < self._per_slab or entries[-1][3] != first:
            raise UndecodableChunkError

        def fill(begin: int, end: int) -> None:
            for offset, size, mask, _, *corner in entries[begin:end]:
                spans = (slice(at, at + n) for at, n in zip(corner, self._shape[1:], strict=True))
                target = out[(slice(None), *spans)]
                target[...] = self._chunk(offset, size, mask)[(rows, *map(slice, target.shape[1:]))]

        context.parallel(len(entries), fill, max(1, _GRAIN_BYTES // self._bytes))

    def _chunk(self, offset: int, size: int, mask: int) -> NDArray[Any]:
        if offset < 0 or offset + size > self._file.stored.size:
            raise UndecodableChunkError
        return decoded_chunk(self._stored(offset, size), mask, self._layout)

    def _stored(self, offset: int, size: int) -> NDArray[np.uint8]:
        data = np.empty(size, np.uint8)
        self._file.read(np.array([offset], np.int64), data)
        return data
