"""Eight coils on the PROPELLER trajectory, on the processor and on OpenCL, with PyNUFFT's calls.

    python examples/multicoil_nufft.py [--output multicoil_nufft.png]

It needs the `opencl` extra and a driver: `feedline devices` says whether there is one.
"""

import argparse
import time

import numpy as np
from PIL import Image, ImageDraw

from feedline import mri
from feedline.compat.pynufft import NUFFT, helper

COILS = 8


def timed(function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    return result, time.perf_counter() - start


def difference(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def run(nufft, om, image, maps, iterations):
    """The results and the seconds of each step on one back end."""
    size = len(image)
    results, seconds = {}, {}
    _, seconds["plan"] = timed(nufft.plan, om, image.shape, (2 * size,) * 2, (6, 6), batch=COILS)
    nufft.set_sense(maps)
    # The first calls build the device's kernels, which should not count.
    y = nufft.forward_one2many(image)
    nufft.adjoint_many2one(y)
    nufft.solve(y, "cg", maxiter=1)

    for step, values in (("forward_one2many", image), ("adjoint_many2one", y)):
        results[step], seconds[step] = timed(getattr(nufft, step), values)
    coil_images, seconds["cg"] = timed(nufft.solve, y, "cg", maxiter=iterations, tol=0)
    # "cg" gives an image for each coil. These maps have a root sum of squares of 1.
    results["cg"] = (maps.conj() * coil_images).sum(axis=-1)
    nufft.release()
    return results, seconds


def save_figure(panels, path, side=256):
    figure = Image.new("L", (side * len(panels), side + 20))
    for place, (title, values) in enumerate(panels.items()):
        grey = Image.fromarray((255 * np.abs(values).clip(0, 1)).astype(np.uint8))
        figure.paste(grey.resize((side, side), Image.Resampling.NEAREST), (place * side, 20))
        ImageDraw.Draw(figure).text((place * side + 4, 4), title, fill=255)
    figure.save(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--output", default="multicoil_nufft.png", help="the figure")
    parser.add_argument("--size", type=int, default=256, help="the image's side")
    parser.add_argument("--iterations", type=int, default=100, help="of conjugate gradients")
    options = parser.parse_args()

    devices = helper.device_list()
    if not devices:
        raise SystemExit("This example needs an OpenCL device.")
    image = mri.phantom((options.size, options.size))
    om = mri.propeller(blades=20, lines=24, samples=options.size)
    maps = np.moveaxis(mri.simulate_maps(image.shape, COILS), 0, -1)  # PyNUFFT has coils last
    on_device = NUFFT(devices[0])
    print(f"{options.size} x {options.size}, {len(om):,} points, {COILS} coils, {on_device.thr}")

    cpu, cpu_seconds = run(NUFFT(), om, image, maps, options.iterations)
    opencl, opencl_seconds = run(on_device, om, image, maps, options.iterations)

    print(f"\n{'':18}{'CPU, ms':>10}{'OpenCL, ms':>12}{'difference':>12}")
    for step, seconds in cpu_seconds.items():
        apart = f"{difference(opencl[step], cpu[step]):.1e}" if step in cpu else ""
        print(f"{step:18}{1e3 * seconds:10.1f}{1e3 * opencl_seconds[step]:12.1f}{apart:>12}")
    print(
        f"\nError after {options.iterations} iterations: {difference(cpu['cg'], image):.1%} on "
        f"the CPU and {difference(opencl['cg'], image):.1%} on OpenCL. "
        "PROPELLER leaves out the corners of k-space."
    )
    panels = {"original": image, "CPU": cpu["cg"], "OpenCL": opencl["cg"]}
    save_figure({**panels, "100 x difference": 100 * (cpu["cg"] - opencl["cg"])}, options.output)
    print(f"Saved the figure to {options.output}")

    for step in ("forward_one2many", "adjoint_many2one"):
        if difference(opencl[step], cpu[step]) > 1e-5:
            raise SystemExit(f"The back ends differ by more than 1e-5 in {step}.")


if __name__ == "__main__":
    main()
