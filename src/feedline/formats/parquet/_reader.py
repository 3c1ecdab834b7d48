"""`read_parquet`."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from feedline._arguments import OnError, integer, skips_errors
from feedline._errors import warn
from feedline.dataset._dataset import Dataset, from_source
from feedline.formats.parquet._detect import is_parquet
from feedline.formats.parquet._partitions import is_partition
from feedline.formats.parquet._schema import import_arrow
from feedline.formats.parquet._source import ParquetSource
from feedline.formats.parquet._table import Table, checked_columns
from feedline.storage._file import File
from feedline.storage._listing import find_files
from feedline.storage._patterns import Paths

_SPLIT = re.compile(r"(train|validation|valid|val|test)((-[0-9].*)?\.parquet)?")


def read_parquet(
    paths: Paths,
    columns: Mapping[str, str] | Sequence[str] | None = None,
    *,
    on_error: OnError = "raise",
    cache_bytes: int = 512 << 20,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """The rows of Parquet files. It needs the extra `parquet`.

    Args:
        paths: a file, a folder, a glob, or a list of these. Each may be a URL such as `hf://...`,
            whose file system takes `storage_options`. Folders such as `label=cat/` give a column.
        columns: a list of names, or a dict from keys to names. No other column is read. The fields
            of a struct are named as in `objects/bbox`, and Hugging Face's images are their bytes.
        on_error: with "skip", damaged rows and rows with a null are passed over.
        cache_bytes: the memory for decoded row groups.
    """
    skip, chosen = skips_errors(on_error), checked_columns(columns)
    cache_bytes = integer("cache_bytes", cache_bytes)
    import_arrow()
    files = find_files(
        paths, storage_options, belongs=is_parquet, kind="Parquet files", descend=is_partition
    )
    if isinstance(paths, str | os.PathLike) and (note := mixed_splits(files)):
        warn(note, os.path.dirname(files[0].name))
    return from_source(ParquetSource(Table(files, chosen, skip), skip, cache_bytes))


def mixed_splits(files: Sequence[File]) -> str:
    """A note, if the files or else their folders are named for several splits; otherwise ""."""
    for place, rest in (-1, "*"), (-2, "/*"):
        matches = (_SPLIT.fullmatch(f"/{file.name}".split("/")[place]) for file in files)
        if len(splits := sorted({match[1] for match in matches if match})) > 1:
            example = "train" if "train" in splits else splits[0]
            return (
                f"the files are of the splits {', '.join(splits)}, which are read as one. "
                f"To read one, give a pattern such as {example}{rest}."
            )
    return ""
