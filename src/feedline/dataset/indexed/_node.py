"""The tree of steps behind a `Dataset`. Requests for positions go down, and chunks come up."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from feedline._native.order import number_rows
from feedline.dataset._checkpoint import count_in
from feedline.dataset._chunk import SLOT, Chunk, make_ids
from feedline.dataset._context import Context, Execution, Origin, no_keys
from feedline.dataset._info import PipelineInfo
from feedline.dataset._ragged import Indices
from feedline.dataset._results import in_calls
from feedline.dataset._source import AccessPattern, BuiltinSource
from feedline.dataset._stages import RandomKeys, Stage, Wanted
from feedline.dataset._user_source import UserSource
from feedline.dataset.indexed._pieces import in_pieces
from feedline.dataset.indexed._runs import Stint, count_left, positions_left, stints, stored

#: What a checkpoint holds of a pass: an entry for each `repeat` and each slice of steps, from the
#: last to the first, and then how much of the steps before them is used up.
Progress = list[Any]
#: Stands for the length of an endless node in `lengths`.
ENDLESS = 1 << 62


class Request(NamedTuple):
    """Elements to fetch. The arrays have one entry for each, since a batch can span epochs."""

    positions: Indices
    epochs: Indices
    orders: Indices  # the epochs that shuffles use: held at 0 below a split, to fix its members
    draws: Indices
    wanted: Wanted = None
    runs: int = 1  # how many ranks will each take a run of a windowed shuffle
    all_parts: bool = False  # whether `resolve` gives an example's ids in every part of a merge

    @classmethod
    def of(cls, start: int, stop: int, epoch: int) -> Request:
        table = np.empty((4, stop - start), np.int64)
        epochs = np.array([epoch], np.int64)
        number_rows(start, (epochs, epochs, 0), table)
        return cls(*table)

    def at(self, positions: Indices) -> Request:
        return self._replace(positions=positions)

    def take(self, rows: Indices | slice) -> Request:
        arrays = self.positions[rows], self.epochs[rows], self.orders[rows], self.draws[rows]
        return Request(*arrays, *self[4:])


class Node(ABC):
    """One step of a dataset, with all the steps before it."""

    length: int | None  # None if endless
    extent: int  # the number of source indices
    info: PipelineInfo
    origin: Origin

    @abstractmethod
    def fetch(self, request: Request, execution: Execution) -> Chunk: ...

    @abstractmethod
    def resolve(self, request: Request) -> Indices:
        """Return the ids of the examples that `fetch` would read, without reading them."""

    @abstractmethod
    def sources(self, access: AccessPattern) -> Iterator[tuple[int, BuiltinSource, AccessPattern]]:
        """Yield each source's first source index, the source, and how a pass will visit it."""

    @abstractmethod
    def signature(self) -> list[str]:
        """Return the data and the steps, as a checkpoint names them."""

    def elastic_label(self, version: int) -> list[str] | None:
        """Return what a checkpoint must agree on, if this step passes `progress` to its child.

        The world size and the batch size are left out, since they may then differ.
        """
        return None

    def lengths(self) -> tuple[int, int]:
        """Return the lengths on the rank that has the fewest elements, and on that with most."""
        length = ENDLESS if self.length is None else self.length
        return length, length

    def uncut(self) -> Node:
        """Return the node without the last steps that only choose a stretch or a rank's share."""
        return self

    def blocks(self) -> Indices:
        """Return the bounds of the runs of positions that are stored together."""
        return np.array([0, self.length], np.int64)

    def span_of(self, count: int) -> int:
        """Return how many epochs the first `count` elements may use. All ranks agree on it."""
        return self.info.span

    def progress(self, done: int) -> Progress:
        """Return how far all ranks have come once each has had `done` elements, or all its own."""
        return [self._reach(done)]

    def resumed(self, progress: Progress) -> Node:
        """Return what is left of this node after `progress`."""
        (used,) = progress
        return Remainder(self, stints(used)) if type(used) is list else Range(self, count_in(used))

    def _reach(self, done: int) -> int:
        return min(done, self.lengths()[1])

    def _clamp(self, count: int) -> int:
        return count if self.length is None else min(count, self.length)


class Read(Node):
    """The leaf of a tree, which reads from a source."""

    def __init__(self, source: BuiltinSource, known_keys: bool = True) -> None:
        self._source = self.origin = source
        self.length = self.extent = len(source)
        keys = tuple(source.keys) if known_keys else None
        info = PipelineInfo(keys=keys, skips=source.skips_errors, patch_size=source.patch_size)
        self._random = RandomKeys(source.seed, info) if source.random else None
        self.info = self._random.info if self._random else info

    def fetch(self, request: Request, execution: Execution) -> Chunk:
        # Our own readers can be stopped before they take the memory, and a user's code cannot.
        cautious = self.info.keys is None or isinstance(self._source, UserSource)
        return in_pieces(self, partial(self._read_piece, execution), request, execution, cautious)

    def _read_piece(self, execution: Execution, request: Request) -> Chunk:
        wanted, ids = request.wanted, self.resolve(request)
        if self.info.keys is None:
            keys = tuple(wanted or ())
        else:
            keys = tuple(key for key in self.info.keys if wanted is None or key in wanted)

        def read(rows: slice) -> Chunk:
            own, indices = ids[:, rows], np.ascontiguousarray(request.positions[rows])
            draws = partial(self._random.of_examples, own) if self._random else no_keys
            context = Context(len(indices), execution.pool, draws)
            with execution.timed("read"):
                chunk = Chunk(own, self._source.read(indices, keys, context))
            return chunk.without(execution.failures(context._errors, own, self.origin))

        if isinstance(self._source, UserSource):
            return in_calls(self, read, ids[SLOT], keys, execution).trimmed()
        return read(slice(None))

    def plain_source(self) -> BuiltinSource | None:
        """Return the source, if reading it takes no more than a call of its `read`."""
        is_plain = self.info.keys is not None and not self._random
        return self._source if is_plain and not isinstance(self._source, UserSource) else None

    def resolve(self, request: Request) -> Indices:
        return make_ids(request.positions, request.epochs, request.draws)

    def sources(self, access: AccessPattern) -> Iterator[tuple[int, BuiltinSource, AccessPattern]]:
        yield 0, self._source, access

    def signature(self) -> list[str]:
        data = f"data({self.length} examples, fingerprint {self._source.fingerprint()})"
        return [data, self._random.signature] if self._random else [data]

    def blocks(self) -> Indices:
        return self._source.blocks()


class Step(Node):
    """A node with one child. Most only do arithmetic on positions, in `route`."""

    label = ""  # for the signature

    def __init__(self, child: Node) -> None:
        self.child, self.origin = child, child.origin
        self.length, self.extent, self.info = child.length, child.extent, child.info

    def route(self, request: Request) -> Request:
        return request

    def fetch(self, request: Request, execution: Execution) -> Chunk:
        return self.child.fetch(self.route(request), execution)

    def resolve(self, request: Request) -> Indices:
        return self.child.resolve(self.route(request))

    def sources(self, access: AccessPattern) -> Iterator[tuple[int, BuiltinSource, AccessPattern]]:
        return self.child.sources(access)

    def span_of(self, count: int) -> int:
        return self.child.span_of(count) if self.length is None else self.info.span

    def signature(self) -> list[str]:
        return [*self.child.signature(), self.label]

    def lengths(self) -> tuple[int, int]:
        fewest, most = self.child.lengths()
        return self._length_from(fewest), self._length_from(most)

    def _length_from(self, count: int) -> int:
        """Return the length of this step on a rank whose child has `count` elements."""
        return count


class Apply(Step):
    """Runs a stage on what its child gives."""

    def __init__(self, child: Node, stage: Stage) -> None:
        super().__init__(child)
        self._stage = stage
        self.info = stage.info

    def fetch(self, request: Request, execution: Execution) -> Chunk:
        if type(self._stage) is Stage:  # It changes only the pipeline's info.
            return self.child.fetch(request, execution)
        return in_pieces(self, partial(self._apply_to_piece, execution), request, execution)

    def _apply_to_piece(self, execution: Execution, request: Request) -> Chunk:
        chunk = self.child.fetch(
            request._replace(wanted=self._stage.needs(request.wanted)), execution
        )
        if not len(chunk):
            return chunk
        return self._stage.apply(chunk, request.wanted, self.origin, execution).trimmed()

    def signature(self) -> list[str]:
        return [*self.child.signature(), *self._stage.signature()]

    def elastic_label(self, version: int) -> list[str]:
        return self._stage.signature()

    def uncut(self) -> Node:
        return Apply(self.child.uncut(), self._stage)

    def blocks(self) -> Indices:
        return self.child.blocks()

    def progress(self, done: int) -> Progress:
        return self.child.progress(done)

    def resumed(self, progress: Progress) -> Node:
        return Apply(self.child.resumed(progress), self._stage)


class Range(Step):
    """The positions `range(start, stop, step)` of the current pass, whatever lies there.

    It gives what is left after a checkpoint, or the part of a pass that one worker makes.
    """

    def __init__(self, child: Node, start: int, stop: int | None = None, step: int = 1) -> None:
        super().__init__(child)
        self._start, self._step = start, step
        stop = child.length if stop is None else stop
        self.length = None if stop is None else len(range(start, stop, step))
        # Without the stride, each worker would read so far ahead that it evicts shards in use.
        self.info = child.info.but(stride=child.info.stride * step)

    def route(self, request: Request) -> Request:
        return request.at(request.positions * self._step + self._start)

    def _length_from(self, count: int) -> int:
        return max(count - self._start + self._step - 1, 0) // self._step

    def uncut(self) -> Node:
        return self.child.uncut()

    def progress(self, done: int) -> Progress:
        return self.child.progress(self._start + done * self._step)


class Remainder(Step):
    """What is left of a windowed shuffle after each rank has used the start of its run.

    It keeps the order of the first stint, whose windows end where that stint's runs do.
    """

    def __init__(self, child: Node, stints: list[Stint]) -> None:
        super().__init__(child)
        self.stints = stints
        self.length = self._length_from(finite(child, "a windowed shuffle"))

    def _length_from(self, count: int) -> int:
        return count_left(count, self.stints)

    def uncut(self) -> Node:
        return self.child.uncut()

    def route(self, request: Request) -> Request:
        positions = positions_left(request.positions, self.child.length or 0, self.stints)
        return request._replace(positions=positions, runs=self.stints[0].ranks)

    def progress(self, done: int) -> Progress:
        return [stored([*self.stints, Stint(1, self._reach(done))])]


def finite(node: Node, user: str) -> int:
    """Return the length of a node that must have one."""
    if node.length is None:
        raise ValueError(f"{user} needs a dataset with an end: put it before repeat()")
    return node.length


def count_examples(node: Node, user: str) -> int:
    """Return the length of a node that must have an end and single examples."""
    if node.info.batched:
        raise ValueError(f"{user} works on examples: put it before batch()")
    return finite(node, user)
