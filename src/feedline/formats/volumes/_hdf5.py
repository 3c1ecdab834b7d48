"""Boxes of an HDF5 dataset: by offset, from the chunks that they touch, or through h5py."""

from __future__ import annotations

import itertools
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
from feedline.formats.hdf5._absent import is_mostly_unwritten, unwritten
from feedline.formats.hdf5._chunks import (
    ChunkIndex,
    UndecodableChunkError,
    damaged_data,
    decoded_chunk,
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

_GROUP_BYTES = 4 << 20  # So much is read in one call.
_MOST_INDEXED = 1 << 19  # The index of so many chunks takes a quarter of the memory for tables.
_MOST_UNWRITTEN = 1 << 36  # A search through more fill values than this would seem to hang.


def open_dataset(file: Hdf5File, name: str, caches: Caches) -> StoredArray:
    place = Location(file.path)
    with file.opened() as handle:
        if not isinstance(dataset := member(handle, name), h5py.Dataset):
            error = not_found(printable(f"there is no dataset {name!r}."), handle)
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
        self._counts = [-(-n // step) for n, step in zip(self.shape, self._steps, strict=True)]
        self._chunk_bytes = math.prod(self._steps) * self.dtype.itemsize
        if shortage := memory_shortage(2 * self._chunk_bytes):
            cause = f"a chunk of {self._layout.name!r} has the shape {self._steps}, and {shortage}."
            raise damage(printable(cause), self.file)
        is_worth_it = self._layout.filters and not self._needs.has_other_files
        self._copy = DecodedCopy(self, self._steps, self._caches) if is_worth_it else None

    def read(self, start: Shape, out: NDArray[Any]) -> None:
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
        cache, missing = self._caches.chunks, []
        for number, corner, within, target in self._touched(start, out.shape):
            if (chunk := cache.get((id(self), number))) is None:
                missing.append((number, corner, within, target))
            else:
                out[target] = chunk[within]
        try:
            stored = self._stored([number for number, *_ in missing])
            for (number, corner, within, target), found in zip(missing, stored, strict=True):
                chunk = self._decoded(corner, found)
                out[target] = chunk[within]
                if keeps:
                    cache.keep((id(self), number), chunk)
        except CorruptRecordError as error:
            raise error._at(Location(self.file.name)) from error.__cause__
        return len(missing)

    def _touched(
        self, start: Shape, sizes: Shape
    ) -> Iterator[tuple[int, Shape, tuple[slice, ...], tuple[slice, ...]]]:
        """For each chunk of a box: its number, its corner, and their overlap in each of the two."""
        axes = []
        for axis, (first, size, step) in enumerate(zip(start, sizes, self._steps, strict=True)):
            weight, parts = math.prod(self._counts[axis + 1 :]), []
            for at in range(first - first % step, first + size, step):
                low, high = max(at, first), min(at + step, first + size)
                overlap = slice(low - at, high - at), slice(low - first, high - first)
                parts.append((at // step * weight, at, *overlap))
            axes.append(parts)
        for chosen in itertools.product(*axes):
            numbers, corner, within, target = zip(*chosen, strict=True)
            yield sum(numbers), corner, within, target

    def _stored(self, numbers: list[int]) -> Iterator[tuple[NDArray[np.uint8], int] | None]:
        """The bytes of each chunk and its mask of filters, or None where h5py must read it."""
        if not numbers:
            return
        index = self._caches.tables.fetch((id(self), "chunks"), self._make_index)
        entries = index[:, index[0, :-1].searchsorted(numbers)]
        entries[2, entries[0] != numbers] = 0
        if self.file.needs_copy:
            self.file.prefetch(entries[1], entries[2], self._caches.tasks)
        group = max(1, _GROUP_BYTES // self._chunk_bytes)
        for first in range(0, len(numbers), group):
            _, offsets, sizes, masks = entries[:, first : first + group]
            # Rows of one length can be read in one call.
            rows = allocate((len(sizes), int(sizes.max())), np.uint8)
            starts = np.minimum(offsets, self.file.size - rows.shape[1])
            self._hdf5.read(starts, rows)
            spans = zip((offsets - starts).tolist(), sizes.tolist(), masks.tolist(), strict=True)
            for row, (at, size, mask) in zip(rows, spans, strict=True):
                yield (row[at : at + size], mask) if size else None

    def _decoded(self, corner: Shape, stored: tuple[NDArray[np.uint8], int] | None) -> NDArray[Any]:
        if stored is not None:
            with suppress(UndecodableChunkError):
                chunk = decoded_chunk(*stored, self._layout)
                # A view would keep all the rows that were read with it.
                return chunk.copy() if np.may_share_memory(chunk, stored[0]) else chunk
        return self._ask_h5py(corner, self._steps)

    def _make_index(self) -> NDArray[np.int64]:
        """The number, offset, size and mask of each chunk that we can read, and a last of zeros."""
        table = np.empty((0, 3 + len(self.shape)), np.int64)
        if self._layout.direct and math.prod(self._counts) <= _MOST_INDEXED:
            with suppress(DamagedFile):  # h5py may still reach most of the chunks.
                table = ChunkIndex(self._hdf5, self._layout).table
        offsets, sizes = table[:, :2].T
        fits = (sizes > 0) & (sizes <= 2 * self._chunk_bytes + 4096)
        table = table[fits & (offsets >= 0) & (offsets <= self.file.size - sizes)]
        numbers = np.ravel_multi_index(tuple((table[:, 3:] // self._steps).T), self._counts)
        index = np.column_stack([numbers, table[:, :3]])[numbers.argsort()]
        return np.vstack([index, np.zeros(4, np.int64)]).T.copy()
