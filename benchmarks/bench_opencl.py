"""The OpenCL back end against PyNUFFT's and cuFINUFFT, and its solvers against the processor's."""

import contextlib
import ctypes
import functools
import itertools
import sysconfig
import time
import warnings
from pathlib import Path

import numpy as np

from benchmarks.harness import Options, race, report
from feedline import mri
from feedline.mri.backends.opencl._devices import why_no_devices

SHAPE, COILS, ITERATIONS = (256, 256), 8, 30
LOOSENESS = (8, 4, 2, 1, 0.5, 0.25, 0.1)


def run(options: Options) -> None:
    if reason := why_no_devices():
        print(f"\nOpenCL is left out. {reason}")
        return
    device, rounds = mri.devices()[0], min(options.rounds, 3)
    print(f"\nOn {device}")
    cuda = load_cufinufft(device)
    plane = Problem("256 x 256 PROPELLER", mri.propeller(), SHAPE)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=".*(pynufft|reikna)")
        # Its FFT is much slower on a grid that is not a power of two.
        plans = dict(itertools.chain(*(pynufft_plans(plane.om, w, device) for w in (5, 6))))
        for eps in (1e-4, 1e-5):
            transform(plane, eps, device, plans, cuda, rounds)
    volume = Problem("64^3, 512,000 radial points", mri.radial(4000, 128, ndim=3), (64, 64, 64))
    transform(volume, 1e-4, device, {}, cuda, rounds)
    solvers(device, rounds)
    launches(device)


class Problem:
    """Coil images, their exact samples, and the exact adjoint of those."""

    def __init__(self, title: str, om, shape: tuple[int, ...]) -> None:
        # Every contender can hold these coordinates exactly.
        self.title, self.om, self.shape = title, om.astype(np.float32).astype(float), shape
        self.images = (mri.simulate_maps(shape, COILS) * mri.phantom(shape)).astype(np.complex64)
        exact = mri.NUFFT(self.om, shape, 1e-9, "complex128")
        self.samples = exact.forward(self.images).astype(np.complex64)
        self.back = exact.adjoint(self.samples)

    def error(self, forward, adjoint) -> float:
        """The larger of the two errors on the first coil."""
        return max(
            error(forward(self.images[0]), self.samples[0]),
            error(adjoint(self.samples[0]), self.back[0]),
        )


def transform(problem: Problem, eps: float, device, pynuffts, cuda, rounds: int) -> None:
    nufft, images = mri.NUFFT(problem.om, problem.shape, eps, device=device), problem.images
    if problem.error(nufft.forward, nufft.adjoint) > eps:
        raise AssertionError(f"feedline is not within {eps}")
    from_host = {"feedline": lambda: nufft.adjoint(nufft.forward(images))}
    for name, plan in pynuffts.items():
        if problem.error(plan.forward, lambda y, plan=plan: plan.adjoint(y) * 512**2) <= eps:
            from_host[name] = functools.partial(coil_by_coil, plan, images)
    if pynuffts and len(from_host) == 1:
        raise AssertionError(f"PyNUFFT does not agree with feedline to {eps}")

    # The solvers call the transforms in this way.
    space = nufft._backend.space(None)
    rows = space.put(images.reshape(COILS, -1))

    def ours() -> None:
        space.adjoint(space.forward(rows))
        nufft._backend.runtime._queue.finish()

    on_device = {"feedline": ours}
    if cuda and (runs := cufinufft_runs(problem, eps, *cuda)):
        from_host["cuFINUFFT"], on_device["cuFINUFFT"] = runs
    title = f"{problem.title}, {COILS} coils, eps {eps:g}: forward plus adjoint"
    target = 3 if pynuffts and not cuda else None
    report(f"{title}, from host to host", race(from_host, rounds), target=target)
    report(f"{title}, within the device", race(on_device, 3 * rounds))


def solvers(device: mri.Device, rounds: int) -> None:
    maps, image = mri.simulate_maps(SHAPE, COILS), mri.phantom(SHAPE)
    lines = (np.arange(256) % 4 == 0) | (abs(np.arange(256) - 128) < 12)
    nufft = functools.partial(mri.NUFFT, mri.propeller(), SHAPE)
    cartesian = functools.partial(mri.Cartesian, SHAPE, lines)
    rows = {
        "cg, PROPELLER": (nufft, functools.partial(mri.cg, l2=1e-3, tolerance=0)),
        "tv, Cartesian": (cartesian, functools.partial(mri.tv, strength=0.002)),
        "wavelet, Cartesian": (cartesian, functools.partial(mri.wavelet, strength=0.002)),
    }
    for title, (plan, solve) in rows.items():
        y = mri.Sense(plan(), maps).forward(image)
        runs = {
            f"feedline, {name}": functools.partial(
                solve, mri.Sense(plan(device=where), maps), y, iterations=ITERATIONS
            )
            for name, where in (("opencl", device), ("cpu", "cpu"))
        }
        if error(*(solve() for solve in runs.values())) > 0.01:
            raise AssertionError(f"{title}: the device's image differs from the processor's")
        report(f"{title}, 256 x 256, {COILS} coils, {ITERATIONS} iterations", race(runs, rounds))


def launches(device: mri.Device) -> None:
    """The problem is small, because some drivers use the processor while they wait."""
    shape, iterations = (32, 32), 500
    nufft = mri.NUFFT(mri.radial(60, 64), shape, device=device)
    sense = mri.Sense(nufft, mri.simulate_maps(shape, COILS))
    y, seconds = sense.forward(mri.phantom(shape)), []
    for _ in range(3):
        start = time.thread_time()
        mri.cg(sense, y, iterations)
        seconds.append((time.thread_time() - start) / iterations)
    report("The calling thread's processor time for an iteration of cg", {"feedline": min(seconds)})


def load_cufinufft(device: mri.Device):
    """cuFINUFFT, and PyTorch for its arrays. Where they cannot run, it says why."""
    if "NVIDIA" not in device.platform:
        print("cuFINUFFT is left out: the device is not an NVIDIA GPU.")
        return None
    try:
        # The loader does not look in the wheels of the libraries that it needs.
        for name in ("libcudart.so.12", "libcufft.so.11"):
            for path in Path(sysconfig.get_path("purelib")).glob(f"nvidia/*/lib/{name}"):
                ctypes.CDLL(str(path))
        import cufinufft
        import torch

        torch.zeros(1).cuda()
    # A build of PyTorch without CUDA raises AssertionError.
    except (ImportError, OSError, RuntimeError, AssertionError) as cause:
        print(f"cuFINUFFT is left out: {cause}")
        return None
    return cufinufft, torch


def cufinufft_runs(problem: Problem, eps: float, cufinufft, torch):
    """Both transforms from host to host, and within the device, at their fastest settings."""

    def to_device(array):
        return torch.from_numpy(np.ascontiguousarray(array)).cuda()

    def finished(plan, given, out) -> None:
        plan.execute(given, out)
        torch.cuda.synchronize()

    def fastest(kind: int, given, expected):
        """Each setting gets the loosest tolerance at which its error is within `eps`."""
        given, out, runs = to_device(given), to_device(np.zeros(expected.shape, np.complex64)), {}
        for method, ratio in itertools.product((1, 2, 3) if kind == 1 else (1, 2), (2.0, 1.25)):
            for tolerance in (factor * eps for factor in LOOSENESS):
                with contextlib.suppress(RuntimeError):  # refused as out of its reach
                    plan = cufinufft.Plan(
                        kind, problem.shape, COILS, tolerance, gpu_method=method, upsampfac=ratio
                    )
                    plan.setpts(*columns)
                    finished(plan, given, out)
                    if error(out.cpu().numpy(), expected) <= eps:
                        runs[plan] = functools.partial(finished, plan, given, out)
                        break
        seconds = race(runs, 5)
        return min(seconds, key=seconds.get, default=None)

    columns = [to_device(column) for column in problem.om.T.astype(np.float32)]
    forward = fastest(2, problem.images, problem.samples)
    adjoint = fastest(1, problem.samples, problem.back)
    if forward is None or adjoint is None:
        print(f"\ncuFINUFFT is left out: no setting is within {eps:g} in single precision.")
        return None
    images, samples, back = map(to_device, (problem.images, problem.samples, problem.images))
    # Its samples stay on the device in between, as PyNUFFT's do.
    return (
        lambda: adjoint.execute(forward.execute(to_device(problem.images), samples), back).cpu(),
        lambda: finished(adjoint, forward.execute(images, samples), back),
    )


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


def error(found, expected) -> float:
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))
