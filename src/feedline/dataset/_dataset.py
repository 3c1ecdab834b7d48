"""`Dataset`, and the functions that join datasets."""

from __future__ import annotations

import itertools
import math
import numbers
import operator
from collections.abc import Callable, Iterable, Iterator, KeysView, Sequence, ValuesView
from contextlib import suppress
from functools import partial
from typing import Any, Self

from feedline._arguments import OnError, first_line, integer, skips_errors
from feedline._errors import counted, first_few
from feedline.dataset._context import Execution
from feedline.dataset._description import description, join_text
from feedline.dataset._later_stages import told_of
from feedline.dataset._loader_checks import caller_keeps_indices
from feedline.dataset._loader_passes import note_index, note_new_workers
from feedline.dataset._pipeline import Pipeline, Recipe, StepTypes
from feedline.dataset._source import BuiltinSource, Source
from feedline.dataset._stream import Stream
from feedline.dataset._transform import Transform
from feedline.dataset._user_source import UserSource
from feedline.dataset.indexed._batch import Batch
from feedline.dataset.indexed._cache import Cache
from feedline.dataset.indexed._class_names import class_names
from feedline.dataset.indexed._column import read_column
from feedline.dataset.indexed._fresh import fresh_keys
from feedline.dataset.indexed._implied import implied_keys
from feedline.dataset.indexed._iterator import DatasetIterator
from feedline.dataset.indexed._join import Concat, Mix
from feedline.dataset.indexed._merge import merged
from feedline.dataset.indexed._node import Apply, Node, Read, Request, finite
from feedline.dataset.indexed._repeat import Repeat, RepeatEach
from feedline.dataset.indexed._sample import Sample
from feedline.dataset.indexed._shard import shard_of
from feedline.dataset.indexed._shuffle import Shuffle
from feedline.dataset.indexed._slice import part_of, slice_of
from feedline.dataset.indexed._subset import subset
from feedline.dataset.streaming._sources import FromDataset

_SHRANK = (
    ": shard() took this rank's share once the ranks existed. If the indices are from before "
    "then, leave out shard() and let a DistributedSampler divide them"
)


class Dataset(Pipeline):
    """A sequence of examples that has a length and can be read at any index.

    Get one from a `read_*` function, `from_arrays`, `from_sequence` or `from_source`. Methods
    such as `shuffle`, `map` and `batch` return a new dataset with one more step, and read no
    examples themselves. Each `for` loop is a new epoch, and `dataset[i]` gives one
    element of the coming epoch. An element is an example, or after `batch` a batch.

    A dataset can be pickled, and used after `fork`. Print it to see its steps.

    Example:
        >>> data = fl.from_arrays({"image": np.zeros((10, 8, 8)), "label": np.arange(10)})
        >>> batches = data.shuffle(seed=0).batch(4)
        >>> [batch["image"].shape for batch in batches]
        [(4, 8, 8), (4, 8, 8), (2, 8, 8)]
        >>> batches
        Dataset of 3 batches
        Columns: 'image', 'label'
        Steps:
          from_arrays()
          shuffle(seed=0)
          batch(4)
    """

    _steps = StepTypes(Apply, slice_of, shard_of, Batch, Repeat, DatasetIterator)
    _node: Node

    def __init__(self, _node: Node) -> None:
        if not isinstance(_node, Node):
            raise TypeError("get a Dataset from a read_* function or from_arrays")
        self._node = _node

    def __len__(self) -> int:
        node = self._measured()
        if node.info.ranks and node.info.sharded:
            self._check_caller()
        return length_of(node)

    def _measured(self) -> Node:
        """Return the node whose length is being asked for, and make indices refer to it.

        If ranks came after a bare `shard()`, that is this rank's share. But once PyTorch holds
        indices into all the data, which a sampler then deals out, it is all the data for good.
        """
        late = self._recipe is not None or self._before_ranks is not None
        if late and self._indexes != "whole":
            if caller_keeps_indices():
                self._indexes = "whole"
            else:
                self._follow_ranks()
                self._indexes = "share" if self._recipe is None else None
        return self._indexed()

    def _indexed(self) -> Node:
        built: Node | None = self._before_ranks
        return self._node if built is None or self._indexes == "share" else built

    def __bool__(self) -> bool:
        return bool(self._current.length != 0)

    def __getitem__(self, index: int) -> Any:
        """Return one element of the coming epoch. A damaged example is never skipped here."""
        if isinstance(index, slice | str):
            raise TypeError("a dataset's index is one integer: use take and skip, or select")
        node = self._indexed()
        if node.info.is_random:
            note_index(self)
        position, length = operator.index(index), node.length
        position += (length or 0) if position < 0 else 0
        if position < 0 or (length is not None and position >= length):
            size = "without end" if length is None else f"of length {length}"
            why = _SHRANK if self._indexes == "share" else ""
            raise IndexError(f"index {index} is outside a dataset {size}{why}")
        chunk = node.fetch(Request.of(position, position + 1, node.info.epoch), Execution())
        if chunk.failures:
            raise chunk.failures[0].error
        return chunk.items()[0]

    def __getstate__(self) -> dict[str, Any]:
        note_new_workers()
        if self._indexes == "whole":
            with suppress(Exception):  # Steps that do not fit a share fail when it is iterated.
                self._follow_ranks()
            return self.__dict__
        return super().__getstate__()

    def __repr__(self) -> str:
        with suppress(Exception):  # Steps that do not fit a share fail when it is iterated.
            self._follow_ranks()
        length, info = self._node.length, self._node.info
        if length is None:
            size = f"{'batches' if info.batched else 'examples'} without end"
        else:
            size = counted(length, "batch" if info.batched else "example")
        return description(f"Dataset of {size}", info.keys, self._shown)

    def shuffle(self, seed: int = 0, *, window: int | None = None) -> Self:
        """Put the examples in a random order, which is different in each epoch.

        Args:
            seed: The seed of the order. The same seed and epoch always give the same order.
            window: None shuffles all examples freely. A number shuffles whole shards or chunks,
                and then the examples within a window of about that many. This keeps reads close
                together on slow or remote storage. Make the window several shards long.

        Example:
            >>> data = fl.from_arrays({"x": np.arange(6)}).shuffle(seed=0)
            >>> for epoch in range(2):
            ...     print([int(example["x"]) for example in data])
            [1, 2, 0, 4, 5, 3]
            [4, 1, 2, 3, 0, 5]
        """
        window = None if window is None else integer("window", window, 1)
        seed = integer("seed", seed)
        return self._then(Shuffle, seed, window)._showing("shuffle", seed=seed, window=window)

    def repeat_each(self, k: int) -> Self:
        """Give each example several times in a row. Later steps draw anew for each copy.

        Args:
            k: The number of copies, such as the number of random crops to take of each image.

        Example:
            >>> fl.from_arrays({"x": [7, 8]}).repeat_each(3).column("x").tolist()
            [7, 7, 7, 8, 8, 8]
        """
        return self._then(RepeatEach, integer("k", k, 1))._showing("repeat_each", k)

    def split(self, *fractions: float) -> tuple[Self, ...]:
        """Cut the dataset into consecutive parts. Shuffle first for a random split.

        Before `batch` and `repeat`, a part has the same examples in every epoch, though an
        earlier shuffle still reorders them.

        Args:
            *fractions: The size of each part, as a fraction of the whole. They must add up to 1.

        Returns:
            A tuple with one dataset for each fraction.

        Example:
            >>> data = fl.from_arrays({"x": np.arange(10)})
            >>> train, validation = data.shuffle(seed=0).split(0.8, 0.2)
            >>> len(train), len(validation)
            (8, 2)
        """
        finite(self._node, "split")
        if not math.isclose(sum(_weights("fractions", fractions)), 1, abs_tol=1e-6):
            raise ValueError(f"fractions must add up to 1, as in split(0.9, 0.1), not {fractions}")
        parts = itertools.pairwise([0, *itertools.accumulate(fractions[:-1]), 1])
        shown = [f"{float(fraction):g}" for fraction in fractions]
        return tuple(
            self._then(_fraction, start, stop)._showing("split", *shown, part=number)
            for number, (start, stop) in enumerate(parts)
        )

    def column(self, key: str | int) -> Any:
        """Read one column for all examples. Call it before `batch`.

        It reads no other column, unless a function of yours needs them, and it uses up no epoch.
        After a shuffle, the order is that of epoch 0, which `subset` and `sample` also use.
        Damage raises an error even with `on_error="skip"`, since the rows must match the indices.

        Args:
            key: The column's name, or its position if the examples are tuples.

        Returns:
            An array of shape `(len(self), ...)`, or a `Ragged` if the values do not stack.

        Example:
            >>> data = fl.from_arrays({"image": np.zeros((4, 8, 8)), "label": [1, 0, 1, 1]})
            >>> np.bincount(data.column("label")).tolist()
            [1, 3]
        """
        if isinstance(key, bool) or not isinstance(key, str | numbers.Integral):
            raise TypeError(f"column takes a name, or a position in a tuple, not {key!r}")
        return read_column(self._measured(), key if isinstance(key, str) else int(key))

    def class_names(self, key: str | None = None) -> tuple[str, ...]:
        """Return the names of the classes, so that label `n` means `class_names()[n]`.

        Image folders, Parquet files and TensorFlow Datasets can supply the names.

        Args:
            key: The name that the reader gives the column of labels. None serves unless several
                columns have class names.

        Raises:
            FeatureError: The data does not name its classes, or joined datasets disagree on them.

        Example:
            >>> from pathlib import Path
            >>> from PIL import Image
            >>> for name in ("cat", "dog"):
            ...     Path("pets", name).mkdir(parents=True)
            ...     Image.new("RGB", (8, 8)).save(f"pets/{name}/0.png")
            >>> fl.read_images("pets").class_names()
            ('cat', 'dog')
        """
        return class_names(self._current, key)

    def subset(self, indices: Iterable[int] | Iterable[bool]) -> Self:
        """Keep the chosen examples, in the given order. Call it before `batch`.

        Args:
            indices: The examples' indices, which may repeat or be negative, or a boolean mask with
                one value for each example. After a shuffle, they refer to the order of epoch 0.

        Example:
            >>> data = fl.from_arrays({"x": [10, 11, 12, 13]})
            >>> data.subset([3, 0]).column("x").tolist()
            [13, 10]
            >>> len(data.subset(data.column("x") > 10))
            3
        """
        chosen = self._then(subset, _reusable(indices))
        return chosen._showing("subset", counted(length_of(chosen._node), "example"))

    def sample(self, weights: Iterable[float], count: int | None = None, *, seed: int = 0) -> Self:
        """Draw examples with replacement, and draw anew in each epoch. Call it before `batch`.

        Args:
            weights: One number for each example, in proportion to its chance of being drawn.
                After a shuffle, they refer to the order of epoch 0.
            count: The number of draws in an epoch. None means the length of the dataset.
            seed: The seed of the draws.

        Example:
            >>> labels = np.array([0] * 90 + [1] * 10)
            >>> data = fl.from_arrays({"label": labels})
            >>> balanced = data.sample(1 / np.bincount(labels)[labels], count=2000)
            >>> round(float(balanced.column("label").mean()), 1)
            0.5
        """
        count = None if count is None else integer("count", count)
        sampled = self._then(Sample, _reusable(weights), count, integer("seed", seed))
        return sampled._showing("sample", "weights", count=count, seed=seed)

    def cache(self, *, cache_bytes: int = 2 << 30) -> Self:
        """Keep the results of the steps so far in memory, so that later epochs reuse them.

        An earlier shuffle still reorders the examples in each epoch.

        Args:
            cache_bytes: The most memory to use, by default 2 GiB. If the elements take more,
                a warning is logged, and the rest are made anew in each epoch.

        Raises:
            ValueError: It follows a random `map` or shuffled batches, which change every epoch.

        Example:
            >>> calls = []
            >>> def slow(example):
            ...     calls.append(1)
            ...     return example
            >>> data = fl.from_arrays({"x": np.arange(4)}).map(slow).cache()
            >>> len(list(data)), len(list(data)), len(calls)
            (4, 4, 4)
        """
        size = integer("cache_bytes", cache_bytes, 1)
        return self._then(Cache, size)._showing("cache", cache_bytes=f"{size:_}")

    def filter(self, predicate: Callable[..., Any]) -> Stream:
        """Keep the elements that pass a test. To keep a length and an index, use `subset`.

        Args:
            predicate: A function that takes one element, and returns whether to keep it.

        Returns:
            A `Stream`, since the number of elements is not known in advance.

        Example:
            >>> odd = fl.from_arrays({"x": np.arange(6)}).filter(lambda each: each["x"] % 2 == 1)
            >>> [int(example["x"]) for example in odd]
            [1, 3, 5]
        """
        return self._as_stream().filter(predicate)

    def unbatch(self) -> Stream:
        """Split each element along the first axis of its values.

        Returns:
            A `Stream`, since the number of rows is not known in advance.

        Example:
            >>> volumes = fl.from_arrays({"image": np.zeros((2, 3, 8, 8))})
            >>> slices = list(volumes.unbatch())
            >>> len(slices), slices[0]["image"].shape
            (6, (8, 8))
        """
        return self._as_stream().unbatch()

    def _as_stream(self) -> Stream:
        recipe = Recipe(FromDataset, [self], ())
        stream = Stream(recipe.node())._made_by(recipe)
        stream._shown = self._shown
        return stream

    def _with_transform(self, transform: Transform, seed: int) -> Self:
        return self._then(_transformed, transform, seed)


def length_of(node: Node) -> int:
    if node.length is None:
        raise TypeError("a dataset that repeats without end has no length: use take(n)")
    return node.length


def _transformed(node: Node, transform: Transform, seed: int) -> Node:
    movable = transform.scope == "example" and node.info.keys is not None
    if movable and isinstance(node, Batch) and not node.batching.ragged:
        # The same result, but one call can then serve several batches.
        info = node.child.info.but(counters=node.info.counters)
        stage = transform._feedline_stage(info, seed).sparing(implied_keys(node))
        return Batch(Apply(told_of(node.child, stage), stage), node.batching)
    stage = transform._feedline_stage(node.info, seed).owning(fresh_keys(node))
    stage = stage.sparing(implied_keys(node))
    return Apply(told_of(node, stage), stage)


def _fraction(node: Node, start: float, stop: float) -> Node:
    length = finite(node, "split")
    return part_of(node, round(length * start), round(length * stop))


def _reusable(values: Any) -> Any:
    """Return a list in place of an iterator or a view, which a recipe could not keep."""
    return list(values) if isinstance(values, Iterator | KeysView | ValuesView) else values


def from_source(source: Source, *, on_error: OnError = "raise") -> Dataset:
    """Make a dataset that reads from your own `Source`.

    Args:
        source: An instance of your subclass of `Source`.
        on_error: What happens to an example that the source, or a later transform, reports with
            `context.fail`. "raise" raises the error, and "skip" logs it and goes on.

    Returns:
        A dataset of dicts, with the columns `source.keys`.

    Example:
        >>> class Squares(fl.Source):
        ...     keys = ("square",)
        ...     def __len__(self):
        ...         return 1000
        ...     def read(self, indices, keys, context):
        ...         return {"square": indices**2}
        >>> fl.from_source(Squares()).batch(4)[1]
        {'square': array([16, 25, 36, 49])}
    """
    if not isinstance(source, Source):
        raise TypeError(
            f"from_source needs an instance of a subclass of Source, not {first_line(source)}: "
            "for anything with __len__ and __getitem__, use from_sequence"
        )
    name = type(source).__name__
    if not isinstance(source, BuiltinSource):
        source = UserSource(source, skips_errors(on_error))
    return Dataset(Read(source))._showing("from_source", name)


def concat(datasets: Iterable[Dataset]) -> Dataset:
    """Join datasets end to end.

    Args:
        datasets: The datasets, in order. They must have the same columns.

    Example:
        >>> first, second = fl.from_arrays({"x": [1, 2]}), fl.from_arrays({"x": [3]})
        >>> fl.concat([first, second]).column("x").tolist()
        [1, 2, 3]
    """
    return _join("concat", Concat, _parts(datasets))


def mix(datasets: Iterable[Dataset], weights: Iterable[float], seed: int = 0) -> Dataset:
    """Interleave datasets at random, in fixed proportions.

    An epoch is as long as all of them together. A dataset that runs out starts again, and one
    with elements left over goes on with them in the next epoch.

    Args:
        datasets: The datasets to draw from.
        weights: One number for each dataset, in proportion to its share of an epoch. The shares
            are rounded to whole elements.
        seed: The seed of the order in which the datasets take turns.

    Example:
        >>> common, rare = fl.from_arrays({"x": [0] * 90}), fl.from_arrays({"x": [1] * 10})
        >>> np.bincount(fl.mix([common, rare], [3, 1]).column("x")).tolist()
        [75, 25]
    """
    parts, shares = _parts(datasets), _weights("weights", weights)
    if len(shares) != len(parts):
        raise ValueError(f"there are {len(parts)} datasets but {len(shares)} weights")
    if not any(shares):
        raise ValueError("at least one weight must be above 0")
    make = partial(_mixed, shares, integer("seed", seed))
    shown = first_few([f"{share:g}" for share in shares], 4)
    return _join("mix", make, parts, weights=f"[{shown}]", seed=seed)


def _mixed(shares: list[float], seed: int, nodes: Sequence[Node]) -> Node:
    if any(share and node.length == 0 for node, share in zip(nodes, shares, strict=True)):
        raise ValueError("an empty dataset must have a weight of 0")
    return Mix(nodes, shares, seed)


def merge(datasets: Iterable[Dataset]) -> Dataset:
    """Put the columns of several datasets side by side, pairing their examples by position.

    Args:
        datasets: Datasets of the same length, whose columns all have different names.

    Example:
        >>> data, weights = fl.from_arrays({"x": [1, 2]}), fl.from_arrays({"weight": [0.5, 2.0]})
        >>> fl.merge([data, weights]).batch(2)[0]
        {'x': array([1, 2]), 'weight': array([0.5, 2. ])}
    """
    return _join("merge", merged, _parts(datasets))


def _join(
    name: str, make: Callable[[list[Node]], Node], parts: list[Dataset], **shown: object
) -> Dataset:
    recipe = Recipe(partial(_call_with_list, make), parts, ())
    joined = Dataset(recipe.node())._made_by(recipe)
    joined._shown = (join_text(name, [part._shown for part in parts], **shown),)
    return joined


def _call_with_list(make: Callable[[list[Node]], Node], *nodes: Node) -> Node:
    return make(list(nodes))


def _parts(datasets: Iterable[Dataset]) -> list[Dataset]:
    parts = [None] if isinstance(datasets, Pipeline) else list(datasets)
    if not parts:
        raise ValueError("datasets is empty")
    checked = [part for part in parts if isinstance(part, Dataset)]
    if len(checked) != len(parts):
        raise TypeError("datasets must be a list of Dataset objects; a Stream has no index")
    return checked


def _weights(name: str, values: Iterable[Any]) -> list[float]:
    weights = list(values)
    if not all(isinstance(weight, numbers.Real) for weight in weights):
        raise TypeError(f"{name} must be numbers, not {weights!r}")
    if not all(0 <= weight < math.inf for weight in weights):
        raise ValueError(f"{name} must be finite and not negative, not {weights!r}")
    return list(map(float, weights))
