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
from feedline.mri.backends.opencl import why_no_devices

SHAPE, COILS, ITERATIONS = (256, 256), 8, 50


def run(options: Options) -> None:
    om, maps, image = mri.propeller(), mri.simulate_maps(SHAPE, COILS), mri.phantom(SHAPE)
    reason = why_no_devices()
    cg_sense(om, maps, image, ["cpu"] if reason else ["cpu", "opencl"], options)
    if reason:
        print(f"\nOpenCL is left out. {reason}")
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=".*(pynufft|reikna)")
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
    samples = exact.forward(images).astype(np.complex64)
    back = exact.adjoint(samples)

    def worst(forward, adjoint) -> float:
        return max(error(forward(images[0]), samples[0]), error(adjoint(samples[0]), back[0]))

    # Its FFT is much slower on a grid that is not a power of two.
    peers = {name: plan for width in (5, 6) for name, plan in pynufft_plans(om, width, device)}
    errors = {
        name: worst(plan.forward, lambda y, plan=plan: plan.adjoint(y) * 512**2)
        for name, plan in peers.items()
    }
    for eps in (1e-4, 1e-5):
        nufft = mri.NUFFT(om, SHAPE, eps, device=device)
        if worst(nufft.forward, nufft.adjoint) > eps:
            raise AssertionError(f"feedline is not within {eps}")
        contenders = {"feedline": lambda plan=nufft: plan.adjoint(plan.forward(images))}
        for name, plan in peers.items():
            if errors[name] <= eps:
                contenders[name] = lambda plan=plan: coil_by_coil(plan, images)
        if peers and len(contenders) == 1:
            raise AssertionError(f"PyNUFFT does not agree with feedline to {eps}: {errors}")
        title = f"Forward and adjoint of the same problem, eps {eps:g}, on {device}"
        report(title, race(contenders, min(options.rounds, 3)), target=3)


def pynufft_plans(om, width: int, device: mri.Device):
    """PyNUFFT on the same device, with each of its two ways to store the interpolator."""
    try:
        import pynufft
        import reikna  # noqa: F401  (PyNUFFT needs it for devices, and does not install it)
    except ModuleNotFoundError as missing:
        print(f"\nPyNUFFT is left out: {missing}.")
        return
    for legacy in (False, True):
        # A plan closes its entry's queue when it is dropped, so each needs its own.
        with contextlib.redirect_stdout(None):
            entries = pynufft.helper.device_list()
        entry = next(entry for entry in entries if entry[4].name.strip() == device.name)
        plan = pynufft.NUFFT(entry, legacy=legacy or None)
        plan.plan(om, SHAPE, (512, 512), (width, width))
        yield f"PyNUFFT, Jd={width}{', legacy' if legacy else ''}", plan


def coil_by_coil(plan, images) -> None:
    """Samples stay on the device in between, which PyNUFFT's public calls would not allow."""
    route = "legacy" if plan.processor == "hsa_legacy" else "device"
    forward, adjoint = getattr(plan, f"_forward_{route}"), getattr(plan, f"_adjoint_{route}")
    for image in images:
        adjoint(forward(plan.to_device(image))).get()


def write_cfl(path: Path, array) -> None:
    path.with_suffix(".hdr").write_text(f"# Dimensions\n{' '.join(map(str, array.shape))}\n")
    array.astype(np.complex64).ravel("F").tofile(path.with_suffix(".cfl"))


def error(found, expected) -> float:
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))
