"""Reading the local files of a batch into one buffer, with no Python for each."""

from __future__ import annotations

import os
from functools import partial

import numpy as np
from numpy.typing import NDArray

from feedline._buffers import allocate, allocate_once
from feedline._native import files as native
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices, Spans
from feedline.formats.images._names import Names

LARGEST_FILE = 2**31 - 1  # A record can hold no more.
# Files or batches that seem larger are measured before they are read, which wastes no memory.
_LARGE_FILE, _LARGEST_GUESS = 256 << 10, 32 << 20
_SLICE_SECONDS = 0.01  # Work that takes less is not shared among threads.
_LONGEST_CALL_SECONDS = 0.075
_SMALLEST_SLICE = 8


class BatchReader:
    """Earlier batches tell it how large the files are, and how long one takes.

    Threads may overwrite each other's figures, since no result depends on them.
    """

    def __init__(self, folder: str, names: Names) -> None:
        self._folder, self._names = os.fsencode(os.path.join(folder, "")), names
        self._file_bytes = 0.0
        self._grain = _SMALLEST_SLICE

    def read(self, indices: Indices, context: Context) -> tuple[Spans, list[int]]:
        """The files' bytes, and the rows that are left empty because something is unusual."""
        rows, names = len(indices), self._names
        starts, ends = np.empty((2, rows), np.int64)
        batch = native.FileBatch(
            self._folder, names.joined, names.bounds, indices, LARGEST_FILE, starts, ends
        )
        buffer = self._read_into(self._guess(rows), batch, context)
        if batch.lacking:
            buffer = self._read_into(batch.used + batch.lacking, batch, context)
        if rows:
            mean, before = batch.used / rows, self._file_bytes
            is_like_before = before / 4 < mean < 4 * before
            self._file_bytes += (mean - before) * (rows / (rows + 64) if is_like_before else 1)
        return Spans(buffer, starts, ends, bytes), batch.refused()

    def _guess(self, rows: int) -> int:
        """Room that most batches fit, or 0. It saves a system call, and perhaps a round trip."""
        mean = self._file_bytes
        room = int(mean * (1.125 * rows + min(2 * rows**0.5, 0.75 * rows)))
        return room if mean <= _LARGE_FILE and room <= _LARGEST_GUESS else 0

    def _read_into(self, size: int, batch: native.FileBatch, context: Context) -> NDArray[np.uint8]:
        """Give the batch a buffer, and read all files that fit into it."""
        batch.move_to(buffer := _room(size, context.rows))
        read = partial(batch.read, seconds=_LONGEST_CALL_SECONDS)
        while count := batch.next_round():
            context.parallel(count, read, self._grain)
            fitting = int(_SLICE_SECONDS / (batch.seconds_for_file() + 1e-6))
            # Reading may be far slower than measuring, so measuring can only lower the grain.
            self._grain = max(_SMALLEST_SLICE, fitting if size else min(fitting, self._grain))
        return buffer


def _room(size: int, files: int) -> NDArray[np.uint8]:
    if size <= 2 * _LARGE_FILE * files:
        return allocate((size,), np.uint8)
    # Batches of a few large files differ so much in size that their buffers would lie in the pool.
    return allocate_once(size)
