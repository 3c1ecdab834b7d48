"""`make gpu-check`: the tests and the benchmark whose results depend on a GPU."""

import ctypes.util
import os
import subprocess
import sys
import time
from pathlib import Path

import torch

from feedline import mri
from feedline.mri.backends.opencl._devices import why_no_devices

STEPS = {
    "OpenCL tests": "pytest -q tests/peers/mri/opencl",
    "pin_memory tests": "pytest -q tests/peers/integrations/test_torch_dataset.py -k pinn",
    "benchmark": "benchmarks opencl",
}


def main() -> int:
    use_unregistered_nvidia_driver()
    if reason := why_no_devices():
        sys.exit(f"There is no OpenCL device, so nothing was checked. {reason}")
    hardware = describe_hardware()
    print(hardware, flush=True)
    # A test that lacks a package must fail, or the check would pass without it.
    environment = {**os.environ, "FEEDLINE_STRICT": "1"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    lines, failed = [], False
    for name, command in STEPS.items():
        start = time.monotonic()
        status = subprocess.run(
            [sys.executable, "-m", *command.split()], env=environment
        ).returncode
        lines.append(
            f"{name}: {'FAILED' if status else 'passed'}, {time.monotonic() - start:.0f} s"
        )
        failed |= status != 0
    print("", *lines, hardware, sep="\n")
    return int(failed)


def use_unregistered_nvidia_driver() -> None:
    """Containers often get NVIDIA's OpenCL library without the file that names it."""
    library = ctypes.util.find_library("nvidia-opencl")
    if library and not any(Path("/etc/OpenCL/vendors").glob("*nvidia*")):
        os.environ.setdefault("OCL_ICD_VENDORS", library)


def describe_hardware() -> str:
    device = mri.devices()[0]
    if device.kind == "gpu":
        opencl = f"OpenCL runs on the GPU {device}."
    else:
        opencl = f"NO GPU for OpenCL: it runs on {device}, which says nothing about a GPU."
    if torch.cuda.is_available():
        return f"{opencl}\nPyTorch pins memory for {torch.cuda.get_device_name()}."
    return f"{opencl}\nNO GPU for PyTorch {torch.__version__}: no memory is really pinned."


if __name__ == "__main__":
    sys.exit(main())
