"""Running BART's commands on arrays."""

import os
import shutil
import subprocess

import numpy as np

from support.peers import missing


def bart(folder, command, *arrays):
    """The result of `bart command arrays... result`, without its axes of size 1."""
    if not shutil.which("bart"):
        missing("there is no `bart` command")
    names = [f"input{k}" for k in range(len(arrays))]
    for name, array in zip(names, arrays, strict=True):
        (folder / f"{name}.hdr").write_text(f"# Dimensions\n{' '.join(map(str, array.shape))}\n")
        array.astype(np.complex64).ravel("F").tofile(folder / f"{name}.cfl")
    # Its threads spin while they wait, which is very slow on a busy machine.
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    arguments = ["bart", *command.split(), *names, "result"]
    subprocess.run(arguments, cwd=folder, env=environment, check=True, capture_output=True)
    sizes = [int(size) for size in (folder / "result.hdr").read_text().splitlines()[1].split()]
    return np.fromfile(folder / "result.cfl", np.complex64).reshape(sizes, order="F").squeeze()


def trajectory(om, shape):
    """`om` as BART takes it: (3, M), in cycles per field of view."""
    cycles = om.T * np.array(shape)[:, None] / (2 * np.pi)
    return np.vstack([cycles, np.zeros((3 - len(shape), len(om)))])


def pics(folder, sense, y, iterations):
    """BART's CG-SENSE for a two-dimensional `sense`, unregularised, at BART's own scale."""
    inputs = (y.T[None, :, None], np.moveaxis(sense.maps, 0, -1)[:, :, None])
    command = f"pics -w1 -i{iterations} -t"
    return bart(folder, command, trajectory(sense.nufft.om, sense.shape), *inputs)
