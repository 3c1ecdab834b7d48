"""What a scanner measures beside the image: noise, and a separate calibration scan."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from feedline.formats.kspace._header import EncodingSpace
from feedline.formats.kspace._readouts import (
    CALIBRATION_AND_IMAGING,
    NOISE,
    ReadoutTable,
    counted_cells,
    dwell_time,
    extent,
    kept_samples,
)
from feedline.mri._arrays import Array

# Fields of view this close have the same grid, as far as coil maps can tell.
_SAME_VIEW = 0.005


class NoiseScan:
    """All of a measurement's noise readouts that have this number of coils."""

    def __init__(self, table: ReadoutTable, heads: Any, coils: int) -> None:
        kept = kept_samples(heads)
        chosen = (heads["flags"] & NOISE != 0) & (heads["active_channels"] == coils) & (kept > 0)
        self._table, self._rows = table, np.flatnonzero(chosen)
        self.shape = coils, int(kept[chosen].sum())

    def read(self, dwell: float) -> Array:
        """The samples, at the level that noise has in data of this dwell time."""
        parts = []
        for samples, _, head in self._table.read(self._rows):
            # The variance of noise grows with the bandwidth, which is one over the dwell time.
            own = dwell_time(head)
            parts.append(samples * math.sqrt(own / dwell) if own and dwell else samples)
        return np.concatenate(parts, axis=1)


class CalibrationScan:
    """Cartesian readouts, as a block of the centre of an image's k-space."""

    def __init__(
        self,
        table: ReadoutTable,
        heads: Any,
        rows: Array,
        image: EncodingSpace,
        shape: tuple[int, ...],
    ) -> None:
        """`image` is the encoding of the image that it calibrates, and `shape` that image's."""
        self._table, self._rows = table, rows
        self._encoding = own = table.encodings[heads["encoding_space_ref"][rows[0]]]
        low, high = extent(heads[rows], own, True)
        # Some scanners count these lines from 0, whatever centre the header gives.
        self._shift = np.where((low > 0) | (high < 0), (low + high + 1) // 2, 0)
        reach = np.maximum(-2 * (low - self._shift), 2 * (high - self._shift) + 1)
        # Each axis's cells in the image's k-space, for one of this scan's.
        views = zip(image.field_of_view, own.field_of_view, strict=True)
        ratios = [wanted / found if wanted and found else 1 for wanted, found in views]
        self._ratios = [1 if abs(ratio - 1) < _SAME_VIEW else ratio for ratio in ratios]
        axes = list(zip(reach.tolist(), self._ratios, shape, strict=True))
        self._measured = tuple(min(n, math.ceil(size / ratio)) for n, ratio, size in axes)
        block = (max(1, min(int(n * ratio + _SAME_VIEW), size)) for n, ratio, size in axes)
        self.shape = (int(heads["active_channels"][rows[0]]), *block)

    def read(self) -> Array:
        sums = np.zeros((self.shape[0], *self._measured), np.complex64)
        counts = np.zeros(self._measured, np.float32)
        for samples, _, head in self._table.read(self._rows):
            cells = counted_cells(np.array([head]), self._encoding, True) - self._shift
            cells += np.array(self._measured) // 2
            inside = ((cells >= 0) & (cells < self._measured)).all(axis=1)
            sums[:, *cells[inside].T] += samples[:, inside]
            counts[*cells[inside].T] += 1
        block = sums / np.maximum(counts, 1)
        for axis, ratio in enumerate(self._ratios, 1):
            if ratio != 1:
                block = _resampled(block, axis, ratio, self.shape[axis])
        return block


def completed(heads: Any, rows: Array, imaging: Array) -> Array:
    """A calibration scan's rows, and those of the image's that stand in for lines it lacks."""
    shared = imaging[heads["flags"][imaging] & CALIBRATION_AND_IMAGING != 0]
    found, own = (
        index["kspace_encode_step_1"] + (index["kspace_encode_step_2"].astype(np.int64) << 32)
        for index in (heads["idx"][shared], heads["idx"][rows])
    )
    return np.union1d(rows, shared[~np.isin(found, own)])


def closest(key: tuple[int, ...], candidates: Iterable[tuple[int, ...]]) -> tuple[int, ...] | None:
    """The calibration for an image, each known by its encoding and counters.

    It is of the same slice. Among those, it shares the most counters, and came last before it.
    """

    def distance(other: tuple[int, ...]) -> tuple[Any, ...]:
        gaps = [mine - theirs for mine, theirs in zip(key[1:], other[1:], strict=True)]
        return other[0] != key[0], np.count_nonzero(gaps), [(gap < 0, abs(gap)) for gap in gaps]

    return min((other for other in candidates if other[-1] == key[-1]), key=distance, default=None)


def _resampled(block: Array, axis: int, ratio: float, size: int) -> Array:
    """One axis of k-space, for a field of view that is `ratio` times as wide."""
    count = block.shape[axis]
    found, wanted = (np.arange(n) - n // 2 for n in (count, size))
    # The blurred image is cut, or padded with zeros, and transformed back.
    width = min(ratio, 1)
    weights = width * np.sinc(width * (wanted[:, None] / ratio - found))
    return np.moveaxis(np.tensordot(weights.astype(np.float32), block, (1, axis)), 0, axis)
