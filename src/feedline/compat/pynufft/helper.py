"""Finding devices, as `pynufft.helper` does."""

from feedline._errors import warn
from feedline.compat.pynufft._devices import DeviceEntry, entries
from feedline.mri.backends.opencl._devices import why_no_devices

__all__ = ["device_list", "diagnose"]


def device_list() -> tuple[DeviceEntry, ...]:
    """List the OpenCL devices, with GPUs first.

    It finds none without the extra `opencl` and a driver, and then warns with the cause.

    Returns:
        An entry for each device, which can be passed to `NUFFT`.

    Example:
        >>> from feedline.compat.pynufft import NUFFT, helper
        >>> NUFFT(helper.device_list()[0]).processor
        'hsa'
    """
    found = entries()
    if not found:
        # Scripts take `[0]` at once, and an IndexError would not say what to install.
        warn(f"There is no device. {why_no_devices()}")
    return found


def diagnose(verbosity: int = 0) -> tuple[int, int]:
    """Find out whether a device can be used, which needs the extra `opencl` and a driver.

    Args:
        verbosity: Above 0, print each device with the numbers that `NUFFT_hsa` takes, or else why
            there is none.

    Returns:
        The pair `(cuda, opencl)`, each 0 or 1. The first is always 0, because NVIDIA's GPUs are
        reached through OpenCL too.

    Example:
        >>> from feedline.compat.pynufft import helper
        >>> cuda, opencl = helper.diagnose()
        >>> cuda, opencl == bool(fl.mri.devices())
        (0, True)
    """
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
