"""`feedline devices`."""

from feedline._wording import counted
from feedline.cli._printing import say


def devices() -> None:
    """List what the NUFFT can run on, or say why there is no OpenCL device."""
    from feedline._machine import usable_cores
    from feedline.mri import _opencl

    cores = usable_cores()
    say(f"cpu       native code on {counted(cores, 'core')}")
    found = _opencl.devices()
    for device in found:
        precision = "single and double" if device.double else "single"
        say(
            f"opencl:{device.index:<2} {device.name} ({device.kind}, {device.platform}), "
            f"{device.memory / 2**30:.1f} GiB, {precision} precision"
        )
    if not found:
        say(f"\nThere is no OpenCL device. {_opencl.why_no_devices()}")
