"""The OpenCL back end. PyOpenCL is imported only when a device is looked for."""

from feedline.mri.backends.opencl._devices import Device, devices, for_this_rank, why_no_devices

__all__ = ["Device", "devices", "for_this_rank", "why_no_devices"]
