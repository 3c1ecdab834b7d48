"""HDF5 files as sources and as output."""
