"""Total variation on Cartesian k-space, against the same problem through the NUFFT."""

import numpy as np

from benchmarks.bench_recon import error
from benchmarks.harness import Options, race, report
from feedline import mri

# The sizes of a small brain scan, of the NUFFT's benchmark, and of fastMRI's knees.
PROBLEMS = (((180, 230), 8), ((256, 256), 8), ((640, 368), 15))
ITERATIONS, STRENGTH = 100, 0.002


def run(options: Options) -> None:
    rng = np.random.default_rng(0)
    for shape, coils in PROBLEMS:
        down, across = np.indices(shape) / np.array(shape)[:, None, None] - 0.5
        columns = (rng.random(shape[1]) < 0.185) | (np.abs(across) < 0.04)
        points = rng.random(shape) < 0.04 / (0.04 + np.hypot(down, across) ** 1.9)
        compare("columns", columns, coils, options)
        compare("scattered points", points, coils, options)


def compare(pattern: str, mask, coils: int, options: Options) -> None:
    shape = mask.shape
    maps, image = mri.simulate_maps(shape, coils), mri.phantom(shape)
    om = 2 * np.pi * (np.argwhere(mask) - np.array(shape) // 2) / shape
    grid = mri.Sense(mri.Cartesian(shape, mask), maps).forward(image)
    samples, results = np.ascontiguousarray(grid[:, mask]), {}

    def solve(name: str, operator: mri.Operator, y) -> None:
        results[name] = mri.tv(mri.Sense(operator, maps), y, STRENGTH, iterations=ITERATIONS)

    contenders = {
        "feedline, Cartesian": lambda: solve("Cartesian", mri.Cartesian(shape, mask), grid),
        "our NUFFT": lambda: solve("NUFFT", mri.NUFFT(om, shape), samples),
    }
    title = (
        f"tv, {ITERATIONS} iterations with planning: {shape[0]} x {shape[1]}, {coils} coils, "
        f"{mask.mean():.0%} in {pattern}"
    )
    report(title, race(contenders, min(options.rounds, 3)), target=2)
    if error(results["Cartesian"], results["NUFFT"]) > 1e-4:
        raise AssertionError("the two images differ")
