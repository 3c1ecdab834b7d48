"""The solvers that PyNUFFT's `solve` names. All work on images, not on an oversampled grid."""

import functools
import math
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from feedline import mri
from feedline._arguments import integer, one_of
from feedline.compat.pynufft._plan import PynufftPlan
from feedline.mri._arrays import Array
from feedline.mri._checks import finite, non_negative
from feedline.mri.solvers._least_squares import windowed_cg

_Square = Literal["cg", "bicg", "bicgstab", "gmres", "lgmres"]
_Rectangular = Literal["lsmr", "lsqr"]
_TotalVariation = Literal["L1TVOLS", "L1TVLAD"]
Solver = Literal[_Square, _Rectangular, "dc", _TotalVariation]

_ITERATIONS = 100
# A window that is darker at the edge than exp(-this) would slow the solvers too much.
_DEEPEST = 1.5


def solve(
    plan: PynufftPlan, y: ArrayLike, solver: Any, args: tuple[Any, ...], options: dict[str, Any]
) -> Array:
    one_of("solver", solver, get_args(Solver))
    data = plan.samples_in(finite("y", y))
    if solver in get_args(_TotalVariation):
        return _total_variation(plan, data, solver, *args, **options)
    if solver == "dc":
        return plan.coils_last(_compensated(plan, data, *args, **options))
    if args:
        options = {**_positional(*args), **options}
    if options.get("x0") is not None or options.get("M") is not None:
        raise ValueError("x0 and M belong to PyNUFFT's oversampled grid, and cannot be used here")
    if solver == "cg" and options.keys() <= {"maxiter", "tol", "rtol"}:
        limit = options.get("maxiter")
        iterations = _ITERATIONS if limit is None else integer("maxiter", limit)
        tolerance = non_negative("tol", options.get("rtol", options.get("tol", 1e-6)))
        return plan.coils_last(windowed_cg(plan.nufft, data, _window(plan), iterations, tolerance))
    return plan.coils_last(_by_scipy(plan, data, solver, dict(options)))


def _window(plan: PynufftPlan) -> Array:
    """How PyNUFFT's kernel shades the image: nearly a Gaussian, which is usually 0.48 at the edge.

    Its unknowns are the image over this. Where samples are too few, that keeps their aliases out
    of the edges, and least squares would do worse without it on an object in the middle.
    """
    sides = []
    for pixels, cells, taps in zip(plan.Nd, plan.Kd, plan.Jd, strict=True):
        depth = min(0.485 * taps * (pixels / cells) ** 2, _DEEPEST)
        sides.append(np.exp(-depth * ((2 * np.arange(pixels) + 1) / pixels - 1) ** 2))
    return functools.reduce(np.multiply.outer, sides)


def _positional(maxiter: int | None) -> dict[str, Any]:
    return {"maxiter": maxiter}


def _total_variation(
    plan: PynufftPlan, data: Array, solver: str, maxiter: int = _ITERATIONS, rho: float = 2
) -> Array:
    rho, iterations = non_negative("rho", rho), integer("maxiter", maxiter, 1)
    # PyNUFFT adds the residual back in each iteration, and so tends to the flattest image that
    # fits the data exactly. A squared term does that as the strength fades with the iterations,
    # and an absolute one at any small strength.
    squared = solver == "L1TVOLS"
    strength = rho / (25 * iterations) if squared else rho / 20
    return mri.tv(
        plan.coil_operator(), data, strength, "l2" if squared else "l1", iterations=iterations
    )


def _compensated(plan: PynufftPlan, data: Array, maxiter: int = 1) -> Array:
    # The weights are iterated to their end, however few iterations a script asks for.
    integer("maxiter", maxiter)
    return mri.gridding(plan.nufft, data)


def _by_scipy(plan: PynufftPlan, data: Array, solver: str, options: dict[str, Any]) -> Array:
    """SciPy's solver of that name, which takes the script's options as it did in PyNUFFT."""
    import scipy.sparse.linalg

    linalg: Any = scipy.sparse.linalg
    shape = (plan.coils, *plan.Nd)
    # This makes the unknowns as large as PyNUFFT's, which `damp` is relative to: a spectrum on
    # the grid Kd, for a kernel whose weights add up to about sqrt(2 J / 3) on each axis.
    gain = _window(plan) * math.sqrt(math.prod(2 * taps / 3 for taps in plan.Jd) / plan.cells)

    def forward(x: Array) -> Array:
        return plan.nufft.forward(x.reshape(shape) * gain).ravel().astype(np.complex128)

    def adjoint(y: Array) -> Array:
        return np.ravel(plan.nufft.adjoint(y.reshape(data.shape)) * gain)

    def normal(x: Array) -> Array:
        return adjoint(forward(x))

    limit = options.pop("iter_lim", options.pop("maxiter", None))
    options["iter_lim" if solver == "lsqr" else "maxiter"] = (
        _ITERATIONS if limit is None else integer("maxiter", limit, 1)
    )
    size, samples = math.prod(shape), data.astype(np.complex128).ravel()
    if solver in get_args(_Rectangular):
        operator = linalg.LinearOperator((data.size, size), forward, adjoint, dtype=np.complex128)
    else:
        operator = linalg.LinearOperator((size, size), normal, normal, dtype=np.complex128)
        samples = adjoint(samples)
        options.setdefault("rtol", options.pop("tol", 1e-6))  # SciPy has renamed it
        options.setdefault("atol", 0.0)  # SciPy 1.13 has another default for lgmres
    solution = getattr(linalg, solver)(operator, samples, **options)[0]
    return np.asarray(solution.reshape(shape) * gain, np.complex64)
