"""Telling HDF5 files from others, without importing h5py."""

from __future__ import annotations

from itertools import takewhile

from feedline.storage._file import File

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5")
_OFFSETS = (0, *(512 << n for n in range(24)))
_HEAD = (128 << 10) + len(_SIGNATURE)


def is_hdf5(file: File) -> bool:
    """Whether the file has HDF5's signature, at its start or after a user block."""
    if file.needs_copy:  # One request covers all but very large user blocks.
        head = file.read(0, _HEAD)
        return any(head.startswith(_SIGNATURE, offset) for offset in _OFFSETS)
    found = (file.peek(offset, offset + len(_SIGNATURE)) for offset in _OFFSETS)
    return _SIGNATURE in takewhile(bool, found)


def counts_as_hdf5(file: File) -> bool:
    """A damaged file with the usual suffix counts too, so that it is reported and not left out."""
    return file.name.lower().endswith(_SUFFIXES) or is_hdf5(file)
