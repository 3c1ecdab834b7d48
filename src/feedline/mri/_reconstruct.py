"""`Reconstruct`: a transform from k-space to images."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from feedline._arguments import integer, one_of
from feedline.dataset._context import Context
from feedline.dataset._ragged import Ragged
from feedline.dataset._source import Column
from feedline.dataset._transform import Key
from feedline.mri._arrays import Array, image_shape
from feedline.mri._checks import non_negative
from feedline.mri._coils import compress_coils, rss
from feedline.mri._density import density, sharper_density
from feedline.mri._frequencies import grid_frequencies, in_radians
from feedline.mri._maps import estimate_maps
from feedline.mri._per_example import (
    NUFFTCache,
    PerExampleTransform,
    checked_maps,
    checked_trajectory,
)
from feedline.mri.operators._cartesian import Cartesian
from feedline.mri.operators._sense import Fourier, Sense
from feedline.mri.solvers._solvers import Callback, cg, gridding, tv

_ITERATIONS = {"gridding": 0, "cg": 10, "tv": 100}
_STRENGTHS = {"l2": 0.003, "l1": 0.3}


class Reconstruct(PerExampleTransform):
    """Replace `kspace`, `om` and `shape` with an image, at the scale of the one that was scanned.

    Args:
        method: "gridding", "cg" (CG-SENSE, weighted by `density`) or "tv".
        key, to: the columns of k-space, with coils first, and of the result.
        trajectory: one `om` for all examples, or "cartesian", in place of the column `om`.
        shape: one size for all images, in place of the column `shape`.
        maps: `(coils, *shape)` sensitivities, or their column. By default they are estimated,
            and gridding takes the root sum of squares.
        iterations: by default 10 for "cg" and 100 for "tv".
        l2: as for `cg`.
        strength, loss: as for `tv`. The default strength is 0.003 for "l2" and 0.3 for "l1".
        coils: compress to at most this many first.
        crop: keep a centre of this size.
        magnitude: float32 magnitudes, or else complex64.
        keep: leave the columns that were read in the example.
        units: those of `trajectory`. The column `om` is always in radians per pixel.
        eps, device: as for `NUFFT`.
    """

    def __init__(
        self,
        method: str = "gridding",
        *,
        key: Key = "kspace",
        to: Key = "image",
        trajectory: ArrayLike | str | None = None,
        shape: Iterable[int] | None = None,
        maps: ArrayLike | str | None = None,
        iterations: int | None = None,
        l2: float = 0.0,
        strength: float | None = None,
        loss: str = "l2",
        coils: int | None = None,
        crop: Iterable[int] | None = None,
        magnitude: bool = True,
        keep: bool = False,
        units: str = "radians/pixel",
        eps: float = 1e-4,
        device: Any = "cpu",
    ) -> None:
        self._method = one_of("method", method, _ITERATIONS)
        self._loss = one_of("loss", loss, _STRENGTHS)
        iterations = None if iterations is None else integer("iterations", iterations, 1)
        self._iterations, self._l2 = iterations or _ITERATIONS[method], non_negative("l2", l2)
        strength = _STRENGTHS[loss] if strength is None else strength
        self._strength = non_negative("strength", strength)
        self._coils = None if coils is None else integer("coils", coils, 1)
        self._crop = None if crop is None else image_shape(crop)
        self._magnitude, self._plans = bool(magnitude), NUFFTCache(eps, device)
        self._key, self._to, self._maps, self._units = key, to, checked_maps(maps), units
        self._shape = None if shape is None else image_shape(shape)
        self._on_grid = isinstance(trajectory, str)
        self._om = None
        if isinstance(trajectory, str):
            one_of("a trajectory that is not an array", trajectory, ("cartesian",))
        elif trajectory is not None:
            self._om = checked_trajectory(trajectory, units)
        elif units != "radians/pixel":
            raise ValueError("units goes with trajectory; the column om is in radians per pixel")
        if self._shape is not None:
            self._window(self._shape)
            if self._om is not None:
                in_radians(self._om, self._shape, units)
        self.inputs = (
            key,
            *(["om"] if trajectory is None else []),
            *(["shape"] if shape is None and not self._on_grid else []),
            *([maps] if isinstance(maps, str) else []),
        )
        self.outputs = tuple(dict.fromkeys([*(self.inputs if keep else ()), to]))

    def apply(self, columns: dict[Any, Column], context: Context) -> dict[Any, Column]:
        sized_by = columns[self._key] if self._on_grid else columns.get("shape")
        varies = isinstance(sized_by, Ragged) and not (self._shape or self._crop)
        return self._run(columns, context, lambda _: self._example, [self._to] if varies else [])

    def _example(self, values: dict[Any, Array]) -> dict[Key, Array]:
        kspace = values[self._key]
        if self._on_grid:
            shape = self._shape or image_shape(kspace.shape[-2:])
            _check_grid(kspace, shape)
            om = grid_frequencies(shape)
        else:
            shape = self._shape or image_shape(values["shape"].tolist())
            om = in_radians(values["om"] if self._om is None else self._om, shape, self._units)
        maps = values[self._maps] if isinstance(self._maps, str) else self._maps
        return {self._to: self._image(kspace, om, shape, maps)}

    def _image(
        self,
        kspace: Array,
        om: Array,
        shape: tuple[int, ...],
        maps: Array | None = None,
        callback: Callback | None = None,
    ) -> Array:
        """Reconstruct one image. Arrays that do not go together raise ValueError or TypeError."""
        window = self._window(shape)
        fourier, data = self._operator(_by_coil(kspace, len(om)), om, shape)
        if maps is not None and maps.shape != (len(data), *shape):
            raise ValueError(
                f"maps must have shape {(len(data), *shape)}, with the coils of k-space first, "
                f"not {maps.shape}"
            )
        if self._coils is not None and self._coils < len(data):
            if maps is None:
                data = compress_coils(data, self._coils)
            else:
                data, maps = compress_coils(data, self._coils, maps=maps)
        if maps is None and len(data) == 1:
            image = self._solve(fourier, data[0], callback)
        elif maps is None and self._method == "gridding" and self._magnitude:
            image = rss(_sharp_gridding(fourier, data))
        else:
            sense = Sense(fourier, estimate_maps(fourier, data) if maps is None else maps)
            image = self._solve(sense, data, callback)
        return np.abs(image[window]) if self._magnitude else image[window].copy()

    def _operator(self, data: Array, om: Array, shape: tuple[int, ...]) -> tuple[Fourier, Array]:
        if om.shape != (math.prod(shape), len(shape)) or not np.allclose(
            om, grid_frequencies(shape), rtol=0, atol=1e-6
        ):
            return self._plans.get(om, shape), data
        # Files hold zeros for the lines that were not measured.
        measured = data.any(axis=0) if data.any() else np.ones(len(om), bool)
        if self._plans.on_processor:
            return Cartesian(shape, measured.reshape(shape)), data.reshape(-1, *shape)
        return self._plans.get(om[measured], shape), data[:, measured]

    def _solve(self, operator: Fourier | Sense, data: Array, callback: Callback | None) -> Array:
        if self._method == "gridding":
            return _sharp_gridding(operator, data)
        if self._method == "tv":
            settings = self._strength, self._loss
            return tv(operator, data, *settings, iterations=self._iterations, callback=callback)
        weights = density(operator.nufft if isinstance(operator, Sense) else operator)
        return cg(operator, data, self._iterations, self._l2, weights, callback=callback)

    def _window(self, shape: tuple[int, ...]) -> tuple[slice, ...]:
        """The part of an image that is kept."""
        crop = self._crop or shape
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


def _check_grid(kspace: Array, shape: tuple[int, ...]) -> None:
    """Refuse layouts that have the right number of values, and would give a scrambled image."""
    if kspace.dtype.kind != "c" and kspace.ndim > 2 and kspace.shape[-1] == 2:
        raise ValueError(
            f"k-space of shape {kspace.shape} seems to hold pairs of real and imaginary parts. "
            "Make it complex first: k[..., 0] + 1j * k[..., 1]"
        )
    if kspace.shape[-len(shape) :] != shape and kspace.shape[-1:] != (math.prod(shape),):
        sizes = ", ".join(map(str, shape))
        hint = ". The coils seem to be on the last axis" if kspace.shape[:-1] == shape else ""
        raise ValueError(f"k-space must have shape (coils, {sizes}), not {kspace.shape}{hint}")
