"""`Stream` and `from_generator`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Self

from feedline._arguments import integer
from feedline.dataset._description import description, name_of
from feedline.dataset._map_function import Filter
from feedline.dataset._pipeline import Pipeline, StepTypes
from feedline.dataset.streaming._apply import StreamApply
from feedline.dataset.streaming._iterator import StreamIterator
from feedline.dataset.streaming._node import StreamNode
from feedline.dataset.streaming._repeat import StreamRepeat
from feedline.dataset.streaming._shuffle import StreamShuffle
from feedline.dataset.streaming._sources import FromGenerator
from feedline.dataset.streaming._steps import (
    StreamBatch,
    StreamSlice,
    StreamUnbatch,
    shard_of,
)


class Stream(Pipeline):
    """Elements with no length and no index. Each method returns a new stream."""

    _steps = StepTypes(
        StreamApply, StreamSlice, shard_of, StreamBatch, StreamRepeat, StreamIterator
    )
    _node: StreamNode

    def __init__(self, _node: StreamNode) -> None:
        if not isinstance(_node, StreamNode):
            raise TypeError("get a Stream from from_generator, stream_tfrecord or Dataset.filter")
        self._node = _node

    def __repr__(self) -> str:
        info = self._node.info  # Following the ranks could read shards, to count their records.
        title = f"Stream of {'batches' if info.batched else 'examples'}, of unknown length"
        return description(title, info.keys, self._shown)

    def filter(self, predicate: Callable[..., Any]) -> Self:
        """The elements for which `predicate` is true."""
        return self._then_stage(Filter, predicate)._showing("filter", name_of(predicate))

    def shuffle(self, seed: int = 0, *, window: int) -> Self:
        """Shuffle within a buffer of `window` elements, in a new way each epoch.

        The shards of `stream_tfrecord` are shuffled and interleaved as well.
        """
        seed, window = integer("seed", seed), integer("window", window, 1)
        return self._then(StreamShuffle, seed, window)._showing("shuffle", seed=seed, window=window)

    def unbatch(self) -> Self:
        """Split each element along its first axis."""
        return self._then(StreamUnbatch)._showing("unbatch")


def from_generator(function: Callable[[], Iterable[Any]]) -> Stream:
    """A stream of what `function()` yields. The function is called anew for each pass."""
    if not callable(function):
        raise TypeError(
            "from_generator needs a function that makes the generator, so that each pass can "
            f"start anew, not a {type(function).__name__}"
        )
    return Stream(FromGenerator(function))._showing("from_generator", name_of(function))
