"""PyNUFFT's older classes for devices, whose results scripts fetch with `.get()`."""

from feedline._arguments import integer, one_of
from feedline.compat.pynufft._devices import DeviceArray, entries
from feedline.compat.pynufft._nufft import NUFFT
from feedline.mri._backend import Array


class NUFFT_hsa(NUFFT):
    """A transform on a device, numbered as `helper.diagnose(1)` prints them.

    Both values of `API`, "ocl" and "cuda", mean OpenCL. Platforms with GPUs come first.
    """

    def __init__(
        self,
        API: str | None = None,
        platform_number: int | None = None,
        device_number: int | None = None,
        verbosity: int = 0,
    ) -> None:
        one_of("API", API, (None, "ocl", "cuda"))
        platform = integer("platform_number", platform_number or 0)
        device = integer("device_number", device_number or 0)
        found = {(entry.platform_number, entry.device_number): entry for entry in entries()}
        if found and (platform, device) not in found:
            listed = "; ".join(f"{numbers} {entry.device.name}" for numbers, entry in found.items())
            raise ValueError(f"there is no device {device} on platform {platform}, only: {listed}")
        # Asking for "opencl" where there is none raises the error that says why.
        super().__init__(found.get((platform, device), "opencl"))
        if verbosity > 0:
            print(self.thr)

    def offload(self) -> None:
        """`plan` has put everything on the device already."""

    def set_wavefront(self, wf: int) -> None:
        """The kernels choose their own group sizes."""

    def _out(self, result: Array) -> Array:
        return result.view(DeviceArray)


class NUFFT_hsa_legacy(NUFFT_hsa):
    """The same as `NUFFT_hsa`. In PyNUFFT it stores its interpolator in another way."""
