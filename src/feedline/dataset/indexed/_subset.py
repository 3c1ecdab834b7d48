"""`subset`: the examples at chosen positions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from feedline.dataset._checkpoint import digest
from feedline.dataset._elements import is_array_like
from feedline.dataset._ragged import Indices
from feedline.dataset._random import fold
from feedline.dataset._source import AccessPattern, BuiltinSource
from feedline.dataset.indexed._node import Node, Request, Step, count_examples
from feedline.dataset.indexed._slice import Split


def subset(node: Node, indices: Any) -> Node:
    """Return the chosen examples. As in a split, they stay the same while a shuffle moves them."""
    chosen = _AtPositions(node, _positions(indices, count_examples(node, "subset")))
    return Split(chosen, 0, None, chosen.label)


class _AtPositions(Step):
    """The child's elements at a list of positions."""

    def __init__(self, child: Node, positions: Indices) -> None:
        super().__init__(child)
        self._positions, self.length = positions, len(positions)
        self._in_order = bool((positions[:-1] <= positions[1:]).all())
        self._copies = _copy_numbers(positions)
        chosen = digest([positions.astype("<i8").tobytes()])
        self.label = f"subset({self.length} examples, fingerprint {chosen})"

    def _length_from(self, count: int) -> int:
        return len(self._positions)

    def route(self, request: Request) -> Request:
        routed = request.at(self._positions[request.positions])
        if self._copies is None:
            return routed
        # An example that was chosen several times gets other random draws each time.
        copies = self._copies[request.positions]
        return routed._replace(draws=np.where(copies, fold(request.draws, copies), request.draws))

    def sources(self, access: AccessPattern) -> Iterator[tuple[int, BuiltinSource, AccessPattern]]:
        return self.child.sources(access if self._in_order else AccessPattern(shuffled=True))

    def blocks(self) -> Indices:
        block_of = np.searchsorted(self.child.blocks(), self._positions, "right")
        return np.append(np.flatnonzero(np.diff(block_of, prepend=-1)), len(block_of))


def _positions(indices: Any, length: int) -> Indices:
    """Check integers or a mask, and return new positions from 0 to `length`."""
    if isinstance(indices, Iterable) and not isinstance(indices, np.ndarray | str | bytes):
        indices = indices if is_array_like(indices) else list(indices)
    given = np.asarray(indices)
    if given.ndim != 1 or (len(given) and given.dtype.kind not in "biu"):
        raise TypeError(
            "subset needs a flat list of integers or a boolean mask, "
            f"not {given.dtype} of shape {given.shape}"
        )
    if given.dtype.kind == "b":
        if len(given) != length:
            raise ValueError(f"the mask has {len(given)} values, for {length} examples")
        return np.flatnonzero(given)
    if not len(given):
        return np.zeros(0, np.int64)
    for index in (int(given.min()), int(given.max())):
        if not -length <= index < length:
            raise IndexError(f"index {index} is outside a dataset of length {length}")
    return given.astype(np.int64) % length


def _copy_numbers(positions: Indices) -> Indices | None:
    """Return how often each position came before, or None if none comes twice."""
    order = np.argsort(positions, kind="stable")
    ordered = positions[order]
    copies = np.empty_like(positions)
    copies[order] = np.arange(len(order)) - np.searchsorted(ordered, ordered)
    return copies if copies.any() else None
