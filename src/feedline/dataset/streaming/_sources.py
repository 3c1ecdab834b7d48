"""Where a stream's elements come from: a generator, or a dataset."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from feedline.dataset._chunk import Chunk, Chunks, make_ids
from feedline.dataset._context import Execution, MemoryOrigin
from feedline.dataset._elements import copied
from feedline.dataset._info import PipelineInfo
from feedline.dataset.indexed._node import Node, Request, Step
from feedline.dataset.indexed._prefetch import prefetched, prepare
from feedline.dataset.streaming._node import StreamEpoch, StreamNode, without_failures

_USED_UP = (
    "the function of from_generator gave the same iterator again, which is used up: "
    "it must make a new one for each pass"
)


class FromGenerator(StreamNode):
    def __init__(self, function: Callable[[], Iterable[Any]]) -> None:
        self._function = function
        self.info, self.origin = PipelineInfo(), MemoryOrigin("element")
        self._spent: object = None

    def __reduce__(self) -> tuple[Any, ...]:
        return FromGenerator, (self._function,)

    def chunks(self, when: StreamEpoch, execution: Execution) -> Chunks:
        made = self._function()
        values = iter(made)
        # An `__iter__` written in Python may rewind an iterator, as PyTorch's loader does.
        again = values is self._spent
        if again and not inspect.isfunction(getattr(type(made), "__iter__", None)):
            raise ValueError(_USED_UP)
        index = 0
        try:
            while True:
                with execution.timed("generator"):
                    try:
                        # A generator may fill the same array again while we work ahead.
                        value = copied(next(values))
                    except StopIteration:
                        break
                    except Exception as error:
                        error.add_note(f"Raised by the generator, for element {index}.")
                        raise
                self._spent = values
                if execution.pool:
                    execution.pool.check()
                yield Chunk(make_ids(np.array([index]), when.epoch), [value])
                index += 1
        finally:
            if hasattr(values, "gi_frame"):
                values.close()  # type: ignore[attr-defined]
        if again and not index:
            raise ValueError(_USED_UP)

    def signature(self) -> list[str]:
        return ["from_generator"]


class FromDataset(StreamNode):
    def __init__(self, node: Node) -> None:
        self._node, self.info, self.origin = node, node.info, node.origin

    def chunks(self, when: StreamEpoch, execution: Execution) -> Chunks:
        prepare(self._node)
        node = _Reordered(self._node, when.order) if when.order != when.epoch else self._node
        for chunk in prefetched(node, 0, when.epoch, execution):
            yield from without_failures(chunk, execution)

    def signature(self) -> list[str]:
        return self._node.signature()


class _Reordered(Step):
    """A dataset in the order of another epoch."""

    def __init__(self, child: Node, order: int) -> None:
        super().__init__(child)
        self._order = order

    def route(self, request: Request) -> Request:
        return request._replace(orders=np.full_like(request.orders, self._order))
