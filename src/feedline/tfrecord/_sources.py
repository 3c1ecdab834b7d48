"""Shards as sources of columns."""

from __future__ import annotations

from itertools import islice
from typing import Any

import numpy as np

from feedline._errors import FeedlineError, Location
from feedline._native import records as native
from feedline.dataset._ragged import Indices
from feedline.dataset._source import Access, Columns, Source
from feedline.dataset._work import Work
from feedline.tfrecord._columns import Parsed, Reader, Rows, as_bytes, reader_for
from feedline.tfrecord._records import Records
from feedline.tfrecord._stored import (
    Stored,
    Wanted,
    look_up,
    malformed_error,
    stored_name,
    unknown_key_error,
)


class RecordSource(Source):
    """Payloads of any kind."""

    keys: tuple[str, ...] = ("record",)

    def __init__(self, records: Records, skips_errors: bool) -> None:
        self._records = records
        self.skips_errors = skips_errors

    def __len__(self) -> int:
        return len(self._records)

    def read(self, indices: Indices, keys: tuple[str, ...], work: Work) -> Columns:
        payloads = self._records.fetch(indices, work, keep=bool(keys)).payloads
        return dict.fromkeys(keys, payloads)

    def locate(self, index: int) -> Location:
        try:
            name = stored_name(self._records.payload(index))
        except FeedlineError:
            name = None
        return self._records.locate(index)._replace(name=name)

    def fingerprint(self) -> str:
        return self._records.fingerprint()

    def blocks(self) -> Indices:
        return np.unique(self._records.bounds) if len(self) else super().blocks()

    def lost(self) -> list[FeedlineError]:
        return self._records.lost()

    def prepare(self, access: Access) -> None:
        self._records.prepare(access)


class ExampleSource(RecordSource):
    """Example or SequenceExample records. `closed` says that `columns` has every key."""

    def __init__(
        self, records: Records, skips_errors: bool, columns: dict[str, Wanted], closed: bool
    ) -> None:
        super().__init__(records, skips_errors)
        self.keys = tuple(columns)
        self.columns, self._closed = columns, closed
        self._plans: dict[tuple[str, ...], tuple[list[Reader], native.Schema]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return ExampleSource, (self._records, self.skips_errors, self.columns, self._closed)

    def read(self, indices: Indices, keys: tuple[str, ...], work: Work) -> Columns:
        readers, schema = self._plan(keys)
        outputs = [output for reader in readers for output in reader.allocate(len(indices))]
        marks = np.zeros((len(outputs), len(indices)), np.uint8)
        batch = native.Batch(schema, len(indices), marks, list(map(as_bytes, outputs)))
        keep = any(reader.needs_buffer for reader in readers)
        payloads, status = self._records.fetch(indices, work, batch, keep)

        def payload(row: int) -> bytes:
            if status[row] not in (native.SOUND, native.UNKNOWN_KEY):
                raise malformed_error()  # a row keeps its first error, which this is not
            return payloads[row] if keep else self._records.payload(int(indices[row]))

        def stored(row: int, key: str) -> Stored:
            return look_up(payload(row), key)

        if status.any():
            for row in np.flatnonzero(status == native.MALFORMED).tolist():
                work.fail(row, malformed_error())
            for row in np.flatnonzero(status == native.UNKNOWN_KEY).tolist():
                try:
                    raise unknown_key_error(payload(row), self.columns.values())
                except FeedlineError as error:
                    work.fail(row, error)
            # A first attempt at these rows may have left places that mean nothing now.
            failed = status != native.SOUND
            marks[:, failed] = 0
            places = iter(outputs)
            for reader in readers:
                for output in islice(places, len(reader.columns)):
                    output[(slice(None), failed) if reader.needs_buffer else failed] = 0
        rows = Rows(payloads.buffer, stored, work.fail)
        parsed = map(Parsed, outputs, marks)
        return {
            key: reader.finish(list(islice(parsed, len(reader.columns))), rows)
            for key, reader in zip(keys, readers, strict=True)
        }

    def _plan(self, keys: tuple[str, ...]) -> tuple[list[Reader], native.Schema]:
        if keys not in self._plans:
            readers = [reader_for(self.columns[key]) for key in keys]
            columns = [column for reader in readers for column in reader.columns]
            closed = self._closed and set(keys) == set(self.keys)
            self._plans[keys] = readers, native.Schema(columns, closed)
        return self._plans[keys]
