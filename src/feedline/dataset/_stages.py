"""Steps that turn a chunk into a chunk, for datasets and streams alike: the base and small ones."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._errors import FeatureError
from feedline.dataset._chunk import DRAW, EPOCH, INDEX, Chunk
from feedline.dataset._elements import check_keys
from feedline.dataset._execution import Execution, Origin
from feedline.dataset._info import PipelineInfo
from feedline.dataset._ragged import Indices
from feedline.dataset._random import fold

# The keys that later steps will use; None for all.
Wanted = frozenset[Any] | None


class Stage(ABC):
    #: The traits of the pipeline after this stage.
    info: PipelineInfo
    #: Whether it is worth a task of its own in a stream.
    costly = False

    @abstractmethod
    def apply(
        self, chunk: Chunk, wanted: Wanted, origin: Origin, execution: Execution
    ) -> Chunk: ...

    def needs(self, wanted: Wanted) -> Wanted:
        """The keys that the stage must be given to make `wanted`."""
        return wanted

    def signature(self) -> list[str]:
        """What a checkpoint must agree on."""
        return []


class Randomness:
    """The random keys of one `map`."""

    def __init__(self, seed: int, before: PipelineInfo) -> None:
        # Only random maps are numbered, so that adding any other step changes no draw.
        self._key = fold(seed, before.random_maps)
        self.info = before.with_epoch_counter(random_maps=before.random_maps + 1)
        self.signature = f"random map(seed={seed})"

    def of_examples(self, ids: Indices) -> Indices:
        return fold(self._key, ids[EPOCH], ids[INDEX], ids[DRAW])


class Tuning(Stage):
    """`prefetch`: settings for the iterator, and no work."""

    def __init__(self, before: PipelineInfo, steps: int | None, threads: int | None) -> None:
        steps = before.steps_ahead if steps is None else steps
        self.info = before.but(steps_ahead=steps, threads=threads or before.threads)

    def apply(self, chunk: Chunk, wanted: Wanted, origin: Origin, execution: Execution) -> Chunk:
        return chunk


class Select(Stage):
    def __init__(self, before: PipelineInfo, keys: tuple[str, ...]) -> None:
        if before.keys is not None:
            check_keys(keys, before.keys, "select")
        self._keys = keys
        self.info = before.but(keys=None if before.keys is None else keys)

    def needs(self, wanted: Wanted) -> Wanted:
        return frozenset(self._keys) if wanted is None else wanted.intersection(self._keys)

    def apply(self, chunk: Chunk, wanted: Wanted, origin: Origin, execution: Execution) -> Chunk:
        keys = [key for key in self._keys if wanted is None or key in wanted]

        def select(element: Mapping[str, Any], _: int | None) -> dict[str, Any]:
            check_keys(keys, element, "select")
            return {key: element[key] for key in keys}

        return _edit(chunk, select, "select")


class WithIndex(Stage):
    def __init__(self, before: PipelineInfo) -> None:
        self.info = with_key(before, "index", "with_index")

    def apply(self, chunk: Chunk, wanted: Wanted, origin: Origin, execution: Execution) -> Chunk:
        if chunk.members is None:
            return with_column(chunk, "index", chunk.ids[INDEX].copy())
        return with_column(chunk, "index", [ids[INDEX].copy() for ids in chunk.members])


def with_key(info: PipelineInfo, key: str, user: str) -> PipelineInfo:
    """The traits after a step that adds a column."""
    if info.keys is None:
        return info
    if key in info.keys:
        raise ValueError(f"{user} would overwrite the column {key!r}: rename or leave it out first")
    return info.but(keys=(*info.keys, key))


def with_valid(chunk: Chunk, valid: NDArray[np.bool_]) -> Chunk:
    """Add the column that tells real elements from padding."""
    if chunk.members is None:
        return with_column(chunk, "valid", valid)
    sizes = (ids.shape[1] for ids in chunk.members)
    return with_column(chunk, "valid", list(map(np.full, sizes, valid)))


def with_column(chunk: Chunk, key: str, values: Any) -> Chunk:
    """Add one value to each element."""
    user = f"adding the column {key!r}"

    def add(element: Mapping[str, Any], row: int | None) -> dict[str, Any]:
        if key in element:
            raise FeatureError(
                f"{user} would overwrite one of that name.", "Rename it or leave it out first."
            )
        return {**element, key: values if row is None else values[row]}

    return _edit(chunk, add, user)


def _edit(
    chunk: Chunk, edit: Callable[[Mapping[str, Any], int | None], dict[str, Any]], user: str
) -> Chunk:
    """Call `edit(columns, None)`, or `edit(element, row)` for each element."""
    if isinstance(chunk.data, dict):
        return replace(chunk, data=edit(chunk.data, None))
    for element in chunk.data:
        if not isinstance(element, Mapping):
            raise FeatureError(
                f"{user} needs elements that are dicts, not {type(element).__name__}.",
                "Put this step before the map that makes them.",
            )
    return replace(chunk, data=[edit(element, row) for row, element in enumerate(chunk.data)])
