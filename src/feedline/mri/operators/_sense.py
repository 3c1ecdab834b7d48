"""The SENSE operator: coil sensitivities, then a Fourier transform."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from feedline.mri._arrays import Array, as_stack, coil_stack
from feedline.mri._checks import finite, sample_weights
from feedline.mri.operators._cartesian import Cartesian
from feedline.mri.operators._nufft import NUFFT
from feedline.mri.operators._operator import Operator

Fourier: TypeAlias = NUFFT | Cartesian


def kspace_shape(fourier: Fourier) -> tuple[int, ...]:
    """The shape of one coil's samples."""
    if isinstance(fourier, NUFFT):
        return (fourier.points,)
    if isinstance(fourier, Cartesian):
        return fourier.shape
    raise TypeError(f"expected a NUFFT or a Cartesian, not {type(fourier).__name__}")


class Sense(Operator):
    """One image to the k-space of many coils: `forward(x) = nufft.forward(maps * x)`.

    It can be pickled, and used from several threads at once.

    Args:
        nufft: a `NUFFT` or a `Cartesian`, which also sets the precision and the device.
        maps: `(coils, *shape)` sensitivities. They are copied.
    """

    def __init__(self, nufft: Fourier, maps: ArrayLike) -> None:
        samples = kspace_shape(nufft)
        stack = coil_stack("maps", maps, nufft.shape, nufft.dtype)
        self.nufft = nufft
        self.shape = nufft.shape
        self.dtype = nufft.dtype
        self.maps: Array = finite("maps", stack).copy()
        self.maps.flags.writeable = False
        self._kspace = (len(stack), *samples)
        self._prepared: tuple[Any, Callable[[Array], Array]] | None = None

    @property
    def coils(self) -> int:
        """The number of coils."""
        return len(self.maps)

    def forward(self, x: ArrayLike) -> Array:
        """Images `(..., *shape)` to k-space `(..., coils, M)`."""
        backend, images = self.nufft._backend, as_stack("x", x, self.shape, self.dtype)
        return _each(
            lambda image: self.nufft._to_data(backend.forward(image, self.maps)),
            *images,
            self._kspace,
        )

    def adjoint(self, y: ArrayLike) -> Array:
        """K-space `(..., coils, M)` to images `(..., *shape)`: the sum over coils, unscaled."""
        backend = self.nufft._backend

        def combine(data: Array) -> Array:
            return backend.adjoint(self.nufft._to_samples(data), self.maps)

        return _each(combine, *as_stack("y", y, self._kspace, self.dtype, coils=True), self.shape)

    def normal(self, x: ArrayLike, *, weights: ArrayLike | None = None) -> Array:
        """`adjoint(weights * forward(x))`, as a Toeplitz convolution where that is faster.

        What is prepared for the latest `weights`, `(M,)`, is kept for the next call.
        """
        backend, prepared = self.nufft._backend, self._prepared
        factors: Any = None
        if weights is not None:
            factors = sample_weights(weights, self._kspace[1:]).astype(self.maps.real.dtype)
            factors = self.nufft._to_samples(factors[None])[0]
        if prepared is None or not np.array_equal(prepared[0], factors):
            prepared = self._prepared = factors, backend.normal(self.maps, factors)
        return _each(prepared[1], *as_stack("x", x, self.shape, self.dtype), self.shape)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_prepared": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.maps.flags.writeable = False

    def __repr__(self) -> str:
        return f"Sense({self.nufft!r}, {self.coils} coils)"


def _each(
    apply: Callable[[Array], Array], stack: Array, leading: tuple[int, ...], tail: tuple[int, ...]
) -> Array:
    if len(stack) == 1:
        return apply(stack[0]).reshape(*leading, *tail)
    results = np.empty((len(stack), *tail), stack.dtype)
    for entry, result in zip(stack, results, strict=True):
        result[...] = apply(entry).reshape(tail)
    return results.reshape(*leading, *tail)
