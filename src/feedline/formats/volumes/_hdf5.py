"""Boxes of an HDF5 dataset: by offset, from the chunks that they touch, or through h5py."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from feedline._buffers import allocate
from feedline._errors import CorruptRecordError, IncompleteExampleError, Location, printable
from feedline._machine import memory_shortage
from feedline._strided import copy_into
from feedline.dataset._ragged import Indices
from feedline.formats.hdf5._absent import is_mostly_unwritten, unwritten
from feedline.formats.hdf5._batches import CALL_BYTES, BatchDecoder, Buffer, can_batch
from feedline.formats.hdf5._chunks import (
    ChunkIndex,
    UndecodableChunkError,
    damaged_data,
    entries_of,
    read_chunk,
)
from feedline.formats.hdf5._dependencies import Dependencies
from feedline.formats.hdf5._file import H5PY_ERRORS, DamagedFile, Hdf5File
from feedline.formats.hdf5._layout import DatasetLayout, has_values, layout_of, not_found
from feedline.formats.hdf5._links import member
from feedline.formats.hdf5._sizes import checked_chunk
from feedline.formats.volumes._hdf5_copy import DecodedCopy
from feedline.formats.volumes._plain import PlainArray
from feedline.formats.volumes._stored import (
    Block,
    Caches,
    Shape,
    StoredArray,
    boxes,
    damage,
    region,
)
from feedline.storage._file import File

_MOST_INDEXED = 1 << 19  # The index of so many chunks takes a quarter of the memory for tables.
_MOST_UNWRITTEN = 1 << 36  # A search through more fill values than this would seem to hang.
_NO_CHUNKS = np.empty((0, 4), np.int64)


def open_dataset(file: Hdf5File, name: str, caches: Caches) -> StoredArray:
    place = Location(file.path)
    with file.opened() as handle:
        if not isinstance(dataset := member(handle, name), h5py.Dataset):
            error = not_found(printable(f"there is no dataset {name!r}."), handle, name)
            raise IncompleteExampleError(error.cause, error.remedy, place)
        if not has_values(dataset) or dataset.dtype.kind not in "biufc":
            raise IncompleteExampleError(printable(f"{name!r} does not hold numbers."), "", place)
        layout = layout_of(dataset, name, handle)
        if layout.offset is not None:
            return _Contiguous(file.stored, layout, caches)
        if file.stored.needs_copy and (dataset.is_virtual or dataset.external):
            cause = f"the values of {name!r} lie in other files, which a URL cannot lead to."
            raise IncompleteExampleError(printable(cause), "Copy them all to a disk.", place)
        needs = Dependencies(file, handle, dataset, name)
        needs.require_filters()
        kind = _Chunked if layout.chunks else _ThroughH5py
        return kind(file, layout, needs, caches, is_mostly_unwritten(dataset))


class _Contiguous(PlainArray):
    def __init__(self, file: File, layout: DatasetLayout, caches: Caches) -> None:
        super().__init__(file, layout.offset or 0, layout.shape, np.dtype(layout.dtype.str), caches)
        self._name = layout.name

    @property
    def path(self) -> str:
        return f"{self.file.name}:{self._name}"


class _ThroughH5py(StoredArray):
    def __init__(
        self,
        file: Hdf5File,
        layout: DatasetLayout,
        needs: Dependencies,
        caches: Caches,
        is_mostly_unwritten: bool,
    ) -> None:
        self.file, self.shape, self.dtype = file.stored, layout.shape, np.dtype(layout.dtype.str)
        self.faults = needs.faults
        self._hdf5, self._layout, self._needs, self._caches = file, layout, needs, caches
        self._is_endless = is_mostly_unwritten and self.nbytes > _MOST_UNWRITTEN

    @property
    def path(self) -> str:
        return f"{self.file.name}:{self._layout.name}"

    def read(self, start: Shape, out: NDArray[Any]) -> None:
        copy_into(out, self._ask_h5py(start, out.shape))

    def blocks(self, items: int) -> Iterator[Block]:
        if self._is_endless:
            cause = (
                f"{self._layout.name!r} declares the shape {self.shape}, but is mostly unwritten."
            )
            raise damage(printable(cause), self.file)
        for start, sizes in boxes(self.shape, items, self._layout.chunks):
            yield start, self.block(start, sizes)

    def identity(self) -> tuple[object, ...] | None:
        return None if self._needs.has_other_files else (*self.file.cache_key(), self._layout.name)

    def unwritten(self) -> str:
        with suppress(DamagedFile), self._hdf5.opened() as handle:  # A read reports the damage.
            return unwritten(member(handle, self._layout.name))
        return ""

    def _ask_h5py(self, start: Shape, sizes: Shape) -> NDArray[Any]:
        """A box. In a chunked dataset, it must be one chunk."""
        layout = self._layout

        def fetch(dataset: h5py.Dataset) -> NDArray[Any]:
            if layout.filters:
                checked_chunk(dataset, layout, start, dataset.id.get_type().get_size())
            return np.asarray(dataset[region(start, sizes)])

        try:
            return self._needs.read(slice(start[0], start[0] + sizes[0]), fetch)
        except H5PY_ERRORS as error:
            raise damaged_data(layout.name, printable(str(error))) from error


class _Chunked(_ThroughH5py):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._steps: Shape = self._layout.chunks or ()
        self._counts, self._chunk_bytes = self._layout.chunk_counts, self._layout.chunk_bytes
        if shortage := memory_shortage(2 * self._chunk_bytes):
            cause = f"a chunk of {self._layout.name!r} has the shape {self._steps}, and {shortage}."
            raise damage(printable(cause), self.file)
        is_worth_it = self._layout.filters and not self._needs.has_other_files
        self._copy = DecodedCopy(self, self._steps, self._caches) if is_worth_it else None

    def read(self, start: Shape, out: NDArray[Any]) -> None:
        if self._caches.chunks.budget:  # Otherwise every chunk is checked as it is read.
            self._hdf5.check()
        if self._copy is None:
            self._read_chunks(start, out, keeps=True)
        elif not self._copy.read(self, start, out):
            decoded = self._read_chunks(start, out, keeps=True)
            self._copy.note_decoded(self, decoded, math.prod(self._counts))

    def block(self, start: Shape, sizes: Shape) -> NDArray[Any]:
        self._hdf5.check()
        self._read_chunks(start, out := np.empty(sizes, self.dtype.newbyteorder("=")), keeps=False)
        return out

    def _read_chunks(self, start: Shape, out: NDArray[Any], keeps: bool) -> int:
        """Fill `out`, and say how many chunks had to be decoded."""
        if not out.size:
            return 0
        if out.dtype != (native := self.dtype.newbyteorder("=")):
            decoded = self._read_chunks(start, values := allocate(out.shape, native), keeps)
            copy_into(out, values)
            return decoded
        held, missing = self._look_up(start, out)
        table = _NO_CHUNKS
        if missing:
            table = self._caches.tables.fetch((id(self), "chunks"), self._make_table)
        unread = missing
        if held or (len(table) and can_batch(self._layout)):
            unread = self._in_batches(table, held, missing, start, out, keeps)
        try:
            for number in unread:
                chunk = self._decoded(table, number)
                if keeps:
                    self._caches.chunks.keep((id(self), number), chunk)
                self._place(number, chunk, start, out)
        except CorruptRecordError as error:
            raise error._at(Location(self.file.name)) from error.__cause__
        return len(missing)

    def _look_up(self, start: Shape, out: NDArray[Any]) -> tuple[dict[int, Buffer], list[int]]:
        """Give the box's chunks that are cached as bytes, and the numbers of those not cached.

        Chunks that were decoded one by one are cached as arrays, and fill their parts here.
        """
        cache, owner, numbers = self._caches.chunks, id(self), self._touched(start, out.shape)
        if not cache.budget:
            return {}, numbers
        held, missing = {}, []
        for number in numbers:
            if (chunk := cache.get((owner, number, "bytes"))) is not None:
                held[number] = chunk
            elif (chunk := cache.get((owner, number))) is not None:
                self._place(number, chunk, start, out)
            else:
                missing.append(number)
        return held, missing

    def _touched(self, start: Shape, sizes: Shape) -> list[int]:
        """The numbers of a box's chunks."""
        numbers = [0]
        for first, size, step, count in zip(start, sizes, self._steps, self._counts, strict=True):
            places = range(first // step, (first + size - 1) // step + 1)
            numbers = [number * count + place for number in numbers for place in places]
        return numbers

    def _in_batches(
        self,
        table: Indices,
        held: dict[int, Buffer],
        missing: list[int],
        start: Shape,
        out: NDArray[Any],
        keeps: bool,
    ) -> list[int]:
        """Fill the parts of the `held` chunks and of the sound `missing` ones. Gives the others."""
        cache, batches = self._caches.chunks, BatchDecoder(self._hdf5, self._layout, table)
        most, owner = batches.chunks_in(CALL_BYTES), id(self)
        keeps = keeps and self._chunk_bytes < cache.budget
        if self.file.needs_copy and missing:
            entries = entries_of(table, missing)
            self.file.prefetch(entries[:, 1], entries[:, 2], self._caches.tasks)
        ordered, unread = [*held, *missing], []
        for first in range(0, len(ordered), most):
            some = ordered[first : first + most]
            kept = [held.pop(number) for number in some if number in held]
            new = some[len(kept) :]
            fresh = [np.empty(self._chunk_bytes, np.uint8) for _ in new] if keeps else []
            refused = batches.read_box(some, start, out, kept + fresh, len(kept))
            unread += refused
            for number, chunk in zip(new, fresh, strict=False):
                if number not in refused:
                    cache.keep((owner, number, "bytes"), chunk)
        return unread

    def _corner(self, number: int) -> Shape:
        corner: Shape = ()
        for count, step in zip(self._counts[::-1], self._steps[::-1], strict=True):
            number, place = divmod(number, count)
            corner = (place * step, *corner)
        return corner

    def _place(self, number: int, chunk: NDArray[Any], start: Shape, out: NDArray[Any]) -> None:
        """Fill one chunk's part of a box."""
        within, target = [], []
        axes = zip(self._corner(number), self._steps, start, out.shape, strict=True)
        for at, step, first, size in axes:
            low, high = max(at, first), min(at + step, first + size)
            within.append(slice(low - at, high - at))
            target.append(slice(low - first, high - first))
        out[tuple(target)] = chunk[tuple(within)]

    def _decoded(self, table: Indices, number: int) -> NDArray[Any]:
        for entry in entries_of(table, [number]).tolist() if len(table) else ():
            with suppress(UndecodableChunkError):
                return read_chunk(self._hdf5, self._layout, entry)
        return self._ask_h5py(self._corner(number), self._steps)

    def _make_table(self) -> Indices:
        """The rows of a `ChunkIndex` for the chunks that we can read."""
        table = _NO_CHUNKS
        if self._layout.direct and math.prod(self._counts) <= _MOST_INDEXED:
            with suppress(DamagedFile):  # h5py may still reach most of the chunks.
                table = ChunkIndex(self._hdf5, self._layout).table
        offsets, sizes = table[:, 1], table[:, 2]
        fits = (sizes > 0) & (sizes <= 2 * self._chunk_bytes + 4096)
        return table[fits & (offsets >= 0) & (offsets <= self.file.size - sizes)]
