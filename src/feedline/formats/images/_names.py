"""The names of many files or classes, without an object for each."""

from __future__ import annotations

import os
from collections.abc import Iterable

import numpy as np

from feedline._native import files as native
from feedline.dataset._ragged import Indices, Spans


class Names:
    """Names in one array, because a million small strings would be copied into every worker."""

    def __init__(self, names: Iterable[str]) -> None:
        encoded = list(map(os.fsencode, names))
        self.joined = b"".join(encoded)
        self.bounds = np.cumsum([0, *map(len, encoded)])

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, index: int) -> str:
        return os.fsdecode(self.joined[self.bounds[index] : self.bounds[index + 1]])

    def take(self, indices: Indices) -> Spans:
        """A column of these names as bytes, in memory of its own."""
        starts, ends = np.empty((2, len(indices)), np.int64)
        size = native.measure_strings(self.joined, self.bounds, indices, starts, ends)
        buffer = np.empty(size, np.uint8)
        native.pack_strings(self.joined, self.bounds, indices, buffer)
        return Spans(buffer, starts, ends, bytes)
