"""Steps that bring intensities to a common scale."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from feedline.augment._amounts import as_number
from feedline.dataset._chunk import Chunk
from feedline.dataset._context import Context, Execution, Origin
from feedline.dataset._elements import MissingKeyError, as_dict
from feedline.dataset._info import PipelineInfo
from feedline.dataset._map_transform import MapTransform
from feedline.dataset._source import Column
from feedline.dataset._stages import Wanted
from feedline.dataset._transform import Key
from feedline.transforms._arrays import Keys, UnfitValueError
from feedline.volume._step import Array, VolumeStage, VolumeStep, statistics_key


class Window(VolumeStep):
    """Clip the intensities to a range and rescale them, as is usual for CT. The result is float32.

    Args:
        keys: The column to change, or several.
        low: The lower end of the window, in the data's own units.
        high: The upper end of the window.
        to: The two values that `low` and `high` become.

    Example:
        >>> soft_tissue = fl.volume.Window("image", -160, 240)
        >>> soft_tissue({"image": np.array([[[-1000, 40, 900]]])})["image"].tolist()
        [[[0.0, 0.5, 1.0]]]
    """

    def __init__(
        self, keys: Keys, low: float, high: float, *, to: tuple[float, float] = (0, 1)
    ) -> None:
        super().__init__(keys)
        self._low, self._high = float(as_number("low", low)), float(as_number("high", high))
        if self._low >= self._high:
            raise ValueError(
                f"low must be below high, not {low} and {high}. They are the window's ends, "
                "not its level and width."
            )
        if not isinstance(to, tuple | list) or len(to) != 2:
            raise TypeError(f"to must be what low and high become, as in (0, 1), not {to!r}")
        self._to = tuple(float(as_number("to", end)) for end in to)

    def apply(self, columns: dict[Any, Column], context: Context) -> dict[Any, Column]:
        return {key: self._map_rows(key, columns[key], context, self._fill) for key in self.inputs}

    def _fill(self, row: int, value: Array, out: Array) -> None:
        first, last = self._to
        _subtract(value, self._low, out)
        out /= self._high - self._low
        np.clip(out, 0, 1, out=out)
        if last - first != 1:
            out *= last - first
        if first:
            out += first


class ZScore(VolumeStep):
    """Subtract the whole volume's mean, and divide by its standard deviation.

    Pass `statistics=key` to `read_patches` or `read_volumes`, so that every patch of a case is
    scaled alike. The step uses that column and then drops it. Each channel has its own mean and
    deviation, and a deviation of 0 counts as 1. The result is float32.

    Args:
        key: The column to normalise.
        nonzero: Whether to use the mean and deviation of the non-zero voxels, and to leave zeros
            as they are, as MONAI's `NormalizeIntensity` can.

    Example:
        >>> np.save("scan.npy", np.array([[[10, 30], [30, 10]]]))
        >>> scans = fl.read_volumes({"image": "scan.npy"}, statistics="image")
        >>> scans.map(fl.volume.ZScore("image"))[0]["image"].tolist()
        [[[-1.0, 1.0], [1.0, -1.0]]]
    """

    def __init__(self, key: str, *, nonzero: bool = False) -> None:
        if not isinstance(key, str):
            raise TypeError(f'key must be the name of one column, as in "image", not {key!r}')
        super().__init__(key)
        self.inputs = key, statistics_key(key)
        self._nonzero = bool(nonzero)

    def apply(self, columns: dict[Any, Column], context: Context) -> dict[Any, Column]:
        key, statistics = self.inputs

        def fill(row: int, value: Array, out: Array) -> None:
            mean, deviation = self._figures(np.asarray(columns[statistics][row]), value)
            if mean.size > 1:
                # NumPy's inner loop would otherwise run over the channels, a few values at a time.
                width = value.shape[-2]
                mean, deviation = np.tile(mean, width), np.tile(deviation, width)
                value, out = value.reshape(-1, mean.size), out.reshape(-1, mean.size)
            _subtract(value, mean, out)
            out /= deviation.astype(np.float32)
            if self._nonzero:
                out *= value != 0

        return {key: self._map_rows(key, columns[key], context, fill)}

    def _figures(self, statistics: Array, value: Array) -> tuple[Array, Array]:
        """Return the mean and the divisor, as one number or one for each channel."""
        channels = value.shape[-1:] if value.ndim > 1 else ()
        if statistics.shape not in ((4,), (4, *channels)):
            raise UnfitValueError(
                f"has the shape {value.shape}, which does not fit statistics of the shape "
                f"{statistics.shape}; channels must still be last, and all be there"
            )
        mean, deviation = statistics[2:] if self._nonzero else statistics[:2]
        if not np.isfinite([mean, deviation]).all():
            raise UnfitValueError("has statistics that are not finite")
        return np.asarray(mean), np.where(deviation.astype(np.float32) > 0, deviation, 1)

    def _feedline_stage(self, before: PipelineInfo, seed: int) -> MapTransform:
        if before.keys is not None:
            self._check_statistics(before.keys)
            if self.inputs[0] in before.scaled:
                raise ValueError(
                    f"ZScore would use the statistics of {self.inputs[0]!r} from before Scale "
                    "changed it: put ZScore first"
                )
        return _ZScoreStage(before, self, seed)

    def _check_statistics(self, present: Collection[Key]) -> None:
        key, statistics = self.inputs
        if key in present and statistics not in present:
            raise MissingKeyError(
                f"ZScore needs the whole volume's statistics, in the column {statistics!r}.",
                f'Pass statistics="{key}" to read_volumes or read_patches. Put ZScore before '
                "Rename, and before other intensity steps, which drop that column.",
            )


class _ZScoreStage(VolumeStage):
    """Looks for the statistics in each element, since a user's function may have made it."""

    _step: ZScore

    def apply(self, chunk: Chunk, wanted: Wanted, origin: Origin, execution: Execution) -> Chunk:
        if not self._unwanted(wanted):
            for element in [chunk.data] if isinstance(chunk.data, dict) else chunk.data:
                self._step._check_statistics(as_dict(element))
        return super().apply(chunk, wanted, origin, execution)


def _subtract(value: Array, offset: float | Array, out: Array) -> None:
    """Write the difference as float32. Wider types are rounded only after subtracting."""
    exact = np.result_type(value.dtype, np.float32)
    np.subtract(value, np.asarray(offset, exact), out=out, dtype=exact)
