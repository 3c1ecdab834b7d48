"""The two ways to apply a normal operator to tensors: a convolution, or the operator's own."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from feedline.mri._arrays import Array
from feedline.mri._checks import data_weights
from feedline.mri.backends._kernel import fast_size
from feedline.mri.backends.cpu._nufft import toeplitz_spectrum
from feedline.mri.operators._built_in import BuiltInOperator, StackFunction
from feedline.mri.operators._calls import data_shape, is_unchanged, prepare_normal, require_plans
from feedline.mri.operators._cartesian import Cartesian
from feedline.mri.operators._frames import Frames
from feedline.mri.operators._nufft import NUFFT
from feedline.mri.operators._operator import Operator


class OwnNormal:
    """An operator's normal operator on stacks. A copy prepares it again on first use."""

    def __init__(self, operator: Operator, weights: Array | None) -> None:
        self.operator = operator
        self._weights = None if weights is None else weights.astype(np.finfo(operator.dtype).dtype)
        self._prepared: StackFunction | None = None

    def __call__(self, images: Array) -> Array:
        require_plans([self.operator])
        if self._prepared is None:
            self._prepared = prepare_normal(self.operator, self._weights)
        return self._prepared(images)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_prepared": None}


def checked_weights(operator: Operator, weights: ArrayLike) -> Array:
    """The weights that the operator's `normal` takes, as `prepare_normal` wants them."""
    if isinstance(weights, torch.Tensor):
        if weights.requires_grad:
            raise ValueError(
                "Toeplitz has no gradient for its weights: pass weights.detach(), "
                "or compute adjoint(weights * forward(x)) with TorchNUFFT"
            )
        weights = weights.numpy(force=True)
    shape = data_shape(operator)
    if isinstance(operator, BuiltInOperator) and shape == operator._data_shape:
        return operator._checked_weights(weights)
    return np.broadcast_to(data_weights(weights, shape), shape)


def spectrum_of(operator: Operator, weights: Array | None) -> Array | None:
    """The real FFT of the point-spread function, or None if the normal operator has none.

    `Frames` has one for each frame.
    """
    if not is_unchanged(operator, Frames):
        return _spectrum(operator, weights) if _is_plan(operator) else None
    plans = operator.operators
    # The two kinds of plan convolve on grids of different sizes.
    if not all(map(_is_plan, plans)) or len({isinstance(plan, NUFFT) for plan in plans}) > 1:
        return None
    by_frame = [None] * len(plans) if weights is None else list(weights)
    return np.stack(list(map(_spectrum, plans, by_frame)))


def convolve(x: torch.Tensor, spectrum: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
    """Convolve the last axes of `x`, which have `shape`, on the grid of `spectrum`."""
    if not x.numel():  # which the FFT libraries refuse
        return x
    # One axis at a time, so that no transform runs over rows that are all padding.
    axes = range(-len(shape), 0)
    for axis in axes:
        x = torch.fft.fft(x, spectrum.shape[axis], axis)
    x = x * spectrum.to(x.device)  # `DataParallel` copies only buffers to its devices
    for axis in reversed(axes):
        x = torch.fft.ifft(x, dim=axis).narrow(axis, 0, shape[axis])
    return x


def _is_plan(operator: Operator) -> bool:
    return is_unchanged(operator, NUFFT) or is_unchanged(operator, Cartesian)


def _spectrum(plan: Operator, weights: Array | None) -> Array:
    if isinstance(plan, Cartesian):
        factors = plan.mask * (1.0 if weights is None else weights)
        spectrum = np.fft.ifftshift(factors) * factors.size
    else:
        assert isinstance(plan, NUFFT)
        grid = tuple(fast_size(2 * size - 1) for size in plan.shape)
        spectrum = toeplitz_spectrum(plan.om, plan.shape, grid, weights, plan.dtype, plan.threads)
        spectrum = spectrum * math.prod(grid)  # which `torch.fft.ifft` divides by
    return np.ascontiguousarray(spectrum, np.finfo(plan.dtype).dtype)
