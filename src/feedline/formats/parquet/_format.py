"""Parquet for the commands. pyarrow is imported only once a file has matched."""

from __future__ import annotations

from feedline._arguments import OnError
from feedline.formats._format import DataFiles, Format, OpenedDataset
from feedline.formats.parquet._detect import is_parquet
from feedline.formats.parquet._partitions import is_partition
from feedline.storage._file import File


class ParquetFormat(Format):
    name, title = "parquet", "Parquet"
    options, noun = ("column",), "Parquet files"
    advice = ("The first epoch of a full shuffle decodes the row groups into the cache.",)

    def matches(self, file: File) -> bool:
        return is_parquet(file)

    def descends(self, name: str) -> bool:
        return is_partition(name)

    def open(self, found: DataFiles, on_error: OnError) -> OpenedDataset:
        from feedline.formats.parquet._commands import open_files

        return open_files(found, on_error)

    def open_raw(self, found: DataFiles, on_error: OnError) -> OpenedDataset:
        from feedline.formats.parquet._commands import open_every_column

        return open_every_column(found, on_error)
