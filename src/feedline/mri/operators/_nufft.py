"""The non-uniform FFT as users see it: arguments, shapes and the choice of device."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from feedline.mri._arrays import image_shape, precision
from feedline.mri._checks import require_memory
from feedline.mri._frequencies import Units, in_radians
from feedline.mri.backends._backend import Backend
from feedline.mri.backends._kernel import SMALLEST_EPS
from feedline.mri.backends.cpu._nufft import CpuNUFFT
from feedline.mri.backends.opencl._backend import OpenClBackend
from feedline.mri.backends.opencl._devices import DeviceLike
from feedline.mri.operators._planned import PlannedOperator


class NUFFT(PlannedOperator):
    """The non-uniform FFT, from images to samples at any positions in k-space.

    It computes these sums over the pixels `n` and the samples `m`, and scales neither::

        forward(x)[m] = sum_n x[n] * exp(-1j * om[m] @ (n - shape // 2))
        adjoint(y)[n] = sum_m y[m] * exp(+1j * om[m] @ (n - shape // 2))

    Images are `(..., *shape)` and samples are `(..., M)`, where the leading axes are coils or a
    batch. The constructor prepares a plan for the trajectory, so keep the object and use it for
    many images. It can be pickled, and used from several threads at once.

    Args:
        om: The trajectory, `(M, ndim)`: the position in k-space of each of M samples. Column k
            goes with axis k of the image.
        shape: The image's 1, 2 or 3 sizes.
        eps: The relative L2 error allowed, down to 1e-5 in complex64 and 1e-12 in complex128.
        dtype: The precision, "complex64" or "complex128". Inputs are converted to it.
        device: Where the transforms run: "cpu", "opencl", "opencl:N", "opencl:local" or an entry
            of `devices()`. All but "cpu" need the extra `opencl`.
        units: The units of `om`, which are never guessed. The edges of k-space are at ±pi in
            "radians/pixel" (or "radians"), at ±1/2 in "cycles/pixel", and at ±N/2 in
            "cycles/fov" for an axis of N pixels. The attribute `om` is always in radians per pixel.
        threads: The most cores to use on the processor. None means all that this process may use,
            or one inside a pipeline. The result does not depend on it.

    Example:
        >>> om = fl.mri.radial(spokes=10, samples=64)
        >>> nufft = fl.mri.NUFFT(om, (32, 32))
        >>> y = nufft.forward(np.ones((4, 32, 32)))  # 4 coils
        >>> y.shape, nufft.adjoint(y).shape
        ((4, 640), (4, 32, 32))
        >>> om[32].tolist(), round(float(y[0, 32].real))  # The centre is the sum of the pixels.
        ([0.0, 0.0], 1024)
    """

    def __init__(
        self,
        om: ArrayLike,
        shape: int | Iterable[int],
        eps: float = 1e-5,
        dtype: DTypeLike = "complex64",
        device: DeviceLike = "cpu",
        *,
        units: Units = "radians/pixel",
        threads: int | None = None,
    ) -> None:
        self.shape = image_shape(shape)
        self.om = in_radians(om, self.shape, units)
        self.dtype = precision(dtype)
        self.eps = _tolerance(eps, self.dtype)
        # An image, its grid, and the tables and FFT buffers along the longest axis.
        require_memory(
            2 * math.prod(self.shape) * self.dtype.itemsize + 128 * max(self.shape),
            f"transforming an image of shape {self.shape}",
            "Check the shape, which is in pixels.",
        )
        self._data_shape = (self.points,)
        self._start(device, threads)

    @property
    def points(self) -> int:
        """M, the number of samples."""
        return len(self.om)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.om.flags.writeable = False

    def __repr__(self) -> str:
        return (
            f"NUFFT({self.points:,} points, shape={self.shape}, eps={self.eps:g}, "
            f"dtype={self.dtype.name!r}, device={self.device!r})"
        )

    def _plan(self) -> Backend:
        if self._on_processor:
            return CpuNUFFT(self.om, self.shape, self.eps, self.dtype, self.threads)
        return OpenClBackend.nufft(self.om, self.shape, self.eps, self.dtype, self.device)


def _tolerance(eps: float, dtype: np.dtype[Any]) -> float:
    if isinstance(eps, bool) or not isinstance(eps, numbers.Real):
        raise TypeError(f"eps must be a number, not {eps!r}")
    least = SMALLEST_EPS[dtype.itemsize]
    # The slack lets in a limit that was rounded, as np.float32(1e-5) is.
    if not 0.999 * least <= eps < 1:
        remedy = ' Pass dtype="complex128" for more.' if dtype.itemsize == 8 and 0 < eps < 1 else ""
        raise ValueError(
            f"eps must be at least {least:g} in {dtype.name}, and below 1, not {eps}.{remedy}"
        )
    return float(eps)
