"""Iterating over a dataset from an epoch or a checkpoint that a framework chooses."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from feedline.dataset._dataset import Dataset
from feedline.dataset._iterator import DataIterator, DatasetIterator, StreamIterator
from feedline.dataset._stream import Stream


def check_dataset(dataset: object, user: str) -> None:
    if not isinstance(dataset, Dataset | Stream):
        raise TypeError(f"{user} needs a Dataset or a Stream, not {type(dataset).__name__}")


def without_counters(dataset: Dataset | Stream) -> Dataset | Stream:
    """Return the same elements, in passes that use up no epoch."""
    return dataset._with_info(dataset._info.but(counters=()))


def iterate_from(
    dataset: Dataset | Stream, epoch: int, state: Mapping[str, Any] | None = None
) -> DataIterator:
    """Start a pass over `epoch`, or over what the checkpoint `state` has left."""
    iterator: DataIterator
    if isinstance(dataset, Dataset):
        iterator = DatasetIterator(dataset._node, epoch)
    else:
        iterator = StreamIterator(dataset._node, epoch)
    if state is not None:
        iterator.load_state_dict(state)
    return iterator
