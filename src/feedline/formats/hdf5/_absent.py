"""Data that a file promises and does not have. HDF5 reads fill values there, and says nothing."""

from __future__ import annotations

import math
import os

import h5py
from h5py import h5d

from feedline._errors import first_few
from feedline.formats.hdf5._layout import members_of, unopened

_MOST_UNWRITTEN = 1 << 30


def broken_links(handle: h5py.File) -> list[str]:
    """A sentence for each name that leads to nothing."""
    return [unopened(name) for name, item in members_of(handle) if item is None]


def missing_sources(dataset: h5py.Dataset, name: str) -> str:
    """A sentence on the files that a virtual dataset is made of and cannot find; or ""."""
    plist = dataset.id.get_create_plist()
    if plist.get_layout() != h5d.VIRTUAL:
        return ""
    here = os.path.dirname(dataset.file.filename)
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", here).split(os.pathsep)
    folders = [*prefixes, here, os.path.dirname(os.path.realpath(dataset.file.filename)), ""]

    def exists(file: str) -> bool:
        names = [file, *[os.path.basename(file)] * os.path.isabs(file)]
        return any(os.path.exists(os.path.join(folder, n)) for folder in folders for n in names)

    files = {plist.get_virtual_filename(n) for n in range(plist.get_virtual_count())}
    # A name with % in it is a pattern, for as many files as there are.
    missing = sorted(file for file in files if file != "." and "%" not in file and not exists(file))
    if not missing:
        return ""
    listed = first_few(missing, 3)
    return f"{name!r} is virtual, and gives fill values in place of the missing {listed}."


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
