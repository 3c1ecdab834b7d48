"""The stage of a transform whose inputs depend on the columns that the examples have."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Mapping
from itertools import groupby
from typing import Any, NamedTuple, Self

import numpy as np

from feedline._errors import FeatureError
from feedline.dataset._chunk import Chunk, join
from feedline.dataset._context import Execution, Origin
from feedline.dataset._elements import as_dict, check_keys
from feedline.dataset._info import PipelineInfo
from feedline.dataset._map_transform import MapTransform
from feedline.dataset._ragged import Ragged
from feedline.dataset._stages import Wanted
from feedline.dataset._transform import Key, Transform


class OptionalColumns(NamedTuple):
    """The columns that a transform takes only from examples that have them."""

    #: Those among its `inputs` and `outputs` that it can do without.
    spare: tuple[Key, ...] = ()
    #: Further ones that it reads, and leaves as they are.
    read: tuple[Key, ...] = ()
    #: Likewise, but a user's value of that name is passed over unless it is an array.
    arrays: tuple[Key, ...] = ()
    #: Further ones that it replaces.
    changed: tuple[Key, ...] = ()


class OtherShapeError(FeatureError):
    """A result that does not stack with the others of its call."""


class AdaptingStage(MapTransform):
    """After a user's function the keys are unknown, so it then adapts to each chunk."""

    _spares = False

    def __init__(
        self,
        before: PipelineInfo,
        transform: Transform,
        seed: int,
        optional: OptionalColumns,
        check: Callable[[Collection[Key]], None],
    ) -> None:
        """`check` may refuse the keys that are present, with better advice than the engine's."""
        super().__init__(before.but(keys=None), transform, seed)
        self._optional, self._check, self._known = optional, check, before.keys
        self._declared = self._inputs, self._outputs
        if before.keys is not None:
            self._adapt(before.keys)
            check_keys(self._inputs, before.keys, self._name)
            keys = self._merged(dict.fromkeys(before.keys), dict.fromkeys(self._outputs))
            self.info = self.info.but(keys=tuple(keys))
        else:
            self._outputs += self._optional.changed

    def implied_after(self, before: frozenset[Any]) -> frozenset[Any]:
        return before if self._builtin else frozenset()

    def sparing(self, implied: frozenset[Any]) -> Self:
        # A subclass may use `om` itself, and another column of k-space may not be a grid.
        if "om" not in implied or not self._builtin or self._inputs[0] != "kspace":
            return self
        stage = self._adapted([key for key in self._known or () if key != "om"])
        stage._spares = True
        return stage

    def needs(self, wanted: Wanted) -> Wanted:
        if wanted is None and self._spares:
            wanted = frozenset(self.info.keys or ())
        if wanted is None or self._unwanted(wanted):
            return wanted
        if self._known is None:
            return wanted.union(self._inputs, *self._optional)
        return super().needs(wanted)

    def apply(self, chunk: Chunk, wanted: Wanted, origin: Origin, execution: Execution) -> Chunk:
        if self._unwanted(wanted) or (self._known is None and not len(chunk)):
            return chunk
        if self._known is not None:
            return self._apply_adapted(chunk, origin, execution)
        if isinstance(chunk.data, dict):
            return self._adapted(tuple(chunk.data))._apply_adapted(chunk, origin, execution)
        parts, start = [], 0
        for present, run in groupby(chunk.data, lambda element: self._present(as_dict(element))):
            rows = slice(start, start := start + len(list(run)))
            parts.append(self._adapted(present)._apply_adapted(chunk.take(rows), origin, execution))
        made = join(parts)
        made.failures = [*chunk.failures, *made.failures]
        return made

    def _apply_adapted(self, chunk: Chunk, origin: Origin, execution: Execution) -> Chunk:
        made = super().apply(chunk, None, origin, execution)
        if isinstance(chunk.data, dict) and any(
            isinstance(failure.error, OtherShapeError) for failure in made.failures
        ):
            # Which examples meet in a chunk depends on timing, so only `batch` may refuse this.
            return super().apply(chunk.as_items(), None, origin, execution)
        return made

    def _present(self, values: Mapping[Any, Any]) -> tuple[Key, ...]:
        others = (key for key in self._optional.arrays if key in values)
        ignored = [key for key in others if not isinstance(values[key], np.ndarray | Ragged)]
        return tuple(key for key in values if key not in ignored)

    def _adapted(self, present: Collection[Key]) -> Self:
        stage = copy.copy(self)
        stage._adapt(present)
        return stage

    def _adapt(self, present: Collection[Key]) -> None:
        self._check(present)
        spare, read, arrays, changed = self._optional
        inputs, outputs = (
            [key for key in keys if key in present or key not in spare] for keys in self._declared
        )
        further = [
            key for key in (*changed, *read, *arrays) if key in present and key not in inputs
        ]
        self._inputs = (*inputs, *further)
        self._outputs = tuple(dict.fromkeys([*outputs, *(k for k in further if k in changed)]))
        self._kept = frozenset(further).difference(self._outputs)
