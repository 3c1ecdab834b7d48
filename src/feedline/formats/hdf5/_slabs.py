"""The rows of one read that lie in slabs: from the cache, or from slabs that are decoded for it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from feedline._errors import CorruptRecordError
from feedline._native import chunks
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices
from feedline.formats.hdf5._batches import CALL_BYTES, BatchDecoder, Buffer
from feedline.formats.hdf5._cache import CachedSlabs, ChunkCache

#: Told the place of each row that is lost, and why.
Fail = Callable[[int, Exception], None]

# Beside a busy thread, each call waits 5 ms for the GIL, so it should take as long itself.
_GRAIN_BYTES = 2 << 20
_PLAIN_GRAIN_BYTES = 256 << 10
_KEPT_BYTES = 2 << 20  # of new slabs that a thread holds before the cache counts them


class Slabs(NamedTuple):
    """A dataset as slabs of `step` rows."""

    rows: int
    step: int
    cache: ChunkCache
    cached: CachedSlabs
    #: Gives the bytes of a whole slab, or of some of its rows, or raises for damage.
    decode: Callable[[int, Indices | None, Context], Buffer]


class SlabRead:
    """Fills `out` with the bytes of rows. It copies those that are cached when it is made."""

    def __init__(
        self, slabs: Slabs, rows: Indices, out: Buffer, context: Context, fail: Fail
    ) -> None:
        self._slabs, self._out, self._context, self._fail = slabs, out, context, fail
        held, used = slabs.cached.held, slabs.cached.used
        self._missing, wanted = chunks.gather(held, used, slabs.step, rows, out)
        #: The rows that were not cached, in order, each with its place in `out`.
        self.wanted = np.frombuffer(wanted, np.int64).reshape(-1, 2)
        self._sorted_rows: Indices | None = None
        self._bytes = min(slabs.step, slabs.rows) * out.shape[1]
        self._fits = self._bytes <= slabs.cache.budget
        self._inner = context if len(self._missing) == 1 else Context(0)

    def finish(self, batches: BatchDecoder | None) -> None:
        """Decode the missing slabs. Those that `batches` does not take go to `Slabs.decode`."""
        most, grain = 1, max(1, _PLAIN_GRAIN_BYTES // (self._bytes + 8192))
        if batches:
            size = _KEPT_BYTES if self._fits else CALL_BYTES
            most = max(1, batches.chunks_in(size) // batches.per_slab)
            grain = max(1, batches.chunks_in(_GRAIN_BYTES) // batches.per_slab)
        busy: list[int] = []

        def serve(start: int, stop: int) -> None:
            for first in range(start, stop, most):
                busy.extend(self._serve(self._missing[first : min(first + most, stop)], batches))

        self._context.parallel(len(self._missing), serve, grain)
        # Slabs that another thread is decoding come last, so that nobody waits with work to do.
        for slab in busy:
            while (data := self._slabs.cache.wait_for(self._slabs.cached, slab)) is None:
                # If their attempt failed, ours will find out why.
                if not self._serve([slab], batches):
                    break
            else:
                self._copy(slab, data)

    def _serve(self, numbers: list[int], batches: BatchDecoder | None) -> list[int]:
        """Fill the rows of these slabs, and give those that another thread is still decoding."""
        if not self._fits:
            self._decode(batches, numbers)
            return []
        decode = partial(self._decode, batches)
        held, busy = self._slabs.cache.fetch(self._slabs.cached, numbers, decode)
        for slab, data in held.items():
            self._copy(slab, data)
        return busy

    def _decode(self, batches: BatchDecoder | None, numbers: list[int]) -> dict[int, memoryview]:
        """Fill the rows of these slabs, and give the sound slabs if they fit the cache."""
        # The stored bytes, the inflated ones, and the rows that are made of them.
        with self._context._decoding((2 + (len(numbers) if self._fits else 1)) * self._bytes):
            made, unread = self._in_batches(batches, numbers) if batches else ({}, numbers)
            for slab in unread:
                within, places = self._rows_of(slab)
                try:
                    if self._fits:
                        made[slab] = self._slabs.decode(slab, None, self._inner).data
                        self._out[places] = np.asarray(made[slab])[within]
                    else:
                        self._out[places] = self._slabs.decode(slab, within, self._inner)
                except CorruptRecordError as error:
                    self._out[places] = 0
                    for place in places.tolist():
                        self._fail(place, CorruptRecordError(error.cause, error.remedy))
            return made

    def _in_batches(
        self, batches: BatchDecoder, numbers: list[int]
    ) -> tuple[dict[int, memoryview], list[int]]:
        """Gives the slabs for the cache, and the numbers of those that were not read."""
        rows, step, width = self._slabs.rows, self._slabs.step, self._out.shape[1]
        kept = [
            np.empty((min(step, rows - slab * step), width), np.uint8)
            for slab in (numbers if self._fits else ())
        ]
        unread: set[int] = set()
        most = batches.chunks_in(CALL_BYTES)

        def read(start: int, stop: int) -> None:
            for first in range(start, stop, most):
                part = range(first, min(first + most, stop))
                unread.update(batches.read_slabs(numbers, part, self.wanted, self._out, kept))

        # Only a large slab is cut into parts.
        self._inner.parallel(batches.per_slab, read, batches.chunks_in(_GRAIN_BYTES))
        made = zip(numbers, kept, strict=False)
        return {slab: data.data for slab, data in made if slab not in unread}, sorted(unread)

    def _copy(self, slab: int, data: memoryview) -> None:
        within, places = self._rows_of(slab)
        self._out[places] = np.asarray(data)[within]

    def _rows_of(self, slab: int) -> tuple[Indices, Indices]:
        """The wanted rows of a slab, counted from its first, and their places."""
        if self._sorted_rows is None:
            self._sorted_rows = self.wanted[:, 0].copy()
        first = slab * self._slabs.step
        start, stop = self._sorted_rows.searchsorted((first, first + self._slabs.step)).tolist()
        return self._sorted_rows[start:stop] - first, self.wanted[start:stop, 1]
