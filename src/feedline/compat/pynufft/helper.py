"""Finding devices, as `pynufft.helper` does."""

from feedline._errors import warn
from feedline.compat.pynufft._devices import DeviceEntry, entries
from feedline.mri.backends.opencl._devices import why_no_devices

__all__ = ["device_list", "diagnose"]


def device_list() -> tuple[DeviceEntry, ...]:
    """The OpenCL devices, GPUs first, each fit to pass to `NUFFT`."""
    found = entries()
    if not found:
        # Scripts take `[0]` at once, and an IndexError would not say what to install.
        warn(f"There is no device. {why_no_devices()}")
    return found


def diagnose(verbosity: int = 0) -> tuple[int, int]:
    """Whether CUDA and OpenCL can be used, as 0 or 1. NVIDIA's GPUs are reached by OpenCL."""
    found = entries()
    if verbosity > 0:
        for entry in found:
            print(
                f"API='ocl', platform_number={entry.platform_number}, "
                f"device_number={entry.device_number}: {entry.device}"
            )
        if not found:
            print(why_no_devices())
    return 0, int(bool(found))
