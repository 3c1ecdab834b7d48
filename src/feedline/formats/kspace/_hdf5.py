"""The values of a dataset in a k-space file, wherever HDF5 keeps them."""

from typing import Any

import h5py
import numpy as np

from feedline._errors import CorruptRecordError, Location, or_skip, printable, warn
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices
from feedline.formats.hdf5._dependencies import Dependencies
from feedline.formats.hdf5._file import H5PY_ERRORS, DamagedFile, Hdf5File
from feedline.formats.hdf5._rows import RowReader
from feedline.mri._arrays import Array

_PARTS = (("r", "i"), ("real", "imag"), ("re", "im"))


class StoredValues:
    """One dataset. It holds no descriptor, and survives pickling."""

    def __init__(self, file: Hdf5File, handle: h5py.File, name: str) -> None:
        self._name, self._needs = name, Dependencies(file, handle, handle[name], name)
        self._needs.require_filters()
        for sentence in self._needs.faults:
            warn(sentence, file.path)

    def read(self, rows: slice | Indices) -> Any:
        """These rows. Damage among them is damage to one example."""
        try:
            return self._needs.read(rows, lambda dataset: dataset[rows])
        except H5PY_ERRORS as error:
            cause = f"'{printable(self._name)}' cannot be read: {printable(str(error))}."
            raise CorruptRecordError(cause, or_skip("Copy the file again")) from error

    def read_from(self, dataset: h5py.Dataset, rows: slice | None = None) -> Any:
        """These rows or all, while the file is being opened. Damage here is damage to the file."""
        wanted = slice(0, (dataset.shape or (1,))[0]) if rows is None else rows
        return self._needs.read_from(dataset, wanted, lambda _: dataset[rows or ()])


def read_whole(file: Hdf5File, handle: h5py.File, name: str) -> Any:
    return StoredValues(file, handle, name).read_from(handle[name])


def read_row(rows: RowReader, index: int, out: Array) -> None:
    """Fill `out` with one row. One that is stored as it is wanted goes there without a copy."""
    layout = rows.layout
    if layout.offset is not None and layout.dtype == out.dtype:
        offsets = np.array([layout.offset + index * layout.row_bytes])
        rows.file.read(offsets, out.reshape(1, -1).view(np.uint8))
        return
    errors: list[Exception] = []
    values = rows.read(np.array([index]), Context(0), lambda _, error: errors.append(error))
    if errors:
        raise errors[0]
    out[...] = as_complex(values).reshape(out.shape)


def complex_shape(dataset: h5py.Dataset, name: str, path: str) -> tuple[int, ...]:
    if not is_complex(dataset):
        cause = f"'{name}' must be complex, or a compound of r and i, not {dataset.dtype}."
        raise DamagedFile(printable(cause), "Read other layouts with read_hdf5.", Location(path))
    if not dataset.size:
        raise DamagedFile(f"'{name}' is empty.", "", Location(path))
    return tuple(dataset.shape)


def is_complex(dataset: h5py.Dataset) -> bool:
    return dataset.dtype.kind == "c" or dataset.dtype.names in _PARTS


def as_complex(values: Array) -> Array:
    """Join a compound's real and imaginary parts. Other values stay as they are."""
    if values.dtype.names is None:
        return values
    real, imaginary = values.dtype.names
    return np.asarray(values[real] + 1j * values[imaginary])
