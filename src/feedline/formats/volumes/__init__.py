"""Volumes in NIfTI, HDF5 and NumPy files, whole or in patches."""
