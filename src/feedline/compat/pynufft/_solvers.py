"""The solvers that PyNUFFT's `solve` names. All work on images, not on an oversampled grid."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from feedline import mri
from feedline._arguments import integer, one_of
from feedline.compat.pynufft._plan import Plan
from feedline.mri._backend import Array
from feedline.mri._checks import finite, non_negative

_RECTANGULAR = ("lsmr", "lsqr")
_SQUARE = ("cg", "bicg", "bicgstab", "gmres", "lgmres")
_TOTAL_VARIATION = ("L1TVOLS", "L1TVLAD")
_ITERATIONS = 100


def solve(
    plan: Plan, y: ArrayLike, solver: Any, args: tuple[Any, ...], options: dict[str, Any]
) -> Array:
    one_of("solver", solver, (*_SQUARE, *_RECTANGULAR, "dc", *_TOTAL_VARIATION))
    data = plan.samples_in(finite("y", y))
    if solver in _TOTAL_VARIATION:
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
        tolerance = options.get("rtol", options.get("tol", 1e-6))
        return plan.coils_last(mri.cg(plan.nufft, data, iterations, tolerance=tolerance))
    return plan.coils_last(_by_scipy(plan, data, solver, dict(options)))


def _positional(maxiter: int | None) -> dict[str, Any]:
    return {"maxiter": maxiter}


def _total_variation(
    plan: Plan, data: Array, solver: str, maxiter: int = _ITERATIONS, rho: float = 2
) -> Array:
    rho, iterations = non_negative("rho", rho), integer("maxiter", maxiter, 1)
    # PyNUFFT adds the residual back in each iteration, and so tends to the flattest image that
    # fits the data exactly. A squared term does that as the strength fades with the iterations,
    # and an absolute one at any small strength.
    loss, strength = ("l2", rho / (25 * iterations)) if solver == "L1TVOLS" else ("l1", rho / 20)
    return mri.tv(plan.coil_operator(), data, strength, loss, iterations=iterations)


def _compensated(plan: Plan, data: Array, maxiter: int = 1) -> Array:
    # The weights are iterated to their end, however few iterations a script asks for.
    integer("maxiter", maxiter)
    return mri.gridding(plan.nufft, data)


def _by_scipy(plan: Plan, data: Array, solver: str, options: dict[str, Any]) -> Array:
    """SciPy's solver of that name, which takes the script's options as it did in PyNUFFT."""
    import scipy.sparse.linalg

    linalg: Any = scipy.sparse.linalg
    shape = (plan.coils, *plan.Nd)
    # This makes the unknowns as large as a spectrum on the grid Kd, which `damp` is relative to.
    gain = 1 / math.sqrt(plan.cells)

    def forward(x: Array) -> Array:
        return plan.nufft.forward(x.reshape(shape)).ravel().astype(np.complex128) * gain

    def adjoint(y: Array) -> Array:
        return plan.nufft.adjoint(y.reshape(data.shape)).ravel().astype(np.complex128) * gain

    def normal(x: Array) -> Array:
        return adjoint(forward(x))

    limit = options.pop("iter_lim", options.pop("maxiter", None))
    options["iter_lim" if solver == "lsqr" else "maxiter"] = (
        _ITERATIONS if limit is None else integer("maxiter", limit, 1)
    )
    size, samples = math.prod(shape), data.astype(np.complex128).ravel()
    if solver in _RECTANGULAR:
        operator = linalg.LinearOperator((data.size, size), forward, adjoint, dtype=np.complex128)
    else:
        operator = linalg.LinearOperator((size, size), normal, normal, dtype=np.complex128)
        samples = adjoint(samples)
        options.setdefault("rtol", options.pop("tol", 1e-6))  # SciPy has renamed it
    solution = getattr(linalg, solver)(operator, samples, **options)[0]
    return np.asarray(solution * gain, np.complex64).reshape(shape)
