"""Tar shards for the commands."""

from __future__ import annotations

from collections.abc import Callable

from feedline._arguments import OnError
from feedline.dataset._dataset import Dataset
from feedline.formats._format import DataFiles, Format, OpenedDataset, WriteOptions
from feedline.formats.tar._detect import is_tar, split_suffix
from feedline.storage._file import File
from feedline.storage._report import WriteReport


class TarFormat(Format):
    name, title, sharded = "tar", "Tar", True
    suffixes = (".tar", ".tar.gz", ".tgz")
    ray_writer = "feedline.integrations.ray:write_tar"
    shard_format = "feedline.formats.tar._index:TAR"
    options, noun = ("column", "index"), "tar shards"

    def matches(self, file: File) -> bool:
        return is_tar(file)

    def prefix_of(self, target: str) -> str:
        return split_suffix(target)[0]

    def open(self, found: DataFiles, on_error: OnError) -> OpenedDataset:
        from feedline.formats.tar._commands import open_shards

        return open_shards(found, on_error, raw=False)

    def open_raw(self, found: DataFiles, on_error: OnError) -> OpenedDataset:
        from feedline.formats.tar._commands import open_shards

        return open_shards(found, on_error, raw=not found.options.column)

    def write(self, examples: Dataset, source: OpenedDataset, options: WriteOptions) -> WriteReport:
        from feedline.formats.tar._commands import as_members
        from feedline.formats.tar._writer import write_tar

        write: Callable[..., WriteReport] = options.writer or write_tar
        return write(
            as_members(examples, source),
            options.target,
            shards=options.shards,
            compression=options.compression,
            overwrite=options.overwrite,
            storage_options=options.storage_options,
        )
