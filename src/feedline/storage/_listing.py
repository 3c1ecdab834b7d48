"""From the paths and URLs that a user gives to `File`s."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import cast

from feedline.storage._background import CheckIn, for_each
from feedline.storage._connection import Connection
from feedline.storage._file import File
from feedline.storage._patterns import Paths, entries_of
from feedline.storage._remote import Options, checked_options, is_url, is_web
from feedline.storage._search import Belongs, DiskSearch, refuse_unfinished
from feedline.storage._url_search import UrlSearch


def find_files(
    paths: Paths | list[File],
    options: Options | None = None,
    *,
    belongs: Belongs = bool,
    kind: str = "files",
    gaps: bool = False,
) -> list[File]:
    """The files that a file, a folder, a glob, `name@N` or a list of these stands for.

    A list keeps its order, and each entry's matches are in natural order. A list of `File`s is
    taken as it is.

    Args:
        options: for the file system of a URL.
        belongs: tells data from the clutter beside it. A file named outright always counts.
        kind: the plural by which errors call the data, such as "HDF5 files".
        gaps: whether a numbered set may lack shards without an error or a warning.
    """
    options = checked_options(options)
    if isinstance(paths, list) and paths and all(isinstance(path, File) for path in paths):
        return [file.latest() for file in cast(list[File], paths)]
    entries = [without_file_scheme(entry) for entry in entries_of(cast(Paths, paths))]

    def expand(entry: str, _: CheckIn = bool) -> list[File]:
        if is_url(entry):
            return UrlSearch(Connection(entry, options), belongs, kind, gaps).files()
        return DiskSearch(entry, belongs, kind, gaps).files()

    waits = any(map(is_url, entries))
    found = for_each(expand, entries, "Finding files") if waits else list(map(expand, entries))
    # Shards that are named outright are checked together, with one look for each set.
    refuse_unfinished(files[0].name for files in found if not files[0].needs_copy)
    return [file for files in found for file in files]


def as_paths(files: Sequence[File]) -> Paths:
    """Files that were found already, for a public reader's `paths`. They keep their options."""
    return cast(Paths, list(files))


def joined(url: str, name: str) -> str:
    """The path or URL of `name` in a folder. A URL keeps the folder's query or outer links."""
    if not is_url(url):
        return os.path.join(url, name)
    head, mark, tail = url.partition("?" if is_web(url) else "::")
    if "://" not in head:  # as in simplecache::s3://bucket
        return head + mark + joined(tail, name)
    return f"{head}{'' if head.endswith('/') else '/'}{name}{mark}{tail}"


def without_file_scheme(entry: str) -> str:
    """Local files need no copy in the cache."""
    return entry.removeprefix("file://") if "::" not in entry else entry
