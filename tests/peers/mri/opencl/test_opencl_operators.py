from feedline import mri
from feedline.mri.backends.opencl._devices import why_no_devices
from support.operator_suite import OperatorSuite
from support.peers import missing, peer

peer("pyopencl")
if not mri.devices():
    missing(why_no_devices())


class TestOperators(OperatorSuite):
    device = "opencl"
