"""Shuffles, as pure functions of seed, epoch and position."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from feedline.dataset._checkpoint import digest
from feedline.dataset._ragged import Indices
from feedline.dataset._random import fold, permute
from feedline.dataset._source import AccessPattern, BuiltinSource
from feedline.dataset.indexed._node import Node, Request, Step, finite
from feedline.dataset.indexed._runs import run_bounds

# Keeps a shuffle's keys apart from those of a random map with the same seed.
_SALT = -1


def within_windows(positions: Indices, bounds: Indices, window: int, keys: Indices) -> Indices:
    """Permute positions inside consecutive windows, none of which crosses one of `bounds`."""
    run = np.searchsorted(bounds, positions, "right")
    starts = positions - (positions - bounds[run - 1]) % window
    sizes = np.minimum(window, bounds[run] - starts)
    return starts + permute(positions - starts, sizes, fold(keys, starts))


class Permutation:
    """A permutation for each epoch: of everything, or of blocks and then within windows."""

    def __init__(self, length: int, seed: int, window: int | None, blocks: Indices | None) -> None:
        self._length, self._key, self._blocks = length, fold(seed, _SALT), blocks
        self._window = window and min(window, max(length, 1))
        self._latest: tuple[int, Indices, Indices] | None = None

    def __call__(self, request: Request) -> Indices:
        keys = fold(self._key, request.orders)
        if self._window is None:
            return permute(request.positions, self._length, keys)
        bounds = run_bounds(self._length, request.runs)
        places = within_windows(request.positions, bounds, self._window, keys)
        for key in set(keys[np.flatnonzero(np.diff(keys, prepend=~keys[:1]))].tolist()):
            rows = keys == key
            ends, shifts = self._block_order(key)
            places[rows] += shifts[np.searchsorted(ends, places[rows], "right")]
        return places

    def _block_order(self, key: int) -> tuple[Indices, Indices]:
        """Where each block ends once blocks are shuffled, and how far it has moved."""
        latest = self._latest
        if latest is None or latest[0] != key:
            assert self._blocks is not None
            count = len(self._blocks) - 1
            order = permute(np.arange(count), count, key)
            ends = np.cumsum(np.diff(self._blocks)[order])
            latest = self._latest = key, ends, self._blocks[order + 1] - ends
        return latest[1:]


class Shuffle(Step):
    def __init__(self, child: Node, seed: int, window: int | None) -> None:
        super().__init__(child)
        length = finite(child, "shuffle")
        self._order = Permutation(length, seed, window, child.blocks() if window else None)
        self._window = window
        self.label = f"shuffle(seed={seed}" + (f", window={window})" if window else ")")
        self.info = child.info.with_epoch_counter(
            shuffle_seed=seed, window=window, in_runs=window is not None, lost_runs=""
        )

    def route(self, request: Request) -> Request:
        return request._replace(positions=self._order(request), runs=1)

    def signature(self) -> list[str]:
        if self._window is None:
            return super().signature()
        # The same data can come in other blocks, as HDF5 does from a URL, and so in another order.
        # They are the sources' own, since those of a rank's share differ between ranks.
        blocks = [source.blocks().tolist() for _, source, _ in self.sources(AccessPattern(True))]
        return [*super().signature(), f"blocks(fingerprint {digest([ascii(blocks)])})"]

    def sources(self, access: AccessPattern) -> Iterator[tuple[int, BuiltinSource, AccessPattern]]:
        if self._window is None or access == AccessPattern(True, None):
            return self.child.sources(AccessPattern(True, None))
        window = max(self._window * self.info.rows, access.window or 0)
        return self.child.sources(AccessPattern(True, window))
