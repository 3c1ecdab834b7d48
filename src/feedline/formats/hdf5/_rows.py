"""Any rows of one dataset, in any order: by offset, through the chunk cache, or through h5py."""

from __future__ import annotations

from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from feedline._buffers import allocate, hold
from feedline._errors import CorruptRecordError, printable
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices, nbytes
from feedline.formats.hdf5._batches import BatchDecoder, can_batch
from feedline.formats.hdf5._byte_order import mend_byte_order
from feedline.formats.hdf5._cache import CachedSlabs, ChunkCache
from feedline.formats.hdf5._chunks import ChunkIndex, UndecodableChunkError, damaged_data
from feedline.formats.hdf5._dependencies import Dependencies
from feedline.formats.hdf5._file import H5PY_ERRORS, DamagedFile, Hdf5File
from feedline.formats.hdf5._layout import DatasetLayout
from feedline.formats.hdf5._sizes import RowLengths, check_chunks
from feedline.formats.hdf5._slabs import Fail, SlabRead, Slabs
from feedline.storage._background import BackgroundTasks

_GRAIN_BYTES = 1 << 20
_CALL_BYTES = 2048  # a system call costs as much as copying this
_PLAIN_SLAB_BYTES = 1 << 16
_H5PY_ROWS = 128  # the cost of one selection grows with the square of its rows


class RowReader:
    """Reads the rows of one dataset in one file."""

    def __init__(
        self, file: Hdf5File, layout: DatasetLayout, cache: ChunkCache, needs: Dependencies | None
    ) -> None:
        """`needs` is None for a direct layout, which has no other files and no plugins."""
        self.file, self.layout, self._cache, self._needs = file, layout, cache, needs
        self._slab_rows = layout.slab_rows
        self._direct = layout.direct
        self._index: ChunkIndex | None = None
        self._batches: BatchDecoder | None = None
        self._cached = CachedSlabs(-(-layout.rows // self._slab_rows)) if self._slab_rows else None
        self._keeps_plain, self._served = False, 0
        self._lengths = RowLengths(file, layout) if layout.dtype.kind == "O" else None

    def __reduce__(self) -> tuple[Any, ...]:
        return RowReader, (self.file, self.layout, self._cache, self._needs)

    def read(self, rows: Indices, context: Context, fail: Fail) -> NDArray[Any]:
        """The rows, in native byte order."""
        layout = self.layout
        out = allocate((len(rows), *layout.row_shape), layout.native)
        if not out.size:
            return out
        if self._keeps_plain and self._cached is None:
            # A task that reads only its share, once, must not pay for reading all the rest.
            if self._served >= layout.rows and self._offsets(rows[:0]) is not None:
                self._slab_rows = _PLAIN_SLAB_BYTES // layout.row_bytes
                self._cached = CachedSlabs(-(-layout.rows // self._slab_rows))
            self._served += len(rows)
        if self._cached is not None:
            self._by_slab(self._cached, rows, out, context, fail)
        elif (offsets := self._offsets(rows)) is not None:
            self._by_offset(offsets, out, context)
        else:
            self._by_h5py(rows, out, fail)
        return out

    @property
    def worth_keeping(self) -> bool:
        """Whether the rows are plain, but so small that a call for each is most of their cost."""
        layout = self.layout
        plain = layout.direct and not layout.slab_rows and not self.file.stored.needs_copy
        return plain and layout.row_bytes <= _CALL_BYTES

    def keep(self) -> None:
        """After as many reads as there are rows, read them in runs and keep those in the cache."""
        self._keeps_plain = True

    def prefetch(self, rows: Indices, tasks: BackgroundTasks) -> None:
        """Have `tasks` fetch these rows, if their places are known without h5py."""
        layout = self.layout
        if layout.offset is not None:
            starts = layout.offset + rows * layout.row_bytes
            self.file.stored.prefetch(starts, layout.row_bytes, tasks)
        elif len(rows) and (index := self._chunks()):
            self.file.stored.prefetch(*index.extents(rows), tasks)

    def read_all(self, out: NDArray[Any]) -> bool:
        """Fill `out` with the whole dataset in one read, if it is contiguous; else say no."""
        offset = self.layout.offset
        if offset is None or out.dtype != self.layout.dtype:
            return False
        self.file.read(np.array([offset]), _bytes_of(out))
        return True

    def _chunks(self) -> ChunkIndex | None:
        """The index, made on first use; None where h5py must read the chunks."""
        if self._index is None and self._direct:
            try:
                self._index = ChunkIndex(self.file, self.layout)
            except DamagedFile:
                self._direct = False  # h5py may still reach most of them
        return self._index

    def _offsets(self, rows: Indices) -> Indices | None:
        """Where rows begin in the file, if they lie there as they are."""
        if self.layout.offset is not None:
            return self.layout.offset + rows * self.layout.row_bytes
        index = None if self.layout.slab_rows else self._chunks()
        return index.offsets(rows) if index and index.has_plain_rows else None

    def _by_offset(self, offsets: Indices, out: NDArray[Any], context: Context) -> None:
        raw = _bytes_of(out)
        grain = max(1, _GRAIN_BYTES // (raw.shape[1] + _CALL_BYTES))
        context.parallel(len(raw), lambda a, b: self.file.read(offsets[a:b], raw[a:b]), grain)
        if self.layout.dtype != out.dtype:
            out[...] = out.view(self.layout.dtype).astype(out.dtype)

    def _by_slab(
        self, cached: CachedSlabs, rows: Indices, out: NDArray[Any], context: Context, fail: Fail
    ) -> None:
        slabs = Slabs(self.layout.rows, self._slab_rows, self._cache, cached, self._decode)
        read = SlabRead(slabs, rows, _bytes_of(out), context, fail)
        if len(read.wanted) < len(rows):
            self.file.check()  # Other rows are checked as they are read.
        if len(read.wanted):
            read.finish(self._batch_decoder())

    def _batch_decoder(self) -> BatchDecoder | None:
        layout = self.layout
        is_wanted = self._batches is None and layout.slab_rows and can_batch(layout)
        if is_wanted and (index := self._chunks()):
            self._batches = BatchDecoder(self.file, layout, index.table)
        return self._batches

    def _decode(self, slab: int, within: Indices | None, context: Context) -> NDArray[np.uint8]:
        """The bytes of a whole slab, or of some of its rows."""
        layout = self.layout
        first = slab * self._slab_rows
        count = min(self._slab_rows, layout.rows - first)
        out = np.empty((count if within is None else len(within), *layout.row_shape), layout.native)
        if not layout.slab_rows:  # plain rows that are kept
            offsets = self._offsets(first + (np.arange(count) if within is None else within))
            assert offsets is not None
            self._by_offset(offsets, out, context)
            return _bytes_of(out)
        try:
            if (index := self._chunks()) is None:
                raise UndecodableChunkError
            index.decode(slab, slice(count) if within is None else within, out, context)
        except UndecodableChunkError:
            if within is None:
                out[...] = self._ask_h5py(slice(first, first + count), first)
            else:
                unique, inverse = np.unique(within, return_inverse=True)
                out[...] = self._ask_h5py(first + unique, first)[inverse]
        return _bytes_of(out)

    def _by_h5py(self, rows: Indices, out: NDArray[Any], fail: Fail) -> None:
        unique, inverse = np.unique(rows, return_inverse=True)
        values = np.zeros((len(unique), *out.shape[1:]), out.dtype)
        waiting = [(a, min(a + _H5PY_ROWS, len(unique))) for a in range(0, len(unique), _H5PY_ROWS)]
        while waiting:
            start, stop = waiting.pop()
            low, high = int(unique[start]), int(unique[stop - 1]) + 1
            try:
                run = high - low == stop - start
                values[start:stop] = self._ask_h5py(slice(low, high) if run else unique[start:stop])
                if values.dtype.hasobject:
                    hold(nbytes(values[start:stop]))
            except CorruptRecordError as error:
                if stop - start > 1:
                    waiting += [(row, row + 1) for row in range(start, stop)]
                    continue
                for place in np.flatnonzero(inverse == start).tolist():
                    fail(place, CorruptRecordError(error.cause, error.remedy))
        out[...] = values[inverse]

    def _ask_h5py(self, rows: slice | Indices, slab_start: int | None = None) -> NDArray[Any]:
        layout = self.layout

        def fetch(dataset: h5py.Dataset) -> NDArray[Any]:
            if slab_start is not None:
                check_chunks(dataset, layout, slab_start)
            if self._lengths is not None:
                self._lengths.check(dataset, rows)
            if layout.shape:
                values: NDArray[Any] = dataset[rows]
            else:
                values = np.empty((1, *layout.row_shape), layout.native)
                values[0] = dataset[()]
            if layout.dtype.hasobject:
                mend_byte_order(values, layout.dtype)
            return values

        try:
            if self._needs is not None:
                return self._needs.read(rows, fetch)
            with self.file.dataset(layout.name) as dataset:
                return fetch(dataset)
        except H5PY_ERRORS as error:
            raise damaged_data(layout.name, printable(str(error))) from error


def _bytes_of(rows: NDArray[Any]) -> NDArray[np.uint8]:
    return rows.reshape(len(rows), -1).view(np.uint8)
