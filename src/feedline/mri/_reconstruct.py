"""A whole reconstruction, from one example's k-space to its image."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.mri._backend import Array
from feedline.mri._cartesian import Cartesian
from feedline.mri._coils import compress_coils, rss
from feedline.mri._density import density, estimate_maps, sharper_density
from feedline.mri._nufft import NUFFT
from feedline.mri._sense import Fourier, Sense
from feedline.mri._solvers import Callback, cg, gridding, tv

_PLANS_KEPT = 4


@functools.lru_cache(_PLANS_KEPT)
def grid_frequencies(shape: tuple[int, ...]) -> Array:
    """The read-only `om` of every cell of a centred grid, in C order."""
    axes = [(np.arange(size) - size // 2) * (2 * math.pi / size) for size in shape]
    om = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(shape))
    om.flags.writeable = False
    return om


class Plans:
    """The latest plans, and with them their density weights, for examples that share them."""

    def __init__(self, eps: float, device: Any) -> None:
        self._eps, self._device = eps, device
        # Replaced whole, so that threads and forks need no lock. A race costs one more plan.
        self._recent: tuple[NUFFT, ...] = ()
        self.get(np.zeros((1, 1)), (2,))  # a wrong argument raises now, not in a worker
        self._recent = ()

    @property
    def on_processor(self) -> bool:
        return isinstance(self._device, str) and self._device == "cpu"

    def get(self, om: Array, shape: tuple[int, ...]) -> NUFFT:
        for plan in self._recent:
            if plan.shape == shape and np.array_equal(plan.om, om):
                return plan
        plan = NUFFT(om, shape, self._eps, device=self._device)
        self._recent = (plan, *self._recent[: _PLANS_KEPT - 1])
        return plan

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_recent": ()}


@dataclass(frozen=True)
class Reconstruction:
    """The settings of `Reconstruct`, already checked."""

    method: str
    iterations: int
    l2: float
    strength: float
    loss: str
    coils: int | None
    crop: tuple[int, ...] | None
    magnitude: bool
    plans: Plans

    def image(
        self,
        kspace: Array,
        om: Array,
        shape: tuple[int, ...],
        maps: Array | None = None,
        callback: Callback | None = None,
    ) -> Array:
        """Raises a ValueError or a TypeError for arrays that do not go together."""
        window = self.window(shape)
        fourier, data = self._operator(_by_coil(kspace, len(om)), om, shape)
        if maps is not None and maps.shape != (len(data), *shape):
            raise ValueError(
                f"maps must have shape {(len(data), *shape)}, with the coils of k-space first, "
                f"not {maps.shape}"
            )
        if self.coils is not None and self.coils < len(data):
            if maps is None:
                data = compress_coils(data, self.coils)
            else:
                data, maps = compress_coils(data, self.coils, maps=maps)
        if maps is None and len(data) == 1:
            image = self._solve(fourier, data[0], callback)
        elif maps is None and self.method == "gridding" and self.magnitude:
            image = rss(_sharp_gridding(fourier, data))
        else:
            sense = Sense(fourier, estimate_maps(fourier, data) if maps is None else maps)
            image = self._solve(sense, data, callback)
        return np.abs(image[window]) if self.magnitude else image[window].copy()

    def _operator(self, data: Array, om: Array, shape: tuple[int, ...]) -> tuple[Fourier, Array]:
        if om.shape != (math.prod(shape), len(shape)) or not np.allclose(
            om, grid_frequencies(shape), rtol=0, atol=1e-6
        ):
            return self.plans.get(om, shape), data
        # Files hold zeros for the lines that were not measured.
        measured = data.any(axis=0) if data.any() else np.ones(len(om), bool)
        if self.plans.on_processor:
            return Cartesian(shape, measured.reshape(shape)), data.reshape(-1, *shape)
        return self.plans.get(om[measured], shape), data[:, measured]

    def _solve(self, operator: Fourier | Sense, data: Array, callback: Callback | None) -> Array:
        if self.method == "gridding":
            return _sharp_gridding(operator, data)
        if self.method == "tv":
            return tv(
                operator,
                data,
                self.strength,
                self.loss,
                iterations=self.iterations,
                callback=callback,
            )
        weights = density(operator.nufft if isinstance(operator, Sense) else operator)
        return cg(operator, data, self.iterations, self.l2, weights, callback=callback)

    def window(self, shape: tuple[int, ...]) -> tuple[slice, ...]:
        """The part of an image that is kept."""
        crop = self.crop or shape
        if len(crop) != len(shape) or any(np.greater(crop, shape)):
            raise ValueError(f"crop must fit into the image's {shape}, not be {crop}")
        starts = [size // 2 - kept // 2 for size, kept in zip(shape, crop, strict=True)]
        return tuple(slice(start, start + kept) for start, kept in zip(starts, crop, strict=True))


def _sharp_gridding(operator: Fourier | Sense, y: Array) -> Array:
    """`gridding` of one scan's coils, with weights that suit the size of the object in it."""
    images = gridding(operator, y)
    weights = sharper_density(operator.nufft if isinstance(operator, Sense) else operator, images)
    return images if weights is None else gridding(operator, y, weights=weights)


def _by_coil(kspace: Array, points: int) -> Array:
    """`(coils, points)`, from k-space that may have several axes of samples, or no coils."""
    if points and points in (kspace.size, math.prod(kspace.shape[1:])):
        return kspace.reshape(-1, points)
    message = f"k-space must have shape (coils, {points}), not {kspace.shape}"
    if math.prod(kspace.shape[:-1]) == points:
        message += ". The coils seem to be on the last axis, and they go first"
    raise ValueError(message)
