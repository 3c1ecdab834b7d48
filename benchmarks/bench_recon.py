"""CG-SENSE against BART."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np

from benchmarks.harness import Options, race, report
from feedline import mri
from feedline._machine import usable_cores
from feedline.mri.backends.opencl._devices import why_no_devices

SHAPE, COILS, ITERATIONS = (256, 256), 8, 50


def run(options: Options) -> None:
    om, maps, image = mri.propeller(), mri.simulate_maps(SHAPE, COILS), mri.phantom(SHAPE)
    reason = why_no_devices()
    cg_sense(om, maps, image, ["cpu"] if reason else ["cpu", "opencl"], options)
    if reason:
        print(f"\nOpenCL is left out. {reason}")


def cg_sense(om, maps, image, devices: list[str], options: Options) -> None:
    y = mri.NUFFT(om, SHAPE, 1e-9, "complex128").forward(maps * image).astype(np.complex64)
    results, taken = {}, []

    def ours(name: str, device: str, callback=None) -> None:
        with mri.NUFFT(om, SHAPE, device=device) as nufft:
            sense = mri.Sense(nufft, maps)
            results[name] = mri.cg(sense, y, ITERATIONS, tolerance=0, callback=callback)

    contenders = {f"feedline, {device}": lambda d=device: ours(d, d) for device in devices}
    ours("cpu", "cpu", taken.append)
    if len(taken) != ITERATIONS:
        raise AssertionError(f"feedline stopped after {len(taken)} iterations")

    folder = options.scratch
    if shutil.which("bart"):
        cycles = np.vstack([om.T * np.array(SHAPE)[:, None] / (2 * np.pi), np.zeros(len(om))])
        write_cfl(folder / "trajectory", cycles.reshape(3, 256, -1, order="F"))
        write_cfl(folder / "y", y.T.reshape(1, 256, -1, COILS, order="F"))
        write_cfl(folder / "maps", np.moveaxis(maps, 0, -1)[:, :, None])
        # A given scale (-w) spares it an estimate. Toeplitz, its default, is its faster route.
        command = f"bart pics -d0 -w1 -i{ITERATIONS} -t trajectory y maps image".split()
        environment = {**os.environ, "OMP_NUM_THREADS": str(usable_cores())}
        contenders["bart pics"] = lambda: subprocess.run(
            command, cwd=folder, env=environment, check=True, capture_output=True
        )
    else:
        print("\nBART is left out: there is no `bart` command.")
    seconds = race(contenders, min(options.rounds, 3))
    if "bart pics" in seconds:
        theirs = np.fromfile(folder / "image.cfl", np.complex64).reshape(SHAPE, order="F")
        results["bart"] = theirs * (np.vdot(theirs, image) / np.vdot(theirs, theirs))

    title = f"CG-SENSE, {ITERATIONS} iterations with planning: 256 x 256, PROPELLER, {COILS} coils"
    report(title, seconds, target=4)
    errors = (f"{name} {error(result, image):.3f}" for name, result in results.items())
    print("  error against the phantom:", ", ".join(errors))
    for name, result in results.items():
        if error(result, results["cpu"]) > 0.05:
            raise AssertionError(f"the image from {name} differs from feedline's")


def write_cfl(path: Path, array) -> None:
    path.with_suffix(".hdr").write_text(f"# Dimensions\n{' '.join(map(str, array.shape))}\n")
    array.astype(np.complex64).ravel("F").tofile(path.with_suffix(".cfl"))


def error(found, expected) -> float:
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))
