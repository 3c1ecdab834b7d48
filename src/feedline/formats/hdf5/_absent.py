"""Data that a file promises and does not have. HDF5 reads fill values there, and says nothing."""

from __future__ import annotations

import math

import h5py

from feedline.formats.hdf5._layout import members_of, unopened

_MOST_UNWRITTEN = 1 << 30


def broken_links(handle: h5py.File) -> list[str]:
    """A sentence for each name that leads to nothing."""
    return [unopened(name) for name, item in members_of(handle) if item is None]


def is_mostly_unwritten(dataset: h5py.Dataset) -> bool:
    """Whether it declares over 1 GiB, and less than a hundredth of that was ever written."""
    size = math.prod(dataset.shape) * dataset.dtype.itemsize
    if size <= _MOST_UNWRITTEN or dataset.is_virtual or dataset.external:
        return False
    if not dataset.chunks:
        return not dataset.id.get_storage_size()
    written: int = dataset.id.get_num_chunks() * math.prod(dataset.chunks)
    return 100 * written < math.prod(dataset.shape)


def unwritten(dataset: h5py.Dataset) -> str:
    """A sentence on the parts that were never written, as when a writer was stopped; or ""."""
    if not dataset.size or dataset.is_virtual or dataset.external:
        return ""
    if not dataset.id.get_storage_size():
        return "It was never written, and reads as its fill value."
    if dataset.chunks:
        steps = zip(dataset.shape, dataset.chunks, strict=True)
        total = math.prod(-(-size // step) for size, step in steps)
        if (absent := total - dataset.id.get_num_chunks()) > 0:
            return (
                f"{absent:,} of its {total:,} chunks were never written, and read as fill values."
            )
    return ""
