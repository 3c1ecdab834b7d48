"""Random changes of intensity."""

from __future__ import annotations

import math
from abc import abstractmethod
from functools import cache
from statistics import NormalDist
from typing import Any

import numpy as np

from feedline.augment._amounts import Amount, as_amount, ends
from feedline.dataset._context import Context
from feedline.dataset._source import Column
from feedline.dataset._transform import Key
from feedline.transforms._arrays import Keys
from feedline.volume._step import Array, RandomVolumeStep

_NOISE_LEVELS = 1 << 16
_NOISE_BLOCK = 1 << 16  # The temporaries of this many voxels stay in the processor's cache.


class _Jitter(RandomVolumeStep):
    """Draws one amount for each example, which all its keys and channels share."""

    #: The amount that changes nothing.
    _neutral = 1.0

    def __init__(self, keys: Keys, amount: Amount, p: float, seed: int) -> None:
        super().__init__(keys, p, seed)
        self._amount = amount

    @abstractmethod
    def _change(self, voxels: Array, amount: float, seed: int) -> None:
        """Change one example's flat float32 voxels in place. `seed` is for draws of its own."""

    def apply(self, columns: dict[Any, Column], context: Context) -> dict[Any, Column]:
        low, high = ends(self._amount)
        drawn = low + (high - low) * self._draw(context, "amount")
        amounts = np.where(self._draw(context, "chosen") < self._p, drawn, self._neutral).tolist()
        return {key: self._column(key, columns[key], amounts, context) for key in self.inputs}

    def _column(self, key: Key, column: Column, amounts: list[float], context: Context) -> Column:
        seeds = self._draw(context, f"voxels of {key}") * 2**53

        def fill(row: int, value: Array, out: Array) -> None:
            np.copyto(out, value)
            if amounts[row] != self._neutral:
                self._change(out.reshape(-1), amounts[row], int(seeds[row]))

        return self._map_rows(key, column, context, fill)


class Gain(_Jitter):
    """Multiply the intensities by a factor. The result is float32.

    Args:
        keys: The column to change, or several. An example's columns and channels share one factor.
        factor: A number, or a `(low, high)` range to draw from evenly.
        p: The probability that an example is changed.
        seed: The seed for the random draws.

    Example:
        >>> fl.volume.Gain("image", 1.5)({"image": np.array([[[0, 2, 4]]])})["image"].tolist()
        [[[0.0, 3.0, 6.0]]]
    """

    def __init__(self, keys: Keys, factor: Amount, *, p: float = 1.0, seed: int = 0) -> None:
        super().__init__(keys, as_amount("factor", factor, 0), p, seed)

    def _change(self, voxels: Array, amount: float, seed: int) -> None:
        voxels *= amount


class Gamma(_Jitter):
    """Change the contrast by raising the intensities to a power. The result is float32.

    The example's lowest and highest values, over all channels, count as 0 and 1, so those two stay
    as they are. So do voxels that are not finite. This matches MONAI's `AdjustContrast`.

    Args:
        keys: The column to change, or several. An example's columns and channels share one power.
        gamma: The power, above 0, or a `(low, high)` range to draw it from evenly.
        p: The probability that an example is changed.
        seed: The seed for the random draws.

    Example:
        >>> darker = fl.volume.Gamma("image", 2)({"image": np.array([[[0, 50, 100]]])})
        >>> darker["image"].round().tolist()
        [[[0.0, 25.0, 100.0]]]
    """

    def __init__(self, keys: Keys, gamma: Amount, *, p: float = 1.0, seed: int = 0) -> None:
        amount = as_amount("gamma", gamma)
        if ends(amount)[0] <= 0:
            raise ValueError(f"gamma must be above 0, not {gamma!r}")
        super().__init__(keys, amount, p, seed)

    def _change(self, voxels: Array, amount: float, seed: int) -> None:
        low, high = voxels.min(), voxels.max()
        if not (math.isfinite(low) and math.isfinite(high)):
            finite = np.isfinite(voxels)
            if (others := voxels[finite]).size:
                self._change(others, amount, seed)
                voxels[finite] = others
        elif high > low:
            voxels -= low
            voxels /= high - low
            # These take half the time of `np.power`, which few processors have vector code for.
            np.log(voxels, out=voxels)
            voxels *= amount
            np.exp(voxels, out=voxels)
            voxels *= high - low
            voxels += low


class Noise(_Jitter):
    """Add Gaussian noise. The result is float32.

    Each voxel, channel and column gets noise of its own. It is picked among 65,536 equally likely
    values of the normal distribution, so it never exceeds 4.33 standard deviations.

    Args:
        keys: The column to change, or several. An example's columns and channels share one `std`.
        std: The standard deviation, or a `(low, high)` range to draw it from evenly.
        p: The probability that an example is changed.
        seed: The seed for the random draws.

    Example:
        >>> noisy = fl.volume.Noise("image", 0.5)({"image": np.zeros((32, 32, 32))}, index=0)
        >>> round(float(noisy["image"].std()), 1)
        0.5
    """

    _neutral = 0.0

    def __init__(self, keys: Keys, std: Amount, *, p: float = 1.0, seed: int = 0) -> None:
        super().__init__(keys, as_amount("std", std, 0), p, seed)

    def _change(self, voxels: Array, amount: float, seed: int) -> None:
        # Looking random bits up is several times as fast as NumPy's normal draws. Unlike those,
        # the bits are also the same in every version of NumPy.
        bits, levels = np.random.PCG64(seed), _normal_levels()
        for start in range(0, len(voxels), _NOISE_BLOCK):
            block = voxels[start : start + _NOISE_BLOCK]
            places = bits.random_raw(-(-len(block) // 4)).view(np.uint16)[: len(block)]
            noise = levels.take(places, mode="wrap")
            noise *= amount
            block += noise


@cache
def _normal_levels() -> Array:
    """Return equally likely values of the standard normal distribution."""
    shares = (np.arange(_NOISE_LEVELS) + 0.5) / _NOISE_LEVELS
    return np.fromiter(map(NormalDist().inv_cdf, shares.tolist()), np.float32)
