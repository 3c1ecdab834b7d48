"""What both HDF5 sources share: many files, their errors and one chunk cache."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import h5py

from feedline._arguments import integer, skips_errors
from feedline._errors import FeedlineError
from feedline._progress import Progress
from feedline.dataset._source import Source
from feedline.hdf5._cache import ChunkCache
from feedline.hdf5._file import DamagedFile, File, is_hdf5
from feedline.storage._patterns import Paths, find_files

_T = TypeVar("_T")
_SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5")
_log = logging.getLogger("feedline")


class Hdf5Source(Source):
    def __init__(self, on_error: str, cache_bytes: int) -> None:
        self.skips_errors = skips_errors(on_error)
        self._cache = ChunkCache(integer("cache_bytes", cache_bytes))
        self._lost: list[FeedlineError] = []

    def lost(self) -> list[FeedlineError]:
        return list(self._lost)

    def _survey(self, paths: Paths, look: Callable[[File, h5py.File], _T]) -> list[_T]:
        """What `look` finds in each file. Under `skip`, one that is damaged is left out."""
        names = find_files(paths, belongs=_belongs, kind="HDF5 files")
        found = []
        with Progress("Opening HDF5 files", len(names)) as progress:
            for file in map(File, names):
                try:
                    with file.opened() as handle:
                        found.append(look(file, handle))
                except DamagedFile as error:
                    if not self.skips_errors:
                        raise
                    _log.warning("Skipped %s", error)
                    self._lost.append(error)
                progress.advance()
        if not found:
            raise self._lost[0]
        return found


def digest(facts: Iterable[Any]) -> str:
    """A fingerprint from things that have a stable `repr`."""
    state = hashlib.sha256()
    for fact in facts:
        state.update(ascii(fact).encode())
    return state.hexdigest()[:16]


def _belongs(path: str) -> bool:
    # A damaged file with the usual suffix must be reported, not taken for clutter.
    return path.lower().endswith(_SUFFIXES) or is_hdf5(path)
