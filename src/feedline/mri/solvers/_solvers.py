"""Images from k-space: gridding, least squares and total variation."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from feedline._arguments import integer, one_of
from feedline.mri._arrays import Array
from feedline.mri._checks import non_negative, sample_weights
from feedline.mri._density import density
from feedline.mri.backends._space import Space, Vector
from feedline.mri.operators._nufft import NUFFT
from feedline.mri.operators._sense import Fourier, Sense, kspace_shape
from feedline.mri.solvers._iterations import (
    CGState,
    StepSizes,
    conjugate_gradients,
    largest_eigenvalue,
    primal_dual,
)
from feedline.mri.solvers._problem import GRIDDING, ArrayCounts, InverseProblem

# These set how fast `tv` converges, never what it converges to.
_BALANCE = 0.015
_WEAKEST = {False: 0.003, True: 0.05}  # by whether the data term is absolute
_DATA_SHARE = 0.65

_CG = ArrayCounts(images=9, data=4)
_TV = ArrayCounts(images=9, data=6)


class Iteration:
    """What a solver's callback is given after each iteration.

    Attributes:
        number: how many iterations are done, from 1.
        residual: for `cg`, what `tolerance` is compared with. For `tv`, the size of the last step
            relative to the image. With leading axes, the largest of all.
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


def gridding(operator: Fourier | Sense, y: ArrayLike, *, weights: ArrayLike | None = None) -> Array:
    """The adjoint of weighted k-space, at the image's own scale. `weights` default to `density`.

    A `Sense` gives one image, with the shading of its maps divided out. A `NUFFT` gives one for
    each coil, which `rss` combines.
    """
    problem = InverseProblem(operator, y, weights, GRIDDING)
    if weights is None:
        weights = density(problem.fourier)
    if problem.is_trivial:
        return problem.images(None)
    factors = sample_weights(weights, kspace_shape(problem.fourier))
    factors = problem.fourier._to_samples(factors[None])[0]
    return problem.images(_gridded(problem, problem.space(), factors, 1e-12))


def cg(
    operator: Fourier | Sense,
    y: ArrayLike,
    iterations: int = 30,
    l2: float = 0.0,
    weights: ArrayLike | None = None,
    tolerance: float = 1e-6,
    *,
    callback: Callback | None = None,
) -> Array:
    """Minimise `sum(weights * |A x - y|^2) + l2 * |A|^2 * |x|^2` by conjugate gradients.

    Args:
        operator: A. A `Sense` takes `(..., coils, M)`, and a `NUFFT` takes `(..., M)`. Each
            entry of the leading axes is solved by itself, giving `(..., *shape)`.
        iterations: the most to take.
        l2: relative to |A|^2, the largest eigenvalue of `A^H weights A`.
        weights: `(M,)`, at any scale. `density(nufft)` converges in far fewer iterations, at some
            cost in noise.
        tolerance: stop when the normal equations' residual is this fraction of its first size.
            On a device this saves time only with a `callback`, since nothing else is read back.
        callback: called with an `Iteration` after each.
    """
    iterations, l2 = integer("iterations", iterations), non_negative("l2", l2)
    tolerance = non_negative("tolerance", tolerance)
    _check_callback(callback)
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
            callback(_iteration(problem, space, number, state.image, *energies))
            if not space.fetch(state.remaining)().any():
                break
    return problem.images(space.fetch(state.image)())


def windowed_cg(
    nufft: NUFFT, y: ArrayLike, window: Array, iterations: int, tolerance: float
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


def tv(
    operator: Fourier | Sense,
    y: ArrayLike,
    strength: float,
    loss: str = "l2",
    *,
    iterations: int = 100,
    weights: ArrayLike | None = None,
    callback: Callback | None = None,
) -> Array:
    """Minimise a data term plus the image's total variation, the sum of its gradients' lengths.

    With `w` the weights and `p` the mean over pixels of the maps' sum of squares:

        "l2":  sum(w * |A x - y|^2) / 2  +  strength * p * sum(w) * peak * TV(x)
        "l1":  sum(w * |A x - y|)  +  strength * sqrt(p * sum(w^2)) * TV(x)

    Args:
        operator: A, as for `cg`.
        strength: for "l2", about the noise to remove as a fraction of `peak`, the brightest pixel
            of `gridding(operator, y)`: try 0.001 to 0.03. For "l1", try 0.1 to 1.
        loss: "l1" passes over samples that are far off, such as spikes.
        weights: `(M,)`, at any scale. Convergence does not need them.
        callback: called with an `Iteration` after each.
    """
    strength, iterations = non_negative("strength", strength), integer("iterations", iterations)
    absolute = one_of("loss", loss, ("l2", "l1")) == "l1"
    _check_callback(callback)
    problem = InverseProblem(operator, y, weights, _TV)
    if problem.is_trivial:
        return problem.images(None)
    space, count = problem.space(), len(problem.data)
    spacing = problem.fourier._to_samples(density(problem.fourier).astype(np.float64)[None])[0] * (
        problem.weights > 0
    )

    # From here on every image peaks at about 1, so that one set of steps suits them all.
    start = _gridded(problem, space, spacing, 1e-2)
    peaks = np.abs(start).max(axis=1)
    peaks[peaks == 0] = 1
    problem.rescale(peaks)
    image = space.put(start / peaks[:, None])

    norm = largest_eigenvalue(space, space.normal(spacing), problem.pixels)
    steps = _steps(problem, spacing / (norm or 1.0), strength, absolute)
    measured = space.put(problem.data.reshape(count, -1))
    dual = space.zeros(count, problem.data[0].size)
    field = space.zeros(count, len(problem.shape) * problem.pixels)
    aheads = primal_dual(space, measured, dual, field, image, steps, absolute)
    for number, ahead in enumerate(itertools.islice(aheads, iterations), 1):
        if callback is not None:
            move = space.copy(ahead)
            space.add(move, image, -1.0)
            sizes = space.inner(move, move), space.inner(image, image)
            callback(_iteration(problem, space, number, image, *sizes))
    return problem.images(space.fetch(image)())


def _cg_states(
    problem: InverseProblem,
    space: Space,
    apply: Callable[[Vector], Vector],
    residual: Vector,
    tolerance: float,
) -> Iterator[CGState]:
    rounding = float(np.finfo(problem.dtype).eps)
    accuracy = 4 * (problem.fourier.eps if isinstance(problem.fourier, NUFFT) else rounding)
    return conjugate_gradients(space, apply, residual, max(tolerance, rounding), accuracy)


def _steps(problem: InverseProblem, spacing: Array, strength: float, absolute: bool) -> StepSizes:
    """Steps that are sure to converge, given that A^H spacing A has a norm of 1.

    The method needs |image * (A^H data A + edges * D^H D)| < 4/3. These steps keep that within 1,
    which leaves room for the norm being an estimate. Taking each sample's step in proportion to
    the space around it makes the rate nearly independent of the trajectory.
    """
    weights, power = problem.weights, float(problem.sensitivity.mean())
    # Scaled so that the limit of the edges' dual variable is `strength`.
    weights = weights / (math.sqrt(power * np.sum(weights**2)) if absolute else power)
    # The best balance of the steps follows the sizes of the variables: 1 to `strength`.
    image = _BALANCE / max(strength, _WEAKEST[absolute])
    data = _DATA_SHARE * spacing / image
    edges = (1 - _DATA_SHARE) / (4 * len(problem.shape) * image)
    kept = np.divide(weights, weights + data, out=np.zeros_like(data), where=weights > 0)
    return StepSizes(image, edges, strength, data, weights if absolute else kept)


def _gridded(problem: InverseProblem, space: Space, weights: Array, faintest: float) -> Array:
    """Pixels where the maps' sum of squares is below `faintest` are not amplified any further."""
    images = space.fetch(space.adjoint(space.put(problem.weighted(weights))))()
    return np.asarray(images / np.maximum(problem.sensitivity, faintest), problem.dtype)


def _iteration(
    problem: InverseProblem, space: Space, number: int, image: Vector, energy: Any, reference: Any
) -> Iteration:
    above, below = space.fetch(energy)(), space.fetch(reference)()
    residual = math.sqrt(np.divide(above, below, out=np.zeros_like(above), where=below > 0).max())
    kept = space.copy(image)
    return Iteration(number, residual, lambda: problem.images(space.fetch(kept)()))


def _check_callback(callback: object) -> None:
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function, not {callback!r}")
