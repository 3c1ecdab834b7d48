"""Compiling the kernels, which every plan on a device then shares."""

import math
import re
import warnings
from importlib import resources
from typing import Any

import numpy as np

from feedline.mri.backends.opencl._devices import opencl

# One size for every launch, because PoCL compiles a kernel anew for each.
GROUP = 64
# Grid cells that one work-item of `spread` owns.
RUN = 4
# The type of every integer that a kernel is given.
INDEX = np.dtype(np.uint32)
_CONSTANTS = {
    "GROUP": GROUP,
    "RUN": RUN,
    "SIN_THIRD": math.sin(math.tau / 3),
    "SIN_EIGHTH": math.sin(math.tau / 8),
    "SIN_FIFTH": math.sin(math.tau / 5),
    "COS_FIFTH": math.cos(math.tau / 5),
    "SIN_TWO_FIFTHS": math.sin(2 * math.tau / 5),
    "COS_TWO_FIFTHS": math.cos(2 * math.tau / 5),
}
_SIGNATURE = re.compile(r"^KERNEL (\w+)\(([^)]*)\)", re.MULTILINE)


def build(context: Any, real: np.dtype[Any], pack: int) -> dict[str, Any]:
    """The kernels that work on packs of `pack` coils, or for 0 the others, by name."""
    cl, source = opencl(), _source(real.itemsize == 8, pack)
    with warnings.catch_warnings():
        # Some drivers write to the log of every build.
        warnings.simplefilter("ignore", cl.CompilerWarning)
        program = cl.Program(context, source).build(["-w"])
    kernels, scalars = {}, {"uint": INDEX, "real": real, "global": None}
    for name, parameters in _SIGNATURE.findall(source):
        kernels[name] = cl.Kernel(program, name)
        # Without its type, PyOpenCL takes longer to set one number than to launch the kernel.
        kernels[name].set_scalar_arg_dtypes([scalars[p.split()[0]] for p in parameters.split(",")])
    return kernels


def _source(double: bool, pack: int) -> str:
    macros = {**_CONSTANTS, "DOUBLE": int(double), "PACK": pack}
    # A device without double precision may refuse even a constant of that type.
    suffix = {float: "" if double else "f", int: ""}
    lines = [f"#define {name} {x!r}{suffix[type(x)]}" for name, x in macros.items()]
    parts = ("packs", "fft", "gridding") if pack else ("layout", "vectors")
    folder = resources.files("feedline.mri.backends.opencl")
    return "\n".join(lines + [(folder / f"{part}.cl").read_text() for part in ("common", *parts)])
