"""Finding OpenCL devices, or the reason that there are none."""

import os
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

from feedline._arguments import hint
from feedline._errors import printable
from feedline._extras import require
from feedline.mri.backends.opencl._local_rank import local_rank

DeviceName = Literal["cpu", "opencl", "opencl:local"]
_Kind = Literal["gpu", "accelerator", "cpu"]  # in the order in which devices are listed

_NO_DRIVER = (
    "Install your GPU maker's OpenCL driver, or one for the processor: "
    'pip install "pyopencl[pocl]", or apt install pocl-opencl-icd.'
)
_first_user: list[int] = []  # the process that started the drivers


@dataclass(frozen=True, kw_only=True)
class Device:
    """An OpenCL device, as `devices()` lists it with the extra `opencl`.

    Pass it as the `device` of an operator or a transform. It can be pickled.

    Attributes:
        index: Its place in `devices()`. The name "opencl:1" stands for the device of index 1.
        name: The name that its driver gives it.
        platform: The name of its driver.
        kind: "gpu", "accelerator" or "cpu".
        memory: The size of its memory in bytes.
        double: Whether it can compute in complex128.

    Example:
        >>> gpus = [each for each in fl.mri.devices() if each.kind == "gpu"]
        >>> largest = max(gpus, key=lambda gpu: gpu.memory, default="cpu")
        >>> fl.mri.Cartesian((8, 8), device=largest).shape
        (8, 8)
    """

    index: int
    name: str
    platform: str
    kind: _Kind
    memory: int
    double: bool

    def __str__(self) -> str:
        return f"opencl:{self.index} {self.name} ({self.kind}, {self.platform})"


# Editors complete the names, and `str` lets in "opencl:N".
DeviceLike: TypeAlias = DeviceName | str | Device


def devices() -> list[Device]:
    """List the OpenCL devices, with GPUs first.

    It finds none without the extra `opencl` and a driver. If the list is empty, the command
    `feedline devices` says why, and so does the error of `NUFFT(..., device="opencl")`.

    `device="opencl"` takes the first device, and `device="opencl:local"` takes one by this
    process's rank on its machine.

    Returns:
        A list with a `Device` for each.

    Example:
        >>> has_gpu = any(each.kind == "gpu" for each in fl.mri.devices())
        >>> fl.mri.Cartesian((8, 8), device="opencl" if has_gpu else "cpu").shape
        (8, 8)
    """
    try:
        return [device for device, _ in _search()]
    except (ImportError, RuntimeError):
        return []


def why_no_devices() -> str | None:
    """The cause and the remedy if `devices()` is empty, and otherwise None."""
    try:
        _search()
    except (ImportError, RuntimeError) as error:
        return str(error)
    return None


def find(wanted: object) -> tuple[Device, Any]:
    """The device that a user named, and PyOpenCL's handle for it."""
    prefix, colon, number = wanted.partition(":") if isinstance(wanted, str) else ("", "", "")
    if not isinstance(wanted, Device) and (
        prefix != "opencl" or (colon and number != "local" and not number.isdecimal())
    ):
        error = ValueError if isinstance(wanted, str) else TypeError
        # By spelling alone, the nearest name to "gpu" would be "cpu".
        meant = "opencl" if prefix.lower() in ("gpu", "cuda") else wanted
        raise error(
            'device must be "cpu", "opencl", "opencl:N", "opencl:local" or one of mri.devices(), '
            f"not {wanted!r}{hint(meant, get_args(DeviceName))}"
        )
    found = _search()
    if number == "local":
        return found[for_this_rank([device for device, _ in found]).index]
    index = wanted.index if isinstance(wanted, Device) else int(number or 0)
    # A device that was pickled on another machine must not stand for a different one here.
    if index >= len(found) or (isinstance(wanted, Device) and wanted.name != found[index][0].name):
        listed = "; ".join(str(device) for device, _ in found)
        raise ValueError(f"there is no device {wanted} here, only: {listed}")
    return found[index]


def for_this_rank(found: list[Device]) -> Device:
    """The device that "opencl:local" names. Ranks take turns if they outnumber the devices."""
    best = [device for device in found if device.kind == found[0].kind]
    # A second driver may list the same GPUs again, or only the one built into the processor.
    ((platform, count),) = Counter(device.platform for device in best).most_common(1)
    return [device for device in best if device.platform == platform][local_rank() % count]


def opencl() -> Any:
    """PyOpenCL, unless it is missing or would hang."""
    module = require("pyopencl", "opencl", "The OpenCL back end")
    if not _first_user:
        _first_user.append(os.getpid())
    refuse_after_fork()
    return module


def is_forked() -> bool:
    """Whether this process inherited running drivers, whose threads it does not have."""
    return bool(_first_user) and _first_user[0] != os.getpid()


def refuse_after_fork() -> None:
    if is_forked():
        raise RuntimeError(
            "OpenCL cannot be used in a process that was forked after its parent had used it. "
            'Start workers with the "spawn" method, use threads, or pass device="cpu".'
        )


def _search() -> list[tuple[Device, Any]]:
    cl = opencl()
    try:
        platforms = cl.get_platforms()
    except cl.Error as error:
        raise RuntimeError(f"No OpenCL driver was found ({error}). {_NO_DRIVER}") from error
    handles, notes = [], []
    for platform in platforms:
        try:
            handles += [h for h in platform.get_devices() if h.available and h.compiler_available]
            notes.append(printable(platform.name))
        except cl.Error as error:
            notes.append(f"{printable(platform.name)}: {error}")
    if not handles:
        drivers = "; ".join(notes) or "none"
        raise RuntimeError(
            f"No OpenCL driver has a usable device (drivers: {drivers}). {_NO_DRIVER}"
        )

    def kind(handle: Any) -> _Kind:
        if handle.type & cl.device_type.CPU:
            return "cpu"
        return "gpu" if handle.type & cl.device_type.GPU else "accelerator"

    handles.sort(key=lambda handle: get_args(_Kind).index(kind(handle)))
    return [
        (
            Device(
                index=index,
                name=printable(handle.name.strip()),
                platform=printable(handle.platform.name.strip()),
                kind=kind(handle),
                memory=handle.global_mem_size,
                double="cl_khr_fp64" in handle.extensions,
            ),
            handle,
        )
        for index, handle in enumerate(handles)
    ]
