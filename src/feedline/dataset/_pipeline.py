"""The methods that `Dataset` and `Stream` share."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, NamedTuple, Self

from feedline._arguments import integer, process_count
from feedline._machine import default_threads
from feedline.dataset._elements import check_keys
from feedline.dataset._info import PipelineInfo
from feedline.dataset._iterator import DataIterator
from feedline.dataset._map_function import MapFunction
from feedline.dataset._map_transform import MapTransform
from feedline.dataset._ranks import Even, RankShare, share_of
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


class Pipeline:
    """A chain of steps, of which `_node` is the last. Each method returns a longer chain."""

    _steps: ClassVar[StepTypes]
    _node: Any

    @property
    def _info(self) -> PipelineInfo:
        info: PipelineInfo = self._node.info
        return info

    def _with(self, node: Any) -> Self:
        derived = copy.copy(self)
        derived._node = node
        return derived

    def _with_stage(self, stage: Stage) -> Self:
        return self._with(self._steps.stage(self._node, stage))

    def _with_info(self, info: PipelineInfo) -> Self:
        """Return the same elements and checkpoints, with other epoch counters or settings."""
        return self._with_stage(Stage(info))

    def _uncounted(self) -> Self:
        """Return the same elements, in passes that use up no epoch."""
        return self._with_info(self._info.but(counters=()))

    def _iterate(self, epoch: int | None, state: Mapping[str, Any] | None = None) -> DataIterator:
        """Start a pass over `epoch` or the coming one, or over what a checkpoint has left."""
        iterator = self._steps.iterator(self._node, epoch)
        if state is not None:
            iterator.load_state_dict(state)
        return iterator

    def __iter__(self) -> DataIterator:
        return self._iterate(None)

    def _with_transform(self, transform: Transform, seed: int) -> Self:
        return self._with_stage(MapTransform(self._info, transform, seed))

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
            return self._with_stage(MapFunction(self._info, function, seed, count))
        if count:
            raise ValueError(
                "a Transform runs on threads and takes no processes=: the built-in ones release "
                "the GIL, and Python code that holds it belongs in a plain function"
            )
        return self._with_transform(function, seed)

    def select(self, *keys: str) -> Self:
        """Keep these columns. A dataset reads no others."""
        if not keys or not all(isinstance(key, str) for key in keys):
            raise TypeError(f'select takes names, as in select("image", "label"), not {keys!r}')
        return self._with_stage(Select(self._info, tuple(dict.fromkeys(keys))))

    def with_index(self) -> Self:
        """Add the column `index`: each example's place in its source."""
        return self._with_stage(WithIndex(self._info))

    def shard(
        self, rank: int | None = None, world_size: int | None = None, *, even: Even = "drop"
    ) -> Self:
        """This rank's share: every `world_size`-th example, or a run of a windowed shuffle.

        `even="drop"` and `"pad"` give all ranks equal lengths; `"pad"` adds the column `valid`,
        false for padding. `None` gives each example once. With no arguments, the rank and world
        size come from `torch.distributed`, JAX or the launcher's environment.
        """
        return self._with(self._steps.shard(self._node, share_of(rank, world_size, even)))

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
        return self._with(self._steps.batch(self._node, batching))

    def repeat(self, count: int | None = None) -> Self:
        """Successive epochs in one pass: `count` of them, or without end."""
        count = None if count is None else integer("count", count)
        return self._with(self._steps.repeat(self._node, count))

    def take(self, n: int) -> Self:
        """The first `n`: before `batch` and `repeat`, the same examples in every epoch."""
        return self._with(self._steps.slice(self._node, 0, integer("n", n)))

    def skip(self, n: int) -> Self:
        """All but what `take(n)` gives."""
        return self._with(self._steps.slice(self._node, integer("n", n), None))

    def prefetch(self, steps: int | None = None, *, threads: int | None = None) -> Self:
        """Set how many steps the iterator works ahead, and on how many threads.

        Without this, it uses the cores that the process may use, and about 128 MB.
        """
        steps = None if steps is None else integer("steps", steps)
        threads = None if threads is None else integer("threads", threads, 1)
        steps = self._info.steps_ahead if steps is None else steps
        threads = threads or self._info.threads
        return self._with_info(self._info.but(steps_ahead=steps, threads=threads))

    def set_epoch(self, epoch: int) -> None:
        """Make `epoch` the epoch of the next pass. This is what keeps ranks in step."""
        self._info.set_epoch(integer("epoch", epoch))


def check_pipeline(dataset: object, user: str) -> None:
    if not isinstance(dataset, Pipeline):
        raise TypeError(f"{user} needs a Dataset or a Stream, not {type(dataset).__name__}")
