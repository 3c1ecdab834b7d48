"""Multi-coil MRI: the NUFFT, SENSE and reconstructions."""
