"""What the sources of volumes and of patches share, and the source of whole volumes."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from feedline._arguments import OnError
from feedline._buffers import allocate
from feedline._errors import FeedlineError, Location, StorageError, log_skip
from feedline._machine import memory_shortage
from feedline.dataset._checkpoint import digest
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices, Ragged
from feedline.dataset._source import Columns
from feedline.formats.hdf5._source import MultiFileSource
from feedline.formats.volumes._cases import Case, Cases
from feedline.formats.volumes._statistics import measure
from feedline.formats.volumes._stored import Shape, StoredArray
from feedline.formats.volumes._volume import Volume
from feedline.storage._cache import entry_name, user_cache

_CASES_AHEAD = 4


class CaseSource(MultiFileSource):
    """The examples of cases, one case after another. Each example of a bad case fails."""

    #: Whether an example is a whole volume.
    _is_whole: bool

    def __init__(
        self,
        cases: Cases,
        on_error: OnError,
        statistics: str | Iterable[str],
        added: tuple[str, ...],
    ) -> None:
        """`added` are the columns that the source gives besides the user's."""
        super().__init__(on_error)
        self._cases, self.spatial_axes, self._caches = cases.cases, cases.spatial, cases.caches
        self._dtypes = dict(cases.dtypes)
        self._measured = {f"{k}/statistics": k for k in cases.chosen("statistics", statistics)}
        for key in {*added, *self._measured}.intersection(cases.keys):
            raise ValueError(f"the reader adds the column {key!r}: give yours another name")
        for key in self._measured.values():
            if self._dtypes[key].kind == "c":
                raise ValueError(f"statistics needs real numbers, and {key!r} is complex")
        self.keys = (*cases.keys, *added, *self._measured)
        self.fresh_keys = frozenset(cases.keys)
        self._lost = list(cases.unpaired)
        self._read_keys: tuple[str, ...] = ()
        self._check()
        self.fetches = any(each.file.needs_copy for each in self._stored())
        for error in self._lost:
            log_skip(error)

    def locate(self, index: int) -> Location:
        case = self._cases[number := self._place(index)[0]]
        return Location(case.path, number, name=case.name, noun="case")

    def fingerprint(self) -> str:
        return digest(
            ascii((case.name, case.shape, self._dtypes[key].name, key))
            for case in self._cases
            for key in self._dtypes
        )

    def blocks(self) -> Indices:
        return self._bounds

    def copied_bytes(self) -> int:
        def room(stored: StoredArray) -> int:
            if stored.is_compressed and not self._is_whole:
                return stored.copy_bytes()
            return min(stored.nbytes, stored.file.size) if stored.file.needs_copy else 0

        return sum(map(room, self._stored()))

    def lookahead(self) -> int:
        # Copies that are made ahead must not evict those in use.
        if not self.fetches or self._largest_copies > user_cache().budget:
            return 0
        return _CASES_AHEAD

    def anticipate(self, indices: Indices) -> None:
        for owner in dict.fromkeys(self._owners(indices)):
            for key, volume in self._cases[owner].volumes.items():
                for part in volume.parts if key in self._read_keys else ():
                    part.stored.fetch_ahead(self._is_whole)

    def forget(self) -> None:
        self._caches.tasks.forget()

    def _check(self) -> None:
        """Raise for what skipping cannot pass, and if no case is left."""
        errors = [*(error for case in self._cases for error in case.errors), *self._lost]
        for error in errors:
            if not error._skippable:
                raise error
        if not self._sound():
            raise errors[0]._offer(["verify"])
        sizes = sorted(stored.nbytes for stored in self._stored())
        self._largest_copies = sum(sizes[-4 * _CASES_AHEAD * len(self._dtypes) :])

    def _sound(self) -> list[Case]:
        return [case for case in self._cases if not case.errors]

    def _stored(self) -> list[StoredArray]:
        volumes = (volume for case in self._sound() for volume in case.volumes.values())
        return [part.stored for volume in volumes for part in volume.parts]

    def _owners(self, indices: Indices) -> list[int]:
        owners: list[int] = (self._bounds.searchsorted(indices, "right") - 1).tolist()
        return owners

    def _begin_read(self, indices: Indices, keys: tuple[str, ...]) -> tuple[list[Case], Columns]:
        """The case of each row, and those of the columns that the headers give."""
        self._read_keys = keys
        cases = [self._cases[owner] for owner in self._owners(indices)]
        columns: Columns = {}
        if "name" in keys:
            columns["name"] = Ragged(case.name for case in cases)
        if "affine" in keys and "affine" not in self._dtypes:
            columns["affine"] = np.array([case.affine for case in cases]).reshape(-1, 4, 4)
        return cases, columns

    def _each_case(self, cases: list[Case], context: Context, fill: Callable[[int], None]) -> None:
        def run(row: int) -> None:
            if error := cases[row].error:
                raise copy.copy(error)
            fill(row)

        context._each_row(run)

    def _statistics(self, volume: Volume) -> NDArray[np.float64]:
        make = partial(measure, volume, self.spatial_axes, not self._is_whole)
        values = self._remembered("statistics", volume, make, np.float64)
        return values.reshape(4, *volume.shape[self.spatial_axes :])

    def _remembered(
        self, kind: str, volume: Volume, make: Callable[[], NDArray[Any]], dtype: DTypeLike
    ) -> NDArray[Any]:
        """What `make` finds in all of a volume, as a flat array. It is kept on disk too."""

        def load() -> NDArray[Any]:
            if (identity := volume.identity()) is None:
                return make().ravel()
            cache, name = user_cache(), entry_name("index", kind, self.spatial_axes, identity)
            if (data := cache.load(name)) is not None:
                return np.frombuffer(data, dtype).copy()
            cache.store(name, (values := make().ravel()).tobytes())
            return values

        return self._caches.tables.fetch((id(volume), kind), load)


class VolumeSource(CaseSource):
    _is_whole = True

    def __init__(self, cases: Cases, on_error: OnError, statistics: str | Iterable[str]) -> None:
        super().__init__(cases, on_error, statistics, ("name", "affine"))
        self._bounds = np.arange(len(self._cases) + 1)
        #: The shape of each column's values, or None if it varies.
        self._fixed = {key: self._common_shape(key, 0) for key in cases.keys}
        for name, key in self._measured.items():
            channels = self._common_shape(key, self.spatial_axes)
            self._fixed[name] = None if channels is None else (4, *channels)

    def read(self, indices: Indices, keys: tuple[str, ...], context: Context) -> Columns:
        cases, columns = self._begin_read(indices, keys)
        stored = [key for key in keys if key in self._fixed]
        for key in stored:
            columns[key] = self._empty(key, cases)

        def fill(row: int) -> None:
            volumes = cases[row].volumes
            for key in stored:
                if key in volumes:
                    volumes[key].read_whole(columns[key][row])
                else:
                    columns[key][row][...] = self._statistics(volumes[self._measured[key]])

        if set(keys) - {"name"}:
            self._each_case(cases, context, fill)
        return {key: columns[key] for key in keys}

    def _common_shape(self, key: str, first_axis: int) -> Shape | None:
        shapes = {case.volumes[key].shape[first_axis:] for case in self._sound()}
        return shapes.pop() if len(shapes) == 1 else None

    def _empty(self, key: str, cases: list[Case]) -> NDArray[Any] | Ragged:
        dtype = self._dtypes.get(key, np.dtype(np.float64))
        shapes = [self._shape_of(key, case, dtype) for case in cases]
        if (fixed := self._fixed[key]) is None:
            return Ragged(allocate(shape, dtype) for shape in shapes)
        return allocate((len(cases), *fixed), dtype)

    def _shape_of(self, key: str, case: Case, dtype: np.dtype[Any]) -> Shape:
        if case.errors:
            return (0,)
        if key in self._measured:
            return (4, *case.volumes[self._measured[key]].shape[self.spatial_axes :])
        volume = case.volumes[key]
        if shortage := memory_shortage(math.prod(volume.shape) * dtype.itemsize):
            raise _too_large(volume, shortage)
        return volume.shape


def _too_large(volume: Volume, shortage: str) -> FeedlineError:
    cause = f"it declares the shape {volume.shape}, and reading it whole {shortage}."
    return StorageError(cause, "Read it in parts, with read_patches.", Location(volume.path))
