"""`read_parquet`."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from feedline._arguments import OnError, integer, skips_errors
from feedline._errors import warn
from feedline.dataset._dataset import Dataset, from_source
from feedline.formats._reader_names import shown_as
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
    """Read the rows of Parquet files, with random access. It needs the extra `parquet`.

    Args:
        paths: A file, a folder, a glob, or a list of these. Each may be a URL such as `hf://...`,
            which needs the extra `remote`. Subfolders named like `label=cat` give a column.
        columns: A list of names, or a dict from your keys to names. No other column is read, and
            None reads all. A field of a struct is named as in `objects/bbox`.
        on_error: With "raise", a row that is damaged or has a null is an error. With "skip", it is
            left out and listed in the iterator's `skipped`.
        cache_bytes: How much memory may hold decoded rows. The default is 512 MiB.
        storage_options: Settings for the fsspec file system of a URL, such as credentials.

    Returns:
        A `Dataset` of dicts. Numbers keep their type, lists of numbers are arrays, and Hugging
        Face's images are their encoded bytes. In a batch, strings and lists of varying length are a
        `Ragged`.

    Example:
        >>> import pyarrow as pa
        >>> import pyarrow.parquet as pq
        >>> pq.write_table(pa.table({"label": [3, 5], "text": ["a", "b"]}), "train.parquet")
        >>> batch = next(iter(fl.read_parquet("train.parquet", {"y": "label"}).batch(2)))
        >>> batch["y"].tolist()
        [3, 5]
    """
    skip, chosen = skips_errors(on_error), checked_columns(columns)
    cache_bytes = integer("cache_bytes", cache_bytes)
    import_arrow()
    files = find_files(
        paths, storage_options, belongs=is_parquet, kind="Parquet files", descend=is_partition
    )
    if isinstance(paths, str | os.PathLike) and (note := mixed_splits(files)):
        warn(note, os.path.dirname(files[0].name))
    dataset = from_source(ParquetSource(Table(files, chosen, skip), skip, cache_bytes))
    return shown_as(dataset, "read_parquet", paths)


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
