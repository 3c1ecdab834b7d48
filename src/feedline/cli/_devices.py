"""`feedline devices`."""

from dataclasses import asdict

from feedline._errors import counted
from feedline.cli._options import AsJson
from feedline.cli._printing import say, say_json


def devices(as_json: AsJson = False) -> None:
    """List the devices that MRI reconstruction can run on.

    If there is no OpenCL device, it says why.
    """
    from feedline._machine import usable_cores
    from feedline.mri.backends.opencl import _devices as opencl

    cores, found = usable_cores(), opencl.devices()
    notes = [] if found else [f"There is no OpenCL device. {opencl.why_no_devices()}"]
    if as_json:
        say_json({"cores": cores, "opencl": list(map(asdict, found)), "notes": notes})
        return
    say(f"cpu       native code on {counted(cores, 'core')}")
    for device in found:
        precision = "single and double" if device.double else "single"
        say(
            f"opencl:{device.index:<2} {device.name} ({device.kind}, {device.platform}), "
            f"{device.memory / 2**30:.1f} GiB, {precision} precision"
        )
    if len(found) > 1:
        say(f"opencl:local is opencl:{opencl.for_this_rank(found).index} in this process")
    for note in notes:
        say("", note)
