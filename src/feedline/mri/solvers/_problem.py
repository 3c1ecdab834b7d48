"""A user's operator, data and weights, checked and brought to a scale of about 1."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from feedline._errors import counted
from feedline.mri._arrays import Array, as_stack, precision
from feedline.mri._checks import data_weights, finite, require_memory
from feedline.mri.backends._space import Space
from feedline.mri.backends.cpu._space import HostSpace
from feedline.mri.backends.opencl._backend import OpenClBackend
from feedline.mri.operators._built_in import BuiltInOperator
from feedline.mri.operators._calls import (
    adjoint_each,
    checked_operator,
    forward_each,
    is_unchanged,
    prepare_normal,
    require_plans,
)
from feedline.mri.operators._operator import Operator
from feedline.mri.operators._planned import PlannedOperator, is_plain_plan
from feedline.mri.operators._sense import Sense
from feedline.mri.solvers._description import Description, describe
from feedline.mri.solvers._iterations import largest_eigenvalue


class ArrayCounts(NamedTuple):
    """How many arrays a solver holds at once for each problem, at the least."""

    images: int  # of an image's size, beside two copies of the data
    data: int  # of the data's size, the caller's included


GRIDDING = ArrayCounts(images=4, data=4)


class InverseProblem:
    """Independent problems A x = y, one for each entry of y's leading axes.

    The operator and each problem's data are divided by their sizes, and weights by their sum.
    Sums of squares then stay within single precision whatever units the scanner used.

    A plan, alone or with one set of maps, is solved where its back end is, and on the measured
    samples only. Any other operator is called through its methods, from the host.
    """

    def __init__(
        self, operator: Operator, y: ArrayLike, weights: ArrayLike | None, counts: ArrayCounts
    ) -> None:
        self._operator = checked_operator(operator)
        require_plans([operator])
        self.shape, self.dtype = tuple(operator.shape), precision(operator.dtype)
        self.pixels = math.prod(self.shape)
        self.description = known = describe(operator)
        self._plan, self._maps = _plan_and_maps(operator)
        data, self._leading = as_stack("y", y, known.data, self.dtype, known.coil_axis == 0)
        self._require_memory(data, counts)
        finite("y", data.reshape(*self._leading, *known.data))

        brightest = float(known.shading.max()) or 1.0
        self._scale = known.gain * brightest
        # The maps' sum of squares at each pixel.
        self.sensitivity = np.broadcast_to((known.shading / brightest) ** 2, self.shape).ravel()
        factors = self.checked_weights(weights) * self.per_sample(known.measured)
        self.weights: Array = factors / (factors.sum() or 1.0)
        # The mean of the diagonal of A^H weights A.
        self.power = known.power / brightest**2
        if self._plan is None and known.coil_axis is not None:
            self.power /= known.data[known.coil_axis]  # each coil has a copy of the weights

        # (problems, coils, samples). What has no weight must not set the scale.
        coils = 1 if self._maps is None else len(self._maps)
        if self._plan is not None:
            data = self._plan._to_samples(data.reshape(len(data) * coils, *self._plan._data_shape))
        data = data.reshape(math.prod(self._leading), coils, len(factors))
        if not factors.all():
            data = data * (factors > 0)
        peaks = np.abs(data).max(axis=(1, 2), initial=0)
        self.is_trivial = not (peaks.any() and known.shading.any())
        peaks[peaks == 0] = 1
        self.data: Array = data / peaks[:, None, None]
        self._scales: Array = peaks.astype(np.float64) / self._scale

    def checked_weights(self, weights: ArrayLike | None) -> Array:
        """A user's weights, with one for each entry of the last axis of `data`."""
        operator, shape = self._operator, self.description.data
        if weights is None:
            return self.per_sample(np.ones(1))
        if isinstance(operator, BuiltInOperator) and operator._data_shape == shape:
            return self.per_sample(operator._checked_weights(weights))
        return self.per_sample(data_weights(weights, shape))

    def per_sample(self, values: Array) -> Array:
        """`values` that broadcast to the user's data, laid out as the last axis of `data`."""
        if self._plan is None:
            return np.broadcast_to(values, self.description.data).ravel()
        return np.asarray(
            self._plan._to_samples(np.broadcast_to(values, (1, *self._plan._data_shape)))[0]
        )

    def density(self, space: Space) -> Array:
        """The weights for gridding, laid out as by `per_sample`.

        With no trajectory to go by, they are the user's, scaled so that the largest gain is 1.
        """
        if self.description.density is not None:
            return self.per_sample(self.description.density()).astype(np.float64)
        norm = largest_eigenvalue(space, space.normal(self.weights), self.pixels)
        return self.weights.astype(np.float64) / (norm or 1.0)

    def rescale(self, divisors: Array) -> None:
        """Divide each problem's data, and so its solution, by a further positive number."""
        self.data /= divisors[:, None, None]
        self._scales = self._scales * divisors

    def space(self) -> Space:
        if self._plan is None:
            calls = _OperatorCalls(self._operator, self.description, self._scale)
            return HostSpace(calls, self.shape, self.dtype, None)
        backend = self._plan._backend
        maps = None if self._maps is None else self._maps / self._scale
        if isinstance(backend, OpenClBackend):
            return backend.space(maps)
        return HostSpace(backend, self._plan.shape, self.dtype, maps)

    def weighted(self, weights: Array) -> Array:
        """The data times `weights`, as a space takes it."""
        product: Array = self.data * weights.astype(self.data.real.dtype)
        return product.reshape(len(product), -1)

    def images(self, solutions: Array | None) -> Array:
        """A space's `solutions` at the user's scale and in the user's shape. None gives zeros."""
        if solutions is None:
            return np.zeros((*self._leading, *self.shape), self.dtype)
        scaled = (solutions * self._scales[:, None]).astype(self.dtype)
        return scaled.reshape(*self._leading, *self.shape)

    def _require_memory(self, data: Array, counts: ArrayCounts) -> None:
        backend = self._plan and self._plan._backend
        if isinstance(backend, OpenClBackend) and backend.has_own_memory:
            counts = GRIDDING  # the host only sets up, and the device refuses what is too much
        images = len(data) * self.pixels * self.dtype.itemsize
        vectors = max(counts.images * images + 2 * data.nbytes, counts.data * data.nbytes)
        require_memory(
            vectors + (0 if self._maps is None else 2 * self._maps.nbytes),
            f"reconstructing {counted(len(data), 'image')} of shape {self.shape}",
            "Pass fewer at a time." if len(data) > 1 else "Use a smaller shape or fewer coils.",
        )


def _plan_and_maps(operator: Operator) -> tuple[PlannedOperator | None, Array | None]:
    """The plan whose back end can do all of the operator's work, and the maps that it takes."""
    if is_unchanged(operator, Sense) and (plan := operator._plan_with_maps):
        return plan, operator._maps_by_set[0]
    return operator if is_plain_plan(operator) else None, None


class _OperatorCalls:
    """Any operator, divided by `scale`, as a `Backend` whose samples are all of its data."""

    def __init__(self, operator: Operator, description: Description, scale: float) -> None:
        self._operator, self._description, self._factor = operator, description, 1 / scale

    def forward(self, images: Array, maps: Array | None = None) -> Array:
        return forward_each(self._operator, images * self._factor).reshape(len(images), -1)

    def adjoint(self, samples: Array, maps: Array | None = None) -> Array:
        images = adjoint_each(self._operator, samples.reshape(-1, *self._description.data))
        images *= self._factor
        return images

    def normal(self, maps: Array | None, weights: Array | None) -> Callable[[Array], Array]:
        known = self._description
        if weights is not None:
            # Any weight suits a sample that is always zero. Even weights let a user's `normal` run.
            weights = np.where(known.measured, weights.reshape(known.data), weights.max())
            if known.coil_axis is not None:
                weights = weights.take([0], known.coil_axis)
        apply = prepare_normal(self._operator, weights)
        return lambda images: apply(images * self._factor) * self._factor
