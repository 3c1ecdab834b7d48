"""A data term plus a prior: total variation, or sparse wavelets."""

import itertools
import math
from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from feedline._arguments import integer, one_of
from feedline.mri._arrays import Array
from feedline.mri._checks import non_negative
from feedline.mri.backends._space import Space
from feedline.mri.operators._operator import Operator
from feedline.mri.solvers._callback import Callback, check_callback, iteration
from feedline.mri.solvers._gridding import gridded
from feedline.mri.solvers._iterations import StepSizes, largest_eigenvalue, primal_dual
from feedline.mri.solvers._problem import ArrayCounts, InverseProblem
from feedline.mri.solvers._regularisers import Regulariser, TotalVariation, WaveletSparsity

Loss = Literal["l2", "l1"]

# These set how fast a solve converges, never what it converges to.
_BALANCE = 0.015
_WEAKEST = {False: 0.003, True: 0.05}  # by whether the data term is absolute
_DATA_SHARE = 0.65

# With this factor, `strength` is the usual soft threshold where a fifth of a grid is sampled.
_WAVELET_FACTOR = 5

_ARRAYS = ArrayCounts(images=9, data=6)


def tv(
    operator: Operator,
    y: ArrayLike,
    strength: float,
    loss: Loss = "l2",
    *,
    temporal: float = 0.0,
    iterations: int = 100,
    weights: ArrayLike | None = None,
    callback: Callback | None = None,
) -> Array:
    """Reconstruct an image with a total variation penalty, which favours flat regions.

    `TV(x)` is the sum over the pixels of the gradient's length. Depending on `loss`, it minimises::

        "l2":  sum(w * |A x - y|^2) / 2  +  strength * p * sum(w) * peak * TV(x)
        "l1":  sum(w * |A x - y|)  +  strength * sqrt(p * sum(w^2)) * TV(x)

    `A` is the operator, `w` the weights, `p` the mean of the maps' sum of squares, and `peak` the
    brightest pixel of `gridding(operator, y)`. These factors make `strength` independent of the
    scale of the data, the maps and the weights.

    Args:
        operator: The `Operator` that describes the scan.
        y: K-space in the shape that `operator.forward` returns, such as `(coils, M)` for a
            `Sense`. Any leading axes are a batch, and each entry is solved by itself.
        strength: For "l2", about the noise to remove as a fraction of `peak`: try 0.001 to 0.03.
            For "l1", try 0.1 to 1.
        loss: "l2" squares the errors in the data. "l1" takes their sizes, and so ignores samples
            that are far off, such as spikes.
        temporal: The strength of a further penalty, the sum of the sizes of the changes from each
            frame to the next. The frames are those of `Frames`, or the first axis of an operator
            of your own. Like `strength`, it does not depend on the data's scale.
        iterations: How many iterations to take.
        weights: A factor for each sample at any scale, `(M,)`, or in the grid's shape for a
            `Cartesian`. None means equal ones. A non-Cartesian operator of your own converges
            fast only with its trajectory's `density` here, which is then used for `peak` too.
        callback: A function that is called with an `Iteration` after each iteration.

    Returns:
        Complex images `(..., *operator.shape)`, at the scale at which `forward` gives `y`.

    Example:
        >>> nufft = fl.mri.NUFFT(fl.mri.golden_angle(16, 64), (32, 32))
        >>> sense = fl.mri.Sense(nufft, fl.mri.simulate_maps((32, 32), coils=4))
        >>> truth = fl.mri.phantom((32, 32))
        >>> y = sense.forward(truth)
        >>> images = fl.mri.gridding(sense, y), fl.mri.tv(sense, y, strength=0.002)
        >>> [round(float(abs(image - truth).mean()), 2) for image in images]
        [0.07, 0.0]
    """
    strength, iterations = non_negative("strength", strength), integer("iterations", iterations)
    temporal = non_negative("temporal", temporal)
    absolute = one_of("loss", loss, get_args(Loss)) == "l1"
    check_callback(callback)
    problem = InverseProblem(operator, y, weights, _ARRAYS)
    spatial, time = range(-problem.description.spatial, 0), problem.description.time_axis
    terms = [(spatial, strength)]
    if temporal:
        if time is None:
            raise ValueError(
                f"temporal needs an operator with frames, not {operator!r}: see Frames"
            )
        spatial = range(max(spatial.start, time + 1), 0)
        terms = [(range(time, time + 1), temporal), (spatial, strength)]
    if problem.is_trivial:
        return problem.images(None)
    space = problem.space()
    priors = [TotalVariation(space, problem.shape, *term) for term in terms if all(term)]
    return _solve(problem, space, priors, absolute, iterations, callback)


def wavelet(
    operator: Operator,
    y: ArrayLike,
    strength: float = 0.002,
    *,
    iterations: int = 50,
    weights: ArrayLike | None = None,
    callback: Callback | None = None,
) -> Array:
    """Reconstruct an image with an L1 penalty on its wavelet details (compressed sensing).

    It minimises::

        sum(w * |A x - y|^2) / 2  +  5 * strength * p * sum(w) * peak * sum(|W x|)

    `A` is the operator, `w` the weights, `p` the mean of the maps' sum of squares, and `peak` the
    brightest pixel of `gridding(operator, y)`. These factors make `strength` independent of the
    scale of the data, the maps and the weights. `W` gives the details of four levels of
    Daubechies' wavelet of four taps. It is shifted in each iteration, by the same sequence in every
    call. Each frame and each set of maps has its own wavelets.

    Args:
        operator: The `Operator` that describes the scan.
        y: K-space in the shape that `operator.forward` returns, such as `(coils, M)` for a
            `Sense`. Any leading axes are a batch, and each entry is solved by itself.
        strength: About the noise to remove as a fraction of `peak`: try 0.0005 to 0.01.
        iterations: How many iterations to take.
        weights: A factor for each sample at any scale, `(M,)`, or in the grid's shape for a
            `Cartesian`. None means equal ones. A non-Cartesian operator of your own converges
            fast only with its trajectory's `density` here, which is then used for `peak` too.
        callback: A function that is called with an `Iteration` after each iteration.

    Returns:
        Complex images `(..., *operator.shape)`, at the scale at which `forward` gives `y`.

    Example:
        >>> columns = np.arange(32)
        >>> grid = fl.mri.Cartesian((32, 32), (columns % 3 == 0) | (abs(columns - 16) < 4))
        >>> sense = fl.mri.Sense(grid, fl.mri.simulate_maps((32, 32)))
        >>> truth = fl.mri.phantom((32, 32))
        >>> y = sense.forward(truth)
        >>> images = fl.mri.gridding(sense, y), fl.mri.wavelet(sense, y)
        >>> [round(float(abs(image - truth).mean()), 2) for image in images]
        [0.07, 0.01]
    """
    strength, iterations = non_negative("strength", strength), integer("iterations", iterations)
    check_callback(callback)
    problem = InverseProblem(operator, y, weights, _ARRAYS)
    if problem.is_trivial:
        return problem.images(None)
    space, spatial = problem.space(), range(-problem.description.spatial, 0)
    prior = WaveletSparsity(space, problem.shape, spatial, _WAVELET_FACTOR * strength)
    return _solve(problem, space, [prior], False, iterations, callback)


def _solve(
    problem: InverseProblem,
    space: Space,
    priors: Sequence[Regulariser],
    absolute: bool,
    iterations: int,
    callback: Callback | None,
) -> Array:
    spacing = problem.density(space) * (problem.weights > 0)

    # From here on every image peaks at about 1, so that one set of steps suits them all.
    start = gridded(problem, space, spacing, 1e-2)
    peaks = np.abs(start).max(axis=1)
    peaks[peaks == 0] = 1
    problem.rescale(peaks)
    image = space.put(start / peaks[:, None])

    norm = largest_eigenvalue(space, space.normal(spacing), problem.pixels)
    steps = _steps(problem, spacing / (norm or 1.0), priors, absolute)
    measured = space.put(problem.data.reshape(len(problem.data), -1))
    aheads = primal_dual(space, measured, image, priors, steps, absolute)
    for number, ahead in enumerate(itertools.islice(aheads, iterations), 1):
        if callback is not None:
            move = space.copy(ahead)
            space.add(move, image, -1.0)
            sizes = space.inner(move, move), space.inner(image, image)
            callback(iteration(problem, space, number, image, *sizes))
    return problem.images(space.fetch(image)())


def _steps(
    problem: InverseProblem, spacing: Array, priors: Sequence[Regulariser], absolute: bool
) -> StepSizes:
    """Steps that are sure to converge, given that A^H spacing A has a norm of 1.

    The method needs |image * (A^H data A + priors * L^H L)| < 4/3. These steps keep that within 1,
    which leaves room for the norm being an estimate. Taking each sample's step in proportion to
    the space around it makes the rate nearly independent of the trajectory.
    """
    weights, power = problem.weights, problem.power
    # Scaled so that the limit of a prior's dual variable is its strength.
    weights = weights / (math.sqrt(power * np.sum(weights**2)) if absolute else power)
    # The best balance of the steps follows the sizes of the variables: 1 to the strength.
    image = _BALANCE / max([_WEAKEST[absolute], *(prior.strength for prior in priors)])
    data = _DATA_SHARE * spacing / image
    squared_norm = sum(prior.squared_norm or 0.0 for prior in priors)
    prior_step = (1 - _DATA_SHARE) / ((squared_norm or 1.0) * image)
    kept = np.divide(weights, weights + data, out=np.zeros_like(data), where=weights > 0)
    return StepSizes(image, prior_step, data, weights if absolute else kept)
