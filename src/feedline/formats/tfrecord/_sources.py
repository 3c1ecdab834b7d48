"""The records of TFRecord shards by index, as payloads or parsed into columns."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from feedline._buffers import allocate
from feedline._errors import FeedlineError, Location, StorageError
from feedline._native import records as native
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices, Spans
from feedline.dataset._source import Columns
from feedline.formats.sharded._index import ShardIndex
from feedline.formats.sharded._source import GRAIN_BYTES, ShardedSource
from feedline.formats.sharded._spill import PlainBytes
from feedline.formats.tfrecord._index import FRAMING, TFRECORD
from feedline.formats.tfrecord._parsing import CheckedPayloads, ExampleParser, checksum_error
from feedline.formats.tfrecord._stored import stored_name
from feedline.storage._file import system_error


class RecordSource(ShardedSource):
    """Gives payloads of any kind, or with a `parser` the columns of Examples."""

    format = TFRECORD
    keys: tuple[str, ...] = ("record",)
    parser: ExampleParser | None = None
    _PICKLED = (*ShardedSource._PICKLED, "keys", "parser")

    def _begin(self) -> None:
        super()._begin()
        self._grain = max(1, GRAIN_BYTES * len(self) // max(1, self.size))
        self._table = native.Shards(self.bounds.tolist(), self._mapping_limit())

    def _set_index(self, number: int, index: ShardIndex) -> None:
        self._table.set_index(number, index.starts(FRAMING), index.sizes)

    def _set_bytes(self, number: int, plain: PlainBytes | None) -> None:
        self._table.set_file(number, plain.by_name() if plain else None)

    def _offset(self, index: int) -> int:
        return self._table.offset(index)

    def read(self, indices: Indices, keys: tuple[str, ...], context: Context) -> Columns:
        if self.parser is not None:
            return self.parser.read(self, indices, keys, context)
        return dict.fromkeys(keys, self.fetch(indices, context, keep=bool(keys)).payloads)

    def compressions(self) -> set[str]:
        return {shard.compression for shard in self._shards}

    def sound_counts(self) -> dict[str, int]:
        """The number of records in each shard that shows no damage, by its path."""
        return {shard.file.name: shard.records for shard in self._shards if not shard.damage}

    def locate(self, index: int) -> Location:
        try:
            name = stored_name(self.payload(index))
        except FeedlineError:
            name = None
        return super().locate(index)._replace(name=name)

    def payload(self, index: int) -> bytes:
        """One record. Raises if it cannot be read."""
        context = Context(1)
        payloads = self.fetch(np.array([index], np.int64), context).payloads
        if context._errors:
            raise context._errors[0]
        return bytes(payloads[0])

    def fetch(
        self,
        indices: Indices,
        context: Context,
        batch: native.Batch | None = None,
        keep: bool = True,
    ) -> CheckedPayloads:
        """Read and check records, and parse them into `batch`. Reports those that are unread."""
        self._load_indexes(indices)
        starts, ends = np.empty((2, len(indices)), np.int64)
        size = self._table.lay_out(indices, starts, ends)
        buffer = allocate((size if keep else 0,), np.uint8)
        status = np.empty(len(indices), np.uint8)

        def read(rows: Indices | tuple[int, int], plain: PlainBytes | None = None) -> int:
            file = plain.at_hand() if plain else None
            kept = buffer if keep else None
            return self._table.read(indices, rows, kept, starts, status, batch, file)

        def read_slice(start: int, stop: int) -> None:
            if not self._short:
                read((start, stop))
                if not native.any_set(status[start:stop]):
                    return
            rows = np.arange(start, stop, dtype=np.int64)
            if self._short:
                lost = self._lost_rows(indices, rows, context)
                status[lost], rows = native.UNAVAILABLE, np.setdiff1d(rows, lost)
                read(rows)
            self._recover(indices, rows, status, read, context)

        # On slow storage the native call has threads of its own, and wants all the reads at once.
        context._parallel_native(
            len(indices), read_slice, len(indices) if self._table.slow else self._grain
        )
        return CheckedPayloads(Spans(buffer, starts, ends, bytes), status)

    def _recover(
        self,
        indices: Indices,
        rows: Indices,
        status: NDArray[np.uint8],
        read: Callable[[Indices, PlainBytes], int],
        context: Context,
    ) -> None:
        """Read again what failed, shard by shard, from a file that cannot be evicted meanwhile."""

        def unread(rows: Indices) -> Indices:
            return rows[np.isin(status[rows], (native.UNAVAILABLE, native.BAD_CHECKSUM))]

        by_shard = defaultdict(list)
        rows = unread(rows)
        for number, row in zip(self._shards_of(indices[rows]).tolist(), rows.tolist(), strict=True):
            by_shard[number].append(row)
        for number, members in by_shard.items():
            rows, shard = np.array(members, np.int64), self._shards[number]
            try:
                code = read(rows, self._attach(number))
                if shard.copied and len(rows := unread(rows)):
                    code = read(rows, self._attach(number, doubt=True))
                failure = system_error(shard.file.name, code)
            except StorageError as error:
                status[rows], failure = native.UNAVAILABLE, error
            for row in unread(rows).tolist():
                lost = failure if status[row] == native.UNAVAILABLE else checksum_error()
                context.fail(row, lost._at(super().locate(int(indices[row]))))
