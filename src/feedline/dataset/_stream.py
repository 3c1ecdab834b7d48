"""`Stream` and `from_generator`."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from typing import Any, Self

from feedline._arguments import integer
from feedline.dataset._batch import Batching
from feedline.dataset._flow import ApplyOnward, Flow, Generate
from feedline.dataset._flow_steps import (
    BatchFlow,
    RepeatFlow,
    ShardFlow,
    ShuffleFlow,
    SliceFlow,
    UnbatchFlow,
)
from feedline.dataset._iterator import DataIterator, StreamIterator
from feedline.dataset._map_function import Filter
from feedline.dataset._pipeline import Pipeline
from feedline.dataset._ranks import Share
from feedline.dataset._stages import Stage
from feedline.dataset._traits import Traits


class Stream(Pipeline):
    """Elements with no length and no index. Each method returns a new stream."""

    def __init__(self, _flow: Flow) -> None:
        if not isinstance(_flow, Flow):
            raise TypeError("get a Stream from from_generator, stream_tfrecord or Dataset.filter")
        self._flow = _flow

    def __iter__(self) -> DataIterator:
        return StreamIterator(self._flow)

    def __repr__(self) -> str:
        return f"<Stream of {'batches' if self._traits.batched else 'examples'}>"

    def filter(self, predicate: Callable[..., Any]) -> Self:
        """The elements for which `predicate` is true."""
        return self._with_stage(Filter(self._traits, predicate))

    def shuffle(self, seed: int = 0, *, window: int) -> Self:
        """Shuffle within a buffer of `window` elements, in a new way each epoch.

        The shards of `stream_tfrecord` are shuffled and interleaved as well.
        """
        seed, window = integer("seed", seed), integer("window", window, 1)
        return self._with(ShuffleFlow(self._flow, seed, window))

    def unbatch(self) -> Self:
        """Split each element along its first axis."""
        return self._with(UnbatchFlow(self._flow))

    def _with(self, flow: Flow) -> Self:
        derived = copy.copy(self)
        derived._flow = flow
        return derived

    @property
    def _traits(self) -> Traits:
        return self._flow.traits

    def _with_stage(self, stage: Stage) -> Self:
        return self._with(ApplyOnward(self._flow, stage))

    def _with_slice(self, start: int, stop: int | None) -> Self:
        return self._with(SliceFlow(self._flow, start, stop))

    def _with_share(self, share: Share) -> Self:
        dealt = None if share.even == "pad" else self._flow.dealt(share)
        return self._with(dealt or ShardFlow(self._flow, share))

    def _with_batches(self, batching: Batching) -> Self:
        return self._with(BatchFlow(self._flow, batching))

    def _with_repeat(self, count: int | None) -> Self:
        return self._with(RepeatFlow(self._flow, count))


def from_generator(function: Callable[[], Iterable[Any]]) -> Stream:
    """A stream of what `function()` yields. The function is called anew for each pass."""
    if not callable(function):
        raise TypeError(
            "from_generator needs a function that makes the generator, so that each pass can "
            f"start anew, not a {type(function).__name__}"
        )
    return Stream(Generate(function))
