"""Where a stream's elements come from: a generator, or a dataset."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from typing import Any

import numpy as np

from feedline._errors import warn
from feedline.dataset._checkpoint import digest
from feedline.dataset._chunk import SLOT, Chunk, Chunks, make_ids
from feedline.dataset._context import Execution, MemoryOrigin
from feedline.dataset._elements import as_dict, copied
from feedline.dataset._info import PipelineInfo
from feedline.dataset.indexed._node import Node, Request, Step
from feedline.dataset.indexed._prefetch import prepare
from feedline.dataset.indexed._shard import is_remote
from feedline.dataset.indexed._sound import sound_chunks
from feedline.dataset.streaming._node import (
    StreamNode,
    StreamPass,
    StreamRequest,
    no_notes,
    source_pass,
    without_failures,
)
from feedline.dataset.streaming._rest import Rest
from feedline.dataset.streaming._tally import Tally

_USED_UP = (
    "the function of from_generator gave the same iterator again, which is used up: "
    "it must make a new one for each pass"
)
_CHANGED = (
    "the generator begins with another element than it did in the checkpoint's epoch, so the rest "
    "of that epoch may repeat some elements and leave out others. If its elements depend on how "
    'often it has been called, load `state | {"notes": {}}`, which runs the earlier epochs again.'
)


def _fingerprint(element: Any) -> str:
    """Return a hash of the element's own numbers, strings and arrays."""
    values = as_dict(element).values()
    plain = (one for one in values if np.isscalar(one) or isinstance(one, np.ndarray))
    return digest(array.tobytes() for array in map(np.asarray, plain) if not array.dtype.hasobject)


class FromGenerator(StreamNode):
    def __init__(self, function: Callable[[], Iterable[Any]]) -> None:
        self._function = function
        self.info, self.origin = PipelineInfo(), MemoryOrigin("element")
        self._spent: object = None

    def __reduce__(self) -> tuple[Any, ...]:
        return FromGenerator, (self._function,)

    def begin(self, request: StreamRequest, execution: Execution) -> StreamPass:
        noted = request.notes or ""

        def note_first(element: Any) -> None:
            nonlocal noted
            earlier, noted = noted, _fingerprint(element)
            if earlier and earlier != noted:
                warn(_CHANGED)

        chunks = self._chunks(request, execution, note_first)
        return source_pass(chunks)._replace(notes=lambda _: noted)

    def _chunks(
        self, request: StreamRequest, execution: Execution, note_first: Callable[[Any], None]
    ) -> Generator[Chunk, None, int]:
        start, held = request.rest.start, set(request.rest.held.tolist())
        made = self._function()
        values = iter(made)
        # An `__iter__` written in Python may rewind an iterator, as PyTorch's loader does.
        again = values is self._spent
        if again and not inspect.isfunction(getattr(type(made), "__iter__", None)):
            raise ValueError(_USED_UP)
        index = 0
        try:
            while True:
                owed = index >= start or index in held
                with execution.timed("generator"):
                    try:
                        # A generator may fill the same array again while we work ahead.
                        value = copied(next(values)) if owed else next(values)
                    except StopIteration:
                        break
                    except Exception as error:
                        error.add_note(f"Raised by the generator, for element {index}.")
                        raise
                self._spent = values
                if not index:
                    note_first(value)
                if execution.pool:
                    execution.pool.check()
                if owed:
                    yield Chunk(make_ids(np.array([index]), request.epoch), [value])
                index += 1
        finally:
            if hasattr(values, "gi_frame"):
                values.close()  # type: ignore[attr-defined]
        if again and not index:
            raise ValueError(_USED_UP)
        return index

    def signature(self, elastic: bool = False) -> list[str]:
        return ["from_generator"]

    def is_repeatable(self) -> bool:
        return False


class FromDataset(StreamNode):
    def __init__(self, node: Node) -> None:
        self._node, self.info, self.origin = node, node.info, node.origin

    def begin(self, request: StreamRequest, execution: Execution) -> StreamPass:
        if not self.info.has_gaps:
            chunks = self._chunks(request, request.rest, None, execution)
            return StreamPass(chunks, no_notes, lambda: self._node.length)
        tally = Tally(request.rest, request.notes)
        chunks = self._chunks(request, tally.asked, tally, execution)
        return StreamPass(chunks, lambda rest: tally.note(rest)[0], lambda: tally.total)

    def _chunks(
        self, request: StreamRequest, rest: Rest, tally: Tally | None, execution: Execution
    ) -> Chunks:
        prepare(self._node)
        node, covered = _Owed(self._node, rest, request.order), 0
        with closing(sound_chunks(node, 0, request.epoch, execution)) as chunks:
            for chunk in chunks:
                ends = [*chunk.ids[SLOT, -1:].tolist(), *(lost.slot for lost in chunk.failures)]
                given = max(ends) + 1 - covered
                chunk.ids[SLOT] -= covered
                chunk.failures = [
                    lost._replace(slot=lost.slot - covered) for lost in chunk.failures
                ]
                covered += given
                yield from without_failures(chunk, execution, tally, given)
                del chunk
        if tally is not None:
            tally.total = tally.count

    def signature(self, elastic: bool = False) -> list[str]:
        return self._node.signature()

    def is_level(self) -> bool:
        fewest, most = self._node.lengths()
        # Ranks with equally long or endless shares may still skip different examples.
        return fewest == most and not (self.info.has_gaps and self.info.sharded)

    def is_remote(self) -> bool:
        return is_remote(self._node)


class _Owed(Step):
    """The owed elements of a dataset, in the order of the epoch `order`."""

    def __init__(self, child: Node, rest: Rest, order: int) -> None:
        super().__init__(child)
        self._rest, self._order = rest, order
        self.length = None if child.length is None else rest.count_below(child.length)

    def uncut(self) -> Node:
        return self.child.uncut()

    def route(self, request: Request) -> Request:
        orders = np.full_like(request.orders, self._order)
        return request._replace(positions=self._rest.numbers(request.positions), orders=orders)
