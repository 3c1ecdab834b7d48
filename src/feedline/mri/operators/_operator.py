"""`Operator`: what the solvers ask of a linear map from an image to data."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from feedline.mri._arrays import Array
from feedline.mri._checks import data_weights


class Operator(ABC):
    """A linear map from an image to measured data, which every solver takes.

    To write your own, set `shape` and define `forward` and `adjoint`. You may also define a faster
    `normal`. The solvers call these methods with one image, or one image's data, at a time. A
    method must not change its argument.

    Attributes:
        shape: The shape of one image.
        dtype: The precision in which to compute. It is complex64, unless you set complex128.

    Example:
        >>> class Blur(fl.mri.Operator):
        ...     shape = (4,)
        ...
        ...     def forward(self, x):
        ...         return x + 0.5 * np.roll(x, 1)
        ...
        ...     def adjoint(self, y):
        ...         return y + 0.5 * np.roll(y, -1)
        >>> blur = Blur()
        >>> y = blur.forward(np.array([1.0, 2.0, 3.0, 4.0]))
        >>> blur.adjoint(y).tolist()
        [4.25, 4.5, 6.75, 7.0]
        >>> abs(fl.mri.cg(blur, y)).round().tolist()
        [1.0, 2.0, 3.0, 4.0]
        >>> blur.normal(np.ones(4)).tolist()
        [2.25, 2.25, 2.25, 2.25]
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any] = np.dtype(np.complex64)

    @abstractmethod
    def forward(self, x: ArrayLike) -> Array:
        """Compute the data that an image gives.

        Args:
            x: One image, of the operator's `shape`.

        Returns:
            An array of any shape, which must be the same in every call.
        """

    @abstractmethod
    def adjoint(self, y: ArrayLike) -> Array:
        """Apply the conjugate transpose of `forward`, which is usually not its inverse.

        It must satisfy `np.vdot(forward(x), y) == np.vdot(x, adjoint(y))`.

        Args:
            y: One image's data, in the shape that `forward` returns.

        Returns:
            An image of the operator's `shape`.
        """

    def normal(self, x: ArrayLike, *, weights: ArrayLike | None = None) -> Array:
        """Compute `adjoint(weights * forward(x))`, which solvers need in each iteration.

        A subclass's own version need not take `weights`. The solvers then use it only where all
        weights are equal.

        Args:
            x: One image, of the operator's `shape`.
            weights: Real factors of at least 0 that broadcast to the data. None means ones.

        Returns:
            An image of the operator's `shape`.
        """
        data = np.asarray(self.forward(x))
        if weights is not None:
            data = data * data_weights(weights, data.shape).astype(np.finfo(self.dtype).dtype)
        return self.adjoint(data)
