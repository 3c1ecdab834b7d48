"""The columns under `image/object/`, which lose the entries of the boxes that are dropped."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.dataset._ragged import Ragged
from feedline.dataset._source import Column
from feedline.image._box_forms import MODEL_GARDEN
from feedline.image._boxes import KEPT, LOST, kept_entries
from feedline.image._doubts import Doubt

# The number of objects has one entry, which would pass for that of an image's only box.
_PER_OBJECT = re.compile(r"image/object/(?!(count|num\w*)\Z)")


def object_keys(keys: Iterable[Any], named: Collection[Any]) -> list[str]:
    """Those of `keys` that may have an entry for each box, and that a transform has not `named`."""
    return [
        key for key in keys if isinstance(key, str) and _PER_OBJECT.match(key) and key not in named
    ]


def followers(keys: Collection[Any], named: Collection[Any]) -> list[str]:
    """The `object_keys`, unless they belong to other boxes than those that were named."""
    others = (key for key in (MODEL_GARDEN, f"{MODEL_GARDEN}/xmin") if key not in named)
    return [] if any(key in keys for key in others) else object_keys(keys, named)


def follow_in_columns(
    columns: dict[Any, Any], keys: list[str], fates: Column, crops: bool
) -> Iterator[Doubt]:
    """Replace the columns `keys` of a chunk or a batch.

    A stacked column must have one type in all batches. So it becomes a `Ragged` if the boxes are
    stacked alike and a crop may drop some, and otherwise it stays as it is. So does the label of
    an image's only object, which programs use as an array.
    """
    changed = {row: fate for row, fate in enumerate(fates) if (fate != KEPT).any()}
    for key in keys:
        column = columns[key]
        if isinstance(column, tuple) or _length(column) != len(fates):
            continue
        if not isinstance(column, Ragged | list):
            alike = isinstance(fates, np.ndarray) and column.shape[:2] == fates.shape
            if not (alike and crops and column.shape[1] > 1):
                for row, fate in changed.items():
                    if _length(column[row]) == len(fate) and not _only_padding_at_end(fate):
                        yield _stacked(key, row)
                continue
            columns[key] = column = Ragged(column)
        if changed:
            values = list(column)
            for row, fate in changed.items():
                if _length(values[row]) == len(fate):
                    values[row] = kept_entries(values[row], fate == KEPT)
                else:
                    yield from _several_for_each(key, row, values[row], fate)
            columns[key] = Ragged(values) if isinstance(column, Ragged) else values


def follow_in_example(
    example: dict[Any, Any],
    keys: list[str],
    fate: NDArray[Any],
    crops: bool,
    row: int,
    ragged: set[Any],
) -> Iterator[Doubt]:
    """Replace the values `keys` of one example, and add to `ragged` those that may not stack."""
    whole = (fate == KEPT).all()
    for key in keys:
        if _length(example[key]) != len(fate):
            if not whole:
                yield from _several_for_each(key, row, example[key], fate)
        elif crops or key in ragged or not _only_padding_at_end(fate):
            ragged.add(key)
            if not whole:
                example[key] = kept_entries(example[key], fate == KEPT)


def _length(value: Any) -> int | None:
    """The number of entries; None for a single number, text or byte string."""
    listed = isinstance(value, list | tuple | Ragged) or getattr(value, "ndim", 0) > 0
    return len(value) if listed else None


def _only_padding_at_end(fate: NDArray[Any]) -> bool:
    """Whether entries that stay as they are still have the positions of their boxes."""
    return LOST not in fate and bool((np.diff(fate) >= 0).all())


def _stacked(key: str, row: int) -> Doubt:
    text = (
        f"a box was dropped, but {key!r} has a fixed shape, so it keeps that box's entry. "
        f"If it has one for each box, pass per_box=[{key!r}]."
    )
    return Doubt(f"entries of {key!r}", row, text)


def _several_for_each(key: str, row: int, value: Any, fate: NDArray[Any]) -> Iterator[Doubt]:
    """Yield a doubt about a flat list that seems to have a run of entries for each box."""
    length = _length(value) or 0
    if length > len(fate) > 1 and length % len(fate) == 0 and LOST in fate:
        text = (
            f"a box was dropped, but {key!r} has {length} entries for {len(fate)} boxes, so it "
            "keeps them all. If they belong to the boxes, reshape it to one row for each box first."
        )
        yield Doubt(f"entries of {key!r}", row, text)
