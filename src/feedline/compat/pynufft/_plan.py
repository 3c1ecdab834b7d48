"""PyNUFFT's conventions on one side, and `feedline.mri`'s on the other."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from feedline import mri
from feedline._arguments import integer
from feedline.mri._arrays import Array
from feedline.mri._checks import numeric


class PynufftPlan:
    """PyNUFFT puts coils last, or has no such axis, and centres an odd axis between two pixels."""

    def __init__(
        self, om: ArrayLike, Nd: Any, Kd: Any, Jd: Any, ft_axes: Any, batch: Any, device: Any
    ) -> None:
        self.Nd, self.Kd, self.Jd = _sizes("Nd", Nd), _sizes("Kd", Kd), _sizes("Jd", Jd)
        ndim = len(self.Nd)
        if not 1 <= ndim <= 3:
            raise ValueError(f"Nd must have 1, 2 or 3 sizes, not {ndim}")
        if len(self.Kd) != ndim or len(self.Jd) != ndim:
            raise ValueError(f"Nd, Kd and Jd must be equally long, not {Nd}, {Kd} and {Jd}")
        if any(k < n for k, n in zip(self.Kd, self.Nd, strict=True)):
            raise ValueError(f"Kd must be at least Nd on each axis, not {Kd} for {Nd}")
        if ft_axes is not None:
            axes = (integer("each of ft_axes", axis, -ndim) for axis in ft_axes)
            if sorted(axis + ndim * (axis < 0) for axis in axes) != list(range(ndim)):
                raise ValueError(
                    f"ft_axes must name each of the {ndim} axes once, not {tuple(ft_axes)}. To "
                    "leave an axis out, put it last, drop it from Nd and pass its size as batch"
                )
        self.coils = 1 if batch is None else integer("batch", batch, 1)
        self.tail = () if batch is None else (self.coils,)
        self.cells = math.prod(self.Kd)
        self.nufft = mri.NUFFT(om, self.Nd, device=device)
        self.M = self.nufft.points
        self.sense: mri.Sense | None = None
        halves = np.array(self.Nd) % 2 / 2
        self._shift: Array | None = None
        if halves.any():
            self._shift = np.exp(1j * (self.nufft.om @ halves)).astype(np.complex64)

    def coils_first(self, name: str, values: ArrayLike, shape: tuple[int, ...]) -> Array:
        """`(coils, *shape)` from a script's array."""
        array = numeric(name, values)
        if array.shape != (*shape, self.coils) and (self.coils > 1 or array.shape != shape):
            message = f"{name} must have shape {(*shape, *self.tail)}, not {array.shape}"
            if array.shape == (self.coils, *shape):
                message += f". The coils go last here: pass np.moveaxis({name}, 0, -1)"
            elif array.shape[:-1] == shape:
                message += f". For {array.shape[-1]} coils, plan with batch={array.shape[-1]}"
            raise ValueError(message)
        return np.moveaxis(array.reshape(*shape, self.coils), -1, 0)

    def coils_last(self, stack: Array) -> Array:
        """A script's array from `(coils, ...)`."""
        return np.ascontiguousarray(np.moveaxis(stack, 0, -1)) if self.tail else stack[0]

    def image(self, x: ArrayLike) -> Array:
        """One image for all coils."""
        array = numeric("x", x)
        if array.shape not in (self.Nd, (*self.Nd, 1), (math.prod(self.Nd),)):
            raise ValueError(f"x must be one image of shape {self.Nd}, not {array.shape}")
        return array.reshape(self.Nd)

    def samples_in(self, y: ArrayLike) -> Array:
        stack = self.coils_first("y", y, (self.M,))
        return stack if self._shift is None else stack * self._shift.conj()

    def samples_out(self, stack: Array) -> Array:
        return self.coils_last(stack if self._shift is None else stack * self._shift)

    def coil_operator(self) -> mri.Sense:
        """SENSE with the maps that were set, or else with ones."""
        if self.sense is None:
            self.sense = mri.Sense(self.nufft, np.ones((self.coils, *self.Nd), np.complex64))
        return self.sense


def _sizes(name: str, sizes: Any) -> tuple[int, ...]:
    if not isinstance(sizes, Iterable):
        raise TypeError(f"{name} must be a tuple with a size for each axis, not {sizes!r}")
    return tuple(integer(f"each size in {name}", size, 1) for size in sizes)
