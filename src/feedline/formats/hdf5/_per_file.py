"""`read_hdf5(per="file")`: each file is an example."""

from __future__ import annotations

import numpy as np

from feedline._errors import Location
from feedline.dataset._checkpoint import digest
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices
from feedline.dataset._source import Columns
from feedline.formats.hdf5._selection import Selection, require_one_type
from feedline.formats.hdf5._source import ColumnSource
from feedline.formats.hdf5._whole import WholeColumn, datasets_of
from feedline.storage._file import File


class FileSource(ColumnSource):
    _whole = True

    def _find_examples(self, files: list[File], selection: Selection) -> None:
        examples = self._survey(files, selection.example)
        self.keys = tuple(examples[0])
        self._bounds = np.arange(len(examples) + 1)
        for key in self.keys:
            require_one_type(key, [part for each in examples for part in datasets_of(each[key])])
        self._columns = {key: WholeColumn([each[key] for each in examples]) for key in self.keys}

    def read(self, indices: Indices, keys: tuple[str, ...], context: Context) -> Columns:
        self._note_keys(keys)
        return {key: self._columns[key].read(indices, context) for key in keys}

    def locate(self, index: int) -> Location:
        return Location(datasets_of(self._columns[self.keys[0]].values[index])[0].rows.file.path)

    def fingerprint(self) -> str:
        structure = (
            (part.rows.file.stored.size, part.rows.layout[:2], part.fields, part.type_name)
            for column in self._columns.values()
            for value in column.values
            for part in datasets_of(value)
        )
        return digest(map(ascii, ["per file", self._sample, *structure]))

    def blocks(self) -> Indices:
        return self._bounds

    def _announce(self, indices: Indices) -> None:
        for key in self._read_keys:
            self._columns[key].prefetch(indices, self._tasks)
