"""CG-SENSE against BART, and the OpenCL back end against PyNUFFT's."""

import contextlib
import os
import shutil
import subprocess
import warnings
from pathlib import Path

import numpy as np

from benchmarks.harness import Options, race, report
from feedline import mri
from feedline._machine import usable_cores
from feedline.mri._opencl import why_no_devices

SHAPE, COILS, ITERATIONS = (256, 256), 8, 50


def run(options: Options) -> None:
    om, maps, image = mri.propeller(), mri.simulate_maps(SHAPE, COILS), mri.phantom(SHAPE)
    reason = why_no_devices()
    cg_sense(om, maps, image, ["cpu"] if reason else ["cpu", "opencl"], options)
    if reason:
        print(f"\nOpenCL is left out. {reason}")
    else:
        opencl(om, maps * image, options)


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


def opencl(om, images, options: Options) -> None:
    device = mri.devices()[0]
    exact = mri.NUFFT(om, SHAPE, 1e-9, "complex128")
    samples = exact.forward(images)
    back = exact.adjoint(samples)
    for eps in (1e-4, 1e-5):
        nufft = mri.NUFFT(om, SHAPE, eps, device=device)
        if max(error(nufft.forward(images), samples), error(nufft.adjoint(samples), back)) > eps:
            raise AssertionError(f"feedline is not within {eps}")
        contenders = {"feedline": lambda plan=nufft: plan.adjoint(plan.forward(images))}
        contenders.update(pynufft_within(eps, om, images, samples, back, device))
        title = f"Forward and adjoint on {device}: the same problem, eps {eps:g}"
        report(title, race(contenders, options.rounds), target=3)


def pynufft_within(eps, om, images, samples, back, device: mri.Device) -> dict:
    """PyNUFFT on the same device, with its narrowest kernel that is as accurate."""
    try:
        import pynufft
        import reikna  # noqa: F401  (PyNUFFT needs it for devices, and does not say so)
    except ModuleNotFoundError as missing:
        print(f"\nPyNUFFT is left out: {missing}.")
        return {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # Its FFT is much slower on grids that are not a power of two.
        for width in range(round(-np.log10(eps)), 9):
            # A plan closes its entry's queue when it is dropped, so each needs its own.
            with contextlib.redirect_stdout(None):
                entries = pynufft.helper.device_list()
            plan = pynufft.NUFFT(next(e for e in entries if e[4].name.strip() == device.name))
            plan.plan(om, SHAPE, (512, 512), (width, width))
            forward = error(plan.forward(images[0]), samples[0])
            adjoint = error(plan.adjoint(samples[0].astype(np.complex64)) * 512**2, back[0])
            if max(forward, adjoint) <= eps:
                break
        else:
            raise AssertionError(f"PyNUFFT does not agree with feedline to {eps}")

    def there_and_back() -> None:
        # Samples stay on the device in between, which its public calls would not allow.
        for image in images:
            plan._adjoint_device(plan._forward_device(plan.to_device(image))).get()

    return {f"PyNUFFT, Jd={width}": there_and_back}


def write_cfl(path: Path, array) -> None:
    path.with_suffix(".hdr").write_text(f"# Dimensions\n{' '.join(map(str, array.shape))}\n")
    array.astype(np.complex64).ravel("F").tofile(path.with_suffix(".cfl"))


def error(found, expected) -> float:
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))
