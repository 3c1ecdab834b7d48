"""Sources of many files, some of which may be damaged, and what both HDF5 sources add to that."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import h5py
import numpy as np

from feedline._arguments import OnError, integer, skips_errors
from feedline._errors import (
    WINDOW_OR_CACHE,
    CorruptRecordError,
    FeedlineError,
    StorageError,
    first_few,
    log_skip,
    warn,
)
from feedline._machine import local_ranks
from feedline._progress import tracked
from feedline.dataset._checkpoint import digest
from feedline.dataset._ragged import Indices
from feedline.dataset._source import AccessPattern, BuiltinSource
from feedline.formats.hdf5._cache import ChunkCache
from feedline.formats.hdf5._detect import counts_as_hdf5
from feedline.formats.hdf5._file import DamagedFile, Hdf5File
from feedline.formats.hdf5._selection import Selection
from feedline.storage._background import LANES, BackgroundTasks, for_each
from feedline.storage._cache import format_size, user_cache
from feedline.storage._copies import BLOCK
from feedline.storage._file import File
from feedline.storage._listing import find_files
from feedline.storage._patterns import Paths
from feedline.storage._remote import Options

_T = TypeVar("_T")
_MOST_AHEAD = 1 << 18
_SPOT_BYTES = 2048
_COMPRESSED = re.compile(r"\.(h5|hdf5?)\.(gz|bz2|xz|zst|zip)\Z", re.IGNORECASE)


class MultiFileSource(BuiltinSource):
    """The examples of several files, one file after another."""

    _bounds: Indices  # the index of each file's first example, and then the total

    def __init__(self, on_error: OnError) -> None:
        self.skips_errors = skips_errors(on_error)
        self._lost: list[FeedlineError] = []

    def __len__(self) -> int:
        return int(self._bounds[-1])

    def lost(self) -> list[FeedlineError]:
        return list(self._lost)

    def _place(self, index: int) -> tuple[int, int]:
        """The number of an example's file, and its index in that file."""
        owner = int(self._bounds.searchsorted(index, "right")) - 1
        return owner, index - int(self._bounds[owner])

    def _open_each(self, title: str, files: Sequence[Any], open: Callable[[Any], _T]) -> list[_T]:
        """What `open` gives for each file. Under `skip`, one that is damaged is left out."""
        found = []
        for file in tracked(title, files):
            try:
                found.append(open(file))
            except (DamagedFile, CorruptRecordError) as error:
                if not self.skips_errors:
                    raise
                log_skip(error)
                self._lost.append(error)
        if not found:
            raise self._lost[0]._offer(["verify"])
        return found


class Hdf5Source(MultiFileSource):
    def __init__(self, on_error: OnError, cache_bytes: int, options: Options | None) -> None:
        super().__init__(on_error)
        self._cache = ChunkCache(integer("cache_bytes", cache_bytes))
        self._options, self._tasks = options, BackgroundTasks(LANES)
        self._copied_bytes = 0

    @property
    def fetches(self) -> bool:  # type: ignore[override]
        return bool(self._copied_bytes)

    def copied_bytes(self) -> int:
        return self._copied_bytes

    def prepare(self, access: AccessPattern) -> None:
        budget, needed = user_cache().budget, self._copied_bytes + access.others
        if access.shuffled and access.window is None and self._copied_bytes and needed > budget:
            warn(
                f"this remote data has {format_size(needed)} and the cache holds "
                f"{format_size(budget)}, so a full shuffle may fetch {format_size(BLOCK)} for "
                "every example. " + WINDOW_OR_CACHE
            )

    def lookahead(self) -> int:
        if not self._copied_bytes:
            return 0
        size = min(2 * LANES * BLOCK, user_cache().budget // local_ranks() // 4)
        return min(size * len(self) // self._copied_bytes + 1, _MOST_AHEAD)

    def anticipate(self, indices: Indices) -> None:
        # Finding where rows lie may itself have to read.
        self._tasks.add(object(), partial(self._announce, indices))

    def forget(self) -> None:
        self._tasks.forget()

    @abstractmethod
    def _announce(self, indices: Indices) -> None:
        """Call `RowReader.prefetch` for these examples."""

    def _survey(self, stored: list[File], look: Callable[[Hdf5File, h5py.File], _T]) -> list[_T]:
        """What `look` finds in each file that is sound."""
        self._copied_bytes = sum(file.size for file in stored if file.needs_copy)
        files, first_byte = list(map(Hdf5File, stored)), np.zeros(1, np.int64)

        def open(place: int) -> tuple[_T, File]:
            for coming in stored[place + 1 : place + LANES]:
                coming.prefetch(first_byte, 1, self._tasks)
            with files[place].opened() as handle:
                return look(files[place], handle), files[place].stored

        sound = self._open_each("Opening HDF5 files", range(len(files)), open)
        self._sample = _sample([file for _, file in sound])
        return [found for found, _ in sound]


class ColumnSource(Hdf5Source):
    """A source of several columns, which fetches ahead only those that are being read."""

    _whole: bool  # whether an example has its datasets whole, and not one row of each
    _read_keys: tuple[str, ...] = ()
    _early: Indices | None = None  # announced before any read had named the keys

    def __init__(
        self,
        paths: Paths,
        columns: dict[str, str] | None,
        complex: bool,
        on_error: OnError,
        cache_bytes: int,
        options: Options | None = None,
    ) -> None:
        super().__init__(on_error, cache_bytes, options)
        files = find_hdf5_files(paths, options)
        selection = Selection(columns, files, self._cache, whole=self._whole, complex=complex)
        self._find_examples(files, selection)

    @abstractmethod
    def _find_examples(self, files: list[File], selection: Selection) -> None:
        """Survey the files, and set `keys` and `_bounds`."""

    def anticipate(self, indices: Indices) -> None:
        if self._read_keys:
            super().anticipate(indices)
        else:
            self._early = indices

    def _note_keys(self, keys: tuple[str, ...]) -> None:
        if keys != self._read_keys:
            self._read_keys, early, self._early = keys, self._early, None
            if early is not None:
                self.anticipate(early)


def find_hdf5_files(paths: Paths, options: Options | None) -> list[File]:
    compressed: list[str] = []

    def belongs(file: File) -> bool:
        compressed.extend([file.name] * bool(_COMPRESSED.search(file.name)))
        return counts_as_hdf5(file)

    try:
        return find_files(paths, options, belongs=belongs, kind="HDF5 files")
    except StorageError as error:
        if compressed:
            error.remedy += f" Decompress {first_few(compressed, 2)} first."
        raise


def _sample(files: list[File]) -> str:
    """Hash a few bytes, to tell apart files of one structure without reading at a checkpoint."""
    chosen = dict.fromkeys(files[n * (len(files) - 1) // 3] for n in range(4))
    spots = [(file, file.size * eighths // 8) for file in chosen for eighths in (1, 3, 5, 7)]

    def read(spot: tuple[File, int], _: object) -> bytes:
        file, start = spot
        return file.read(start, start + min(_SPOT_BYTES, file.size // 4))

    return digest(map(ascii, for_each(read, spots)))
