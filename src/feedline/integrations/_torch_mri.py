"""MRI operators, SENSE and their normal operator as differentiable PyTorch modules."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from feedline.integrations._torch_mri_autograd import (
    LinearFunction,
    LinearMap,
    TrajectoryFunction,
    not_compiled,
)
from feedline.integrations._torch_mri_normal import (
    OwnNormal,
    checked_weights,
    convolve,
    spectrum_of,
)
from feedline.integrations._torch_mri_trajectory import Planner
from feedline.mri.operators._calls import adjoint_each, checked_operator, data_shape, forward_each
from feedline.mri.operators._frames import Frames
from feedline.mri.operators._operator import Operator


class _OperatorModule(torch.nn.Module):  # type: ignore[misc]
    """A module that calls an operator, on its own trajectory or on one that comes with the call."""

    def __init__(self, nufft: Operator) -> None:
        super().__init__()
        self._wrap(nufft)

    @property
    def nufft(self) -> Operator:
        """The operator. Another may be assigned."""
        return self._operator

    @nufft.setter
    def nufft(self, operator: Operator) -> None:
        self._wrap(operator)

    def extra_repr(self) -> str:
        return repr(self.nufft)

    def _wrap(self, operator: Operator) -> None:
        self._operator = checked_operator(operator, "nufft")
        self._images, self._dtype = _Images.of(operator), _dtype(operator)
        self._linear = LinearMap(
            functools.partial(forward_each, operator),
            functools.partial(adjoint_each, operator),
            self._images.shape,
            data_shape(operator),
        )
        self._planner: Planner | None = None

    @not_compiled
    def _transform(
        self, om: torch.Tensor | None, adjoint: bool
    ) -> tuple[Callable[[torch.Tensor], torch.Tensor], tuple[int, ...]]:
        """The transform of one call, and the shape of one image's data."""
        if om is None:
            linear = self._linear.transposed() if adjoint else self._linear
            return lambda values: LinearFunction.apply(values, linear), self._linear.output_shape
        if self._planner is None:
            self._planner = Planner(self.nufft)
        planner = self._planner.for_one_call()
        points = planner.copied(om)

        def transform(values: torch.Tensor) -> torch.Tensor:
            return TrajectoryFunction.apply(values, points, planner, adjoint)

        return transform, planner.data_shape(points)


class TorchNUFFT(_OperatorModule):
    """An `mri.NUFFT`, or any other `mri.Operator`, with gradients.

    The operator does the work, on its own device and in its own precision. Results come back on
    the input's device.

    A call may bring `om`, a real tensor `(M, ndim)` in radians per pixel. It takes the place of
    the NUFFT's own trajectory in that call, and has a gradient.
    """

    def forward(self, x: torch.Tensor, om: torch.Tensor | None = None) -> torch.Tensor:
        """Images `(..., *shape)` to samples `(..., M)`."""
        transform, _ = self._transform(om, adjoint=False)
        return transform(_ending_in("x", x, self._images.shape).to(self._dtype))

    def adjoint(self, y: torch.Tensor, om: torch.Tensor | None = None) -> torch.Tensor:
        """Samples `(..., M)` to images `(..., *shape)`: the true adjoint, unscaled."""
        transform, samples = self._transform(om, adjoint=True)
        return transform(_ending_in("y", y, samples).to(self._dtype))


class TorchSense(_OperatorModule):
    """SENSE over any operator for one coil, with gradients for the image, samples, maps and `om`.

    `maps` is `(coils, *shape)`, or `(..., coils, *shape)` with a set for each example. The frames
    of an `mri.Frames` share the maps, and its k-space is `(..., frames, coils, M)`. `om` is as for
    `TorchNUFFT`.
    """

    def forward(
        self, x: torch.Tensor, maps: torch.Tensor, om: torch.Tensor | None = None
    ) -> torch.Tensor:
        """Images `(..., *shape)` to k-space `(..., coils, M)`."""
        images, (transform, samples) = self._images, self._transform(om, adjoint=False)
        x = _ending_in("x", x, images.shape).to(self._dtype)
        maps = images.checked_maps(maps, x.shape[: -len(images.shape)], x.dtype)
        coils = -len(samples) - 1
        return transform(images.spread(x, maps)).movedim(coils, coils + images.frame_axes)

    def adjoint(
        self, y: torch.Tensor, maps: torch.Tensor, om: torch.Tensor | None = None
    ) -> torch.Tensor:
        """K-space `(..., coils, M)` to images `(..., *shape)`: the sum over coils, unscaled."""
        images, (transform, samples) = self._images, self._transform(om, adjoint=True)
        frames, coils = images.frame_axes, -len(samples) - 1
        y = _ending_in("y", y, samples[frames:]).to(self._dtype)
        maps = images.checked_maps(maps, y.shape[:coils], y.dtype)
        count = maps.shape[-len(images.shape) - 1]
        wanted = (*samples[:frames], count, *samples[frames:])
        if y.shape[coils:] != wanted:
            raise ValueError(
                f"y must have shape {_form('...', *wanted)} for {count} coils, not {tuple(y.shape)}"
            )
        return images.combine(transform(y.movedim(coils + frames, coils)), maps)

    def _wrap(self, operator: Operator) -> None:
        _Images.of(checked_operator(operator, "nufft")).require_one_coil()
        super()._wrap(operator)


class Toeplitz(torch.nn.Module):  # type: ignore[misc]
    """The normal operator, `adjoint(weights * forward(x))`, of any `mri.Operator`.

    For a `NUFFT`, a `Cartesian`, and `Frames` of either, it is a convolution in `torch.fft`. The
    plan is then needed only to make the module, whose `.to(device)` moves all that it uses. Any
    other operator's own `normal` is called, through the host. The module keeps the operator's
    precision, whatever `.half()` or `.to(dtype)` does to the model around it.

    Args:
        weights: `(M,)` real factors that are not negative, such as `mri.density(nufft)`.
    """

    def __init__(self, nufft: Operator, *, weights: ArrayLike | None = None) -> None:
        super().__init__()
        self._images, self._dtype = _Images.of(checked_operator(nufft, "nufft")), _dtype(nufft)
        self.shape = self._images.shape
        factors = None if weights is None else checked_weights(nufft, weights)
        spectrum = spectrum_of(nufft, factors)
        # It follows from the trajectory, so it is no buffer: DDP would overwrite a buffer with
        # rank 0's, and `.half()` would overflow it.
        self._spectrum = None if spectrum is None else torch.from_numpy(spectrum)
        self._own_normal = OwnNormal(nufft, factors) if spectrum is None else None

    def forward(self, x: torch.Tensor, maps: torch.Tensor | None = None) -> torch.Tensor:
        """Images `(..., *shape)` to the same shape; with `maps`, through SENSE."""
        images, x = self._images, _ending_in("x", x, self.shape).to(self._dtype)
        if maps is None:
            return self._normal(x)
        images.require_one_coil()
        maps = images.checked_maps(maps, x.shape[: -len(self.shape)], x.dtype)
        return images.combine(self._normal(images.spread(x, maps)), maps)

    def extra_repr(self) -> str:
        return f"shape={self.shape}"

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], *args: Any, **kwargs: Any) -> Any:
        """Follow the device of `.to`, `.cuda` and their kin, which all come through here."""
        if self._spectrum is not None:
            self._spectrum = self._spectrum.to(fn(self._spectrum.new_empty(0)).device)
        return super()._apply(fn, *args, **kwargs)

    def _normal(self, x: torch.Tensor) -> torch.Tensor:
        if (own := self._own_normal) is not None:
            return LinearFunction.apply(x, LinearMap(own, own, self.shape, self.shape))
        return convolve(x, self._spectrum, self.shape[self._images.frame_axes :])


@dataclass(frozen=True)
class _Images:
    """An operator's images, and how coil maps apply to them."""

    shape: tuple[int, ...]
    frame_axes: int  # 1 if the first axis holds frames, which share the maps, and else 0
    has_coils: bool

    @classmethod
    def of(cls, operator: Operator) -> _Images:
        has_coils = getattr(operator, "_coil_axis", None) is not None
        return cls(tuple(map(int, operator.shape)), int(isinstance(operator, Frames)), has_coils)

    def require_one_coil(self) -> None:
        if self.has_coils:
            raise TypeError(
                "maps need an operator for one coil, but a Sense has maps of its own. Give the "
                "module the operator inside it, or give the Sense to TorchNUFFT or Toeplitz and "
                "pass no maps"
            )

    def checked_maps(self, maps: Any, batch: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
        """`maps` for images with the leading axes `batch`, with a size of 1 for any frames."""
        pixels = self.shape[self.frame_axes :]
        maps = _ending_in("maps", maps, pixels)
        own = maps.shape[: -len(pixels) - 1]
        # Broadcasting from the right would pair an image (batch, 1, ...) with every example's maps.
        fits = len(own) == len(batch) and all(a == b or 1 in (a, b) for a, b in zip(own, batch))  # noqa: B905
        # Maps for each frame of one series would be taken for maps of several examples.
        if maps.ndim == len(pixels) or (own and (batch or self.frame_axes) and not fits):
            forms = dict.fromkeys(_form(*leading, "coils", *pixels) for leading in ((), batch))
            raise ValueError(f"maps must have shape {' or '.join(forms)}, not {tuple(maps.shape)}")
        return (maps.unsqueeze(-len(self.shape)) if self.frame_axes else maps).to(dtype)

    def spread(self, x: torch.Tensor, maps: torch.Tensor) -> torch.Tensor:
        """What each coil sees: `(..., coils, *shape)`."""
        return maps * x.unsqueeze(-len(self.shape) - 1)

    def combine(self, seen: torch.Tensor, maps: torch.Tensor) -> torch.Tensor:
        """The adjoint of `spread`."""
        return (maps.conj() * seen).sum(-len(self.shape) - 1)


def _dtype(operator: Operator) -> torch.dtype:
    return getattr(torch, np.dtype(operator.dtype).name)


def _form(*sizes: object) -> str:
    return f"({', '.join(map(str, sizes))})"


def _ending_in(name: str, values: Any, tail: tuple[int, ...]) -> torch.Tensor:
    if not isinstance(values, torch.Tensor):
        raise TypeError(f"{name} must be a tensor, not {type(values).__name__}")
    if tail and values.shape[-len(tail) :] != tail:
        message = f"{name} must have shape {_form('...', *tail)}, not {tuple(values.shape)}."
        if values.shape[-len(tail) - 1 :] == (*tail, 2) and not values.is_complex():
            message += f" For pairs of real numbers, pass torch.view_as_complex({name})."
        raise ValueError(message)
    return values
