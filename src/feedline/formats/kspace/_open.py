"""Telling the k-space formats apart, and opening a file of any of them."""

from collections.abc import Collection

import h5py

from feedline._errors import Location, StorageError, first_few
from feedline.formats.hdf5._cache import ChunkCache
from feedline.formats.hdf5._detect import is_hdf5
from feedline.formats.hdf5._file import DamagedFile, ForeignFile, Hdf5File
from feedline.formats.hdf5._layout import members_of, unopened
from feedline.formats.hdf5._links import member
from feedline.formats.kspace._arrays import BartScan, ChallengeScan
from feedline.formats.kspace._fastmri import FastMriScan
from feedline.formats.kspace._ismrmrd import IsmrmrdScan
from feedline.formats.kspace._scan import NoKspaceError, Scan
from feedline.formats.kspace._stream import refuse_stream
from feedline.formats.kspace._trajectory import ScanOptions
from feedline.storage._file import File
from feedline.storage._file_types import HEAD, seems_to_be
from feedline.storage._patterns import natural_key

_HDF5_SUFFIXES = (".h5", ".hdf5", ".mrd")
_FORMATS = "K-space is read from BART's .cfl and from ISMRMRD, fastMRI and CG-SENSE challenge HDF5."


def may_hold_kspace(file: File) -> bool:
    return file.name.lower().endswith((".cfl", *_HDF5_SUFFIXES)) or is_hdf5(file)


def open_scans(
    stored: File, options: ScanOptions, keys: Collection[str], cache: ChunkCache
) -> list[Scan]:
    """The measurements in a file, ready to give the columns `keys`."""
    here = Location(stored.name)
    if stored.name.lower().endswith(".cfl"):
        return [BartScan(stored, options)]
    if not may_hold_kspace(stored):
        refuse_stream(stored)
        seems = seems_to_be(stored.read(0, HEAD))
        cause = f"this seems to be {seems[0]}, not k-space." if seems else "this is not k-space."
        raise StorageError(cause, _FORMATS, here)
    try:
        return _open_hdf5(Hdf5File(stored), options, keys, cache)
    except ForeignFile as error:
        refuse_stream(stored)
        # Under such a name it is a failed download or the like, which `skip` passes over.
        raise DamagedFile(error.cause, error.remedy, here) from error


def measurement_groups(handle: h5py.File) -> list[str]:
    """The groups that hold ISMRMRD's header and readouts. The usual one comes first."""
    groups = [
        name
        for name, item in [("", handle), *members_of(handle)]
        if isinstance(item, h5py.Group) and "xml" in item and "data" in item
    ]
    return sorted(groups, key=lambda name: (name != "dataset", natural_key(name)))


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
        return [IsmrmrdScan(file, groups[0], options)]
    if lost := [name for name in ("kspace", "rawdata", "dataset") if members.get(name, 0) is None]:
        raise DamagedFile(unopened(lost[0]), "", Location(file.path))
    held = first_few(list(members), 8) or "nothing"
    cause = f"it has no 'kspace', 'rawdata' or 'dataset/data', but holds {held}."
    remedy = f"{_FORMATS} Read other layouts with read_hdf5."
    raise NoKspaceError(cause, remedy, Location(file.path))
