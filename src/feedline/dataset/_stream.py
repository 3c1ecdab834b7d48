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
    """A sequence of examples that can only be read in order, and has no length and no index.

    Get one from `from_generator`, `stream_tfrecord`, `stream_tar`, or a dataset's `filter` or
    `unbatch`. Methods such as `shuffle`, `map` and `batch` return a new stream with one more step.
    Each `for` loop starts from the beginning, and is a new epoch.

    Example:
        >>> stream = fl.from_generator(lambda: ({"x": n} for n in range(5))).batch(2)
        >>> [batch["x"].tolist() for batch in stream]
        [[0, 1], [2, 3], [4]]
    """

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
        """Keep the elements that pass a test.

        Args:
            predicate: A function that takes one element, and returns whether to keep it.

        Example:
            >>> list(fl.from_generator(lambda: range(6)).filter(lambda n: n % 2 == 1))
            [1, 3, 5]
        """
        return self._then_stage(Filter, predicate)._showing("filter", name_of(predicate))

    def shuffle(self, seed: int = 0, *, window: int) -> Self:
        """Shuffle the elements within a buffer, differently in each epoch.

        The shards of `stream_tfrecord` and `stream_tar` are shuffled and interleaved as well.

        Args:
            seed: The seed of the order.
            window: The number of elements in the buffer. A larger one mixes better, and takes
                more memory.

        Example:
            >>> order = list(fl.from_generator(lambda: range(8)).shuffle(window=4))
            >>> order == sorted(order), sorted(order)
            (False, [0, 1, 2, 3, 4, 5, 6, 7])
        """
        seed, window = integer("seed", seed), integer("window", window, 1)
        return self._then(StreamShuffle, seed, window)._showing("shuffle", seed=seed, window=window)

    def unbatch(self) -> Self:
        """Split each element along the first axis of its values.

        Example:
            >>> stream = fl.from_generator(lambda: [np.zeros((2, 8)), np.zeros((1, 8))])
            >>> [row.shape for row in stream.unbatch()]
            [(8,), (8,), (8,)]
        """
        return self._then(StreamUnbatch)._showing("unbatch")


def from_generator(function: Callable[[], Iterable[Any]]) -> Stream:
    """Make a stream of the elements that a generator yields.

    Each element is copied, so the generator may reuse its arrays.

    Args:
        function: A function without arguments that returns an iterable of dicts, tuples or
            arrays. It is called anew for each epoch.

    Example:
        >>> def frames():
        ...     for n in range(5):
        ...         yield {"image": np.full((8, 8), n)}
        >>> [batch["image"].shape for batch in fl.from_generator(frames).batch(3)]
        [(3, 8, 8), (2, 8, 8)]
    """
    if not callable(function):
        raise TypeError(
            "from_generator needs a function that makes the generator, so that each pass can "
            f"start anew, not a {type(function).__name__}"
        )
    return Stream(FromGenerator(function))._showing("from_generator", name_of(function))
