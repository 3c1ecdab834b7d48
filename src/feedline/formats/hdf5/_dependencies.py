"""What a dataset needs beyond its own file, and reads that notice when it has gone.

HDF5 gives fill values for a virtual source that it fails to open, whatever the cause.
"""

from __future__ import annotations

import os
import resource
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import h5py
import numpy as np

from feedline._errors import Location, StorageError, first_few
from feedline.dataset._ragged import Indices
from feedline.formats.hdf5._chunks import damaged_data
from feedline.formats.hdf5._file import H5PY_ERRORS, DamagedFile, ForeignFile, Hdf5File
from feedline.formats.hdf5._layout import filter_problem, filters_of
from feedline.formats.hdf5._links import find_file, member
from feedline.formats.hdf5._mappings import Mapping, Rows, external_segments, virtual_mappings
from feedline.storage._file import LocalFile, is_file

_T = TypeVar("_T")


class _Part(NamedTuple):
    """Rows that come from another file."""

    rows: Rows
    path: str  # as HDF5 finds it, which may depend on the working folder
    file: Hdf5File | None  # None for a raw file that was absent on opening
    dataset: str = ""  # that of a virtual source
    exact: bool = True  # False if the source may serve only some of the rows


class _Survey:
    """Walks from a dataset to all its sources, and to theirs."""

    def __init__(self, name: str) -> None:
        self.filters: dict[int, str] = {}
        self.endless = False
        self._name = name
        self._files: dict[str, Hdf5File] = {}
        self._sources: dict[tuple[str, str], tuple[list[_Part], tuple[int, ...]] | None] = {}
        self._faults: dict[str, set[str]] = {}

    def sentences(self) -> list[str]:
        return [
            f"{self._name!r} {fault} {first_few(sorted(names), 3)}."
            for fault, names in self._faults.items()
        ]

    def parts(self, dataset: h5py.Dataset, handle: h5py.File) -> list[_Part]:
        self.filters.update(filters_of(dataset.id.get_create_plist()))
        parts, holder = [], dataset.file.filename
        if dataset.id.fileno != handle.id.fileno:  # An external link led here.
            parts.append(_Part(Rows(), holder, self._file(holder)))
        for path, size, rows in external_segments(dataset) if dataset.external else ():
            file = self._file(path) if is_file(path) else None
            if file is None:
                self._note("is external, and cannot be read in place of the missing", path)
            elif file.stored.size < size:
                self._note("is external, and gives zeros past the end of the short", path)
            parts.append(_Part(rows, path, file))
        for entry in virtual_mappings(dataset) if dataset.is_virtual else ():
            for mapping in entry:
                self.endless |= mapping.endless
                if (found := self._virtual(mapping, dataset)) is None:
                    break
                parts += found
        return parts

    def _virtual(self, mapping: Mapping, owner: h5py.Dataset) -> list[_Part] | None:
        path: str | None = owner.file.filename
        if mapping.file != ".":
            path = find_file(mapping.file, owner.file.filename, "HDF5_VDS_PREFIX")
        try:
            if (
                path is not None
                and (key := (os.path.realpath(path), mapping.dataset)) not in self._sources
            ):
                self._sources[key] = [], ()  # A virtual dataset can be its own source.
                self._sources[key] = self._source(path, mapping.dataset)
        except (DamagedFile, ForeignFile):
            del self._sources[key]
            self._note("is virtual, and has no sound values in place of the damaged", mapping.file)
            return None
        if path is None or (source := self._sources[key]) is None:
            if not mapping.numbered:
                name = mapping.file + f":{mapping.dataset}" * (path is not None)
                shown = name.removeprefix(".:")
                self._note("is virtual, and gives fill values in place of the missing", shown)
            return None
        shown = f"{mapping.file}:{mapping.dataset}".removeprefix(".:")
        if mapping.is_scrambled(source[1]):
            self._note(
                "is virtual, and gives scrambled rows, since it maps another shape than that of",
                shown,
            )
        elif mapping.is_short(source[1]):
            self._note("is virtual, and gives no sound values past the end of the short", shown)
        parts = [_Part(rows, path, self._file(path), mapping.dataset) for rows in mapping.rows]
        return parts + [moved for part in source[0] for moved in _moved(part, mapping, source[1])]

    def _source(self, path: str, name: str) -> tuple[list[_Part], tuple[int, ...]] | None:
        with self._file(path).opened() as handle:
            if not isinstance(source := member(handle, name), h5py.Dataset):
                return None
            return self.parts(source, handle), source.shape or ()

    def _file(self, path: str) -> Hdf5File:
        if path not in self._files:
            whole = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
            self._files[path] = Hdf5File(LocalFile(whole))
            self._files[path].check()
        return self._files[path]

    def _note(self, fault: str, name: str) -> None:
        self._faults.setdefault(fault, set()).add(name)


def _moved(part: _Part, mapping: Mapping, shape: tuple[int, ...]) -> list[_Part]:
    """A part of a source, as rows of the virtual dataset that the source serves."""
    if not shape or not mapping.is_whole(shape):
        return [part._replace(rows=rows, exact=False) for rows in mapping.rows]
    start, stop = mapping.rows[0][:2]
    rows = part.rows._replace(start=start + part.rows.start, stop=min(start + part.rows.stop, stop))
    return [part._replace(rows=rows)]


class Dependencies:
    """The filters and the other files of a dataset, as they were on opening.

    It survives pickling. Reads take turns under the lock that h5py is used with.
    """

    def __init__(self, file: Hdf5File, handle: h5py.File, dataset: h5py.Dataset, name: str) -> None:
        survey = _Survey(name)
        self._file, self._name = file, name
        if file.stored.needs_copy:  # A URL leads to no other file.
            survey.filters.update(filters_of(dataset.id.get_create_plist()))
        self._parts = [] if file.stored.needs_copy else survey.parts(dataset, handle)
        self._rows = np.array([part.rows for part in self._parts], np.int64).reshape(-1, 4).T
        self.filters = tuple(survey.filters.items())
        #: A sentence on each kind of data that is absent or damaged.
        self.faults = survey.sentences()
        # HDF5 leaves a source that fails to open out of such a shape, so it is asked again.
        self._shape = dataset.shape if survey.endless else None
        if survey.endless and dataset.id.shape != self._shape:
            raise self._lost("its sources changed or failed while it was opened")
        self._dataset: Callable[[], h5py.Dataset | None] | None = None
        self._held: set[int] = set()  # the parts that HDF5 holds open for `_dataset`

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_dataset": None, "_held": set()}

    @property
    def has_other_files(self) -> bool:
        return bool(self._parts)

    def require_filters(self) -> None:
        if problem := filter_problem(self._name, self.filters, self._file.path):
            raise problem

    def read(self, rows: slice | Indices, fetch: Callable[[h5py.Dataset], _T]) -> _T:
        """What `fetch` gives, which reads these rows of the dataset."""
        # This process may not be the one that opened the file and loaded its filters.
        self.require_filters()
        try:
            with self._file.dataset(self._name, self._holds_too_many) as dataset:
                return self.read_from(dataset, rows, fetch)
        except StorageError:
            for number in self._touched(rows):  # HDF5 does not name a linked file that has gone.
                if file := self._parts[number].file:
                    file.check()
            raise

    def read_from(
        self, dataset: h5py.Dataset, rows: slice | Indices, fetch: Callable[[h5py.Dataset], _T]
    ) -> _T:
        """Like `read`, for a dataset that is open already."""
        if not self._parts:
            return fetch(dataset)
        if self._dataset is None or self._dataset() is not dataset:
            self._dataset, self._held = weakref.ref(dataset), set()
        parts = {number: self._parts[number] for number in self._touched(rows)}
        for part in parts.values():
            if part.file is None and part.exact and not is_file(part.path):
                raise damaged_data(self._name, f"{first_few([part.path], 1)} is missing")
        files = {part.file for part in parts.values() if part.file}
        try:
            if self._shape and any(np.less(dataset.shape, self._shape)):
                files = {part.file for part in self._parts if part.file}
                raise self._lost("HDF5 failed to open one of its sources")
            values = fetch(dataset)
            new = {n: part for n, part in parts.items() if part.dataset and n not in self._held}
            if new:
                # HDF5 has just tried to open these. A failure that lasts shows when we do the
                # same, and after one that has passed, HDF5 tries again in the second read.
                for part in {part[1:4]: part for part in new.values()}.values():
                    self._require_source(part)
                values = fetch(dataset)
                self._held.update(number for number, part in new.items() if part.exact)
            return values
        except H5PY_ERRORS:
            for file in files:  # HDF5 does not say why a raw file failed.
                file.stored.read(0, 1)
            raise
        finally:
            for file in files:  # Past the end of a file that shrank, HDF5 reads zeros.
                file.check()

    def _touched(self, rows: slice | Indices) -> list[int]:
        wanted = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else np.sort(rows)
        starts, stops, strides, lengths = self._rows
        firsts, lasts = wanted.searchsorted(starts), wanted.searchsorted(stops)
        touched = firsts < lasts
        for n in np.flatnonzero(touched & (lengths < strides)).tolist():  # These parts have gaps.
            places = (wanted[firsts[n] : lasts[n]] - starts[n]) % strides[n]
            touched[n] = (places < lengths[n]).any()
        return list(np.flatnonzero(touched).tolist())

    def _require_source(self, part: _Part) -> None:
        assert part.file is not None
        with part.file.opened() as handle:
            if not is_file(part.path) or member(handle, part.dataset) is None:
                source = first_few([f"{part.path}:{part.dataset}"], 1)
                raise self._lost(f"its source {source} has gone since it was opened")

    def _holds_too_many(self) -> bool:
        """HDF5 never closes a source, and there may be more of them than descriptors."""
        if not self._held or self._shape:  # It opens all sources to work out such a shape.
            return False
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4
        return 0 < most < len(self._held) and most < len({self._parts[n].path for n in self._held})

    def _lost(self, why: str) -> StorageError:
        return StorageError(f"{self._name!r} cannot be read: {why}.", "", Location(self._file.path))
