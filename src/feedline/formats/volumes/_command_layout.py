"""`Layout`: which files the commands take for which column, and the cases that these make."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import MappingProxyType
from typing import Any, NamedTuple

from feedline._errors import FeedlineError, for_command_line
from feedline.formats._format import DataFiles, DataProblem
from feedline.formats.volumes._cases import Cases
from feedline.formats.volumes._detect_folders import FilesByPath
from feedline.storage._listing import joined
from feedline.storage._remote import Options

CHOOSE = "--column NAME=PATTERN chooses others."


class Paths(NamedTuple):
    """The files of one column."""

    patterns: list[str]
    #: The path within HDF5 files, or one for each channel.
    datasets: Sequence[str] = ()

    def argument(self) -> Any:
        paths, datasets = (each[0] if len(each) == 1 else list(each) for each in self)
        return (paths, datasets) if datasets else paths


class Layout(NamedTuple):
    columns: Mapping[str, Paths]
    stack: Sequence[str]
    label: str | None
    #: The folder that may have a dataset.json, or "".
    described_in: str = ""
    #: Whether files are stacked because their names end as nnU-Net's channels do.
    is_numbered: bool = False
    #: If the columns were guessed, what each one is in words.
    guess: str = ""
    #: Of the volumes that the guess leaves out, the splits that pair, and all the rest.
    other_splits: Sequence[Layout] = ()
    left_out: FilesByPath = MappingProxyType({})
    #: Why the cases cannot be whole, if the files of a column are all missing.
    lack: DataProblem | None = None

    def arguments(self) -> dict[str, Any]:
        return {key: column.argument() for key, column in self.columns.items()}

    def pair(self, storage: Options | None) -> Cases:
        """Pair the files and read their headers."""
        with self.showing_guess():
            return Cases(
                self.arguments(),
                stack=self.stack,
                storage_options=storage,
                skips=True,
                cache_bytes=0,
            )

    @contextmanager
    def showing_guess(self) -> Iterator[None]:
        """An error that leaves no case may come from a wrong guess, so it shows the guess."""
        try:
            yield
        except FeedlineError as error:
            if self.guess:
                shown = f"Going by the files' names, {self.guess}. {CHOOSE}"
                error.remedy = f"{for_command_line(error.remedy)} {shown}".lstrip()
            raise


class Paired(NamedTuple):
    """What `DataFiles.layout` holds for volumes."""

    layout: Layout
    cases: Cases


def with_cases(given: DataFiles, layout: Layout, notes: Sequence[str]) -> DataFiles:
    cases = layout.pair(given.storage_options)
    parts = (part for case in cases.cases for column in case.files.values() for part in column)
    files = list({part.stored.file.name: part.stored.file for part in parts}.values())
    if layout.is_numbered:
        notes = [*notes, "files that end in _0000, _0001 and so on are the channels of one case."]
    return given._replace(files=files, notes=notes, folder="", layout=Paired(layout, cases))


def path_in(folder: str, pattern: str) -> str:
    return pattern if folder == os.curdir else joined(folder, pattern)
