"""The non-uniform FFT as users see it: arguments, shapes and the choice of device."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from feedline._arguments import integer, one_of
from feedline._buffers import allocate
from feedline.mri._backend import Array, Backend
from feedline.mri._checks import numeric, require_memory
from feedline.mri._cpu import CpuBackend
from feedline.mri._kernel import SMALLEST_EPS
from feedline.mri._opencl._backend import OpenClBackend

UNITS = ("radians/pixel", "radians", "cycles/pixel", "cycles/fov")


class NUFFT:
    """A planned transform between images and samples at arbitrary frequencies.

    `forward(x)[m] = sum(x[n] * exp(-1j * om[m] @ (n - shape // 2)) for every pixel n)`

    A plan can be pickled, and used from several threads at once.

    Args:
        om: `(M, ndim)` frequencies. Column k goes with axis k of the image.
        shape: the image's 1, 2 or 3 sizes.
        eps: the relative L2 error allowed, down to 1e-5 in complex64 and 1e-12 in complex128.
        dtype: complex64 or complex128. Inputs are converted to it.
        device: "cpu", "opencl", or one of `devices()`.
        units: those of `om`: "radians/pixel", "cycles/pixel" or "cycles/fov". The attribute `om`
            is in radians per pixel whichever is given.
        threads: the most cores to use. By default all that this process may use, or one inside
            a pipeline. The result does not depend on it.
    """

    def __init__(
        self,
        om: ArrayLike,
        shape: int | Iterable[int],
        eps: float = 1e-5,
        dtype: DTypeLike = "complex64",
        device: Any = "cpu",
        *,
        units: str = "radians/pixel",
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
        self.device = device
        self.threads = None if threads is None else integer("threads", threads, 1)
        self._released = False
        self._planned: Backend | None = self._plan()

    @property
    def points(self) -> int:
        """M, the number of samples."""
        return len(self.om)

    def forward(self, x: ArrayLike) -> Array:
        """Images `(..., *shape)` to samples `(..., M)`. Leading axes are coils or a batch."""
        images, leading = as_stack("x", x, self.shape, self.dtype)
        return self._backend.forward(images).reshape(*leading, self.points)

    def adjoint(self, y: ArrayLike) -> Array:
        """Samples `(..., M)` to images `(..., *shape)`: the true adjoint, unscaled."""
        samples, leading = as_stack("y", y, (self.points,), self.dtype)
        return self._backend.adjoint(samples).reshape(*leading, *self.shape)

    def release(self) -> None:
        """Free the plan's memory now, on the host and the device. It cannot be used again."""
        planned, self._planned, self._released = self._planned, None, True
        # A plan on the processor is freed with its last user, so another thread can still finish.
        if isinstance(planned, OpenClBackend):
            planned.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def __getstate__(self) -> dict[str, Any]:
        # The copy plans again on first use, in the process that uses it.
        return {**self.__dict__, "_planned": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.om.flags.writeable = False

    def __repr__(self) -> str:
        return (
            f"NUFFT({self.points:,} points, shape={self.shape}, eps={self.eps:g}, "
            f"dtype={self.dtype.name!r}, device={self.device!r})"
        )

    @property
    def _backend(self) -> Backend:
        planned = self._planned
        if self._released:
            raise ValueError("this NUFFT has been released; make a new one")
        if planned is None:
            planned = self._planned = self._plan()
        return planned

    def _plan(self) -> Backend:
        if isinstance(self.device, str) and self.device == "cpu":
            return CpuBackend(self.om, self.shape, self.eps, self.dtype, self.threads)
        return OpenClBackend(self.om, self.shape, self.eps, self.dtype, self.device)


def as_stack(
    name: str, values: ArrayLike, tail: tuple[int, ...], dtype: np.dtype[Any], coils: bool = False
) -> tuple[Array, tuple[int, ...]]:
    """`values` of shape `(..., *tail)` as a contiguous `(count, *tail)`, and its leading axes.

    `coils` says that `tail` begins with the coils, which lets an error suggest a remedy.
    """
    array = numeric(name, values)
    if array.shape[-len(tail) :] != tail:
        message = f"{name} must have shape (..., {', '.join(map(str, tail))}), not {array.shape}."
        axes = tail[1:] if coils and array.shape[-len(tail) :] == (*tail[1:], tail[0]) else tail
        if array.shape[-len(axes) - 1 : -1] == axes:
            message += (
                " The coils seem to be on the last axis, and they go first:"
                f" pass np.moveaxis({name}, -1, {-len(axes) - 1})."
            )
        raise ValueError(message)
    if array.dtype != dtype or not array.flags.c_contiguous:
        what = f"converting {name}, of shape {array.shape},"
        require_memory(array.size * dtype.itemsize, what, "Pass fewer at a time.")
    leading = array.shape[: -len(tail)]
    return np.require(array, dtype, ["C", "A"]).reshape(math.prod(leading), *tail), leading


def image_shape(shape: int | Iterable[int]) -> tuple[int, ...]:
    """`shape` as a tuple of 1 to 3 positive ints."""
    sizes = tuple(shape) if isinstance(shape, Iterable) else (shape,)
    if not 1 <= len(sizes) <= 3:
        raise ValueError(f"shape must have 1, 2 or 3 sizes, not {len(sizes)}")
    return tuple(integer("each size in shape", size, 1) for size in sizes)


def in_radians(om: ArrayLike, shape: tuple[int, ...], units: str) -> Array:
    """A checked, read-only float64 copy of `om`: `(M, ndim)`, in radians per pixel."""
    one_of("units", units, UNITS)
    given, ndim = np.asarray(om), len(shape)
    if given.dtype.kind not in "iuf":
        raise TypeError(f"om must hold real numbers, one column for each axis, not {given.dtype}")
    if given.ndim == 1 and (ndim == 1 or given.size == 0):
        given = given.reshape(len(given), ndim)
    if given.ndim != 2 or given.shape[1] != ndim:
        message = f"om must have shape (M, {ndim}) for images of shape {shape}, not {given.shape}."
        if given.ndim == 2 and len(given) == ndim:
            message += " It seems to be transposed: pass om.T."
        elif given.ndim > 2 and given.shape[-1] == ndim:
            message += f" Pass om.reshape(-1, {ndim})."
        raise ValueError(message)
    require_memory(8 * given.size, f"planning {len(given):,} points", "Use fewer.")
    radians = allocate(given.shape, np.float64)
    with np.errstate(over="ignore"):
        radians[...] = given
        if units.startswith("cycles"):
            radians *= 2 * np.pi / (np.array(shape) if units == "cycles/fov" else 1)
    # Narrower numbers cannot overflow on the way, and are quicker to check.
    if not np.isfinite(given if given.itemsize < 8 else radians).all():
        row = int(np.argmin(np.isfinite(radians).all(axis=1)))
        raise ValueError(f"om must be finite, but om[{row}] is {given[row].tolist()}")
    radians.flags.writeable = False
    return radians


def precision(dtype: DTypeLike) -> np.dtype[Any]:
    """`dtype`, if it is one that the transforms work in."""
    return np.dtype(one_of("dtype", np.dtype(dtype).name, ("complex64", "complex128")))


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
