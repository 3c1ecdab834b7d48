"""Telling the k-space formats apart, and opening a file of any of them."""

import itertools
from collections.abc import Collection
from contextlib import suppress

import h5py

from feedline._errors import Location, StorageError, first_few
from feedline.formats.hdf5._cache import ChunkCache
from feedline.formats.hdf5._detect import is_hdf5
from feedline.formats.hdf5._file import DamagedFile, ForeignFile, Hdf5File
from feedline.formats.hdf5._layout import unopened
from feedline.formats.hdf5._links import member
from feedline.formats.kspace._arrays import BartScan, ChallengeScan
from feedline.formats.kspace._fastmri import HEADER, TARGETS, FastMriScan
from feedline.formats.kspace._hdf5 import is_complex
from feedline.formats.kspace._ismrmrd import is_measurement, measurement_groups, open_measurements
from feedline.formats.kspace._scan import NoKspaceError, Scan
from feedline.formats.kspace._trajectory import ScanOptions
from feedline.storage._file import File
from feedline.storage._file_types import HEAD, seems_to_be

_HDF5_SUFFIXES = (".h5", ".hdf5", ".mrd")
_FORMATS = "K-space is read from BART's .cfl and from ISMRMRD, fastMRI and CG-SENSE challenge HDF5."


def may_hold_kspace(file: File) -> bool:
    return file.name.lower().endswith((".cfl", *_HDF5_SUFFIXES)) or is_hdf5(file)


def is_scanner_layout(stored: File) -> bool:
    """Whether an HDF5 file is meant as k-space. A table of examples may have such a column too."""
    with suppress(DamagedFile, ForeignFile), Hdf5File(stored).opened() as handle:
        kspace = member(handle, "kspace")
        if isinstance(kspace, h5py.Dataset) and is_complex(kspace) and kspace.ndim in (3, 4):
            is_alone = set(handle) <= {"kspace", "mask"} and kspace.maxshape[0] is not None
            return is_alone or any(name in handle for name in (HEADER, *TARGETS))
        if "rawdata" in handle and "trajectory" in handle:
            return True
        # A file with a group for each of a million images must not take long to tell apart.
        groups = itertools.islice((member(handle, name) for name in map(str, handle)), 16)
        return any(map(is_measurement, [handle, *groups]))
    return False


def open_scans(
    stored: File, options: ScanOptions, keys: Collection[str], cache: ChunkCache
) -> list[Scan]:
    """The measurements in a file, ready to give the columns `keys`."""
    here = Location(stored.name)
    if stored.name.lower().endswith(".cfl"):
        return [BartScan(stored, options)]
    if not may_hold_kspace(stored):
        name, advice = seems_to_be(stored.read(0, HEAD)) or ("of another format", "")
        raise StorageError(f"this seems to be {name}.", f"{_FORMATS} {advice}".strip(), here)
    try:
        return _open_hdf5(Hdf5File(stored), options, keys, cache)
    except ForeignFile as error:
        # Under such a name it is a failed download or the like, which `skip` passes over.
        raise DamagedFile(error.cause, error.remedy, here) from error


def _open_hdf5(
    file: Hdf5File, options: ScanOptions, keys: Collection[str], cache: ChunkCache
) -> list[Scan]:
    scan = None
    with file.opened() as handle:
        members = {name: member(handle, name) for name in handle if isinstance(name, str)}
        arrays = {name: item for name, item in members.items() if isinstance(item, h5py.Dataset)}
        if "kspace" in arrays and "rawdata" not in arrays:
            scan = FastMriScan(file, handle, arrays, keys, cache)
        groups = [] if scan else measurement_groups(handle)
    if scan:
        scan.check(options)  # Inside the block, a ValueError would be taken for damage.
        return [scan]
    if "rawdata" in arrays:
        return [ChallengeScan(file, options)]
    if groups:
        return open_measurements(file, groups, options)
    if lost := [name for name in ("kspace", "rawdata", "dataset") if members.get(name, 0) is None]:
        raise DamagedFile(unopened(lost[0]), "", Location(file.path))
    held = first_few(list(members), 8) or "nothing"
    cause = f"it has no 'kspace', 'rawdata' or 'dataset/data', but holds {held}."
    remedy = f"{_FORMATS} Read other layouts with read_hdf5."
    raise NoKspaceError(cause, remedy, Location(file.path))
