"""`batch`."""

from __future__ import annotations

from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from feedline._native.order import expand_runs
from feedline.dataset._chunk import EPOCH, INDEX, SLOT, Chunk, Failure
from feedline.dataset._context import Execution, Origin
from feedline.dataset._damage import PROBES, nothing_sound, probes
from feedline.dataset._elements import MismatchError, collate, take_rows
from feedline.dataset._ragged import Indices, Ragged, Spans
from feedline.dataset.indexed._node import Node, Progress, Request, Step

# What Python needs for the objects of a batch, whose columns are views.
_VIEWS_BYTES = 1 << 10


class Batching(NamedTuple):
    """The arguments of `batch`."""

    size: int
    drop_remainder: bool
    ragged: frozenset[Any]

    def stack(self, examples: Chunk, origin: Origin, execution: Execution) -> Any:
        """One batch from a chunk of examples."""
        if isinstance(examples.data, dict):
            columns = examples.data
            return columns | {key: Ragged(columns[key]) for key in self.ragged & columns.keys()}
        # A function that changes some values of a key has made that key its own.
        passed_on = frozenset.intersection(*set(examples.ragged_by_row()))
        try:
            with execution.timed("batch"):
                return collate(examples.data, self.ragged | passed_on)
        except MismatchError as error:
            raise error._at(origin.locate(int(examples.ids[INDEX, error.row]))) from None


def batch_ids(ids: Indices, starts: Indices) -> Indices:
    """Each batch goes by its first example, and belongs to the latest epoch in it."""
    own = ids[:, starts]
    own[SLOT], own[EPOCH] = np.arange(len(starts)), np.maximum.reduceat(ids[EPOCH], starts)
    return own


class Batch(Step):
    """Groups examples into batches. After a checkpoint, `child` is the rest of `whole`."""

    def __init__(self, child: Node, batching: Batching, whole: Node | None = None) -> None:
        super().__init__(child)
        self._whole = whole or child
        self.batching = batching
        size, drop, _ = batching
        if child.length is not None:
            self.length = self._length_from(child.length)
        self.label = f"batch({size}, drop_remainder={drop})"
        self.info = child.info.in_batches(size, drop)

    def _length_from(self, count: int) -> int:
        size, drop, _ = self.batching
        return count // size if drop else -(-count // size)

    def route(self, request: Request) -> Request:
        return self._examples_of(request)[0]

    def _examples_of(self, request: Request) -> tuple[Request, list[int]]:
        """Return the request for the batches' examples, and the bounds of the batches in it."""
        size, total = self.batching.size, self.child.length
        starts = request.positions * size
        sizes = np.full(len(starts), size) if total is None else np.minimum(size, total - starts)
        bounds = [0, *accumulate(sizes.tolist())]
        table = np.empty((4, bounds[-1]), np.int64)
        expand_runs(starts, sizes, request[1:4], table)
        return Request(table[0], table[1], table[2], table[3], *request[4:]), bounds

    def fetch(self, request: Request, execution: Execution) -> Chunk:
        routed, bounds = self._examples_of(request)
        examples = self.child.fetch(routed, execution)
        if examples.failures or isinstance(examples.data, list) or self.batching.ragged:
            return self._assemble(examples, routed, np.array(bounds), execution)
        cuts = list(map(slice, bounds, bounds[1:]))
        ids = examples.ids
        # Slicing through `Ragged.__getitem__` would cost one more call for each batch.
        takers = [
            (key, column._select if type(column) is Spans else column.__getitem__)
            for key, column in examples.data.items()
        ]
        batches = Chunk(
            batch_ids(ids, np.array(bounds[:-1], np.int64)),
            [{key: take(cut) for key, take in takers} for cut in cuts],
            members=[ids[:, cut] for cut in cuts],
        )
        batches.estimate = examples.estimate and examples.estimate + len(cuts) * _VIEWS_BYTES
        return batches

    def _assemble(
        self, examples: Chunk, routed: Request, bounds: Indices, execution: Execution
    ) -> Chunk:
        """Make batches one by one, as a user's values or missing examples need."""
        ids = self.child.resolve(routed) if examples.failures else examples.ids
        if self.child.info.batched and examples.failures:
            ids = np.repeat(ids[:, :1], bounds[-1], axis=1)
        rows = np.searchsorted(examples.ids[SLOT], bounds).tolist()
        batches: list[Any] = [None] * (len(bounds) - 1)
        members, skipped = [], []
        failed: dict[int, Failure] = {}
        for failure in sorted(examples.failures, key=lambda failure: failure.slot):
            slot = int(np.searchsorted(bounds, failure.slot, "right")) - 1
            if failure.skipped:
                skipped.append(failure._replace(slot=slot))
            else:
                failed.setdefault(slot, failure._replace(slot=slot))
        for slot in range(len(batches)):
            part = examples.take(slice(rows[slot], rows[slot + 1]))
            if slot not in failed:
                try:
                    first = routed.take(bounds[slot : slot + 1])
                    batches[slot], part = self._complete(part, first, execution)
                except MismatchError as error:
                    failed[slot] = Failure(slot, error)
                except _NothingSoundError:
                    damage = next(f.error for f in skipped if f.slot == slot)
                    failed[slot] = Failure(slot, nothing_sound(damage))
            members.append(part.ids)
        return Chunk(batch_ids(ids, bounds[:-1]), batches, skipped, members).without(failed)

    def _complete(self, part: Chunk, first: Request, execution: Execution) -> tuple[Any, Chunk]:
        """One batch from the sound examples of its step, and the examples that it holds."""
        sound = len(part)
        part = part if sound else self._find_sound(first, execution)
        if self.batching.drop_remainder and sound < self.batching.size:
            part = part.take(np.resize(np.arange(len(part)), self.batching.size))
        batch = self.batching.stack(part, self.origin, execution)
        if not sound and not self.batching.drop_remainder:
            # Still a step, with the usual columns, so that ranks stay level.
            return take_rows(batch, slice(0, 0)), part.take(slice(0, 0))
        if self.info.padded and isinstance(batch, dict) and "valid" in batch:
            batch["valid"][sound:] = False
        return batch, part

    def _find_sound(self, near: Request, execution: Execution) -> Chunk:
        """Seek an example right after a wholly damaged batch, and then all over the data."""
        after = int(near.positions[0]) + self.batching.size
        for node, positions in (
            (self.child, range(after, self.child._clamp(after + PROBES))),
            (self._whole, probes(self._whole.length)),
        ):
            for position in positions:
                if len(found := node.fetch(near.at(np.array([position])), execution)):
                    return found
        raise _NothingSoundError

    def elastic_label(self, version: int) -> list[str]:
        return []

    def uncut(self) -> Node:
        return Batch(self._whole.uncut(), self.batching)

    def blocks(self) -> Indices:
        return np.unique(np.append(self.child.blocks() // self.batching.size, self.length or 0))

    def span_of(self, count: int) -> int:
        return super().span_of(count * self.batching.size)

    def progress(self, done: int) -> Progress:
        return self.child.progress(self._reach(done) * self.batching.size)

    def resumed(self, progress: Progress) -> Node:
        return Batch(self.child.resumed(progress), self.batching, self._whole)


class _NothingSoundError(Exception):
    """No example could be found to show what a batch looks like."""
