"""TFRecord shards as a stream of parsed examples."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from feedline._native import records as native
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices, Spans
from feedline.dataset._source import Columns
from feedline.formats.sharded._interleave import InterleavedRecords, RecordBlocks
from feedline.formats.sharded._stream import ShardStream
from feedline.formats.tfrecord._index import FRAMING, HEADER, TFRECORD
from feedline.formats.tfrecord._parsing import CheckedPayloads, ExampleParser, checksum_error
from feedline.formats.tfrecord._sequential import read_blocks
from feedline.storage._file import File, Pieces

_GRAIN_BYTES = 1 << 20


class ExampleStream(ShardStream):
    format = TFRECORD

    def __init__(
        self, files: list[File], counts: list[int] | None, parser: ExampleParser, skips_errors: bool
    ) -> None:
        super().__init__(files, counts, parser.keys, skips_errors)
        self._parser = parser

    def _read_blocks(self, file: File, stored: Callable[[], Pieces]) -> RecordBlocks:
        return read_blocks(file, stored)

    def _columns(self, records: InterleavedRecords, context: Context) -> Columns:
        payloads = _StreamedPayloads(records, self)
        return self._parser.read(payloads, np.arange(context.rows), self._parser.keys, context)


class _StreamedPayloads:
    def __init__(self, records: InterleavedRecords, stream: ShardStream) -> None:
        self._records, self._stream = records, stream
        self._starts, self._ends = records.starts + HEADER, records.ends - (FRAMING - HEADER)

    def payload(self, index: int) -> bytes:
        return self._records.buffer[self._starts[index] : self._ends[index]].tobytes()

    def fetch(
        self, indices: Indices, context: Context, batch: native.Batch, keep: bool
    ) -> CheckedPayloads:
        """Check and parse all the records, which `indices` must count."""
        buffer, status = self._records.buffer, np.zeros(len(indices), np.uint8)

        def check(start: int, stop: int) -> None:
            native.check(buffer, self._starts, self._ends, start, stop, status, batch)

        context.parallel(len(status), check, max(1, _GRAIN_BYTES * len(status) // len(buffer)))
        for row in np.flatnonzero(status == native.BAD_CHECKSUM).tolist():
            self._stream.discard_copy(self._records.shard(row))
            context.fail(row, checksum_error())
        return CheckedPayloads(Spans(buffer, self._starts, self._ends, bytes), status)
