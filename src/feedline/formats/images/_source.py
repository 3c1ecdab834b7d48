"""Sources with a file for each example."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from feedline._errors import (
    WINDOW_OR_CACHE,
    CorruptRecordError,
    ImageError,
    IncompleteExampleError,
    Location,
    StorageError,
    or_skip,
    printable,
    warn,
)
from feedline._native.files import take_labels
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices, Ragged
from feedline.dataset._source import AccessPattern, BuiltinSource, Column, Columns
from feedline.dataset.indexed._cache import take_copies
from feedline.formats.images._classes import Labels
from feedline.formats.images._files import ImageFiles
from feedline.formats.images._names import Names
from feedline.storage._background import LANES, BackgroundTasks
from feedline.storage._cache import format_size, user_cache

IMAGE, FILENAME, MASK = "image/encoded", "image/filename", "mask/encoded"
LABEL, TEXT = "image/class/label", "image/class/text"
_AHEAD = 128


class ImageFileSource(BuiltinSource):
    """A source with a file for each example."""

    #: Whether a file that the system cannot read counts as damage, as it does for `verify`.
    skips_unreadable = False

    def _read_each(
        self, read: Callable[[int], None], rows: Sequence[int], context: Context, grain: int
    ) -> None:
        """Call `read` for each place in `rows`, in parallel. An error loses that row alone."""

        def as_damage(place: int) -> None:
            try:
                read(place)
            except StorageError as error:
                raise ImageError(error.cause, error.remedy) from error

        context._each_row(as_damage if self.skips_unreadable else read, grain, rows)


class Masks(NamedTuple):
    files: ImageFiles
    #: The index of each image's mask, or -1.
    pairs: Indices


class ImageSource(ImageFileSource):
    """The source of `read_images`."""

    def __init__(
        self,
        files: ImageFiles,
        names: Names,
        fingerprint: str,
        labels: Labels | None,
        masks: Masks | None,
        skip: bool,
    ) -> None:
        self._files, self._names, self._fingerprint = files, names, fingerprint
        self._labels, self._masks, self.skips_errors = labels, masks, skip
        self._texts = Names(labels.names if labels else ())
        self._columns: dict[str, Any] = {}
        self._tasks = BackgroundTasks(LANES)
        self.keys = (IMAGE, FILENAME, *[LABEL, TEXT] * bool(labels), *[MASK] * bool(masks))
        self.class_names = {LABEL: labels.names} if labels else {}
        self.fetches = files.fetches or bool(masks and masks.files.fetches)

    def add_columns(self, columns: Mapping[str, Any]) -> None:
        """Each is an array or a list, with a row for each image."""
        for key in filter(self.keys.__contains__, columns):
            cure = ": pass classes=False" * (key in (LABEL, TEXT))
            raise ValueError(f"columns cannot have {key!r}, which read_images gives itself{cure}")
        self._columns.update(columns)
        self.keys += tuple(columns)

    def __len__(self) -> int:
        return len(self._names)

    def read(self, indices: Indices, keys: tuple[str, ...], context: Context) -> Columns:
        return {key: self._column(key, indices, context) for key in keys}

    def locate(self, index: int) -> Location:
        return Location(self._files.path(index), index, noun="image")

    def fingerprint(self) -> str:
        return self._fingerprint

    def copied_bytes(self) -> int:
        return self._files.copied_bytes + (self._masks.files.copied_bytes if self._masks else 0)

    def prepare(self, access: AccessPattern) -> None:
        if not access.shuffled or access.window is not None or not self.copied_bytes():
            return
        if (needed := self.copied_bytes() + access.others) > (budget := user_cache().budget):
            warn(
                f"this remote data has {format_size(needed)} and the cache holds "
                f"{format_size(budget)}, so a full shuffle fetches much of the zip again and "
                "again. " + WINDOW_OR_CACHE
            )

    def lookahead(self) -> int:
        return _AHEAD * bool(self.copied_bytes())

    def anticipate(self, indices: Indices) -> None:
        self._files.prefetch(indices, self._tasks)
        if self._masks:
            pairs = self._masks.pairs[indices]
            self._masks.files.prefetch(pairs[pairs >= 0], self._tasks)

    def forget(self) -> None:
        self._tasks.forget()

    def _column(self, key: str, indices: Indices, context: Context) -> Column:
        if key in self._columns:
            column: Column = take_copies(self._columns[key], indices)
            return column
        if key == FILENAME:
            return self._names.take(indices)
        if key in (LABEL, TEXT) and self._labels:
            take_labels(self._labels.values, indices, labels := np.empty(len(indices), np.int64))
            return labels if key == LABEL else self._texts.take(labels)
        if key == MASK and (masks := self._masks):
            pairs = masks.pairs[indices]
            return self._contents(masks.files, pairs, partial(_mask_reader, masks), context)
        return self._contents(self._files, indices, self._files.reader, context)

    def _contents(
        self,
        files: ImageFiles,
        indices: Indices,
        reader: Callable[[list[int]], Callable[[int], bytes]],
        context: Context,
    ) -> Ragged:
        column, left = files.read_at_once(indices, context)
        if not left:
            return column
        read, found = reader(indices[left].tolist()), dict[int, bytes]()
        self._read_each(lambda n: found.__setitem__(left[n], read(n)), left, context, grain=8)
        return Ragged(map(found.get, range(len(column)), column)) if found else column


def _mask_reader(masks: Masks, indices: list[int]) -> Callable[[int], bytes]:
    """`indices` are those of the masks, with -1 for an image that has none."""
    pairs = np.array(indices)
    read, places = masks.files.reader(pairs[pairs >= 0].tolist()), np.cumsum(pairs >= 0) - 1

    def read_mask(row: int) -> bytes:
        if pairs[row] < 0:
            raise IncompleteExampleError("no mask has this image's stem.", or_skip("Add the mask"))
        try:
            return read(int(places[row]))
        except (ImageError, CorruptRecordError) as error:
            path = printable(masks.files.path(int(pairs[row])))
            raise type(error)(f"its mask {path}: {error.cause}", error.remedy) from error

    return read_mask
