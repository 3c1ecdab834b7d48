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
        if (recipe := self._recipe) is None or (world_size := find_rank()[1]) == 1:
            return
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
        """Apply a function or a `Transform` to each example; after `batch`, to each batch.

        A function with a parameter named `rng` gets a NumPy generator keyed by seed, stage, epoch
        and source index. Functions run on threads, several at once; `processes=n` moves one that
        holds the GIL into n worker processes (True: one a core), with the same results.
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
        """Keep these columns. A dataset reads no others."""
        if not keys or not all(isinstance(key, str) for key in keys):
            raise TypeError(f'select takes names, as in select("image", "label"), not {keys!r}')
        selected = self._then_stage(Select, tuple(dict.fromkeys(keys)))
        return selected._showing("select", *map(repr, keys))

    def with_index(self) -> Self:
        """Add the column `index`: each example's place in its source."""
        return self._then_stage(WithIndex)._showing("with_index")

    def shard(
        self, rank: int | None = None, world_size: int | None = None, *, even: Even = "drop"
    ) -> Self:
        """This rank's share: every `world_size`-th example, or a run of a windowed shuffle.

        `even="drop"` and `"pad"` give all ranks equal lengths; `"pad"` adds the column `valid`,
        false for padding. `None` gives each example once. With no arguments, the rank and world
        size come from `torch.distributed`, JAX or the launcher's environment. If there are no
        ranks yet, it takes its share once there are.
        """
        share = share_of(rank, world_size, even)
        derived = self._then(self._steps.shard, share)
        if rank is None and share.world_size == 1:
            derived._recipe = Recipe(_own_share, [self], (self._steps.shard, even))
        given = () if rank is None else (share.rank, share.world_size)
        return derived._showing("shard", *given, even=None if even == "drop" else repr(even))

    def batch(
        self, size: int, *, drop_remainder: bool = False, ragged: Iterable[str | int] = ()
    ) -> Self:
        """Group examples. The last batch is short unless dropped.

        The values that a function of yours makes must stack, unless `ragged` names them.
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
        """Successive epochs in one pass: `count` of them, or without end."""
        count = None if count is None else integer("count", count)
        return self._then(self._steps.repeat, count)._showing("repeat", count=count)

    def take(self, n: int) -> Self:
        """The first `n`: before `batch` and `repeat`, the same examples in every epoch."""
        return self._then(self._steps.slice, 0, integer("n", n))._showing("take", n)

    def skip(self, n: int) -> Self:
        """All but what `take(n)` gives."""
        return self._then(self._steps.slice, integer("n", n), None)._showing("skip", n)

    def prefetch(self, steps: int | None = None, *, threads: int | None = None) -> Self:
        """Set how many steps the iterator works ahead, and on how many threads.

        Without this, it uses the cores that the process may use, and about 128 MB.
        """
        steps = None if steps is None else integer("steps", steps)
        threads = None if threads is None else integer("threads", threads, 1)
        tuned = self._then_stage(_prefetching, steps, threads)
        return tuned._showing("prefetch", steps=steps, threads=threads)

    def set_epoch(self, epoch: int) -> None:
        """Make `epoch` the epoch of the next pass. This is what keeps ranks in step."""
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
