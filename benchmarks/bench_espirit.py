"""ESPIRiT and L1-wavelet against BART's `ecalib` and `pics`, each at its best strength."""

import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.bench_recon import error, write_cfl
from benchmarks.harness import Options, race, report
from feedline import mri
from feedline._machine import usable_cores

ITERATIONS, CENTRE, SAMPLED = 50, 24, 0.2
MOST_ERROR = 1.05  # as a multiple of BART's


def run(options: Options) -> None:
    name, full = full_scan(options.scan)
    mask, reference = sampling(full.shape[1:]), mri.rss(mri.ifft(full))
    y, folder = full * mask, options.scratch

    def our_maps():
        fourier = mri.Cartesian(mask.shape, mask)
        return mri.Sense(fourier, mri.estimate_maps(fourier, y, method="espirit"))

    def ours(strength: float):
        return mri.wavelet(our_maps(), y, strength, iterations=ITERATIONS)

    def their_maps(threads: int) -> None:
        bart(folder, threads, "ecalib -d0 -m1 y maps")

    def their_image(strength: float, threads: int = 1):
        bart(folder, threads, f"pics -d0 -i{ITERATIONS} -R W:3:0:{strength} y maps image")
        return np.fromfile(folder / "image.cfl", np.complex64).reshape(mask.shape, order="F")

    def theirs(strength: float, threads: int):
        their_maps(threads)
        return their_image(strength, threads)

    best = {"feedline": best_strength(ours, reference)}
    whole = {"feedline": lambda: ours(best["feedline"][0])}
    maps_alone = {"feedline": our_maps}
    if shutil.which("bart"):
        write_cfl(folder / "y", np.moveaxis(y, 0, -1)[:, :, None])
        their_maps(1)
        best["bart"] = best_strength(their_image, reference)
        for threads in sorted({1, usable_cores()}):
            peer = f"bart, OMP_NUM_THREADS={threads}"
            whole[peer] = lambda threads=threads: theirs(best["bart"][0], threads)
            maps_alone[peer] = lambda threads=threads: their_maps(threads)
    else:
        print("\nBART is left out: there is no `bart` command.")

    scan = f"{name}, {len(y)} coils, {' x '.join(map(str, mask.shape))}, {mask.mean():.0%} sampled"
    title = f"ESPIRiT and {ITERATIONS} wavelet iterations: {scan}"
    report(title, race(whole, options.rounds), target=3)
    for tool, (strength, least) in best.items():
        print(f"  {tool}: error {least:.4f} in the head, at its best strength, {strength:.2g}")
    if "bart" in best:
        ratio = best["feedline"][1] / best["bart"][1]
        verdict = "met" if ratio <= MOST_ERROR else "MISSED"
        print(f"  feedline's error is {ratio:.3f} of BART's (target {MOST_ERROR}: {verdict})")
    report("ESPIRiT alone", race(maps_alone, options.rounds))
    if "bart" in best and ratio > MOST_ERROR:
        raise AssertionError("feedline's image is worse than BART's")


def full_scan(path: Path | None):
    """A name and fully sampled `(coils, rows, columns)`: --scan, the corpus's, or simulated."""
    if path is None and (corpus := os.environ.get("FEEDLINE_CORPUS")):
        path = Path(corpus, "kspace", "brain_full.cfl")
    if path is not None:
        sizes = [int(size) for size in path.with_suffix(".hdr").read_text().splitlines()[1].split()]
        data = np.fromfile(path.with_suffix(".cfl"), np.complex64).reshape(sizes, order="F")
        return path.stem, np.ascontiguousarray(np.moveaxis(data.squeeze(), -1, 0))
    shape, rng = (230, 180), np.random.default_rng(0)
    clean = mri.fft(mri.simulate_maps(shape, 8) * mri.phantom(shape))
    noise = rng.normal(0, 0.003, (*clean.shape, 2)).astype(np.float32).view(np.complex64)
    return "a simulated head", clean + noise[..., 0]


def sampling(shape: tuple[int, int]):
    """A full centre, and random cells around it that thin out towards the edge."""
    rows, columns = np.ix_(*(np.arange(size) - size // 2 for size in shape))
    radius = np.hypot(rows / shape[0], columns / shape[1])
    order = np.random.default_rng(0).random(shape) * (0.1 + radius) ** 2
    order[(abs(rows + 0.5) < CENTRE / 2) & (abs(columns + 0.5) < CENTRE / 2)] = 0
    return order <= np.quantile(order, SAMPLED)


def best_strength(solve: Callable[[float], np.ndarray], reference) -> tuple[float, float]:
    """The strength with the least error, to a factor of 1.2, and that error."""
    head, errors = reference > 0.1 * reference.max(), {}

    def error_at(step: int) -> float:
        if step not in errors:
            size = abs(solve(0.002 * 2 ** (step / 4)))[head]
            scale = np.vdot(size, reference[head]) / np.vdot(size, size)
            errors[step] = error(size * scale, reference[head])
        return errors[step]

    best = 0
    for stride in (4, 2, 1):
        while (better := min((best, best - stride, best + stride), key=error_at)) != best:
            best = better
    return 0.002 * 2 ** (best / 4), errors[best]


def bart(folder: Path, threads: int, command: str) -> None:
    environment = {**os.environ, "OMP_NUM_THREADS": str(threads)}
    arguments = ["bart", *command.split()]
    subprocess.run(arguments, cwd=folder, env=environment, check=True, capture_output=True)
