"""Shards as sources of columns."""

from __future__ import annotations

import numpy as np

from feedline._errors import FeedlineError, Location
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices
from feedline.dataset._source import Access, BuiltinSource, Columns
from feedline.formats.tfrecord._parsing import Parsing
from feedline.formats.tfrecord._records import Records
from feedline.formats.tfrecord._stored import stored_name


class RecordSource(BuiltinSource):
    """Payloads of any kind."""

    keys: tuple[str, ...] = ("record",)

    def __init__(self, records: Records, skips_errors: bool) -> None:
        self._records = records
        self.skips_errors = skips_errors

    def __len__(self) -> int:
        return len(self._records)

    def read(self, indices: Indices, keys: tuple[str, ...], context: Context) -> Columns:
        payloads = self._records.fetch(indices, context, keep=bool(keys)).payloads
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

    def copied_bytes(self) -> int:
        return self._records.copied_size

    def prepare(self, access: Access) -> None:
        self._records.prepare(access)

    def lookahead(self) -> int:
        return self._records.lookahead()

    def anticipate(self, indices: Indices) -> None:
        self._records.anticipate(indices)

    def forget(self) -> None:
        self._records.forget()


class ExampleSource(RecordSource):
    """Example or SequenceExample records."""

    def __init__(self, records: Records, skips_errors: bool, parsing: Parsing) -> None:
        super().__init__(records, skips_errors)
        self._parsing, self.keys, self.columns = parsing, parsing.keys, parsing.columns

    def read(self, indices: Indices, keys: tuple[str, ...], context: Context) -> Columns:
        return self._parsing.read(self._records, indices, keys, context)
