"""`Operator`: what the solvers ask of a linear map from an image to data."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from feedline.mri._arrays import Array
from feedline.mri._checks import data_weights


class Operator(ABC):
    """A linear map from an image to measured data, which every solver takes.

    A subclass sets `shape`, the image's sizes, and writes `forward` and `adjoint`. It may set
    `dtype` to complex128, and may write a faster `normal`. The solvers call its methods with one
    image, or one image's data, at a time. A method must not change its argument.
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any] = np.dtype(np.complex64)

    @abstractmethod
    def forward(self, x: ArrayLike) -> Array:
        """An image to its data, an array of any fixed shape."""

    @abstractmethod
    def adjoint(self, y: ArrayLike) -> Array:
        """Data to an image, so that `vdot(forward(x), y) == vdot(x, adjoint(y))`."""

    def normal(self, x: ArrayLike, *, weights: ArrayLike | None = None) -> Array:
        """`adjoint(weights * forward(x))`. A subclass's own need not take `weights`."""
        data = np.asarray(self.forward(x))
        if weights is not None:
            data = data * data_weights(weights, data.shape).astype(np.finfo(self.dtype).dtype)
        return self.adjoint(data)
