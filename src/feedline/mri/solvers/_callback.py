"""What a solver tells its caller after each iteration."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from feedline.mri._arrays import Array
from feedline.mri.backends._space import Space, Vector
from feedline.mri.solvers._problem import InverseProblem


class Iteration:
    """What a solver's `callback` receives after each iteration.

    Attributes:
        number: How many iterations are done, counted from 1.
        residual: For `cg`, the value that `tolerance` is compared with. For `tv` and `wavelet`,
            the size of the last step relative to the image. For a batch, it is the largest of all.

    Example:
        >>> nufft = fl.mri.NUFFT(fl.mri.radial(24, 32), (16, 16))
        >>> y, seen = nufft.forward(fl.mri.phantom((16, 16))), []
        >>> image = fl.mri.cg(nufft, y, iterations=3, callback=seen.append)
        >>> [each.number for each in seen], seen[0].image.shape
        ([1, 2, 3], (16, 16))
        >>> seen[-1].residual < seen[0].residual
        True
    """

    def __init__(self, number: int, residual: float, image: Callable[[], Array]) -> None:
        self.number = number
        self.residual = residual
        self._image = image

    @property
    def image(self) -> Array:
        """The estimate after this iteration. It leaves the device only if it is asked for."""
        return self._image()

    def __repr__(self) -> str:
        return f"Iteration(number={self.number}, residual={self.residual:.3g})"


Callback: TypeAlias = Callable[[Iteration], object]


def iteration(
    problem: InverseProblem, space: Space, number: int, image: Vector, energy: Any, reference: Any
) -> Iteration:
    """A copy of `image`, with the largest root of `energy / reference` as its residual."""
    above, below = space.fetch(energy)(), space.fetch(reference)()
    residual = math.sqrt(np.divide(above, below, out=np.zeros_like(above), where=below > 0).max())
    kept = space.copy(image)
    return Iteration(number, residual, lambda: problem.images(space.fetch(kept)()))


def check_callback(callback: object) -> None:
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function, not {callback!r}")
