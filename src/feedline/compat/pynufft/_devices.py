"""Stand-ins for the Reikna objects that PyNUFFT's scripts handle."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from feedline.mri.backends.opencl._devices import Device, devices


class DeviceArray(np.ndarray[Any, np.dtype[Any]]):
    """A NumPy array with the `get` and `set` of an array on a device."""

    def get(self) -> NDArray[Any]:
        """A plain copy."""
        return np.array(self)

    def set(self, values: ArrayLike) -> None:
        """Overwrite the contents."""
        self[...] = values


class ReiknaThread:
    """What `.thr` holds. Its arrays stay on the host, and each transform copies its own."""

    def __init__(self, device: Device | str) -> None:
        self.device = device

    def to_device(self, arr: ArrayLike, dest: DeviceArray | None = None) -> DeviceArray:
        if dest is None:
            return np.array(arr, order="C").view(DeviceArray)
        dest.set(arr)
        return dest

    copy_array = to_device

    def from_device(self, arr: ArrayLike) -> NDArray[Any]:
        return np.array(arr)

    def array(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        return np.zeros(shape, dtype).view(DeviceArray)

    def empty_like(self, arr: NDArray[Any]) -> DeviceArray:
        return self.array(arr.shape, arr.dtype)

    def synchronize(self) -> None:
        """There is never anything to wait for: calls return when their results are ready."""

    def release(self) -> None:
        """Device memory belongs to the plan, whose own `release` frees it."""

    def __repr__(self) -> str:
        return f"<feedline on {self.device}>"


class DeviceEntry(NamedTuple):
    """A device, with its fields in PyNUFFT's order."""

    API: str
    platform_number: int
    device_number: int
    platform: str
    device: Device
    thr: ReiknaThread
    wavefront: int


def entries() -> tuple[DeviceEntry, ...]:
    """Each of `mri.devices()`, numbered within its platform."""
    found = devices()
    platforms = list(dict.fromkeys(device.platform for device in found))
    return tuple(
        DeviceEntry(
            "ocl",
            platforms.index(device.platform),
            sum(other.platform == device.platform for other in found[: device.index]),
            device.platform,
            device,
            ReiknaThread(device),
            wavefront=1,
        )
        for device in found
    )
