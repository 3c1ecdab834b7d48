"""What the readers of all kinds of feature share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline._errors import FeedlineError
from feedline._native import records as native
from feedline.dataset._ragged import Ragged
from feedline.dataset._source import Column
from feedline.formats.tfrecord._stored import (
    ColumnSpec,
    EncodedFeature,
    interpret,
)

Bytes = NDArray[np.uint8]


class BatchRecords(NamedTuple):
    """The records of a batch, or the steps of their feature lists."""

    buffer: Bytes
    look_up: Callable[[int, str], EncodedFeature]
    fail: Callable[[int, Exception], None]


class ParsedColumn(NamedTuple):
    """What the parser made for one native column."""

    values: NDArray[Any]  # the numbers; or the starts, ends and counts of what it found
    marks: Bytes


class ColumnReader(ABC):
    """Finishes one column. Rows that the native parser marks are converted one at a time."""

    needs_buffer = True

    def __init__(self, wanted: ColumnSpec, *columns: native.Column) -> None:
        self.wanted, self.columns = wanted, columns

    def allocate(self, rows: int) -> list[NDArray[Any]]:
        return [np.empty((3, rows), np.int64) for _ in self.columns]

    @abstractmethod
    def finish(self, parsed: list[ParsedColumn], rows: BatchRecords) -> Column: ...

    def _general(
        self, marked: NDArray[Any], rows: BatchRecords
    ) -> Iterator[tuple[int, NDArray[Any]]]:
        for row in np.flatnonzero(marked).tolist():
            try:
                yield row, interpret(self.wanted, rows.look_up(row, self.wanted.key))
            except FeedlineError as error:
                rows.fail(row, error)

    def _patched(self, column: Ragged, marked: NDArray[Any], rows: BatchRecords) -> Ragged:
        if not marked.any():
            return column
        items = column.tolist()
        for row, value in self._general(marked, rows):
            items[row] = value
        return Ragged(items)
