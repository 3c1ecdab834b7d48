"""`Stage`, a step that works on data in datasets and streams alike, and the smallest stages."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from feedline._errors import FeatureError
from feedline.dataset._chunk import DRAW, EPOCH, INDEX, Chunk
from feedline.dataset._context import Execution, Origin
from feedline.dataset._elements import check_keys
from feedline.dataset._info import PipelineInfo
from feedline.dataset._ragged import Indices
from feedline.dataset._random import fold

# The keys that later steps will use; None for all.
Wanted = frozenset[Any] | None


class RandomKeys:
    """The random keys of one random step."""

    def __init__(self, seed: int, before: PipelineInfo, numbered: bool = True) -> None:
        # Only random steps are numbered, so that adding any other step changes no draw.
        self._key = fold(seed, before.random_maps)
        if numbered:
            self.info = before.with_epoch_counter(random_maps=before.random_maps + 1)
        else:
            self._key = fold(self._key, -1 - before.unnumbered_maps)
            self.info = before.with_epoch_counter(unnumbered_maps=before.unnumbered_maps + 1)
        self.signature = f"random map(seed={seed})"

    def of_examples(self, ids: Indices) -> Indices:
        return fold(self._key, ids[EPOCH], ids[INDEX], ids[DRAW])


class Stage:
    """A step that turns a chunk into a chunk. This base changes only the pipeline's info."""

    #: Whether a stream should run it as a task on another thread.
    costly = False
    _random: RandomKeys | None = None

    def __init__(self, info: PipelineInfo) -> None:
        #: The info of the pipeline after this stage.
        self.info = info

    def apply(self, chunk: Chunk, wanted: Wanted, origin: Origin, execution: Execution) -> Chunk:
        return chunk

    def needs(self, wanted: Wanted) -> Wanted:
        """Return the keys that the stage must be given to make `wanted`."""
        return wanted

    def fresh_after(self, before: frozenset[Any]) -> frozenset[Any]:
        """Return the keys whose arrays nothing else refers to, given those before the stage."""
        return before if type(self) in (Stage, Select, WithIndex) else frozenset()

    def owning(self, keys: frozenset[Any]) -> Self:
        """Return this stage, or a copy that changes the arrays under these keys in place."""
        return self

    def implied_after(self, before: frozenset[Any]) -> frozenset[Any]:
        """Return the keys that still follow from the other columns, given those that did."""
        return before if type(self) in (Stage, Select, WithIndex) else frozenset()

    def sparing(self, implied: frozenset[Any]) -> Self:
        """Return this stage, or a copy that does not ask for these columns for its own use."""
        return self

    def directly_before(self, later: Stage) -> Self:
        """Return this stage, or a copy that leaves out work which the next one does again."""
        return self

    def signature(self) -> list[str]:
        """Return what a checkpoint must agree on."""
        return [self._random.signature] if self._random else []


class Select(Stage):
    def __init__(self, before: PipelineInfo, keys: tuple[str, ...], user: str = "select") -> None:
        if before.keys is not None:
            check_keys(keys, before.keys, user)
        self._keys, self._user = keys, user
        self.info = before.but(keys=None if before.keys is None else keys)

    def needs(self, wanted: Wanted) -> Wanted:
        return frozenset(self._keys) if wanted is None else wanted.intersection(self._keys)

    def apply(self, chunk: Chunk, wanted: Wanted, origin: Origin, execution: Execution) -> Chunk:
        keys = [key for key in self._keys if wanted is None or key in wanted]

        def select(element: Mapping[str, Any], _: int | None) -> dict[str, Any]:
            check_keys(keys, element, self._user)
            return {key: element[key] for key in keys}

        return _edit(chunk, select, self._user)


class WithIndex(Stage):
    def __init__(self, before: PipelineInfo) -> None:
        self.info = with_key(before, "index", "with_index")

    def needs(self, wanted: Wanted) -> Wanted:
        return wanted and wanted - {"index"}

    def apply(self, chunk: Chunk, wanted: Wanted, origin: Origin, execution: Execution) -> Chunk:
        if chunk.members is None:
            return with_column(chunk, "index", chunk.ids[INDEX].copy())
        return with_column(chunk, "index", [ids[INDEX].copy() for ids in chunk.members])


def with_key(info: PipelineInfo, key: str, user: str) -> PipelineInfo:
    """Return the info after a step that adds a column."""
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
                "Map them to dicts first, or put this step before the map that makes them.",
            )
    return replace(chunk, data=[edit(element, row) for row, element in enumerate(chunk.data)])
