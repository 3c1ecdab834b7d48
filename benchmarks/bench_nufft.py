"""The NUFFT on the processor against ducc0 and FINUFFT: forward plus adjoint, and planning.

Each peer gets the loosest tolerance at which its measured error is within `eps`, and then the
fastest of its settings. With AVX-512, the rows that have a target are run again with AVX2 alone.
"""

import contextlib
import functools
import multiprocessing
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any, NamedTuple

# Spinning BLAS threads, left over from the direct sums, would slow whoever runs next.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import ducc0
import finufft
import numpy as np
from numpy.typing import NDArray

from benchmarks.harness import Options, race, report
from feedline._machine import usable_cores
from feedline._native.order import simd_level
from feedline.mri import NUFFT, propeller, radial

Array = NDArray[Any]
THREADS = usable_cores()
PROPELLER = "256 x 256 PROPELLER"
CHECKED = 400  # samples and pixels that are compared with the direct sum
LOOSENESS = (8, 5.6, 4, 2.8, 2, 1.4, 1, 0.7, 0.5, 0.3, 0.15)


class Pair(NamedTuple):
    """A planned transform of a stack of coils."""

    forward: Callable[[Array], Array]
    adjoint: Callable[[Array], Array]


# From a trajectory, a shape, a number of coils and a tolerance.
Planner = Callable[[Array, tuple[int, ...], int, float], Pair]


def plan_feedline(om: Array, shape: tuple[int, ...], coils: int, eps: float) -> Pair:
    nufft = NUFFT(om, shape, eps)
    return Pair(nufft.forward, nufft.adjoint)


def plan_ducc(om: Array, shape: tuple[int, ...], coils: int, eps: float, **settings: Any) -> Pair:
    plan = ducc0.nufft.plan(
        nu2u=True,
        coord=om.astype(np.float32),
        grid_shape=shape,
        epsilon=eps,
        nthreads=THREADS,
        **settings,
    )
    samples, images = np.empty((coils, len(om)), "c8"), np.empty((coils, *shape), "c8")
    return Pair(
        lambda x: plan.u2nu(forward=True, grid=x, out=samples),
        lambda y: plan.nu2u(forward=False, points=y, out=images),
    )


def plan_finufft(
    om: Array, shape: tuple[int, ...], coils: int, eps: float, dtype: str = "c8", **settings: Any
) -> Pair:
    kind = np.dtype(dtype)
    with _silenced():  # it prints why it refuses a tolerance
        plan = finufft.Plan(
            2, shape, coils, eps, -1, kind.name, nthreads=THREADS, showwarn=0, **settings
        )
        plan.setpts(*np.ascontiguousarray(om.T, np.finfo(kind).dtype))
    samples, images = np.empty((coils, len(om)), kind), np.empty((coils, *shape), kind)
    return Pair(
        lambda x: plan.execute(x.astype(kind, copy=False), samples),
        lambda y: plan.execute_adjoint(y.astype(kind, copy=False), images),
    )


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    saved = os.dup(2)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


PEERS: dict[str, list[Planner]] = {
    "ducc0": [
        plan_ducc,
        functools.partial(plan_ducc, sigma_min=1.45, sigma_max=1.55),
        functools.partial(plan_ducc, sigma_min=1.95, sigma_max=2.05),
    ],
    # fftw=0 is FFTW_MEASURE.
    "FINUFFT": [
        functools.partial(plan_finufft, fftw=0, upsampfac=ratio) for ratio in (1.25, 1.5, 2.0)
    ],
}
# For tolerances that FINUFFT refuses in single precision.
FINUFFT_DOUBLE = functools.partial(plan_finufft, dtype="c16", fftw=0)


class Problem:
    """Random data on a trajectory, and some of the first coil's exact results."""

    def __init__(self, om: Array, shape: tuple[int, ...]) -> None:
        # Every contender can hold these coordinates exactly.
        self.om, self.shape = om.astype(np.float32).astype(np.float64), shape
        self._rng = np.random.default_rng(0)
        self._x, self._y = self.data(1)
        self._samples = self._rng.choice(len(om), CHECKED, replace=False)
        offsets = [np.arange(n) - n // 2 for n in shape]
        exact = np.broadcast_to(self._x[0], (CHECKED, *shape))
        for axis, offset in enumerate(offsets):
            phases = np.exp(-1j * np.outer(self.om[self._samples, axis], offset))
            exact = np.einsum("mn,mn...->m...", phases, exact)
        self._exact_samples = exact
        # Evenly spaced pixels, as a lattice makes the sum separable.
        count = round(CHECKED ** (1 / len(shape)))
        picks = [((np.arange(count) + 0.5) * n / count).astype(int) for n in shape]
        self._pixels, self._exact_pixels = np.ix_(*picks), 0
        for start in range(0, len(om), 16384):
            part, terms = self.om[start : start + 16384], self._y[0, start : start + 16384]
            *others, last = (
                np.exp(1j * np.outer(offsets[axis][pick], part[:, axis]))
                for axis, pick in enumerate(picks)
            )
            for phases in others:
                terms = terms[..., None, :] * phases
            self._exact_pixels += terms @ last.T

    def data(self, coils: int) -> tuple[Array, Array]:
        def noise(*shape: int) -> Array:
            return self._rng.standard_normal((*shape, 2), np.float32).view("c8")[..., 0]

        return noise(coils, *self.shape), noise(coils, len(self.om))

    def error(self, pair: Pair) -> float:
        """The larger of the forward's and the adjoint's, for a plan of one coil."""
        return max(
            relative_error(pair.forward(self._x)[0, self._samples], self._exact_samples),
            relative_error(pair.adjoint(self._y)[0][self._pixels], self._exact_pixels),
        )

    @functools.cache  # noqa: B019 - a problem lives as long as the run
    def calibrate(self, planner: Planner, eps: float) -> tuple[float, float] | None:
        """The loosest tolerance that gives an error within `eps`, and that error."""
        looseness = list(LOOSENESS)
        while looseness:
            tolerance = looseness.pop(0) * eps
            with contextlib.suppress(RuntimeError):  # refused as out of its reach
                error = self.error(planner(self.om, self.shape, 1, tolerance))
                if error <= eps:
                    return tolerance, error
                del looseness[: int(np.log2(error / eps))]  # hopeless, and slow to try
        return None


def relative_error(found: Array, expected: Array) -> float:
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def contenders(
    problem: Problem, eps: float, x: Array, y: Array
) -> Iterator[tuple[str, Callable[[], object]]]:
    """feedline, and each peer at its fastest setting, checked against feedline on all coils."""

    def both(pair: Pair) -> tuple[Array, Array]:
        return pair.forward(x), pair.adjoint(y)

    ours = plan_feedline(problem.om, problem.shape, len(x), eps)
    error, expected = problem.error(ours), both(ours)
    assert error <= eps, error
    yield f"feedline, {simd_level()} (error {error:.1e})", functools.partial(both, ours)
    for name, planners in PEERS.items():
        able = [planner for planner in planners if problem.calibrate(planner, eps)]
        if not able and name == "FINUFFT":
            name, able = "FINUFFT in complex128", [FINUFFT_DOUBLE]
        runs, trials = {}, 5
        for number, planner in enumerate(able):
            tolerance, error = problem.calibrate(planner, eps)
            pair = planner(problem.om, problem.shape, len(x), tolerance)
            start = time.perf_counter()
            results = both(pair)
            trials = 1 if time.perf_counter() - start > 0.1 else trials
            assert max(map(relative_error, results, expected)) < 3 * eps, name
            runs[f"{name} #{number} (error {error:.1e})"] = functools.partial(both, pair)
        seconds = race(runs, trials)
        best = min(seconds, key=seconds.__getitem__)
        yield best, runs[best]


def settled(runs: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Like `race`, but each turn is a short race of its own.

    FINUFFT's idle OpenMP threads spin for a while, which would be charged to whoever came next.
    """
    turns: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            time.sleep(0.03)
            start = time.perf_counter()
            run()
            taken = time.perf_counter() - start
            turns[name].append(taken if taken > 0.15 else race({name: run}, 3)[name])
    return {name: float(np.median(times)) for name, times in turns.items()}


def transform(
    title: str, problem: Problem, coils: int, eps: float, target: float | None, rounds: int
) -> None:
    x, y = problem.data(coils)
    runs = dict(contenders(problem, eps, x, y))
    title = f"{title}, {coils} coil{'s' * (coils > 1)}, eps {eps:g}: forward plus adjoint"
    # Forward and adjoint each read one of the two arrays and write the other.
    parts = [np.array_split(array.ravel(), THREADS) for array in (x, y)]
    pairs = [[(np.empty_like(part), part) for part in share] for share in zip(*parts, strict=True)]
    with ThreadPoolExecutor(THREADS) as pool:
        runs["limit: copying the images and the samples"] = lambda: list(
            pool.map(lambda share: [np.copyto(*pair) for pair in share], pairs)
        )
        report(title, settled(runs, rounds), target=target)


def planning(problem: Problem, rounds: int) -> None:
    """With the peers' default settings, which plan fastest. Kernels are cached, as in use."""
    om, shape = problem.om.astype(np.float32), problem.shape
    columns = np.ascontiguousarray(om.T)
    runs: dict[str, Callable[[], object]] = {
        "feedline": lambda: NUFFT(om, shape, 1e-4),
        "ducc0": lambda: ducc0.nufft.plan(
            nu2u=True, coord=om, grid_shape=shape, epsilon=1e-4, nthreads=THREADS
        ),
        "FINUFFT": lambda: finufft.Plan(
            2, shape, 8, 1e-4, -1, "complex64", nthreads=THREADS
        ).setpts(*columns),
    }
    report(f"{PROPELLER}, eps 0.0001: planning", settled(runs, rounds), target=1 / 3)


def targets(level: str, rounds: int) -> Problem:
    """The transforms that have a target, which holds for AVX2 too. Returns the 2-D problem."""
    assert simd_level() == level
    image = Problem(propeller(), (256, 256))
    for coils, eps, target in [(8, 1e-4, 5), (8, 1e-5, 5), (1, 1e-4, 2.5)]:
        transform(PROPELLER, image, coils, eps, target, rounds)
    volume = Problem(radial(4000, 128, ndim=3), (64, 64, 64))
    transform("64^3, 512,000 radial points", volume, 8, 1e-4, 3.5, rounds)
    return image


def run(options: Options) -> None:
    problem = targets(simd_level(), options.rounds)
    for coils in (12, 16, 32):
        transform(PROPELLER, problem, coils, 1e-4, None, options.rounds)
    planning(problem, options.rounds)
    dense = Problem(propeller(blades=200), (256, 256))
    transform(f"{PROPELLER}, ten times the points", dense, 8, 1e-4, None, options.rounds)
    if simd_level() == "avx512":
        # A process chooses its level once. The peers are not held back.
        os.environ["FEEDLINE_SIMD"] = "avx2"
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(targets, "avx2", options.rounds).result()
