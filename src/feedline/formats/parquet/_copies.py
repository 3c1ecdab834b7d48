"""Decoded columns in the cache folder, from which any row costs one read.

A copy holds one column of one row group. Each row is its bytes and its fault, framed and
checksummed as TFRecord's records are. The sizes of all the records follow.
"""

from __future__ import annotations

import os
from functools import partial

import numpy as np
from numpy.typing import NDArray

from feedline._buffers import allocate
from feedline._errors import StorageError, naming
from feedline._native import encode
from feedline._native import records as native
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices
from feedline.formats.parquet._rows import Rows
from feedline.formats.parquet._table import Table
from feedline.formats.sharded._source import GRAIN_BYTES
from feedline.formats.sharded._spill import PlainBytes, SpillFile, in_cache, make_copy
from feedline.formats.tfrecord._index import FRAMING, HEADER
from feedline.storage._cache import Appender, DiskCache, entry_name
from feedline.storage._file import system_error

_VERSION = 1


class ColumnCopies:
    def __init__(self, table: Table, key: str, cache: DiskCache, spill: SpillFile) -> None:
        self._table, self._key, self._cache, self._spill = table, key, cache, spill
        self._records = native.Shards(table.bounds.tolist())
        self._generation = spill.generation
        self.attached = np.zeros(len(table.file_of), bool)

    def read(self, indices: Indices, context: Context) -> Rows:
        """Rows of groups that have been attached. A copy that is gone or damaged is made again."""
        starts, ends = np.empty((2, len(indices)), np.int64)
        size = self._records.lay_out(indices, starts, ends)
        buffer, status = allocate((size,), np.uint8), np.zeros(len(indices), np.uint8)

        def read(rows: Indices | tuple[int, int], copy: PlainBytes | None = None) -> int:
            file = copy.at_hand() if copy else None
            return self._records.read(indices, rows, buffer, starts, status, None, file)

        grain = max(1, GRAIN_BYTES * len(indices) // size)
        grain = len(indices) if self._records.slow else grain
        context.parallel(len(indices), lambda start, stop: read((start, stop)), grain)
        failed = np.flatnonzero(status)
        groups = self._table.groups_of(indices[failed])
        for group in np.unique(groups).tolist():
            rows = failed[groups == group]
            read(rows, self.attach(group))
            code = read(rows, self.attach(group, doubt=True)) if status[rows].any() else 0
            if status[rows].any():
                raise system_error(self._cache.folder, code or None)
        return Rows(buffer, starts, ends - 1, buffer[ends - 1])

    def attach(self, group: int, doubt: bool = False) -> PlainBytes:
        """Find or make the copy of a row group. With `doubt`, one that exists is not used."""
        name = entry_name("column", _VERSION, *self._table.identity(self._key, group))
        if doubt or not (found := self._existing(name, group)):
            with self._cache.lock(name):
                found = (not doubt and self._existing(name, group)) or self._made(name, group)
        copy, sizes = found
        steps = sizes.astype(np.int64) + FRAMING
        self._records.set_index(group, np.cumsum(steps) - steps, sizes)
        if self._generation != self._spill.generation:
            self._generation = self._spill.generation
            for other in np.flatnonzero(self.attached).tolist():  # This frees the old spill file.
                self._records.set_file(other, None)
        self._records.set_file(group, copy.by_name())
        self.attached[group] = True
        return copy

    def _existing(self, name: str, group: int) -> tuple[PlainBytes, NDArray[np.uint32]] | None:
        if not (copy := self._spill.get(name)):
            if (file := self._cache.open(name)) is None:
                return None
            with file:
                copy = in_cache(self._cache, name, file)
        rows = int(self._table.bounds[group + 1] - self._table.bounds[group])
        if copy.held is None or (records := copy.size - 4 * rows - 4) < 0:
            return None
        data = os.pread(copy.held.fileno(), 4 * rows + 4, copy.base + records)
        is_sound = data[-4:] == native.masked_crc32c(data[:-4]).to_bytes(4)
        return (copy, np.frombuffer(data[:-4], np.uint32)) if is_sound else None

    def _made(self, name: str, group: int) -> tuple[PlainBytes, NDArray[np.uint32]]:
        sizes: list[NDArray[np.uint32]] = []
        least = int(self._table.sizes[self._key][group])
        try:
            copy = make_copy(
                self._cache, self._spill, name, partial(self._fill, group, sizes), least
            )
        except OSError as error:
            raise StorageError(
                f"there is no room for the decoded column {self._key!r}: {error.strerror}.",
                naming(
                    "Set FEEDLINE_CACHE to a folder with room, raise FEEDLINE_CACHE_SIZE, or {}.",
                    "shuffle within a smaller window=",
                    "pass a smaller --window",
                ),
                self._table.locate(int(self._table.bounds[group])),
            ) from error
        return copy, np.concatenate(sizes)

    def _fill(self, group: int, sizes: list[NDArray[np.uint32]], out: Appender) -> None:
        sizes.clear()
        for piece in self._table.pieces(self._key, group):
            lengths = piece.ends - piece.starts + 1
            if lengths.max(initial=0) > native.LARGEST_RECORD:
                place = self._table.locate(int(self._table.bounds[group]))
                raise StorageError(f"a value of {self._key!r} is past 2 GiB.", "", place)
            bounds = np.append(0, np.cumsum(lengths + FRAMING))
            records = np.empty(bounds[-1], np.uint8)
            native.scatter(piece.data, piece.starts, piece.ends, records, bounds[:-1] + HEADER)
            records[bounds[:-1] + HEADER + lengths - 1] = piece.faults
            encode.frame(records, bounds)
            out.write(records.data)
            sizes.append(lengths.astype(np.uint32))
        data = b"".join(map(bytes, sizes))
        out.write(data + native.masked_crc32c(data).to_bytes(4))
