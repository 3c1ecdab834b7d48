"""The values of a dataset in a k-space file, wherever HDF5 keeps them."""

from typing import Any

import h5py

from feedline._errors import CorruptRecordError, or_skip, printable, warn
from feedline.dataset._ragged import Indices
from feedline.formats.hdf5._dependencies import Dependencies
from feedline.formats.hdf5._file import H5PY_ERRORS, Hdf5File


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
