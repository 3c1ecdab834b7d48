"""The cases of a dataset of volumes, from the headers of their files."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from feedline._arguments import integer, one_of
from feedline._errors import (
    CorruptRecordError,
    FeedlineError,
    IncompleteExampleError,
    Location,
    StorageError,
    counted,
    or_skip,
    printable,
)
from feedline.formats.hdf5._cache import DEFAULT_CACHE_BYTES
from feedline.formats.hdf5._file import DamagedFile, ForeignFile, Hdf5File
from feedline.formats.volumes._channels import ChannelAxis, put_channels_last
from feedline.formats.volumes._finding import Entry, checked_columns
from feedline.formats.volumes._geometry import affine_gap, spacing_gap
from feedline.formats.volumes._hdf5 import open_dataset
from feedline.formats.volumes._headers import open_file
from feedline.formats.volumes._pairing import CaseFiles, pair_files
from feedline.formats.volumes._stored import Caches, Shape
from feedline.formats.volumes._volume import FileVolume, StackedVolume, Volume
from feedline.storage._background import for_each
from feedline.storage._remote import Options

_MOST_VOXELS = 1 << 60
_MOST_AXES = 16
_IDENTITY = np.eye(4)


@dataclass
class Case:
    name: str
    #: The first of its files.
    path: str
    #: The files that opened, by column.
    files: dict[str, list[FileVolume]] = field(default_factory=dict)
    #: The columns that opened whole.
    volumes: dict[str, Volume] = field(default_factory=dict)
    #: Why it cannot be read. It is sound if there is no entry.
    errors: list[FeedlineError] = field(default_factory=list)
    shape: Shape = ()
    affine: NDArray[np.float64] = field(default_factory=lambda: _IDENTITY)
    #: A sentence if its files lie differently in space, or "".
    affine_gap: str = ""

    @property
    def error(self) -> FeedlineError | None:
        return self.errors[0] if self.errors else None

    def refuse(self, cause: str, path: str, remedy: str = "Mend the case") -> None:
        advice = or_skip(remedy, "leave it out")
        self.errors.append(IncompleteExampleError(printable(cause), advice, Location(path)))


class Cases:
    """With `skips`, no single case raises. Otherwise one that lacks a file does."""

    def __init__(
        self,
        columns: Any,
        *,
        stack: str | Iterable[str] = (),
        channels: ChannelAxis | None = None,
        storage_options: Options | None = None,
        spatial: int | None = None,
        skips: bool = False,
        cache_bytes: int = DEFAULT_CACHE_BYTES,
    ) -> None:
        checked = checked_columns(columns)
        self.keys = tuple(checked)
        stacked = self.chosen("stack", stack)
        one_of("channels", channels, (None, *get_args(ChannelAxis)))
        self.caches = Caches(integer("cache_bytes", cache_bytes))
        paired, self.unpaired = pair_files(checked, stacked, storage_options)
        if self.unpaired and not skips:
            if others := len(self.unpaired) - 1:
                self.unpaired[0].cause += f" A file is lacking in {counted(others, 'more case')}."
            raise self.unpaired[0]
        hdf5: dict[str, Hdf5File] = {}
        self.cases = for_each(
            lambda files, _: self._open(files, hdf5, skips), paired, "Reading headers"
        )
        self.spatial = spatial or self._usual_axes()
        self._takes_size = spatial is not None
        doubts = put_channels_last([case.files for case in self.cases], self.spatial, channels)
        self._drop_odd_channel_axes()
        for case in self.cases:
            self._assemble(case, stacked)
        sound = [case for case in self.cases if not case.errors]
        #: For each column, a type that holds the values of every sound case.
        self.dtypes = {
            key: np.result_type(*{case.volumes[key].dtype for case in sound} or [np.uint8])
            for key in self.keys
        }
        placed = {case.name: case.affine for case in sound if case.affine is not _IDENTITY}
        #: A sentence if the spacings of the cases differ widely, or "".
        self.spacing_gap = spacing_gap(placed, self.spatial)
        self.warnings = [*doubts, *self._warnings(sound)]

    def chosen(self, argument: str, keys: str | Iterable[str]) -> tuple[str, ...]:
        """The columns that an argument names: one, or several."""
        listed = [keys] if isinstance(keys, str) or not isinstance(keys, Iterable) else keys
        named = {one_of(f"each column in {argument}", key, self.keys) for key in listed}
        return tuple(key for key in self.keys if key in named)

    def keep_usual_channels(self, key: str) -> Shape:
        """Give the channels of most sound cases, and refuse the others, as patches must stack."""
        sound = [case for case in self.cases if not case.errors]
        counts = Counter(case.volumes[key].shape[self.spatial :] for case in sound)
        usual = max(counts, key=counts.__getitem__, default=())
        for case in sound:
            if (volume := case.volumes[key]).shape[self.spatial :] != usual:
                wanted = usual or "single one"
                cause = f"its shape {volume.shape} has other channels than the usual {wanted}."
                case.refuse(cause, volume.path, "Give a size with a number for each spatial axis")
        return usual

    def _open(self, found: CaseFiles, hdf5: dict[str, Hdf5File], skips: bool) -> Case:
        case = Case(found.name, found.entries[self.keys[0]][0].file.name)
        for key, entries in found.entries.items():
            opened = []
            for entry in entries:
                try:
                    opened.append(self._open_entry(entry, hdf5))
                except (DamagedFile, ForeignFile) as error:
                    place = Location(entry.file.name)
                    case.errors.append(CorruptRecordError(error.cause, error.remedy, place))
                except FeedlineError as error:
                    is_local = isinstance(error, StorageError) and not entry.file.needs_copy
                    if not error._skippable and not (skips and is_local):
                        raise
                    case.errors.append(error.with_traceback(None))
            if opened:
                case.files[key] = opened
        return case

    def _open_entry(self, entry: Entry, hdf5: dict[str, Hdf5File]) -> FileVolume:
        if not entry.dataset:
            return open_file(entry.file, self.caches)
        file = hdf5.setdefault(entry.file.name, Hdf5File(entry.file))
        stored = open_dataset(file, entry.dataset, self.caches)
        return FileVolume(stored, tuple(range(len(stored.shape))))

    def _parts(self, key: str) -> list[FileVolume]:
        return [part for case in self.cases for part in case.files.get(key, ())]

    def _usual_axes(self) -> int:
        """Three, unless most files of some column have two."""
        counts = (Counter(part.most_spatial for part in self._parts(key)) for key in self.keys)
        return 2 if any(count and count.most_common(1)[0][0] == 2 for count in counts) else 3

    def _drop_odd_channel_axes(self) -> None:
        """Some tools add an axis of one channel. It goes if other files of the column lack it."""
        for parts in map(self._parts, self.keys):
            if any(len(part.shape) == self.spatial for part in parts):
                for part in parts:
                    part.drop_single_channels(self.spatial)

    def _assemble(self, case: Case, stacked: tuple[str, ...]) -> None:
        is_whole = not case.errors
        for key, parts in case.files.items():
            if len(parts) == 1 and key not in stacked:
                case.volumes[key] = parts[0]
                continue
            for part in parts:
                part.drop_single_channels(self.spatial)
                if len(part.shape) > self.spatial:
                    case.refuse(f"it is one channel, but has the shape {part.shape}.", part.path)
            if is_whole and len({part.shape for part in parts}) == 1:
                case.volumes[key] = StackedVolume(parts)
        parts = [part for parts in case.files.values() for part in parts]
        for part in parts:
            cause = f"its shape {part.shape} is not that of a {self.spatial}-D volume."
            if len(part.shape) > _MOST_AXES:
                case.refuse(
                    f"it has {len(part.shape)} axes, and {_MOST_AXES} is the most.", part.path
                )
            elif self._takes_size and 2 == part.most_spatial < self.spatial:
                case.refuse(cause, part.path, "Give a size with a number for each spatial axis")
            elif part.most_spatial < self.spatial or not 0 < math.prod(part.shape) < _MOST_VOXELS:
                case.refuse(cause, part.path)
            elif part.shape[: self.spatial] != parts[0].shape[: self.spatial]:
                cause = (
                    f"its shape is {part.shape}, but that of {parts[0].path} is {parts[0].shape}."
                )
                case.refuse(cause, part.path)
        if parts:
            case.shape = parts[0].shape[: self.spatial]
        case.affine = next((part.affine for part in parts if part.affine is not None), _IDENTITY)
        case.affine_gap = affine_gap(parts)

    def _warnings(self, sound: list[Case]) -> list[str]:
        gaps = [case.affine_gap for case in sound if case.affine_gap]
        if len(gaps) > 1:
            gaps[0] += f" The same goes for {counted(len(gaps) - 1, 'other case')}."
        faults = (
            f"{printable(part.path)}: {fault}"
            for key in self.keys
            for part in self._parts(key)
            for fault in part.stored.faults
        )
        return [*gaps[:1], *filter(None, [self.spacing_gap]), *faults]
