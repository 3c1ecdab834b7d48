"""The OpenCL back end. PyOpenCL is imported only when a device is looked for."""
