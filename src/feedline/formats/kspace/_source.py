"""The source behind `read_kspace`: the columns of many scans."""

from __future__ import annotations

import copy
import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Literal

import numpy as np

from feedline._arguments import OnError
from feedline._buffers import allocate
from feedline._errors import FeatureError, Location, counted, first_few, warn
from feedline.dataset._checkpoint import digest
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices, Ragged
from feedline.dataset._source import Column, Columns
from feedline.formats.hdf5._cache import DEFAULT_CACHE_BYTES
from feedline.formats.hdf5._source import Hdf5Source
from feedline.formats.kspace._open import open_scans
from feedline.formats.kspace._scan import NoKspaceError, Scan
from feedline.formats.kspace._trajectory import ScanOptions
from feedline.storage._background import LANES
from feedline.storage._file import File

ColumnName = Literal[
    "kspace",
    "om",
    "shape",
    "target",
    "max",
    "crop",
    "file",
    "slice",
    "mask",
    "noise",
    "calibration",
]
COLUMNS = {
    "kspace": np.complex64,
    "om": np.float64,
    "shape": np.int64,
    "target": np.float32,
    "max": np.float64,
    "crop": np.int64,
    "file": str,
    "slice": np.int64,
    "mask": np.bool_,
    "noise": np.complex64,
    "calibration": np.complex64,
}
_USUAL = ("kspace", "om", "shape")
# These are known from the time of opening. A scan fills in the others.
_KNOWN = ("shape", "crop", "file", "slice")


class KspaceSource(Hdf5Source):
    fresh_keys = frozenset({"kspace"})

    def __init__(
        self,
        files: Sequence[File],
        unnamed: Collection[str],
        options: ScanOptions,
        keys: tuple[str, ...] | None,
        on_error: OnError,
    ) -> None:
        """`unnamed` are the files that a folder or a pattern gave, which may be other data."""
        super().__init__(on_error, DEFAULT_CACHE_BYTES, None)
        self._copied_bytes = sum(file.size for file in files if file.needs_copy)
        by_file = self._open_all(files, unnamed, options, keys or _USUAL)
        self._scans = [scan for scans in by_file for scan in scans]
        self._bounds = np.cumsum([0, *(len(scan.sizes) for scan in self._scans)])
        #: The number, within its file, of each scan's first example.
        self._firsts = [
            sum(len(scan.sizes) for scan in scans[:n])
            for scans in by_file
            for n in range(len(scans))
        ]
        calibrated = any(scan.has_calibration for scan in self._scans)
        self.keys = keys or (*_USUAL, *["calibration"] * calibrated)
        self._ragged = set(filter(self._varies, self.keys))
        if all(len(scan.sizes[0].kspace) > 2 for scan in self._scans):  # They are whole grids.
            self.implied_keys = frozenset({"om"})
        self._read_keys: tuple[str, ...] = ()  # so that nothing unselected is fetched ahead
        self._early: Indices | None = None  # announced before any read had named the keys
        self._warn()

    def available(self) -> list[str]:
        """The columns that all the files can give."""
        keys = []
        for key in COLUMNS:
            with suppress(FeatureError):
                self._varies(key)
                keys.append(key)
        return keys

    def with_columns(self, *keys: str) -> KspaceSource:
        """The same files with other columns, of those that are always opened."""
        other = copy.copy(self)
        other.keys, other._ragged = keys, set(filter(self._varies, keys))
        return other

    def read(self, indices: Indices, keys: tuple[str, ...], context: Context) -> Columns:
        if keys != self._read_keys:
            self._read_keys, early, self._early = keys, self._early, None
            if early is not None:
                self.anticipate(early)
        places = [self._place(index) for index in indices.tolist()]
        columns = {
            key: self._known(key, places) if key in _KNOWN else self._empty(key, places)
            for key in keys
        }
        stored = {key: column for key, column in columns.items() if key not in _KNOWN}

        def fill(row: int) -> None:
            owner, number = places[row]
            # The ellipsis makes a scalar's row an array that can be written to.
            out = {k: c[row] if isinstance(c, Ragged) else c[row, ...] for k, c in stored.items()}
            self._scans[owner].fill(number, out)

        if stored:
            context._each_row(fill)
        return columns

    def locate(self, index: int) -> Location:
        owner, number = self._place(index)
        return Location(self._scans[owner].path, self._firsts[owner] + number, noun="image")

    def fingerprint(self) -> str:
        # Plain numbers, since a checkpoint outlives the names of our classes.
        return digest(
            ascii((os.path.basename(scan.path), list(map(int, (*sizes.kspace, *sizes.image)))))
            for scan in self._scans
            for sizes in scan.sizes
        )

    def blocks(self) -> Indices:
        return self._bounds.astype(np.int64)

    def anticipate(self, indices: Indices) -> None:
        if self._read_keys:
            super().anticipate(indices)
        else:
            self._early = indices

    def _announce(self, indices: Indices) -> None:
        owners = self._bounds.searchsorted(indices, "right") - 1
        for owner in dict.fromkeys(owners.tolist()):
            numbers = indices[owners == owner] - self._bounds[owner]
            self._scans[owner].prefetch(numbers, self._read_keys, self._tasks)

    def _open_all(
        self,
        files: Sequence[File],
        unnamed: Collection[str],
        options: ScanOptions,
        keys: tuple[str, ...],
    ) -> list[list[Scan]]:
        strays: list[NoKspaceError] = []
        first_byte = np.zeros(1, np.int64)

        def open(place: int) -> list[Scan]:
            for coming in files[place + 1 : place + LANES] if self.fetches else ():
                coming.prefetch(first_byte, 1, self._tasks)
            try:
                return open_scans(files[place], options, keys, self._cache)
            except NoKspaceError as error:
                if files[place].name not in unnamed:
                    raise
                strays.append(error)
                return []

        by_file = self._open_each("Opening k-space files", range(len(files)), open)
        if not any(by_file):
            raise self._lost[0]._offer(["verify"]) if self._lost else strays[0]
        if strays:
            names = first_few([os.path.basename(error.path or "") for error in strays], 3)
            warn(f"passed over {counted(len(strays), 'file')} without imaging k-space: {names}")
        return by_file

    def _warn(self) -> None:
        paths: dict[str, dict[str, None]] = defaultdict(dict)
        for scan in self._scans:
            scan.warned = self._scans[0].warned
            for text in scan.warnings:
                paths[text][scan.path] = None
        for text, (first, *others) in paths.items():
            more = f" The same goes for {counted(len(others), 'other file')}." if others else ""
            warn(text + more, first)

    def _varies(self, key: str) -> bool:
        """Whether the column is a `Ragged`. This raises if a file cannot give it."""
        if key in ("file", "slice"):
            return key == "file"
        if key == "calibration" and not any(scan.has_calibration for scan in self._scans):
            raise self._scans[0].lacks(key)
        # Transforms learn from the kind of `shape` and `crop` whether the images will stack.
        found = {
            _sizes(scan, key, number) for scan in self._scans for number in scan.representatives()
        }
        return len(found) > 1

    def _known(self, key: str, places: list[tuple[int, int]]) -> Column:
        if key == "file":
            return Ragged(os.path.basename(self._scans[owner].path) for owner, _ in places)
        if key == "slice":
            return np.array([self._firsts[owner] + number for owner, number in places], np.int64)
        values = [_sizes(self._scans[owner], key, number) for owner, number in places]
        if key in self._ragged:
            return Ragged(np.array(value, np.int64) for value in values)
        return np.array(values, np.int64).reshape(-1, len(_sizes(self._scans[0], key, 0)))

    def _empty(self, key: str, places: list[tuple[int, int]]) -> Column:
        if key in self._ragged:
            shapes = (_sizes(self._scans[owner], key, number) for owner, number in places)
            return Ragged(allocate(shape, COLUMNS[key]) for shape in shapes)
        return allocate((len(places), *_sizes(self._scans[0], key, 0)), COLUMNS[key])


def _sizes(scan: Scan, key: str, number: int) -> tuple[int, ...]:
    """The value of `shape` or `crop`, or else the shape of the column's value."""
    if key == "shape":
        return scan.sizes[number].image
    return scan.crop(number) if key == "crop" else scan.shape_of(key, number)
