"""TFRecord shards from front to back, with no index and no inflated copy."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

import numpy as np

from feedline._errors import VERIFY_OR_SKIP, CorruptRecordError, Location, StorageError
from feedline._machine import memory_shortage
from feedline._native import records as native
from feedline.dataset._context import Context
from feedline.dataset._ragged import Spans
from feedline.dataset._source import Columns
from feedline.formats.sharded._bombs import limit_damage
from feedline.formats.sharded._inflate import plain_pieces
from feedline.formats.sharded._interleave import InterleavedRecords, RecordBlock, RecordBlocks
from feedline.formats.sharded._pending import PendingBytes
from feedline.formats.sharded._source import GRAIN_BYTES
from feedline.formats.sharded._stream import ShardStream
from feedline.formats.tfrecord._index import FRAMING, HEADER, TFRECORD, measure_damage
from feedline.formats.tfrecord._parsing import CheckedPayloads, ExampleParser, checksum_error
from feedline.storage._file import File, Pieces

_BLOCK = 1 << 20
_LONGEST_SEARCH = 64 << 20  # for the record after a damaged header
_COPIES = 2  # of a record, while its pieces are joined
_INCOMPLETE = (native.Stop.END, native.Stop.PAUSE, native.Stop.CUT_HEADER, native.Stop.CUT_PAYLOAD)


def read_blocks(file: File, stored: Callable[[], Pieces]) -> RecordBlocks:
    """The records and the damage between them. `stored()` gives the file's bytes."""
    path, (compression, pieces) = file.name, plain_pieces(TFRECORD, file, stored)
    with contextlib.closing(pieces):
        window, number, need, damage = PendingBytes(pieces), 0, _BLOCK, 0
        while True:
            found = window.fill_and_scan(need)
            if found.position:
                bounds = np.frombuffer(found.bounds, np.int64)
                yield RecordBlock(
                    np.frombuffer(window.data, np.uint8), bounds, number, window.offset
                )
                number, need = number + len(bounds) - 1, _BLOCK
                window.drop(found.position)
                continue
            if not window.ended:
                if found.stop in _INCOMPLETE:
                    need = max(found.claimed + FRAMING, len(window.data) + 1)
                    if shortage := memory_shortage(_COPIES * need):
                        cause = f"streaming a record of {found.claimed:,} bytes {shortage}."
                        remedy = "If the file is sound, read it with more memory."
                        raise StorageError(cause, remedy, Location(path, number, window.offset))
                    continue
                if len(window.data) < _LONGEST_SEARCH:
                    need = _LONGEST_SEARCH
                    continue
            if not window.data and not window.problem:
                return
            end, cause = 0, ""
            if window.data:
                end, cause = measure_damage(window.extent(), found, lambda: None)
            last = end == len(window.data)
            if last:
                cause = window.problem or cause + " The rest of the shard is lost." * (
                    not window.ended
                )
            yield CorruptRecordError(cause, VERIFY_OR_SKIP, Location(path, number, window.offset))
            if last:
                return
            number, need, damage = number + 1, _BLOCK, damage + 1
            if compression:
                limit_damage(path, damage)
            window.drop(end)


class ExampleStream(ShardStream):
    format = TFRECORD
    margins = HEADER, FRAMING - HEADER

    def __init__(
        self, files: list[File], counts: list[int] | None, parser: ExampleParser, skips_errors: bool
    ) -> None:
        super().__init__(files, counts, parser.keys, skips_errors)
        self._parser = parser

    def _read_blocks(self, file: File, stored: Callable[[], Pieces]) -> RecordBlocks:
        return read_blocks(file, stored)

    def _columns(self, records: InterleavedRecords, context: Context) -> Columns:
        payloads = _StreamedPayloads(records, self)
        return self._parser.read(payloads, range(context.rows), self._parser.keys, context)


class _StreamedPayloads:
    def __init__(self, records: InterleavedRecords, stream: ShardStream) -> None:
        self._records, self._stream = records, stream
        self._payloads = Spans(records.buffer, records.starts, records.ends, bytes)

    def payload(self, index: int) -> bytes:
        return bytes(self._payloads[index])

    def fetch(
        self, indices: range, context: Context, batch: native.Batch, keep: bool
    ) -> CheckedPayloads:
        """Check and parse all the records, which `indices` must count."""
        records, status = self._records, np.empty(len(indices), np.uint8)

        def check(start: int, stop: int) -> None:
            native.check(records.buffer, records.starts, records.ends, start, stop, status, batch)

        grain = max(1, GRAIN_BYTES * len(status) // len(records.buffer))
        context._parallel_native(len(status), check, grain)
        if native.any_set(status):
            for row in np.flatnonzero(status == native.BAD_CHECKSUM).tolist():
                self._stream.discard_copy(records.shard(row))
                context.fail(row, checksum_error())
        return CheckedPayloads(self._payloads, status)
