"""Raw MRI data, in any of four formats, as a dataset."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from typing import Any

import h5py
import numpy as np
from numpy.typing import ArrayLike

from feedline._arguments import one_of
from feedline._errors import Location, StorageError, first_few
from feedline.dataset._checkpoint import digest
from feedline.dataset._context import Context
from feedline.dataset._dataset import Dataset, from_source
from feedline.dataset._ragged import Indices, Ragged
from feedline.dataset._source import Columns
from feedline.formats.hdf5._detect import is_hdf5
from feedline.formats.hdf5._file import Hdf5File
from feedline.formats.hdf5._links import member
from feedline.formats.hdf5._source import MultiFileSource
from feedline.formats.kspace._arrays import BartScan, ChallengeScan, FastMriScan
from feedline.formats.kspace._cfl import cfl_path
from feedline.formats.kspace._ismrmrd import IsmrmrdScan
from feedline.formats.kspace._scan import ExampleShapes, Scan
from feedline.formats.kspace._trajectory import ScanOptions, load_trajectory
from feedline.mri._arrays import image_shape
from feedline.mri._frequencies import UNITS
from feedline.storage._file import File, LocalFile
from feedline.storage._file_types import HEAD, seems_to_be
from feedline.storage._listing import find_files
from feedline.storage._patterns import PathLike, Paths, entries_of
from feedline.storage._remote import require_local

_DTYPES = {"kspace": np.complex64, "om": np.float64, "shape": np.int64}
_HDF5_SUFFIXES = (".h5", ".hdf5", ".mrd")
_FORMATS = "K-space is read from BART's .cfl and from ISMRMRD, fastMRI and CG-SENSE challenge HDF5."


def read_kspace(
    paths: Paths,
    trajectory: ArrayLike | PathLike | None = None,
    units: str | None = None,
    *,
    shape: Iterable[int] | None = None,
    on_error: str = "raise",
) -> Dataset:
    """BART, ISMRMRD, fastMRI or CG-SENSE challenge files, with an example for each image.

    `kspace` is complex64 `(coils, M)`, `om` is `(M, ndim)` in radians per pixel, and `shape` is
    the image's. A file that stores a whole grid gives `kspace` as `(coils, *shape)`, and `om`
    lists the grid's cells in that order. Columns that differ between examples are `Ragged`.

    Args:
        trajectory: where the samples lie, in place of what the files say: an array, a BART,
            NumPy or HDF5 file, or "cartesian". BART's data always needs one.
        units: the trajectory's: "radians/pixel", "cycles/pixel" or "cycles/fov". By default the
            first for arrays and .npy files, and the last for BART's and the challenge's files.
        shape: the image's size, in place of the header's or the one that the trajectory implies.
    """
    cartesian = isinstance(trajectory, str) and trajectory.lower() == "cartesian"
    options = ScanOptions(
        None if trajectory is None or cartesian else load_trajectory(trajectory),
        cartesian,
        None if units is None else one_of("units", units, UNITS),
        None if shape is None else image_shape(shape),
    )
    return from_source(_KspaceSource(paths, options, on_error))


def _find(paths: Paths, options: ScanOptions) -> list[str]:
    def belongs(file: File) -> bool:
        if options.trajectory and file.name == options.trajectory.path:
            return False
        return file.name.lower().endswith((".cfl", *_HDF5_SUFFIXES)) or is_hdf5(file)

    for entry in (entries := entries_of(paths)):
        require_local(entry)
    entries = [e if os.path.isdir(e) else cfl_path(os.path.expanduser(e)) or e for e in entries]
    # In a set, the two names of a BART pair count once.
    named = set(entries) if isinstance(paths, set | frozenset) else entries
    return [file.name for file in find_files(named, belongs=belongs, kind="k-space files")]


def _open(path: str, options: ScanOptions) -> Scan:
    if pair := cfl_path(path):
        return BartScan(pair, options)
    local = LocalFile(path)
    if not is_hdf5(local) and not path.lower().endswith(_HDF5_SUFFIXES):
        seems = seems_to_be(local.read(0, HEAD))
        cause = f"this seems to be {seems[0]}, not k-space." if seems else "this is not k-space."
        raise StorageError(cause, _FORMATS, Location(path))
    file = Hdf5File(local)
    with file.opened() as handle:
        members = {name: member(handle, name) for name in handle}
        arrays = {name for name, item in members.items() if isinstance(item, h5py.Dataset)}
        groups = [
            name
            for name, item in members.items()
            if isinstance(item, h5py.Group) and "xml" in item and "data" in item
        ]
    if "rawdata" in arrays:
        return ChallengeScan(file, options)
    if "kspace" in arrays:
        return FastMriScan(file, options)
    if "dataset" in groups or len(groups) == 1:
        return IsmrmrdScan(file, "dataset" if "dataset" in groups else groups[0], options)
    held = first_few(list(members), 8) or "nothing"
    cause = f"it has no 'kspace', 'rawdata' or 'dataset/data', but holds {held}."
    raise StorageError(cause, f"{_FORMATS} Read other layouts with read_hdf5.", Location(path))


class _KspaceSource(MultiFileSource):
    keys = tuple(_DTYPES)

    def __init__(self, paths: Paths, options: ScanOptions, on_error: str) -> None:
        super().__init__(on_error)
        names = _find(paths, options)
        self._scans = scans = self._open_each(
            "Opening k-space files", names, lambda name: _open(name, options)
        )
        self._bounds = np.cumsum([0, *(len(scan.sizes) for scan in scans)])
        distinct = {sizes for scan in scans for sizes in scan.sizes}
        self._ragged = {
            key for key in ("kspace", "om") if len({_shape(key, sizes) for sizes in distinct}) > 1
        }
        # Transforms learn from this column whether the images will stack.
        if len({sizes.image for sizes in distinct}) > 1:
            self._ragged.add("shape")

    def read(self, indices: Indices, keys: tuple[str, ...], context: Context) -> Columns:
        places = [self._place(index) for index in indices.tolist()]
        sizes = [self._scans[owner].sizes[number] for owner, number in places]
        columns: Columns = {}
        for key in keys:
            if key in self._ragged:
                columns[key] = Ragged(np.zeros(_shape(key, s), _DTYPES[key]) for s in sizes)
            else:
                shape = _shape(key, self._scans[0].sizes[0])
                columns[key] = np.zeros((len(places), *shape), _DTYPES[key])

        def fill(row: int) -> None:
            owner, number = places[row]
            values: dict[str, Any] = {"shape": sizes[row].image}
            if "kspace" in keys or "om" in keys:
                values["kspace"], values["om"] = self._scans[owner].read(number)
            for key in keys:
                columns[key][row][...] = values[key]

        context._each_row(fill)
        return columns

    def locate(self, index: int) -> Location:
        owner, number = self._place(index)
        return Location(self._scans[owner].path, number, noun="image")

    def fingerprint(self) -> str:
        # Plain numbers, since a checkpoint outlives the names of our classes.
        return digest(
            ascii((os.path.basename(scan.path), list(map(int, (*sizes.kspace, *sizes.image)))))
            for scan in self._scans
            for sizes in scan.sizes
        )

    def blocks(self) -> Indices:
        return self._bounds.astype(np.int64)


def _shape(key: str, sizes: ExampleShapes) -> tuple[int, ...]:
    """The shape of one example's value in a column."""
    ndim = len(sizes.image)
    shapes = {"kspace": sizes.kspace, "om": (math.prod(sizes.kspace[1:]), ndim), "shape": (ndim,)}
    return shapes[key]
