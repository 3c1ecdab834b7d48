"""The NUFFT, SENSE and their normal operator as differentiable PyTorch modules."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from feedline.mri._checks import sample_weights
from feedline.mri.backends._kernel import fast_size
from feedline.mri.backends.cpu._nufft import toeplitz_spectrum
from feedline.mri.operators._cartesian import Cartesian
from feedline.mri.operators._sense import Fourier, kspace_shape


class _FourierFunction(torch.autograd.Function):  # type: ignore[misc]
    """A plan's forward or adjoint transform. Each is the other's gradient, to any order."""

    @staticmethod
    def forward(values: torch.Tensor, plan: Fourier, adjoint: bool) -> torch.Tensor:
        result = (plan.adjoint if adjoint else plan.forward)(values.numpy(force=True))
        return torch.from_numpy(result).to(values.device)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        _, ctx.plan, ctx.adjoint = inputs

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[Any, ...]:
        return _FourierFunction.apply(gradient, ctx.plan, not ctx.adjoint), None, None

    @staticmethod
    def jvp(ctx: Any, tangent: torch.Tensor, *_: None) -> torch.Tensor:
        return _FourierFunction.apply(tangent, ctx.plan, ctx.adjoint)

    @staticmethod
    def vmap(
        _: Any, axes: tuple[Any, ...], values: torch.Tensor, plan: Fourier, adjoint: bool
    ) -> tuple[torch.Tensor, int]:
        return _FourierFunction.apply(values.movedim(axes[0], 0), plan, adjoint), 0


class TorchNUFFT(torch.nn.Module):  # type: ignore[misc]
    """An `mri.NUFFT` or `mri.Cartesian` with gradients.

    The plan does the work, on its own device and in its own precision. Results come back on
    the input's device.
    """

    def __init__(self, nufft: Fourier) -> None:
        super().__init__()
        self._samples = kspace_shape(nufft)
        self.nufft = nufft

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Images `(..., *shape)` to samples `(..., M)`."""
        return _FourierFunction.apply(
            _checked("x", x, self.nufft.shape, self.nufft), self.nufft, False
        )

    def adjoint(self, y: torch.Tensor) -> torch.Tensor:
        """Samples `(..., M)` to images `(..., *shape)`: the true adjoint, unscaled."""
        return _FourierFunction.apply(_checked("y", y, self._samples, self.nufft), self.nufft, True)

    def extra_repr(self) -> str:
        return repr(self.nufft)


class TorchSense(torch.nn.Module):  # type: ignore[misc]
    """SENSE with gradients for the image, the samples and the maps.

    `maps` is `(coils, *shape)`, or `(..., coils, *shape)` with a set for each example.
    """

    def __init__(self, nufft: Fourier) -> None:
        super().__init__()
        self.nufft, self._fourier = nufft, TorchNUFFT(nufft)

    def forward(self, x: torch.Tensor, maps: torch.Tensor) -> torch.Tensor:
        """Images `(..., *shape)` to k-space `(..., coils, M)`."""
        plan = self.nufft
        x = _checked("x", x, plan.shape, plan)
        maps = _checked_maps(maps, x.shape[: -len(plan.shape)], plan.shape, x.dtype)
        return self._fourier(maps * x.unsqueeze(-len(plan.shape) - 1))

    def adjoint(self, y: torch.Tensor, maps: torch.Tensor) -> torch.Tensor:
        """K-space `(..., coils, M)` to images `(..., *shape)`: the sum over coils, unscaled."""
        shape, images = self.nufft.shape, self._fourier.adjoint(y)
        axis = -len(shape) - 1
        maps = _checked_maps(maps, images.shape[:axis], shape, images.dtype)
        if images.shape[axis:] != maps.shape[axis:]:
            raise ValueError(
                f"y must have shape (..., {maps.shape[axis]}, "
                f"{', '.join(map(str, self._fourier._samples))}) for {maps.shape[axis]} coils, "
                f"not {tuple(y.shape)}"
            )
        return (maps.conj() * images).sum(axis)


class Toeplitz(torch.nn.Module):  # type: ignore[misc]
    """The normal operator, `adjoint(weights * forward(x))`, as a convolution in `torch.fft`.

    The plan is needed only to make the module, whose `.to(device)` moves all that it uses. It
    keeps the plan's precision, whatever `.half()` or `.to(dtype)` does to the model around it.

    Args:
        weights: `(M,)` real factors that are not negative, such as `mri.density(nufft)`.
    """

    def __init__(self, nufft: Fourier, *, weights: ArrayLike | None = None) -> None:
        super().__init__()
        samples = kspace_shape(nufft)
        if isinstance(weights, torch.Tensor):
            if weights.requires_grad:
                raise ValueError(
                    "Toeplitz has no gradient for its weights: pass weights.detach(), "
                    "or compute adjoint(weights * forward(x)) with TorchNUFFT"
                )
            weights = weights.numpy(force=True)
        factors = sample_weights(np.ones(samples) if weights is None else weights, samples)
        spectrum = _spectrum(nufft, factors).astype(np.finfo(nufft.dtype).dtype, order="C")
        self.shape = nufft.shape
        # It follows from the trajectory, so it is no buffer: DDP would overwrite a buffer with
        # rank 0's, and `.half()` would overflow it.
        self._spectrum = torch.from_numpy(spectrum)

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], *args: Any, **kwargs: Any) -> Any:
        """Follow the device of `.to`, `.cuda` and their kin, which all come through here."""
        self._spectrum = self._spectrum.to(fn(self._spectrum.new_empty(0)).device)
        return super()._apply(fn, *args, **kwargs)

    def forward(self, x: torch.Tensor, maps: torch.Tensor | None = None) -> torch.Tensor:
        """Images `(..., *shape)` to the same shape; with `maps`, through SENSE."""
        dtype = torch.complex128 if self._spectrum.dtype == torch.float64 else torch.complex64
        x, ndim = _ending_in("x", x, self.shape).to(dtype), len(self.shape)
        if maps is None:
            return self._convolve(x)
        maps = _checked_maps(maps, x.shape[:-ndim], self.shape, dtype)
        return (maps.conj() * self._convolve(maps * x.unsqueeze(-ndim - 1))).sum(-ndim - 1)

    def _convolve(self, x: torch.Tensor) -> torch.Tensor:
        if not x.numel():  # which the FFT libraries refuse
            return x
        # One axis at a time, so that no transform runs over rows that are all padding.
        axes = range(-len(self.shape), 0)
        for axis in axes:
            x = torch.fft.fft(x, self._spectrum.shape[axis], axis)
        x = x * self._spectrum.to(x.device)  # `DataParallel` copies only buffers to its devices
        for axis in reversed(axes):
            x = torch.fft.ifft(x, dim=axis).narrow(axis, 0, self.shape[axis])
        return x

    def extra_repr(self) -> str:
        return f"shape={self.shape}"


def _spectrum(plan: Fourier, weights: np.ndarray) -> np.ndarray:
    """The FFT of the point-spread function, which is real because the weights are."""
    if isinstance(plan, Cartesian):
        return np.asarray(np.fft.ifftshift(plan.mask * weights.reshape(plan.shape)) * weights.size)
    grid = tuple(fast_size(2 * size - 1) for size in plan.shape)
    spectrum = toeplitz_spectrum(plan.om, plan.shape, grid, weights, plan.dtype, plan.threads)
    return spectrum * math.prod(grid)  # which `torch.fft.ifft` divides by


def _checked(name: str, values: Any, tail: tuple[int, ...], plan: Fourier) -> torch.Tensor:
    return _ending_in(name, values, tail).to(getattr(torch, plan.dtype.name))


def _ending_in(name: str, values: Any, tail: tuple[int, ...]) -> torch.Tensor:
    if not isinstance(values, torch.Tensor):
        raise TypeError(f"{name} must be a tensor, not {type(values).__name__}")
    if values.shape[-len(tail) :] != tail:
        message = f"{name} must have shape (..., {', '.join(map(str, tail))}), "
        message += f"not {tuple(values.shape)}."
        if values.shape[-len(tail) - 1 :] == (*tail, 2) and not values.is_complex():
            message += f" For pairs of real numbers, pass torch.view_as_complex({name})."
        raise ValueError(message)
    return values


def _checked_maps(
    maps: Any, batch: tuple[int, ...], shape: tuple[int, ...], dtype: torch.dtype
) -> torch.Tensor:
    maps = _ending_in("maps", maps, shape)
    own = maps.shape[: -len(shape) - 1]
    # Broadcasting from the right would pair an image (batch, 1, ...) with every example's maps.
    fits = len(own) == len(batch) and all(a == b or 1 in (a, b) for a, b in zip(own, batch))  # noqa: B905
    if maps.ndim == len(shape) or (own and batch and not fits):
        shared = ("coils", *shape)
        forms = dict.fromkeys(", ".join(map(str, form)) for form in (shared, (*batch, *shared)))
        raise ValueError(f"maps must have shape ({') or ('.join(forms)}), not {tuple(maps.shape)}")
    return maps.to(dtype)
