"""From records, wherever they are held, to the columns that were asked for."""

from __future__ import annotations

from itertools import islice
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from feedline._errors import VERIFY_OR_SKIP, CorruptRecordError, FeedlineError
from feedline._native import records as native
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices, Spans
from feedline.dataset._source import Columns
from feedline.formats.tfrecord._column_reader import BatchRecords, ColumnReader, ParsedColumn
from feedline.formats.tfrecord._columns import as_bytes, reader_for
from feedline.formats.tfrecord._sequences import SequenceReader
from feedline.formats.tfrecord._stored import (
    ColumnSpec,
    EncodedFeature,
    look_up,
    malformed_error,
    unknown_key_error,
)

_Numbers = TypeVar("_Numbers", Indices, range, contravariant=True)


class CheckedPayloads(NamedTuple):
    payloads: Spans  # Their buffer is empty unless they were kept.
    status: NDArray[np.uint8]


def checksum_error() -> CorruptRecordError:
    return CorruptRecordError("the record fails its checksum.", VERIFY_OR_SKIP)


class PayloadReader(Protocol[_Numbers]):
    """Shards or a part of a stream, which check and parse their records in one native call."""

    def fetch(
        self, indices: _Numbers, context: Context, batch: native.Batch, keep: bool
    ) -> CheckedPayloads: ...

    def payload(self, index: int) -> bytes: ...


class ExampleParser:
    """Parses Examples or SequenceExamples. `closed` says that `columns` has every key."""

    def __init__(self, columns: dict[str, ColumnSpec], closed: bool) -> None:
        self.keys = tuple(columns)
        self.columns, self._closed = columns, closed
        self._plans: dict[tuple[str, ...], tuple[list[ColumnReader], native.Schema]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return ExampleParser, (self.columns, self._closed)

    def read(
        self,
        records: PayloadReader[_Numbers],
        indices: _Numbers,
        keys: tuple[str, ...],
        context: Context,
    ) -> Columns:
        readers, schema = self._plan(keys)
        outputs = [output for reader in readers for output in reader.allocate(len(indices))]
        marks = np.empty((len(outputs), len(indices)), np.uint8)
        batch = native.Batch(schema, len(indices), marks, list(map(as_bytes, outputs)))
        keep = any(reader.needs_buffer for reader in readers)
        payloads, status = records.fetch(indices, context, batch, keep)

        def payload(row: int) -> bytes:
            if status[row] not in (native.SOUND, native.UNKNOWN_KEY):
                raise malformed_error()  # The row has failed, and keeps its earlier error.
            return payloads[row] if keep else records.payload(int(indices[row]))

        def stored(row: int, key: str) -> EncodedFeature:
            return look_up(payload(row), key)

        if native.any_set(status):
            for row in np.flatnonzero(status == native.MALFORMED).tolist():
                context.fail(row, malformed_error())
            for row in np.flatnonzero(status == native.UNKNOWN_KEY).tolist():
                try:
                    raise unknown_key_error(payload(row), self.columns.values())
                except FeedlineError as error:
                    context.fail(row, error)
            # These rows were not parsed, or a first attempt has left places that mean nothing now.
            failed = status != native.SOUND
            marks[:, failed] = 0
            places = iter(outputs)
            for reader in readers:
                for output in islice(places, len(reader.columns)):
                    output[(slice(None), failed) if reader.needs_buffer else failed] = 0
        rows = BatchRecords(payloads.buffer, stored, context.fail)
        parsed = map(ParsedColumn, outputs, marks)
        return {
            key: reader.finish(list(islice(parsed, len(reader.columns))), rows)
            for key, reader in zip(keys, readers, strict=True)
        }

    def _plan(self, keys: tuple[str, ...]) -> tuple[list[ColumnReader], native.Schema]:
        if keys not in self._plans:
            wanted = [self.columns[key] for key in keys]
            readers = [(SequenceReader if one.sequence else reader_for)(one) for one in wanted]
            columns = [column for reader in readers for column in reader.columns]
            closed = self._closed and set(keys) == set(self.keys)
            self._plans[keys] = readers, native.Schema(columns, closed)
        return self._plans[keys]
