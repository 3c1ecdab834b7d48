"""From paths and URLs to files, by the same rules for both."""

from __future__ import annotations

import fnmatch
import glob
import os
import posixpath
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

from feedline._errors import FeedlineWarning, Location, StorageError, printable
from feedline.storage._background import CheckIn, for_each
from feedline.storage._objects import File, RemoteFile, Store
from feedline.storage._patterns import (
    AT_COUNT,
    Paths,
    complete,
    entries_of,
    find_files,
    in_set,
    missing_shards,
    natural_key,
    no_such_set,
    shard_name,
    unfinished_error,
    warn_of_twins,
)
from feedline.storage._remote import (
    DeniedError,
    MissingError,
    Options,
    checked_options,
    is_url,
    is_web,
    redact,
)

_Listing = dict[str, Mapping[str, Any]]
_MOST_GUESSED = 10**6
_GENERAL = ("fsspec.spec", "fsspec.asyn")


class NoShardsError(StorageError):
    """No file at a URL belongs to the numbered set that was asked for."""


def find_data(
    paths: Paths, options: Options | None, *, belongs: Callable[[File], bool], kind: str
) -> list[File]:
    """Like `find_files`, but a URL gives `RemoteFile`s. `options` go to fsspec."""
    options = checked_options(options)
    if isinstance(paths, list) and paths and all(isinstance(p, RemoteFile) for p in paths):
        return list(paths)  # see `as_paths`
    entries = [_plain(entry) for entry in entries_of(paths)]
    if not any(map(is_url, entries)):
        return list(find_files(entries, belongs=belongs, kind=kind))

    def expand(entry: str, _: CheckIn) -> list[File]:
        if is_url(entry):
            return list(_Search(Store(entry, options), belongs, kind).files())
        return list(find_files(entry, belongs=belongs, kind=kind))

    return [file for files in for_each(expand, entries, "Finding files") for file in files]


def find_at_hand(
    url: str, options: Options | None, *, belongs: Callable[[File], bool], kind: str
) -> list[RemoteFile]:
    """Like `find_data` for one URL, but a numbered set may have gaps."""
    return _Search(Store(url, checked_options(options)), belongs, kind, gaps=True).files()


def as_paths(files: Sequence[File]) -> Paths:
    """Files that were found already, for a reader's `paths`. Remote ones keep their options."""
    return cast(Paths, list(files))


def read_small(path: str | os.PathLike[str], options: Options | None) -> bytes:
    """All of one file, local or not."""
    name = _plain(os.fsdecode(path))
    if is_url(name):
        store = Store(name, checked_options(options))
        return bytes(store.ask(store.path, lambda system: system.cat_file(store.path)))
    try:
        with open(os.path.expanduser(name), "rb") as file:
            return file.read()
    except OSError as error:
        raise StorageError(f"it cannot be read: {error.strerror}.", "", Location(name)) from error


def joined(url: str, name: str) -> str:
    """The URL of `name` in a folder, with the folder's query or outer links."""
    head, mark, tail = url.partition("?" if is_web(url) else "::")
    if "://" not in head:  # as in simplecache::s3://bucket
        return head + mark + joined(tail, name)
    return f"{head}{'' if head.endswith('/') else '/'}{name}{mark}{tail}"


def _plain(entry: str) -> str:
    """Local files need no copy in the cache."""
    return entry.removeprefix("file://") if "::" not in entry else entry


class _Search:
    """The files that one URL stands for."""

    def __init__(
        self, store: Store, belongs: Callable[[File], bool], kind: str, gaps: bool = False
    ) -> None:
        self._store, self._belongs, self._kind, self._gaps = store, belongs, kind, gaps
        self._web = is_web(store.url)
        self._shown = redact(store.url)
        self._path, mark, query = store.path.partition("?") if self._web else (store.path, "", "")
        self._query = mark + query
        self._folder, self._base = posixpath.split(self._path)

    def files(self) -> list[RemoteFile]:
        if match := AT_COUNT.fullmatch(self._base):
            return self._numbered_set(*match.groups(""))
        if glob.has_magic(self._path.partition("]/")[2] if "://[" in self._path else self._path):
            return self._matches()
        if self._web and not self._base:
            return self._in_folder()
        info = self._store.info(self._store.path)
        page = info.get("mimetype") == "text/html" and str(info.get("url")).endswith("/")
        if info.get("type") == "directory" or page:
            return self._in_folder()
        return [self._store.file(self._store.path, info)]

    def _in_folder(self) -> list[RemoteFile]:
        listing = self._list(self._path)
        files = self._chosen(listing, _visible(listing), self._belongs)
        if not files:
            cause = f"this folder holds no {self._kind}."
            raise StorageError(cause, _contents(listing), Location(self._shown))
        return self._complete(files, listing)

    def _numbered_set(self, prefix: str, total: str, suffix: str) -> list[RemoteFile]:
        known = total != "*" and int(total) <= _MOST_GUESSED
        listing: _Listing = {}
        try:
            if not (self._web and known):
                listing = self._list(self._folder)
        except (MissingError, DeniedError) as error:
            if isinstance(error, DeniedError) and not known:
                raise
        paths = [
            p for p in _visible(listing) if in_set(posixpath.basename(p), prefix, total, suffix)
        ]
        if known and not listing:  # many web servers list nothing, and some buckets
            names = (f"{prefix}-{n:05}-of-{int(total):05}{suffix}" for n in range(int(total)))
            paths = [posixpath.join(self._folder, name) for name in names]
        files = self._chosen(listing, paths, (lambda _: True) if suffix else self._belongs)
        if not files:
            remedy = _contents(listing) or "Where a server lists no files, write NAME@N.SUFFIX."
            raise NoShardsError(no_such_set(prefix, total, suffix), remedy, Location(self._shown))
        return self._complete(files, listing)

    def _matches(self) -> list[RemoteFile]:
        def request(system: Any) -> _Listing | None:
            # fsspec's general search takes a folder that it fails to list for an empty one.
            if getattr(type(system), "_find", type(system).find).__module__ in _GENERAL:
                return None
            system.invalidate_cache()
            return dict(system.glob(self._path, detail=True))

        listing = self._store.ask(self._path, request, "listed")
        if listing is None:
            first = re.search(r"[^/]*[*?[]", self._path.replace("://[", "://-"))
            start = first.start() if first else 0
            listing = self._walk(self._path[:start], self._path[start:].split("/"))
        # As on a disk, a wildcard enters no hidden folder. A writer's unpublished files are in one.
        named = [part for part in self._path.split("/") if part.startswith(".")]
        paths = [
            path
            for path in _visible(listing)
            if all(
                part[:1] != "." or any(fnmatch.fnmatchcase(part, each) for each in named)
                for part in path.split("/")
            )
        ]
        # If nothing belongs, the reader is best placed to say what the files are instead.
        files = self._chosen(listing, paths, self._belongs) or self._chosen(
            listing, paths[:1], bool
        )
        if not files:
            raise StorageError("this pattern matches no file.", "", Location(self._shown))
        if not self._web:
            self._refuse_unfinished(files, lambda at: self._store.ask(at, lambda s: s.exists(at)))
        if not self._gaps and (gap := missing_shards([file.name for file in files])):
            warnings.warn(f"{printable(self._shown)}: {gap}", FeedlineWarning, stacklevel=2)
        warn_of_twins([file.name for file in files], self._shown)
        return files

    def _walk(self, folder: str, parts: list[str]) -> _Listing:
        """The files below `folder` that match these parts of a pattern."""
        listing: _Listing = {}
        with suppress(MissingError):
            listing = self._list(folder)
        found: _Listing = {}
        for path, info in listing.items():
            parent, name = posixpath.split(path.rstrip("/"))
            if name in (".", "..") or parent.strip("/") != folder.strip("/"):
                continue  # a page of links may lead anywhere
            for rest in _beyond(name, parts):
                if info.get("type") != "directory":
                    found.update({} if rest else {path: info})
                elif rest:
                    found.update(self._walk(path, rest))
        return found

    def _list(self, folder: str) -> _Listing:
        def request(system: Any) -> _Listing:
            system.invalidate_cache()
            where = folder.rstrip("/") + "/" if self._web else folder
            return {info["name"]: info for info in system.ls(where, detail=True)}

        return self._store.ask(folder, request, "listed")

    def _chosen(
        self, listing: _Listing, paths: list[str], belongs: Callable[[File], bool]
    ) -> list[RemoteFile]:
        def look(path: str, _: CheckIn) -> RemoteFile | None:
            try:
                file = self._store.file(path + self._query, listing.get(path))
            except MissingError:
                return None  # a gap in a numbered set is reported as such
            return file if belongs(file) else None

        return [file for file in for_each(look, paths, "Finding files") if file is not None]

    def _complete(self, files: list[RemoteFile], listing: _Listing) -> list[RemoteFile]:
        self._refuse_unfinished(files, listing.__contains__)
        names = [file.name for file in files]
        if not (self._gaps and missing_shards(names)):
            complete(names, self._shown)
        return files

    def _refuse_unfinished(self, files: list[RemoteFile], exists: Callable[[str], bool]) -> None:
        parts = (posixpath.split(file.path) for file in files)
        sets = {(folder, name.prefix) for folder, base in parts if (name := shard_name(base))}
        for folder, prefix in sorted(sets):
            if exists(posixpath.join(folder, f".{prefix}.publishing")):
                raise unfinished_error(self._store.name(posixpath.join(folder, prefix)))


def _beyond(name: str, parts: list[str]) -> list[list[str]]:
    """What may be left of a pattern's parts after a file or folder with this name."""
    if not parts:
        return [[]]
    if parts[0] == "**":
        return [parts, *_beyond(name, parts[1:])]
    return [parts[1:]] if fnmatch.fnmatchcase(name, parts[0]) else []


def _visible(listing: _Listing) -> list[str]:
    # A web server's index page also links to itself, sorted in other ways.
    files = (path for path, info in listing.items() if info.get("type") != "directory")
    shown = (p for p in files if posixpath.basename(p)[:1] not in ("", ".", "?", "#"))
    return sorted(shown, key=natural_key)


def _contents(paths: Iterable[str]) -> str:
    names = sorted((posixpath.basename(redact(p).rstrip("/")) for p in paths), key=natural_key)
    more = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
    return printable(f"The folder holds {', '.join(names[:5])}{more}.") if names else ""
