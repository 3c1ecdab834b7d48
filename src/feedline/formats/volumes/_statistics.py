"""The mean and the standard deviation of a whole volume, in bounded memory."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from feedline.formats.volumes._volume import Volume


class _Moments:
    """Takes groups of values, and never subtracts two large sums."""

    def __init__(self) -> None:
        self._count, self.mean, self._squares = 0, 0.0, 0.0

    @property
    def deviation(self) -> float:
        return math.sqrt(self._squares / max(self._count, 1))

    def add(self, count: int, mean: float, squares: float) -> None:
        """`squares` is the sum of the squared distances from the group's own mean."""
        if count:
            gap, share = mean - self.mean, count / (self._count + count)
            self._squares += squares + gap * gap * self._count * share
            self._count, self.mean = self._count + count, self.mean + gap * share


def measure(volume: Volume, spatial: int, from_copy: bool) -> NDArray[np.float64]:
    """The mean and deviation of all finite voxels, then of the non-zero ones, for each channel."""
    channels = volume.shape[spatial:]
    moments = {channel: _Moments() for channel in np.ndindex(channels)}
    zeros = dict.fromkeys(moments, 0)
    for corner, block in volume.blocks(from_copy):
        for within in np.ndindex(block.shape[spatial:]):
            channel = tuple(at + n for at, n in zip(corner[spatial:], within, strict=True))
            values = block[(..., *within)].ravel("K")
            counts = values != 0
            zeros[channel] += values.size - int(np.count_nonzero(counts))
            if values.dtype.kind == "f":
                counts &= np.isfinite(values)
            if len(rest := values[counts].astype(np.float64)):
                with np.errstate(all="ignore"):
                    rest -= (mean := float(rest.mean()))
                    moments[channel].add(len(rest), mean, float(np.square(rest, out=rest).sum()))
    out = np.empty((4, *channels))
    for channel, each in moments.items():
        out[(slice(2, 4), *channel)] = each.mean, each.deviation
        each.add(zeros[channel], 0.0, 0.0)
        out[(slice(0, 2), *channel)] = each.mean, each.deviation
    return out
