"""One epoch of a dataset, cut into parts that any worker can read, and read again."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from feedline.dataset._dataset import Dataset
from feedline.dataset._iterator import DataIterator
from feedline.dataset.indexed._node import Range, finite

Bounds = tuple[int, int]


class DatasetEpoch(NamedTuple):
    """A dataset that is held at one epoch."""

    dataset: Dataset
    epoch: int

    @classmethod
    def begin(cls, dataset: Dataset, user: str) -> DatasetEpoch:
        """Take the coming epoch, and use it up as a loop over the dataset would."""
        finite(dataset._current, user)
        info = dataset._info
        epoch = info.epoch
        for counter in info.counters:
            counter.advance(epoch + info.span)
        return cls(dataset._uncounted(), epoch)

    def part(self, start: int, stop: int) -> Dataset:
        return self.dataset._with(Range(self.dataset._node, start, stop))

    def read(self, part: Dataset, threads: int) -> DataIterator:
        return part.prefetch(threads=threads)._iterate(self.epoch)

    def cut(self, count: int) -> list[Bounds]:
        """`count` runs of about one length, which end where a file does if one ends near."""
        length = len(self.dataset)
        even = np.array([length * n // count for n in range(count + 1)], np.int64)
        edges = self.dataset._node.blocks()
        near = edges[np.searchsorted((edges[:-1] + edges[1:]) / 2, even)]
        bounds = np.where(np.abs(near - even) * 8 * count < length, near, even).tolist()
        return list(pairwise(bounds))
