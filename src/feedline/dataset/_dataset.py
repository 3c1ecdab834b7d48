"""`Dataset`, and the functions that join datasets."""

from __future__ import annotations

import itertools
import math
import numbers
import operator
from collections.abc import Callable, Iterable
from typing import Any, Self

from feedline._arguments import integer, skips_errors
from feedline.dataset._context import Execution
from feedline.dataset._iterator import DatasetIterator
from feedline.dataset._map_transform import MapTransform
from feedline.dataset._pipeline import Pipeline, StepTypes
from feedline.dataset._source import BuiltinSource, Source
from feedline.dataset._stream import Stream
from feedline.dataset._transform import Transform
from feedline.dataset._user_source import UserSource
from feedline.dataset.indexed._batch import Batch
from feedline.dataset.indexed._cache import Cache
from feedline.dataset.indexed._column import read_column
from feedline.dataset.indexed._join import Concat, Mix
from feedline.dataset.indexed._merge import merged
from feedline.dataset.indexed._node import Apply, Node, Read, Request, finite
from feedline.dataset.indexed._repeat import Repeat, RepeatEach
from feedline.dataset.indexed._sample import Sample
from feedline.dataset.indexed._shard import shard_of
from feedline.dataset.indexed._shuffle import Shuffle
from feedline.dataset.indexed._slice import slice_of
from feedline.dataset.indexed._subset import subset
from feedline.dataset.streaming._sources import FromDataset


class Dataset(Pipeline):
    """Examples with a length and an index. Each method returns a new dataset.

    Get one from a `read_*` function, `from_arrays`, `from_sequence` or `from_source`.
    """

    _steps = StepTypes(Apply, slice_of, shard_of, Batch, Repeat, DatasetIterator)
    _node: Node

    def __init__(self, _node: Node) -> None:
        if not isinstance(_node, Node):
            raise TypeError("get a Dataset from a read_* function or from_arrays")
        self._node = _node

    def __len__(self) -> int:
        if self._node.length is None:
            raise TypeError("a dataset that repeats without end has no length: use take(n)")
        return self._node.length

    def __bool__(self) -> bool:
        return self._node.length != 0

    def __getitem__(self, index: int) -> Any:
        """One element of the coming epoch. Damage always raises here."""
        if isinstance(index, slice | str):
            raise TypeError("a dataset's index is one integer: use take and skip, or select")
        position, length = operator.index(index), self._node.length
        position += (length or 0) if position < 0 else 0
        if position < 0 or (length is not None and position >= length):
            size = "without end" if length is None else f"of length {length}"
            raise IndexError(f"index {index} is outside a dataset {size}")
        chunk = self._node.fetch(Request.of(position, position + 1, self._info.epoch), Execution())
        if chunk.failures:
            raise chunk.failures[0].error
        return chunk.items()[0]

    def __repr__(self) -> str:
        length, info = self._node.length, self._info
        size = "endless" if length is None else f"{length:,}"
        keys = "" if info.keys is None else f" with the keys {list(info.keys)}"
        return f"<Dataset of {size} {'batches' if info.batched else 'examples'}{keys}>"

    def shuffle(self, seed: int = 0, *, window: int | None = None) -> Self:
        """A new permutation of everything for each epoch.

        `window=n` shuffles shards or chunks, and then within about n examples, which keeps reads
        close together on slow or remote storage.
        """
        window = None if window is None else integer("window", window, 1)
        return self._with(Shuffle(self._node, integer("seed", seed), window))

    def repeat_each(self, k: int) -> Self:
        """Each example `k` times in a row, with other random draws each time."""
        return self._with(RepeatEach(self._node, integer("k", k, 1)))

    def split(self, *fractions: float) -> tuple[Self, ...]:
        """One part for each fraction; they must add up to 1. See `take`."""
        length = finite(self._node, "split")
        if not math.isclose(sum(_weights("fractions", fractions)), 1, abs_tol=1e-6):
            raise ValueError(f"fractions must add up to 1, as in split(0.9, 0.1), not {fractions}")
        inner = [round(length * total) for total in itertools.accumulate(fractions[:-1])]
        parts = itertools.pairwise([0, *inner, length])
        return tuple(self._with(slice_of(self._node, start, stop)) for start, stop in parts)

    def column(self, key: str | int) -> Any:
        """One key's values for all examples, as an array or a `Ragged`. It reads no other column.

        After a shuffle the order is that of epoch 0, which `subset` and `sample` go by too.
        """
        if isinstance(key, bool) or not isinstance(key, str | numbers.Integral):
            raise TypeError(f"column takes a name, or a position in a tuple, not {key!r}")
        return read_column(self._node, key if isinstance(key, str) else int(key))

    def subset(self, indices: Iterable[int] | Iterable[bool]) -> Self:
        """The examples at these indices, in that order, or those where a boolean mask is true."""
        return self._with(subset(self._node, indices))

    def sample(self, weights: Iterable[float], count: int | None = None, *, seed: int = 0) -> Self:
        """`count` draws with replacement, in proportion to `weights`, and new ones each epoch.

        There is one weight for each example. By default `count` is the dataset's length.
        """
        count = None if count is None else integer("count", count)
        return self._with(Sample(self._node, weights, count, integer("seed", seed)))

    def cache(self, *, cache_bytes: int = 2 << 30) -> Self:
        """Keep up to `cache_bytes` of elements in memory; the rest are made anew each epoch."""
        return self._with(Cache(self._node, integer("cache_bytes", cache_bytes, 1)))

    def filter(self, predicate: Callable[..., Any]) -> Stream:
        """The elements for which `predicate` is true: a `Stream`, since their number is unknown."""
        return Stream(FromDataset(self._node)).filter(predicate)

    def unbatch(self) -> Stream:
        """Split each element along its first axis: a `Stream`, since the lengths are unknown."""
        return Stream(FromDataset(self._node)).unbatch()

    def _with_transform(self, transform: Transform, seed: int) -> Self:
        node = self._node
        movable = transform.scope == "example" and node.info.keys is not None
        if movable and isinstance(node, Batch) and not node.batching.ragged:
            # The same result, but one call can then serve several batches.
            below = Apply(node.child, MapTransform(node.child.info, transform, seed))
            return self._with(Batch(below, node.batching))
        return super()._with_transform(transform, seed)


def from_source(source: Source, *, on_error: str = "raise") -> Dataset:
    """A dataset of the examples of your own `Source`.

    With `on_error="skip"`, the rows that it or a later transform reports as lost are passed over.
    """
    if not isinstance(source, Source):
        raise TypeError(
            f"from_source needs an instance of a subclass of Source, not {source!r:.80}: "
            "for anything with __len__ and __getitem__, use from_sequence"
        )
    if not isinstance(source, BuiltinSource):
        source = UserSource(source, skips_errors(on_error))
    return Dataset(Read(source))


def concat(datasets: Iterable[Dataset]) -> Dataset:
    """The datasets one after another."""
    return Dataset(Concat(_nodes(datasets)))


def mix(datasets: Iterable[Dataset], weights: Iterable[float], seed: int = 0) -> Dataset:
    """Elements drawn from the datasets in proportion to `weights`.

    An epoch is as long as all of them together. A dataset that runs out starts again, and one
    with elements left over goes on with them in the next epoch.
    """
    nodes, shares = _nodes(datasets), _weights("weights", weights)
    if len(shares) != len(nodes):
        raise ValueError(f"there are {len(nodes)} datasets but {len(shares)} weights")
    if not any(shares):
        raise ValueError("at least one weight must be above 0")
    if any(share and node.length == 0 for node, share in zip(nodes, shares, strict=True)):
        raise ValueError("an empty dataset must have a weight of 0")
    return Dataset(Mix(nodes, shares, integer("seed", seed)))


def merge(datasets: Iterable[Dataset]) -> Dataset:
    """The columns of equally long datasets, side by side. Their keys must differ."""
    return Dataset(merged(_nodes(datasets)))


def _nodes(datasets: Iterable[Dataset]) -> list[Node]:
    parts = [None] if isinstance(datasets, Pipeline) else list(datasets)
    if not parts:
        raise ValueError("datasets is empty")
    nodes = [part._node for part in parts if isinstance(part, Dataset)]
    if len(nodes) != len(parts):
        raise TypeError("datasets must be a list of Dataset objects; a Stream has no index")
    return nodes


def _weights(name: str, values: Iterable[Any]) -> list[float]:
    weights = list(values)
    if not all(isinstance(weight, numbers.Real) for weight in weights):
        raise TypeError(f"{name} must be numbers, not {weights!r}")
    if not all(0 <= weight < math.inf for weight in weights):
        raise ValueError(f"{name} must be finite and not negative, not {weights!r}")
    return list(map(float, weights))
