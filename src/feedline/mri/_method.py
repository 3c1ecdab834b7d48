"""From one example's samples to its image: whitening, coil maps and a solver."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from feedline._errors import counted
from feedline.mri._arrays import Array
from feedline.mri._coils import compress_coils, rss, whiten
from feedline.mri._crop import centre_window
from feedline.mri._density import density, sharper_density
from feedline.mri._maps import LOWPASS_ADVICE, Estimator, estimate_maps, suits_lowpass
from feedline.mri._per_example import NUFFTCache
from feedline.mri._samples import Samples
from feedline.mri.operators._cartesian import Cartesian
from feedline.mri.operators._nufft import NUFFT
from feedline.mri.operators._sense import Sense
from feedline.mri.solvers._callback import Callback
from feedline.mri.solvers._gridding import gridding
from feedline.mri.solvers._least_squares import cg
from feedline.mri.solvers._regularised import Loss, tv, wavelet


class CoilData(NamedTuple):
    """What an example may know about its coils. Each has the coils on its first axis."""

    #: `(coils, *shape)`, or `(coils, sets, *shape)`.
    maps: Array | None = None
    calibration: Array | None = None
    noise: Array | None = None


@dataclass(frozen=True)
class Method:
    """The checked settings of a reconstruction."""

    solver: str
    iterations: int
    l2: float
    strength: float
    loss: Loss
    estimator: Estimator
    sets: int
    coils: int | None
    #: Whether the coils' images are combined by their root sum of squares, unless maps are given.
    sums_squares: bool
    plans: NUFFTCache

    def image(
        self, samples: Samples, shape: tuple[int, ...], known: CoilData, callback: Callback | None
    ) -> Array:
        """Return `shape`, or `(sets, *shape)`. Arrays that do not go together raise ValueError."""
        fourier: NUFFT | Cartesian
        if samples.om is not None:
            fourier = self.plans.get(samples.om, shape)
        else:
            # Files hold zeros for the lines that were not measured.
            measured = samples.data.any(axis=0) if samples.counts is None else samples.counts > 0
            fourier = Cartesian(shape, measured, device=self.plans.device)
        if (scan := known.calibration) is not None:
            if self.estimator == "lowpass" and suits_lowpass(fourier, samples.data):
                known = known._replace(calibration=None)
            else:
                require_coils("calibration", scan, len(samples.data))

        data, maps, calibration = self._mixed(samples.data, known)
        if maps is None and self.sets > len(data):
            raise ValueError(f"{self.sets} sets of maps need as many coils, not {len(data)}")
        if maps is not None and maps.ndim > 1 + len(shape):
            maps = maps.swapaxes(0, 1)
        if not data.any():
            sets = (self.sets,) * (self.sets > 1) if maps is None else maps.shape[: -1 - len(shape)]
            return np.zeros((*sets, *shape), np.complex64)
        if maps is None and len(data) == 1:
            return self._solve(fourier, fourier, data[0], samples.counts, callback)
        if maps is None and self.sums_squares:
            return rss(_sharp_gridding(fourier, fourier, data))
        if maps is None:
            source = (fourier, data) if calibration is None else _on_grid(calibration, shape)
            try:
                maps = estimate_maps(*source, method=self.estimator, sets=self.sets)
            except ValueError as error:
                # The advice names an argument of `estimate_maps`, and here there are others.
                name = "the method cg" if self.solver == "cg" else 'maps="lowpass" (--maps lowpass)'
                raise ValueError(str(error).replace(LOWPASS_ADVICE, name)) from None
        return self._solve(Sense(fourier, maps), fourier, data, samples.counts, callback)

    def _mixed(self, data: Array, known: CoilData) -> tuple[Array, Array | None, Array | None]:
        """Whiten and compress k-space, and in the same way the maps or else the calibration."""
        other = known.calibration if known.maps is None else known.maps
        # In this form no axis can be taken for sets.
        rows = (
            np.zeros((len(data), 0), data.dtype) if other is None else other.reshape(len(data), -1)
        )
        if known.noise is not None and len(data) > 1:
            # At this level, noise that is already white leaves the data and its scale as they are.
            level = rss(known.noise.ravel()) / np.sqrt(known.noise.size)
            data, rows = whiten(data, known.noise / level, maps=rows)
        if self.coils is not None and self.coils < len(data):
            data, rows = compress_coils(data, self.coils, maps=rows)
        other = None if other is None else rows.reshape(len(data), *other.shape[1:])
        return (data, None, other) if known.maps is None else (data, other, None)

    def _solve(
        self,
        operator: NUFFT | Cartesian | Sense,
        fourier: NUFFT | Cartesian,
        data: Array,
        counts: Array | None,
        callback: Callback | None,
    ) -> Array:
        if self.solver == "gridding":
            return _sharp_gridding(operator, fourier, data)
        if self.solver == "cg":
            return cg(operator, data, self.iterations, self.l2, density(fourier), callback=callback)
        # A mean of several samples counts as all of them.
        weights = counts if counts is not None and counts.max() > 1 else None
        if self.solver == "wavelet":
            return wavelet(
                operator,
                data,
                self.strength,
                iterations=self.iterations,
                weights=weights,
                callback=callback,
            )
        settings = self.strength, self.loss
        return tv(
            operator,
            data,
            *settings,
            iterations=self.iterations,
            weights=weights,
            callback=callback,
        )


def checked_coil_maps(maps: Array, coils: int, shape: tuple[int, ...]) -> Array:
    """Return a user's maps with the coils first, before any sets."""
    if maps.shape == (coils, *shape):
        return maps
    if maps.shape[1:] != (coils, *shape) or not len(maps):
        raise ValueError(
            f"maps must have shape {(coils, *shape)}, with the coils of k-space first, "
            f"not {maps.shape}"
        )
    return maps.swapaxes(0, 1)


def require_coils(key: object, values: Array, coils: int) -> None:
    if len(values) != coils:
        raise ValueError(f"{key!r} has {counted(len(values), 'coil')}, but k-space has {coils}")


def _on_grid(block: Array, shape: tuple[int, ...]) -> tuple[Cartesian, Array]:
    """A calibration block, as the only samples of the image's grid."""
    sizes = tuple(map(min, block.shape[1:], shape))
    grid = np.zeros((len(block), *shape), np.complex64)
    grid[:, *centre_window(shape, sizes)] = block[:, *centre_window(block.shape[1:], sizes)]
    return Cartesian(shape, grid.any(axis=0)), grid


def _sharp_gridding(
    operator: NUFFT | Cartesian | Sense, fourier: NUFFT | Cartesian, y: Array
) -> Array:
    """`gridding` of one scan's coils, with weights that suit the size of the object in it."""
    images = gridding(operator, y)
    weights = sharper_density(fourier, images)
    return images if weights is None else gridding(operator, y, weights=weights)
