"""Images from k-space in one step."""

import numpy as np
from numpy.typing import ArrayLike

from feedline.mri._arrays import Array
from feedline.mri.backends._space import Space
from feedline.mri.operators._operator import Operator
from feedline.mri.solvers._problem import GRIDDING, InverseProblem


def gridding(operator: Operator, y: ArrayLike, *, weights: ArrayLike | None = None) -> Array:
    """The adjoint of weighted k-space, at the image's own scale. `weights` default to `density`.

    A `Sense` gives one image, with the shading of its maps divided out. A `NUFFT` gives one for
    each coil, which `rss` combines. For a user's operator, the default weights are all equal.
    """
    problem = InverseProblem(operator, y, weights, GRIDDING)
    if problem.is_trivial:
        return problem.images(None)
    space = problem.space()
    if weights is None:
        factors = problem.density(space)
    else:
        factors = problem.checked_weights(weights) * problem.description.gain**2
    return problem.images(gridded(problem, space, factors, 1e-12))


def gridded(problem: InverseProblem, space: Space, weights: Array, faintest: float) -> Array:
    """Pixels where the maps' sum of squares is below `faintest` are not amplified any further."""
    images = space.fetch(space.adjoint(space.put(problem.weighted(weights))))()
    return np.asarray(images / np.maximum(problem.sensitivity, faintest), problem.dtype)
