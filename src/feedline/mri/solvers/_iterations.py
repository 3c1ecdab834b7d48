"""The iterations behind the solvers, written once for every `Space`."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.mri.backends._space import Scalars, Space, StoppingRule, Vector
from feedline.mri.solvers._regularisers import Parts, Regulariser

# Lanczos steps for a norm. The estimate is from below, and typically within 2%.
_NORM_STEPS = 12
# A sound solve's residual rises and falls, but by less than this factor.
_GROWTH = 100.0


class CGState(NamedTuple):
    """The state of conjugate gradients after a step. Energies are squared norms of residuals."""

    image: Vector
    energy: Scalars  # that of `image`
    first: Scalars  # the energy at the start
    remaining: Scalars  # zero for a problem that has stopped
    step: Scalars
    beta: Scalars


def conjugate_gradients(
    space: Space,
    apply: Callable[[Vector], Vector],
    residual: Vector,
    tolerance: float,
    accuracy: float,
) -> Iterator[CGState]:
    """Solve `apply(x) = residual` from zero, until every residual has shrunk to `tolerance`.

    A problem that has stopped takes steps of zero. So a device can go on for as long as it is
    asked to, with no word to the host, and give the same result.

    The two sides of the equation agree only to `accuracy`. Past that, the method may go on to
    fit their difference with the operator's null space, and diverge. So from there on only an
    iterate with a new least residual counts, and a residual that grows far ends the solve.
    """
    first = remaining = space.inner(residual, residual)
    rule = StoppingRule(first, tolerance**2, accuracy**2, _GROWTH**2)
    latest, image = space.zeros(*residual.shape), space.zeros(*residual.shape)
    direction, kept = space.copy(residual), space.copy(first)
    while True:
        product = apply(direction)
        step = space.ratio(remaining, space.inner(direction, product))
        space.add(latest, direction, 1.0, step)
        space.add(residual, product, -1.0, step)
        energy = space.inner(residual, residual)
        before, remaining = remaining, space.review(energy, step, kept, rule)
        space.keep(image, latest, kept, energy)
        beta = space.ratio(remaining, before)
        space.scale_and_add(direction, beta, residual)
        yield CGState(image, kept, first, remaining, step, beta)
        if space.on_host and not space.fetch(remaining)().any():
            return


def chirp(pixels: int) -> NDArray[np.complex128]:
    """Values of size 1 that hold every frequency, and are the same on every machine."""
    index = np.arange(pixels, dtype=np.float64)
    return np.asarray(np.exp(2j * math.pi * (index**2 * math.sqrt(0.5) % 1)))


def largest_eigenvalue(space: Space, apply: Callable[[Vector], Vector], pixels: int) -> float:
    """Estimate the largest eigenvalue of a positive semi-definite operator, by Lanczos's method.

    The coefficients of conjugate gradients are the factors of Lanczos's tridiagonal matrix.
    """
    states = conjugate_gradients(space, apply, apply(space.put(chirp(pixels)[None])), 1e-3, 0.0)
    fetched = [
        (space.fetch(state.step), space.fetch(state.beta))
        for _, state in zip(range(_NORM_STEPS), states, strict=False)
    ]
    steps, betas = np.array([(step()[0], beta()[0]) for step, beta in fetched], np.float64).T
    taken = np.count_nonzero(steps)
    if taken == 0:
        return 0.0
    diagonal = steps[:taken] ** -0.5
    factor = np.diag(diagonal) + np.diag((diagonal * betas[:taken] ** 0.5)[:-1], 1)
    return float(np.linalg.norm(factor, 2) ** 2)


class StepSizes(NamedTuple):
    """Step sizes of `primal_dual`, and the limits of the data's dual variable."""

    image: float
    priors: float
    data: NDArray[np.float64]
    data_limits: NDArray[np.float64]


def primal_dual(
    space: Space,
    measured: Vector,
    image: Vector,
    priors: Sequence[Regulariser],
    steps: StepSizes,
    absolute: bool,
) -> Iterator[Vector]:
    """Chambolle and Pock's method for a data term plus priors, without end.

    It improves `image` in place, and yields the same image moved one step further. A prior with
    orthonormal rows must come last, since its step acts on the sum of all others.
    """
    data_steps, data_limits = space.put(steps.data), space.put(steps.data_limits)
    dual, ahead = space.zeros(*measured.shape), space.copy(image)
    fields: list[Parts | None] = [None] * len(priors)
    while True:
        space.ascend_data(dual, space.forward(ahead), measured, data_steps, data_limits, absolute)
        slope = space.adjoint(dual)
        for number, prior in enumerate(priors):
            if prior.squared_norm is None:
                # By Moreau's identity, this gives the proximal step from where `slope` leads.
                trial = space.copy(image)
                space.add(trial, slope, -steps.image)
                field = prior.forward(trial, 1 / steps.image, None)
            else:
                field = fields[number] = prior.forward(ahead, steps.priors, fields[number])
            prior.proximal_step(field)
            prior.adjoint(field, slope)
        space.add(image, slope, -steps.image)
        ahead = space.copy(image)
        space.add(ahead, slope, -steps.image)
        yield ahead
