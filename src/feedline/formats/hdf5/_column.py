"""From the rows of a dataset to the values of a column: fields, strings and variable lengths."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any

import h5py
import numpy as np

from feedline._errors import (
    ONE_DATASET_EACH,
    CorruptRecordError,
    FeatureError,
    Location,
    warn,
)
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices, Ragged
from feedline.dataset._source import Column
from feedline.formats.hdf5._cache import ChunkCache
from feedline.formats.hdf5._complex import complex_dtype, complex_parts, joined_parts
from feedline.formats.hdf5._dependencies import Dependencies
from feedline.formats.hdf5._file import Hdf5File
from feedline.formats.hdf5._layout import (
    SIZED_KINDS,
    SIZES,
    did_you_mean,
    has_values,
    layout_of,
    not_found,
    string_kind,
)
from feedline.formats.hdf5._links import member
from feedline.formats.hdf5._rows import RowReader
from feedline.formats.hdf5._sizes import require_room
from feedline.formats.hdf5._slabs import Fail


class StoredColumn:
    """A dataset, or one field of a compound dataset, in one file."""

    __slots__ = ("dtype", "fields", "kind", "parts", "row_shape", "rows", "sizes")

    def __init__(
        self,
        rows: RowReader,
        fields: tuple[str, ...] = (),
        sizes: RowReader | None = None,
        complex: bool = False,
    ) -> None:
        self.rows, self.fields, self.sizes = rows, fields, sizes
        layout = rows.layout
        self.dtype, self.row_shape, self.kind = layout.native, layout.row_shape, layout.kind
        for name in fields:
            field = self.dtype[name]
            self.dtype, self.kind = field.base, string_kind(field)
            self.row_shape += field.shape
        self.parts = complex_parts(self.dtype) if complex else None
        if self.parts:
            self.dtype = complex_dtype(self.dtype)

    @property
    def is_ragged(self) -> bool:
        return bool(self.kind) or self.dtype.kind == "O"

    @property
    def type_name(self) -> str:
        """What must agree between files."""
        if self.kind in ("", "array") and self.dtype.kind == "O":
            return f"variable-length {np.dtype(h5py.check_vlen_dtype(self.dtype)).name}"
        return self.kind or str(self.dtype)

    def read(self, rows: Indices, context: Context, fail: Fail) -> Column:
        values = self.rows.read(rows, context, fail)
        for name in self.fields:
            values = values[name].copy()
        if self.parts:
            return joined_parts(values, self.parts)
        if self.sizes is not None:
            return Ragged(self._sized(values, self.sizes.read(rows, context, fail), fail))
        if not self.is_ragged:
            return values
        objects = np.fromiter(map(self._value, values.ravel().tolist()), object, values.size)
        return Ragged(objects.reshape(values.shape))

    def _value(self, stored: Any) -> Any:
        if isinstance(stored, np.ndarray):
            if self.kind == "bytes":
                return stored.tobytes()
            return stored.astype(stored.dtype.newbyteorder("="))  # a copy, since rows may repeat
        if self.kind == "str" and isinstance(stored, bytes):
            return stored.decode(errors="surrogateescape")
        if isinstance(stored, int):  # a row that was lost
            return {"str": "", "bytes": b""}.get(self.kind, np.empty(0))
        return stored

    def _sized(self, values: Any, sizes: Any, fail: Fail) -> Iterator[Any]:
        for place, (flat, size) in enumerate(zip(values, sizes, strict=True)):
            try:
                yield _unflatten(self.kind, np.asarray(flat), np.atleast_1d(size).tolist())
            except (ValueError, TypeError):
                name = self.rows.layout.name
                fail(place, CorruptRecordError(f"{name!r} disagrees with {name + SIZES!r}."))
                yield np.empty(0)


def _unflatten(kind: str, flat: Any, sizes: list[int]) -> Any:
    if kind == "array":
        return flat.reshape(sizes).copy()
    if sum(sizes) != flat.nbytes:
        raise ValueError
    parts = [flat[a:b].tobytes() for a, b in pairwise(accumulate(sizes, initial=0))]
    return np.array([part.decode() for part in parts] if kind == "str list" else parts, object)


def _lies_elsewhere(dataset: h5py.Dataset, name: str, handle: h5py.File) -> bool:
    parts = name.split("/")
    links = (handle.get("/".join(parts[: n + 1]), getlink=True) for n in range(len(parts)))
    linked = any(isinstance(link, h5py.ExternalLink) for link in links)
    return bool(linked or dataset.is_virtual or dataset.external)


class ColumnFinder:
    """Finds the columns of one open file. Fields of one dataset share its cached chunks."""

    def __init__(
        self,
        file: Hdf5File,
        handle: h5py.File,
        cache: ChunkCache,
        whole: bool = False,
        complex: bool = False,
    ) -> None:
        """With `whole`, an example is a dataset, and not one of its rows."""
        self._file, self._handle, self._cache, self._whole = file, handle, cache, whole
        self._complex = complex
        self._opened: dict[str, RowReader] = {}

    def column(self, path: str) -> StoredColumn:
        """The dataset at `path`, which may go on to name a field."""
        parts = [part for part in path.split("/") if part]
        for end in range(len(parts), 0, -1):
            name = "/".join(parts[:end])
            if isinstance(dataset := member(self._handle, name), h5py.Dataset):
                return self.of(dataset, name, tuple(parts[end:]))
        if isinstance(member(self._handle, path), h5py.Group):
            error = not_found(f"{path!r} is a group.", self._handle)
            error.remedy = ONE_DATASET_EACH + f" {error.remedy}"
            raise error
        raise not_found(f"there is no dataset {path!r}.", self._handle, path)

    def of(self, dataset: h5py.Dataset, name: str, fields: tuple[str, ...] = ()) -> StoredColumn:
        rows = self._opened.get(name) or self._open(dataset, name)
        dtype = rows.layout.native
        for field in fields:
            if field not in (dtype.names or ()):
                known = ", ".join(map(repr, dtype.names or ())) or "none"
                remedy = f"{did_you_mean(field, dtype.names or ())}Its fields: {known}."
                raise self._error(f"{name!r} has no field {field!r}.", remedy)
            dtype = dtype[field].base
        if rows.layout.kind not in SIZED_KINDS:
            return StoredColumn(rows, fields, complex=self._complex)
        sizes = self.column(name + SIZES).rows
        if sizes.layout.shape != rows.layout.shape:
            raise self._error(f"{name!r} and {name + SIZES!r} differ in length.")
        return StoredColumn(rows, sizes=sizes)

    def _open(self, dataset: h5py.Dataset, name: str) -> RowReader:
        if not has_values(dataset):
            raise self._error(f"{name!r} holds references, or nothing that NumPy can hold.")
        if self._file.stored.needs_copy and _lies_elsewhere(dataset, name, self._handle):
            cause = f"the values of {name!r} lie in other files, which a URL cannot lead to."
            raise self._error(cause, "Read those files, or copy them all to a disk.")
        layout = layout_of(dataset, name, self._handle)
        needs = None if layout.direct else Dependencies(self._file, self._handle, dataset, name)
        if needs:
            needs.require_filters()
        require_room(layout, self._whole, self._file.path)
        for sentence in needs.faults if needs else ():
            warn(sentence, self._file.path)
        rows = self._opened[name] = RowReader(self._file, layout, self._cache, needs)
        return rows

    def _error(self, cause: str, remedy: str = "") -> FeatureError:
        return FeatureError(cause, remedy, Location(self._file.path))
