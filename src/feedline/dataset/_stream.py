"""`Stream` and `from_generator`."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from typing import Any, Self

from feedline._arguments import integer
from feedline.dataset._info import PipelineInfo
from feedline.dataset._iterator import DataIterator, StreamIterator
from feedline.dataset._map_function import Filter
from feedline.dataset._pipeline import Pipeline
from feedline.dataset._ranks import Share
from feedline.dataset._stages import Stage
from feedline.dataset.indexed._batch import Batching
from feedline.dataset.streaming._node import Generate, StreamApply, StreamNode
from feedline.dataset.streaming._steps import (
    StreamBatch,
    StreamRepeat,
    StreamShard,
    StreamShuffle,
    StreamSlice,
    StreamUnbatch,
)


class Stream(Pipeline):
    """Elements with no length and no index. Each method returns a new stream."""

    def __init__(self, _node: StreamNode) -> None:
        if not isinstance(_node, StreamNode):
            raise TypeError("get a Stream from from_generator, stream_tfrecord or Dataset.filter")
        self._node = _node

    def __iter__(self) -> DataIterator:
        return StreamIterator(self._node)

    def __repr__(self) -> str:
        return f"<Stream of {'batches' if self._info.batched else 'examples'}>"

    def filter(self, predicate: Callable[..., Any]) -> Self:
        """The elements for which `predicate` is true."""
        return self._with_stage(Filter(self._info, predicate))

    def shuffle(self, seed: int = 0, *, window: int) -> Self:
        """Shuffle within a buffer of `window` elements, in a new way each epoch.

        The shards of `stream_tfrecord` are shuffled and interleaved as well.
        """
        seed, window = integer("seed", seed), integer("window", window, 1)
        return self._with(StreamShuffle(self._node, seed, window))

    def unbatch(self) -> Self:
        """Split each element along its first axis."""
        return self._with(StreamUnbatch(self._node))

    def _with(self, node: StreamNode) -> Self:
        derived = copy.copy(self)
        derived._node = node
        return derived

    @property
    def _info(self) -> PipelineInfo:
        return self._node.info

    def _with_stage(self, stage: Stage) -> Self:
        return self._with(StreamApply(self._node, stage))

    def _with_slice(self, start: int, stop: int | None) -> Self:
        return self._with(StreamSlice(self._node, start, stop))

    def _with_share(self, share: Share) -> Self:
        dealt = None if share.even == "pad" else self._node.dealt(share)
        return self._with(dealt or StreamShard(self._node, share))

    def _with_batches(self, batching: Batching) -> Self:
        return self._with(StreamBatch(self._node, batching))

    def _with_repeat(self, count: int | None) -> Self:
        return self._with(StreamRepeat(self._node, count))


def from_generator(function: Callable[[], Iterable[Any]]) -> Stream:
    """A stream of what `function()` yields. The function is called anew for each pass."""
    if not callable(function):
        raise TypeError(
            "from_generator needs a function that makes the generator, so that each pass can "
            f"start anew, not a {type(function).__name__}"
        )
    return Stream(Generate(function))
