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
        """The `mri.Operator` that does the work. You may assign another."""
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
    """An `mri.NUFFT`, or any other `mri.Operator`, as a differentiable PyTorch module.

    The operator does the work, on its own device and in its own precision. A GPU tensor is copied
    to the host, and the result comes back on the input's device. This needs the extra `torch`.

    Args:
        nufft: The operator. Its `adjoint` serves as the gradient.

    Example:
        >>> import torch
        >>> from feedline.integrations.torch import TorchNUFFT
        >>> fourier = TorchNUFFT(fl.mri.NUFFT(fl.mri.radial(6, 16), (16, 16)))
        >>> x = torch.ones(2, 16, 16, dtype=torch.complex64, requires_grad=True)
        >>> y = fourier(x)
        >>> y.shape
        torch.Size([2, 96])
        >>> (y.abs().square().sum() / 2).backward()
        >>> torch.allclose(x.grad, fourier.adjoint(y), atol=1e-4 * float(x.grad.abs().max()))
        True
    """

    def forward(self, x: torch.Tensor, om: torch.Tensor | None = None) -> torch.Tensor:
        """Transform images to samples of k-space. Calling the module does this.

        Args:
            x: Real or complex images, `(..., *shape)`.
            om: A real tensor `(M, ndim)` in radians per pixel, which replaces the NUFFT's own
                trajectory in this call and gets a gradient. None keeps the operator's own.

        Returns:
            Complex samples, `(..., M)`.

        Example:
            >>> import torch
            >>> from feedline.integrations.torch import TorchNUFFT
            >>> fourier = TorchNUFFT(fl.mri.NUFFT(fl.mri.radial(6, 16), (16, 16)))
            >>> om = torch.zeros(5, 2, requires_grad=True)
            >>> y = fourier(torch.ones(16, 16), om)
            >>> y.abs().sum().backward()
            >>> y.shape, om.grad.shape
            (torch.Size([5]), torch.Size([5, 2]))
        """
        transform, _ = self._transform(om, adjoint=False)
        return transform(_ending_in("x", x, self._images.shape).to(self._dtype))

    def adjoint(self, y: torch.Tensor, om: torch.Tensor | None = None) -> torch.Tensor:
        """Transform samples of k-space to images. This is the true adjoint, with no scaling.

        Args:
            y: Samples, `(..., M)`.
            om: A real tensor `(M, ndim)` in radians per pixel, which replaces the NUFFT's own
                trajectory in this call and gets a gradient. None keeps the operator's own.

        Returns:
            Complex images, `(..., *shape)`.
        """
        transform, samples = self._transform(om, adjoint=True)
        return transform(_ending_in("y", y, samples).to(self._dtype))


class TorchSense(_OperatorModule):
    """SENSE as a differentiable PyTorch module, which takes the coil maps with each call.

    It multiplies an image by each coil's sensitivity map, and transforms each product. The images,
    samples, maps and trajectory all have gradients. This needs the extra `torch`.

    Args:
        nufft: Any `mri.Operator` for one coil, and so not an `mri.Sense`. The frames of an
            `mri.Frames` share the maps, and its k-space is `(..., frames, coils, M)`.

    Example:
        >>> import torch
        >>> from feedline.integrations.torch import TorchSense
        >>> sense = TorchSense(fl.mri.NUFFT(fl.mri.radial(6, 16), (16, 16)))
        >>> maps = torch.ones(4, 16, 16, dtype=torch.complex64, requires_grad=True)
        >>> y = sense(torch.ones(2, 16, 16), maps)
        >>> y.shape, sense.adjoint(y, maps).shape
        (torch.Size([2, 4, 96]), torch.Size([2, 16, 16]))
        >>> y.abs().sum().backward()
        >>> maps.grad.shape
        torch.Size([4, 16, 16])
    """

    def forward(
        self, x: torch.Tensor, maps: torch.Tensor, om: torch.Tensor | None = None
    ) -> torch.Tensor:
        """Transform images to the k-space of each coil. Calling the module does this.

        Args:
            x: Real or complex images, `(..., *shape)`.
            maps: The coils' sensitivities, `(coils, *shape)`. For maps that differ between
                examples, put the leading axes of the images before that.
            om: A real tensor `(M, ndim)` in radians per pixel, which replaces the NUFFT's own
                trajectory in this call and gets a gradient. None keeps the operator's own.

        Returns:
            Complex samples, `(..., coils, M)`.

        Example:
            >>> import torch
            >>> from feedline.integrations.torch import TorchSense
            >>> sense = TorchSense(fl.mri.NUFFT(fl.mri.radial(6, 16), (16, 16)))
            >>> maps = torch.ones(2, 4, 16, 16)  # four coils for each of two examples
            >>> sense(torch.ones(2, 16, 16), maps).shape
            torch.Size([2, 4, 96])
        """
        images, (transform, samples) = self._images, self._transform(om, adjoint=False)
        x = _ending_in("x", x, images.shape).to(self._dtype)
        maps = images.checked_maps(maps, x.shape[: -len(images.shape)], x.dtype)
        coils = -len(samples) - 1
        return transform(images.spread(x, maps)).movedim(coils, coils + images.frame_axes)

    def adjoint(
        self, y: torch.Tensor, maps: torch.Tensor, om: torch.Tensor | None = None
    ) -> torch.Tensor:
        """Transform the k-space of each coil to an image, and sum over the coils with no scaling.

        Args:
            y: Samples, `(..., coils, M)`.
            maps: The coils' sensitivities, `(coils, *shape)`. For maps that differ between
                examples, put the leading axes of the images before that.
            om: A real tensor `(M, ndim)` in radians per pixel, which replaces the NUFFT's own
                trajectory in this call and gets a gradient. None keeps the operator's own.

        Returns:
            Complex images, `(..., *shape)`.
        """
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
    """The normal operator, `adjoint(weights * forward(x))`, as a differentiable PyTorch module.

    For a `NUFFT`, a `Cartesian`, and `Frames` of either, it is a convolution in `torch.fft`. The
    operator is then needed only to make the module, and `.to(device)` moves all that it uses. For
    any other operator, it calls the operator's `normal` on the host. It keeps the operator's
    precision, whatever `.half()` or `.to(dtype)` does to the model around it. This needs the extra
    `torch`.

    Args:
        nufft: Any `mri.Operator`.
        weights: A real factor for each sample, `(M,)`, such as `mri.density(nufft)`. None of them
            may be negative, and they get no gradient. None gives every sample the weight 1.

    Attributes:
        shape: The shape of one image.

    Example:
        >>> import torch
        >>> from feedline.integrations.torch import Toeplitz, TorchNUFFT
        >>> nufft = fl.mri.NUFFT(fl.mri.radial(6, 16), (16, 16))
        >>> x = torch.from_numpy(fl.mri.phantom((16, 16)))
        >>> fourier = TorchNUFFT(nufft)
        >>> expected = fourier.adjoint(fourier(x))
        >>> bool((Toeplitz(nufft)(x) - expected).norm() < 1e-3 * expected.norm())
        True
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
        """Apply the normal operator to images. Calling the module does this.

        Args:
            x: Real or complex images, `(..., *shape)`.
            maps: The coils' sensitivities, `(coils, *shape)`. For maps that differ between
                examples, put the leading axes of the images before that. With maps, this
                is the normal operator of SENSE. None means the operator alone.

        Returns:
            Complex images, `(..., *shape)`.

        Example:
            >>> import torch
            >>> from feedline.integrations.torch import Toeplitz
            >>> normal = Toeplitz(fl.mri.NUFFT(fl.mri.radial(6, 16), (16, 16)))
            >>> normal(torch.ones(2, 16, 16), maps=torch.ones(4, 16, 16)).shape
            torch.Size([2, 16, 16])
        """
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
