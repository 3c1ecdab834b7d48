"""Least squares, by conjugate gradients."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from feedline._arguments import integer
from feedline.mri._arrays import Array
from feedline.mri._checks import non_negative
from feedline.mri.backends._space import Space, Vector
from feedline.mri.operators._operator import Operator
from feedline.mri.solvers._callback import Callback, check_callback, iteration
from feedline.mri.solvers._iterations import CGState, conjugate_gradients, largest_eigenvalue
from feedline.mri.solvers._problem import ArrayCounts, InverseProblem

_CG = ArrayCounts(images=9, data=4)


def cg(
    operator: Operator,
    y: ArrayLike,
    iterations: int = 30,
    l2: float = 0.0,
    weights: ArrayLike | None = None,
    tolerance: float = 1e-6,
    *,
    callback: Callback | None = None,
) -> Array:
    """Find the image that fits the data best, by conjugate gradients.

    With `A` the operator and `w` the weights, it minimises::

        sum(w * |A x - y|^2)  +  l2 * |A|^2 * sum(|x|^2)

    `|A|^2` is the largest eigenvalue of `A^H w A`, so `l2` does not depend on the scale of the
    data, the maps or the weights. With a `Sense`, this is known as CG-SENSE.

    Args:
        operator: The `Operator` that describes the scan.
        y: K-space in the shape that `operator.forward` returns, such as `(coils, M)` for a
            `Sense`. Any leading axes are a batch, and each entry is solved by itself.
        iterations: The most iterations to take.
        l2: The strength of a penalty on the image's energy, which damps noise.
        weights: A factor for each sample at any scale, `(M,)`, or in the grid's shape for a
            `Cartesian`. None means equal ones. With `density(nufft)` it converges in far fewer
            iterations, at some cost in noise.
        tolerance: Stop when the residual of the normal equations is this fraction of its first
            size. On an OpenCL device, this saves time only if there is a `callback`.
        callback: A function that is called with an `Iteration` after each iteration.

    Returns:
        Complex images `(..., *operator.shape)`, at the scale at which `forward` gives `y`.

    Example:
        >>> half = fl.mri.Cartesian((32, 32), mask=np.arange(32) % 2 == 0)
        >>> sense = fl.mri.Sense(half, fl.mri.simulate_maps((32, 32), coils=4))
        >>> truth = fl.mri.phantom((32, 32))
        >>> image = fl.mri.cg(sense, sense.forward(truth))
        >>> np.allclose(image, truth, atol=1e-3)  # The coils make up for the missing columns.
        True
    """
    iterations, l2 = integer("iterations", iterations), non_negative("l2", l2)
    tolerance = non_negative("tolerance", tolerance)
    check_callback(callback)
    problem = InverseProblem(operator, y, weights, _CG)
    if problem.is_trivial or iterations == 0:
        return problem.images(None)
    space = problem.space()
    normal = space.normal(problem.weights)
    shift = l2 * largest_eigenvalue(space, normal, problem.pixels) if l2 else 0.0

    def apply(direction: Vector) -> Vector:
        product = normal(direction)
        if shift:
            space.add(product, direction, shift)
        return product

    residual = space.adjoint(space.put(problem.weighted(problem.weights)))
    states = _cg_states(problem, space, apply, residual, tolerance)
    for number, state in enumerate(itertools.islice(states, iterations), 1):
        if callback is not None:
            energies = state.energy, state.first
            callback(iteration(problem, space, number, state.image, *energies))
            if not space.fetch(state.remaining)().any():
                break
    return problem.images(space.fetch(state.image)())


def windowed_cg(
    nufft: Operator, y: ArrayLike, window: Array, iterations: int, tolerance: float
) -> Array:
    """`cg`, but of the images that fit equally well, the one with the least `|x / window|`."""
    problem = InverseProblem(nufft, y, None, _CG)
    if problem.is_trivial or iterations == 0:
        return problem.images(None)
    space = problem.space()
    normal, factors = space.normal(problem.weights), space.put(window.ravel())

    def apply(direction: Vector) -> Vector:
        return space.multiply(normal(space.multiply(direction, factors)), factors)

    residual = space.multiply(space.adjoint(space.put(problem.weighted(problem.weights))), factors)
    states = _cg_states(problem, space, apply, residual, tolerance)
    (last,) = deque(itertools.islice(states, iterations), maxlen=1)
    return problem.images(space.fetch(space.multiply(last.image, factors))())


def _cg_states(
    problem: InverseProblem,
    space: Space,
    apply: Callable[[Vector], Vector],
    residual: Vector,
    tolerance: float,
) -> Iterator[CGState]:
    rounding = float(np.finfo(problem.dtype).eps)
    accuracy = 4 * problem.description.accuracy
    return conjugate_gradients(space, apply, residual, max(tolerance, rounding), accuracy)
