"""The methods that `Dataset` and `Stream` share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, Self

from feedline._arguments import integer, process_count
from feedline._machine import default_threads
from feedline.dataset._description import Steps, call_text, name_of
from feedline.dataset._elements import check_keys
from feedline.dataset._info import PipelineInfo
from feedline.dataset._iterator import DataIterator
from feedline.dataset._later_stages import told_of
from feedline.dataset._loader_checks import refuse_second_division, warn_user
from feedline.dataset._map_function import MapFunction
from feedline.dataset._ranks import Even, RankShare, find_rank, ranks_are_coming, share_of
from feedline.dataset._stages import Select, Stage, WithIndex
from feedline.dataset._transform import Transform
from feedline.dataset.indexed._batch import Batching

_NO_RANKS = "no ranks yet"  # in the `repr` of a bare `shard()`


class StepTypes(NamedTuple):
    """What makes each shared step, and the iterator, from a node and the other arguments."""

    stage: Callable[[Any, Stage], Any]
    slice: Callable[[Any, int, int | None], Any]
    shard: Callable[[Any, RankShare], Any]
    batch: Callable[[Any, Batching], Any]
    repeat: Callable[[Any, int | None], Any]
    iterator: Callable[[Any, int | None], DataIterator]


class Recipe(NamedTuple):
    """How to make a step: `make(*nodes, *arguments)`, with the last node of each input."""

    make: Callable[..., Any]
    inputs: Sequence[Pipeline]
    arguments: tuple[Any, ...]

    def node(self) -> Any:
        return self.make(*(pipeline._current for pipeline in self.inputs), *self.arguments)


class Pipeline:
    """A chain of steps, of which `_node` is the last. Each method returns a longer chain.

    A trainer may start its ranks after the chain is built. So a bare `shard()` that finds no other
    rank, and each step after it, keeps its recipe and is made again once there are ranks.
    """

    _steps: ClassVar[StepTypes]
    _node: Any
    _recipe: Recipe | None = None
    _before_ranks: Any = None  # the node that it was built with, once `_node` has been made again
    _indexes: Literal["whole", "share"] | None = None  # see `Dataset._measured`
    _shown: Steps = ()  # for `repr`

    @property
    def _current(self) -> Any:
        """The last node, for the ranks that exist now."""
        self._follow_ranks()
        return self._node

    @property
    def _info(self) -> PipelineInfo:
        info: PipelineInfo = self._current.info
        return info

    def _follow_ranks(self) -> None:
        if (recipe := self._recipe) is None or (found := find_rank())[1] == 1:
            return
        rank, world_size = found
        try:
            node = recipe.node()
        except Exception as error:
            error.add_note(
                f"shard() was called before the {world_size} ranks existed, so the steps after it "
                "were made again for this rank's share."
            )
            raise
        # Wrappers and other datasets hold the old counters, which may have been set already.
        node.info = node.info.but(counters=self._node.info.counters)
        self._before_ranks, self._node, self._recipe = self._node, node, None
        self._shown = tuple(
            step.replace(f"shard({_NO_RANKS}", f"shard({rank}, {world_size}")
            for step in self._shown
        )

    def __getstate__(self) -> dict[str, Any]:
        self._follow_ranks()  # A spawned worker cannot ask PyTorch for its parent's rank.
        return self.__dict__

    def _made_by(self, recipe: Recipe) -> Self:
        """Note where this new pipeline comes from, and return it."""
        self._recipe = recipe if any(pipeline._recipe for pipeline in recipe.inputs) else None
        return self

    def _showing(self, name: str, *arguments: object, **options: object) -> Self:
        """Add the call that made this new pipeline to its `repr`, and return it."""
        self._shown += (call_text(name, *arguments, **options),)
        return self

    def _then(self, make: Callable[..., Any], *arguments: Any) -> Self:
        """Add the step `make(node, *arguments)`. Both must be fit to pickle and to use twice."""
        recipe = Recipe(make, [self], arguments)
        return self._with(recipe.node())._made_by(recipe)

    def _with(self, node: Any) -> Self:
        """Return a pipeline that ends in `node`, and keeps to the ranks that exist now."""
        derived = object.__new__(type(self))
        derived.__dict__.update(self.__dict__, _node=node)
        derived._recipe = derived._before_ranks = derived._indexes = None
        return derived

    def _with_stage(self, stage: Stage) -> Self:
        return self._with(self._steps.stage(self._current, stage))

    def _then_stage(self, make: Callable[..., Stage], *arguments: Any) -> Self:
        """Add a step that runs the stage `make(info, *arguments)`."""
        return self._then(staged, self._steps.stage, make, *arguments)

    def _counted(self) -> Self:
        """Return the same elements, with an epoch counter of their own."""
        return self._then_stage(_counting)

    def _with_info(self, info: PipelineInfo) -> Self:
        """Return the same elements and checkpoints, with other epoch counters or settings."""
        return self._with_stage(Stage(info))

    def _uncounted(self) -> Self:
        """Return the same elements, in passes that use up no epoch."""
        return self._with_info(self._info.but(counters=()))

    def _iterate(self, epoch: int | None, state: Mapping[str, Any] | None = None) -> DataIterator:
        """Start a pass over `epoch` or the coming one, or over what a checkpoint has left."""
        iterator = self._steps.iterator(self._current, epoch)
        if state is not None:
            iterator.load_state_dict(state)
        return iterator

    def __iter__(self) -> DataIterator:
        self._check_ranks()
        return self._iterate(None)

    def _check_caller(self) -> None:
        if (info := self._info).sharded:
            refuse_second_division({size for _, size in info.ranks if size > 1})

    def _check_ranks(self) -> None:
        """Check that a pass that begins now gives this rank its share."""
        self._check_caller()
        if self._recipe is not None and ranks_are_coming():
            warn_user(
                "WORLD_SIZE is set but RANK is not, and there is no process group yet, so shard() "
                "gives this pass all the data. Start the pass once the process group is set up, "
                "or pass rank and world_size."
            )

    def _with_transform(self, transform: Transform, seed: int) -> Self:
        return self._then_stage(transform._feedline_stage, seed)

    def map(
        self,
        function: Callable[..., Any] | Transform,
        *,
        seed: int = 0,
        processes: int | bool | None = None,
    ) -> Self:
        """Apply a function or a `Transform` to each example, or after `batch` to each batch.

        Functions run on several threads at once, and their results keep their order.

        Args:
            function: A `Transform`, or a function that takes one element and returns the new
                one. If it has a parameter named `rng`, it gets a NumPy generator that depends
                only on the seed, the step, the epoch and the example's index in its source.
            seed: The seed of the step's random numbers. A `Transform` combines it with its own.
            processes: The number of worker processes for a function that holds the GIL, or True
                for one on each core. The results are the same as on threads, which None
                chooses. The function may be a lambda, and the script needs no `__main__` guard.
                A `Transform` always runs on threads.

        Example:
            >>> data = fl.from_arrays({"x": np.arange(3)})
            >>> data.map(lambda example: {"y": example["x"] * 10}).batch(3)[0]
            {'y': array([ 0, 10, 20])}
            >>> noisy = data.map(lambda example, rng: example["x"] + rng.random())
            >>> bool(noisy[1] == noisy[1])  # the same example in the same epoch
            True
        """
        seed = integer("seed", seed)
        count = process_count(processes, default_threads())
        if isinstance(function, type) and issubclass(function, Transform):
            raise TypeError(f"map needs an instance: {function.__name__}(...)")
        if not isinstance(function, Transform):
            mapped = self._then_stage(MapFunction, function, seed, count)
        elif count:
            raise ValueError(
                "a Transform runs on threads and takes no processes=: the built-in ones release "
                "the GIL, and Python code that holds it belongs in a plain function"
            )
        else:
            mapped = self._with_transform(function, seed)
        return mapped._showing("map", name_of(function), seed=seed or None, processes=count or None)

    def select(self, *keys: str) -> Self:
        """Keep only some columns. A dataset then reads no others.

        Args:
            *keys: The names of the columns to keep.

        Example:
            >>> data = fl.from_arrays({"image": np.zeros((2, 8, 8)), "label": [3, 5]})
            >>> data.select("label").batch(2)[0]
            {'label': array([3, 5])}
        """
        if not keys or not all(isinstance(key, str) for key in keys):
            raise TypeError(f'select takes names, as in select("image", "label"), not {keys!r}')
        selected = self._then_stage(Select, tuple(dict.fromkeys(keys)))
        return selected._showing("select", *map(repr, keys))

    def with_index(self) -> Self:
        """Add the int64 column `index`, which holds each example's position in its source.

        Example:
            >>> fl.from_arrays({"x": [7, 8, 9]}).skip(1).with_index().batch(2)[0]
            {'x': array([8, 9]), 'index': array([1, 2])}
        """
        return self._then_stage(WithIndex)._showing("with_index")

    def shard(
        self, rank: int | None = None, world_size: int | None = None, *, even: Even = "drop"
    ) -> Self:
        """Keep the share of one rank, that is, of one process of a distributed job.

        A rank gets every `world_size`-th example. After a shuffle with a `window`, it gets
        examples that are stored together. Give the shuffle the same seed on every rank.

        Args:
            rank: This process's number, from 0. If both it and `world_size` are None, they come
                from `torch.distributed`, JAX or the launcher's environment. If there are no
                ranks yet, the share is taken once there are.
            world_size: The number of ranks.
            even: What to do if the examples do not divide evenly. "drop" leaves out fewer than
                `world_size` of them. "pad" fills up the short shares, and adds the column
                `valid`, which is false for the padding. None gives each example once, so the
                shares of a dataset may differ in length by one.

        Example:
            >>> data = fl.from_arrays({"x": np.arange(5)})
            >>> [data.shard(rank, 2).column("x").tolist() for rank in range(2)]
            [[0, 2], [1, 3]]
            >>> data.shard(1, 2, even="pad").column("valid").tolist()
            [True, True, False]
        """
        share = share_of(rank, world_size, even)
        derived = self._then(self._steps.shard, share)
        shown = f"{share.rank}, {share.world_size}"
        if rank is None and share.world_size == 1:
            shown = _NO_RANKS
            derived._recipe = Recipe(_own_share, [self], (self._steps.shard, even))
        return derived._showing("shard", shown, even=None if even == "drop" else repr(even))

    def batch(
        self, size: int, *, drop_remainder: bool = False, ragged: Iterable[str | int] = ()
    ) -> Self:
        """Group examples into batches, in which each value gains a first axis.

        Args:
            size: The number of examples in a batch.
            drop_remainder: Whether to leave out a last batch that is shorter than `size`.
            ragged: The keys, or positions in a tuple, of values that come as a `Ragged` instead
                of being stacked. Name here the arrays of differing shapes that your function
                makes.

        Example:
            >>> data = fl.from_arrays({"image": np.zeros((5, 8, 8))})
            >>> [batch["image"].shape for batch in data.batch(2)]
            [(2, 8, 8), (2, 8, 8), (1, 8, 8)]
        """
        keys = frozenset([ragged] if isinstance(ragged, str | int) else ragged)
        if self._info.keys is not None:
            check_keys(keys, self._info.keys, "batch(ragged=)")
        batching = Batching(integer("size", size, 1), bool(drop_remainder), keys)
        return self._then(self._steps.batch, batching)._showing(
            "batch",
            batching.size,
            drop_remainder=bool(drop_remainder) or None,
            ragged=sorted(keys, key=str) or None,
        )

    def repeat(self, count: int | None = None) -> Self:
        """Run several epochs in one loop, each with its own order and random numbers.

        Args:
            count: The number of epochs. None repeats without end.

        Example:
            >>> data = fl.from_arrays({"x": np.arange(3)})
            >>> [batch["x"].tolist() for batch in data.repeat().batch(2).take(3)]
            [[0, 1], [2, 0], [1, 2]]
        """
        count = None if count is None else integer("count", count)
        return self._then(self._steps.repeat, count)._showing("repeat", count=count)

    def take(self, n: int) -> Self:
        """Keep the first `n` elements.

        Before `batch` and `repeat`, these are the same examples in every epoch, though an
        earlier shuffle still reorders them. After either, they are the first steps of each loop.

        Args:
            n: The number of elements to keep. If there are fewer, all are kept.

        Example:
            >>> fl.from_arrays({"x": np.arange(5)}).take(2).column("x").tolist()
            [0, 1]
        """
        return self._then(self._steps.slice, 0, integer("n", n))._showing("take", n)

    def skip(self, n: int) -> Self:
        """Keep all elements but those that `take(n)` gives.

        Args:
            n: The number of elements to leave out.

        Example:
            >>> fl.from_arrays({"x": np.arange(5)}).skip(2).column("x").tolist()
            [2, 3, 4]
        """
        return self._then(self._steps.slice, integer("n", n), None)._showing("skip", n)

    def prefetch(self, steps: int | None = None, *, threads: int | None = None) -> Self:
        """Set how far the iterator works ahead, and on how many threads.

        The iterator works ahead without this call too. Neither setting changes the results.

        Args:
            steps: The number of elements to prepare in advance, or 0 to work only on demand.
                None keeps the earlier setting, which at first is as many as fit in about 128 MiB.
            threads: The number of threads. None keeps the earlier setting, which at first is
                the number of cores that the process may use.

        Example:
            >>> batches = fl.from_arrays({"x": np.arange(8)}).batch(2).prefetch(4, threads=3)
            >>> iter(batches).stats()["threads"]
            3
        """
        steps = None if steps is None else integer("steps", steps)
        threads = None if threads is None else integer("threads", threads, 1)
        tuned = self._then_stage(_prefetching, steps, threads)
        return tuned._showing("prefetch", steps=steps, threads=threads)

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next loop, here and in the pipelines made from this one.

        Epochs advance by themselves. Call this to repeat an epoch, or on every rank to keep the
        ranks in step. Unlike the other methods, it changes the pipeline and returns nothing.

        Args:
            epoch: The epoch's number, from 0.

        Example:
            >>> batches = fl.from_arrays({"x": np.arange(6)}).shuffle().batch(3)
            >>> first = [batch["x"].tolist() for batch in batches]
            >>> batches.set_epoch(0)
            >>> [batch["x"].tolist() for batch in batches] == first
            True
        """
        if self._indexes != "whole":
            self._check_caller()
        self._node.info.set_epoch(integer("epoch", epoch))


def staged(
    node: Any, step: Callable[[Any, Stage], Any], make: Callable[..., Stage], *arguments: Any
) -> Any:
    stage = make(node.info, *arguments)
    return step(told_of(node, stage), stage)


def _own_share(node: Any, step: Callable[[Any, RankShare], Any], even: Even) -> Any:
    return step(node, share_of(None, None, even))


def _counting(info: PipelineInfo) -> Stage:
    return Stage(info.with_epoch_counter())


def _prefetching(info: PipelineInfo, steps: int | None, threads: int | None) -> Stage:
    steps = info.steps_ahead if steps is None else steps
    return Stage(info.but(steps_ahead=steps, threads=threads or info.threads))


def check_pipeline(dataset: object, user: str) -> None:
    if not isinstance(dataset, Pipeline):
        raise TypeError(f"{user} needs a Dataset or a Stream, not {type(dataset).__name__}")
