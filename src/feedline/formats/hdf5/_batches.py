"""Many chunks of a direct dataset in each native call, which reads, decodes and places them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._buffers import allocate
from feedline._libdeflate import libdeflate
from feedline._native import chunks
from feedline.dataset._ragged import Indices
from feedline.formats.hdf5._chunks import entries_of
from feedline.formats.hdf5._file import Hdf5File, Stamp
from feedline.formats.hdf5._layout import DEFLATE, DatasetLayout
from feedline.storage._copies import BLOCK

Buffer = NDArray[np.uint8]

#: A call decodes no more than this, unless it is one chunk, so that Ctrl-C stays prompt.
CALL_BYTES = 8 << 20
_CHUNK_COST = 2048  # Reading and starting on a chunk costs as much as decoding so many bytes.


def can_batch(layout: DatasetLayout) -> bool:
    return layout.direct and (DEFLATE not in dict(layout.filters) or libdeflate() is not None)


def inflated_exactly(packed: bytes, size: int) -> bytes | None:
    """What a stream inflates to, if it is sound, holds `size` bytes, and libdeflate is at hand."""
    grid = chunks.Grid((1, size), (1, size), 1, [DEFLATE], [], libdeflate())
    entries, wanted = np.array([[0, 0, len(packed), 0]], np.int64), np.zeros((1, 2), np.int64)
    source, out = np.frombuffer(packed, np.uint8), np.empty(size, np.uint8)
    unsound, _ = grid.read_slabs(source, entries, [0], (0, 1), wanted, out, [])
    return None if unsound else out.tobytes()


class BatchDecoder:
    """Takes only chunks that are perfectly sound. The caller reads the others one by one."""

    def __init__(self, file: Hdf5File, layout: DatasetLayout, table: Indices) -> None:
        """`table` is that of a `ChunkIndex`."""
        assert layout.chunks
        self._file, self._table = file, table
        codes, swaps = [code for code, _ in layout.filters], list(_swaps(layout.dtype, 0))
        self._grid = chunks.Grid(
            layout.shape, layout.chunks, layout.dtype.itemsize, codes, swaps, libdeflate()
        )
        self.per_slab = math.prod(layout.chunk_counts[1:])
        self._cost = layout.chunk_bytes + _CHUNK_COST

    def chunks_in(self, size: int) -> int:
        """How many chunks are about `size` bytes of work; at least one."""
        return max(1, size // self._cost)

    def read_slabs(
        self, slabs: list[int], part: range, wanted: Indices, out: Buffer, kept: Sequence[Buffer]
    ) -> list[int]:
        """Call `Grid.read_slabs`, and give the slabs that were not read."""
        ends = part.start, part.stop
        return self._call(
            lambda source, entries: self._grid.read_slabs(
                source, entries, slabs, ends, wanted, out, kept
            ),
            (slab * self.per_slab + n for slab in slabs for n in part),
            slabs,
        )

    def read_box(
        self,
        numbers: list[int],
        start: Sequence[int],
        out: NDArray[Any],
        kept: Sequence[Buffer],
        decoded: int,
    ) -> list[int]:
        """Call `Grid.read_box`, and give the chunks that were not read. `out` has their type."""
        items = out[..., None].view(np.uint8)
        return self._call(
            lambda source, entries: self._grid.read_box(
                source, entries, numbers, start, items, kept, decoded
            ),
            numbers[decoded:],
            numbers[decoded:],
        )

    def _call(
        self,
        read: Callable[[bytes | Buffer, Indices], tuple[list[int], Stamp | None]],
        needed: Iterable[int],
        everything: list[int],
    ) -> list[int]:
        """Call `read` for the `needed` chunks. A file that may have changed fails `everything`."""
        if self._file.local_path is None or not everything:
            return read(*self._fetched(list(needed)))[0]
        unsound, stamp = read(self._file.local_path, self._table)
        return unsound if self._file.is_as_opened(stamp) else everything

    def _fetched(self, numbers: list[int]) -> tuple[Buffer, Indices]:
        """The stored bytes of these chunks, and their entries with offsets into those bytes."""
        size = self._file.stored.size
        entries = entries_of(self._table, sorted(numbers)) if numbers else self._table[:0]
        offsets, sizes = entries[:, 1], entries[:, 2]
        plausible = (sizes > 0) & (sizes <= 2 * self._cost) & (offsets >= 0)
        entries = entries[plausible & (offsets <= size - sizes)]
        if not len(entries):
            return np.empty(0, np.uint8), entries
        offsets, sizes = entries[:, 1], entries[:, 2]
        # Rows of one length are read in one call. None reaches into a block after its chunk's.
        rows = allocate((len(entries), width := int(sizes.max())), np.uint8)
        limits = np.minimum(-(-(offsets + sizes) // BLOCK) * BLOCK, size)
        starts = np.minimum(offsets, np.maximum(limits - width, 0))
        self._file.read(starts, rows)
        offsets += np.arange(len(entries)) * width - starts
        return rows, entries


def _swaps(dtype: np.dtype[Any], offset: int) -> Iterator[tuple[int, int]]:
    """The offset and width of each number in an item that is not in this machine's byte order."""
    if dtype.subdtype:
        for n in range(math.prod(dtype.shape)):
            yield from _swaps(dtype.base, offset + n * dtype.base.itemsize)
    elif dtype.fields:
        for field, at, *_ in dtype.fields.values():
            yield from _swaps(field, offset + at)
    elif not dtype.isnative:
        width = dtype.itemsize // (2 if dtype.kind == "c" else 1)
        yield from ((at, width) for at in range(offset, offset + dtype.itemsize, width))
