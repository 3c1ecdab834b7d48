"""Cartesian k-space, by plain FFT."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from feedline.mri._arrays import Array, image_shape, precision
from feedline.mri._checks import numeric
from feedline.mri.backends._backend import Backend
from feedline.mri.backends.cpu._cartesian import CpuCartesian
from feedline.mri.backends.opencl._backend import OpenClBackend
from feedline.mri.backends.opencl._devices import DeviceLike
from feedline.mri.operators._planned import PlannedOperator


class Cartesian(PlannedOperator):
    """The FFT from images to k-space on a grid, of which a mask says what was measured.

    It takes the place of a `NUFFT` in `Sense` and in the solvers. Images and k-space are both
    `(..., *shape)`. K-space has its zero frequency at `shape // 2`, and is zero outside the mask.
    The transform is unscaled like a `NUFFT`, so it is `sqrt(prod(shape))` times `fft`.

    Args:
        shape: The image's 1, 2 or 3 sizes.
        mask: True where k-space was measured, in any shape that broadcasts to `shape`. None means
            the whole grid.
        dtype: The precision, "complex64" or "complex128". Inputs are converted to it.
        device: Where the transforms run: "cpu", "opencl", "opencl:N", "opencl:local" or an entry
            of `devices()`. All but "cpu" need the extra `opencl`.
        threads: The most cores to use on the processor. None means all that this process may use,
            or one inside a pipeline.

    Example:
        >>> every_other = fl.mri.Cartesian((32, 32), mask=np.arange(32) % 2 == 0)
        >>> y = every_other.forward(fl.mri.phantom((32, 32)))
        >>> y.shape, y.any(axis=0)[:4].tolist()
        ((32, 32), [True, False, True, False])
    """

    def __init__(
        self,
        shape: int | Iterable[int],
        mask: ArrayLike | None = None,
        *,
        dtype: DTypeLike = "complex64",
        device: DeviceLike = "cpu",
        threads: int | None = None,
    ) -> None:
        self.shape = self._data_shape = image_shape(shape)
        self.dtype = precision(dtype)
        given = numeric("mask", True if mask is None else mask)
        if not np.isin(given, (0, 1)).all():
            raise ValueError(
                "mask must hold only 0 and 1; give other factors as a solver's weights"
            )
        try:
            self.mask: Array = np.broadcast_to(given != 0, self.shape)
        except ValueError:
            raise ValueError(f"mask must broadcast to {self.shape}, not be {given.shape}") from None
        self._cells = np.flatnonzero(self.mask)
        self._start(device, threads)

    def __repr__(self) -> str:
        device = "" if self._on_processor else f", device={self.device!r}"
        sampled = f"{self.mask.mean():.0%} sampled"
        return f"Cartesian({self.shape}, {sampled}, dtype={self.dtype.name!r}{device})"

    def _to_samples(self, data: Array) -> Array:
        rows = data.reshape(len(data), self.mask.size)
        return rows if len(self._cells) == self.mask.size else rows.take(self._cells, axis=1)

    def _to_data(self, samples: Array) -> Array:
        if len(self._cells) == self.mask.size:
            return samples.reshape(len(samples), *self.shape)
        data = np.zeros((len(samples), self.mask.size), samples.dtype)
        for row, values in zip(data, samples, strict=True):
            row[self._cells] = values
        return data.reshape(len(samples), *self.shape)

    def _plan(self) -> Backend:
        if self._on_processor:
            return CpuCartesian(self.mask, self.dtype, self.threads)
        return OpenClBackend.cartesian(self.mask, self.dtype, self.device)
