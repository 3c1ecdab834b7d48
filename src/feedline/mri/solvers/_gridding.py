"""Images from k-space in one step."""

import numpy as np
from numpy.typing import ArrayLike

from feedline.mri._arrays import Array
from feedline.mri.backends._space import Space
from feedline.mri.operators._operator import Operator
from feedline.mri.solvers._problem import GRIDDING, InverseProblem


def gridding(operator: Operator, y: ArrayLike, *, weights: ArrayLike | None = None) -> Array:
    """Reconstruct an image in one step, as the adjoint of weighted k-space.

    This is the quickest reconstruction, and it shows streaks or folds where k-space is
    undersampled. A `Sense` gives one image, which is divided by the maps' sum of squares. A bare
    `NUFFT` or `Cartesian` gives an image for each coil, which `rss` combines.

    Args:
        operator: The `Operator` that describes the scan.
        y: K-space in the shape that `operator.forward` returns. Any leading axes are a batch.
        weights: A factor for each sample, `(M,)`, or in the grid's shape for a `Cartesian`. None
            means those of `density`, or equal ones for an operator of your own.

    Returns:
        Complex images `(..., *operator.shape)`, at the scale of the image that was scanned.

    Example:
        >>> nufft = fl.mri.NUFFT(fl.mri.radial(52, 64), (32, 32))
        >>> truth = fl.mri.phantom((32, 32))
        >>> y = nufft.forward(fl.mri.simulate_maps((32, 32), coils=4) * truth)
        >>> coil_images = fl.mri.gridding(nufft, y)
        >>> coil_images.shape
        (4, 32, 32)
        >>> round(float(abs(fl.mri.rss(coil_images) - truth).mean()), 2)
        0.05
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
