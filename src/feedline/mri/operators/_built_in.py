"""What feedline's own operators share: leading axes, checks and a prepared normal operator."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from feedline.mri._arrays import Array, as_stack
from feedline.mri._checks import data_weights
from feedline.mri.operators._operator import Operator

# It takes and gives contiguous arrays in the operator's precision, with one leading axis.
StackFunction: TypeAlias = Callable[[Array], Array]


class BuiltInOperator(Operator):
    """An operator that takes any number of images at once."""

    _data_shape: tuple[int, ...]  # of one image's k-space
    _coil_axis: int | None = None  # in `_data_shape`. The coils share their weights.
    _prepared: tuple[Any, StackFunction] | None = None

    def forward(self, x: ArrayLike) -> Array:
        """Compute the k-space of images.

        Args:
            x: Images `(..., *shape)`. Any leading axes are a batch.

        Returns:
            Their k-space in the operator's `dtype`, with the same leading axes.
        """
        images, leading = as_stack("x", x, self.shape, self.dtype)
        return self._forward_stack(images).reshape(*leading, *self._data_shape)

    def adjoint(self, y: ArrayLike) -> Array:
        """Apply the conjugate transpose of `forward`. It is unscaled, and is not an inverse.

        Args:
            y: K-space in the shape that `forward` returns. Any leading axes are a batch.

        Returns:
            Images `(..., *shape)` in the operator's `dtype`.
        """
        data, leading = as_stack("y", y, self._data_shape, self.dtype, self._coil_axis == 0)
        return self._adjoint_stack(data).reshape(*leading, *self.shape)

    def normal(self, x: ArrayLike, *, weights: ArrayLike | None = None) -> Array:
        """Compute `adjoint(weights * forward(x))`, as a convolution where that is faster.

        What is prepared for the latest weights is kept for the next call.

        Args:
            x: Images `(..., *shape)`. Any leading axes are a batch.
            weights: A real factor of at least 0 for each sample, which all coils share. None
                means ones.

        Returns:
            Images `(..., *shape)` in the operator's `dtype`.
        """
        factors: Any = None
        if weights is not None:
            factors = self._checked_weights(weights).astype(np.finfo(self.dtype).dtype)
        if overrides(self, "forward", "adjoint"):
            return super().normal(x, weights=factors)
        self._require_plans()
        prepared = self._prepared
        if prepared is None or not np.array_equal(prepared[0], factors):
            prepared = self._prepared = factors, self._prepare_normal(factors)
        images, leading = as_stack("x", x, self.shape, self.dtype)
        return prepared[1](images).reshape(*leading, *self.shape)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_prepared": None}

    @abstractmethod
    def _forward_stack(self, images: Array) -> Array:
        """`(count, *shape)` to a new `(count, *_data_shape)`."""

    @abstractmethod
    def _adjoint_stack(self, data: Array) -> Array:
        """`(count, *_data_shape)` to a new `(count, *shape)`."""

    @abstractmethod
    def _require_plans(self) -> None:
        """Raise ValueError if a plan that this operator uses has been released."""

    def _prepare_normal(self, weights: Array | None) -> StackFunction:
        """`weights` are in the operator's precision, and shaped as by `_checked_weights`."""
        return there_and_back(self._forward_stack, self._adjoint_stack, weights)

    def _checked_weights(self, weights: ArrayLike) -> Array:
        """A user's `weights` in the data's shape, but with a size of 1 for the coils."""
        shape = list(self._data_shape)
        if self._coil_axis is not None:
            del shape[self._coil_axis]
        factors = np.broadcast_to(data_weights(weights, tuple(shape)), shape)
        return factors if self._coil_axis is None else np.expand_dims(factors, self._coil_axis)


def overrides(operator: Operator, *methods: str) -> bool:
    """Whether a user has replaced any of these methods, or by default any of the three.

    That may be in a subclass or on the object itself.
    """
    base = BuiltInOperator if isinstance(operator, BuiltInOperator) else Operator
    return any(
        getattr(getattr(operator, name), "__func__", None) is not getattr(base, name)
        for name in methods or ("forward", "adjoint", "normal")
    )


def there_and_back(
    forward: StackFunction, adjoint: StackFunction, weights: Array | None
) -> StackFunction:
    """The normal operator, with no shortcut."""
    return lambda images: adjoint(forward(images) if weights is None else forward(images) * weights)


def one_by_one(function: Callable[[Array], Array], stack: Array, tail: tuple[int, ...]) -> Array:
    """Stack the results of `function` for each entry. Each has as many values as `tail`."""
    if len(stack) == 1:
        return function(stack[0]).reshape(1, *tail)
    results = np.empty((len(stack), *tail), stack.dtype)
    for index, entry in enumerate(stack):
        results[index] = function(entry).reshape(tail)
    return results
