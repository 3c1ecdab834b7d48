"""The search for the files that a URL stands for."""

from __future__ import annotations

import fnmatch
import glob
import posixpath
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from feedline.storage._background import CheckIn, for_each
from feedline.storage._connection import Connection
from feedline.storage._file import File
from feedline.storage._patterns import AT_COUNT, natural_key, shard_name
from feedline.storage._remote import DeniedError, MissingError, is_web, redact
from feedline.storage._remote_file import RemoteFile
from feedline.storage._search import Belongs, Search, folder_contents, refuse_unfinished

_Listing = dict[str, Mapping[str, Any]]
_MOST_GUESSED = 10**6
_GENERAL = ("fsspec.spec", "fsspec.asyn")


class UrlSearch(Search):
    def __init__(self, connection: Connection, belongs: Belongs, kind: str, gaps: bool) -> None:
        super().__init__(redact(connection.url), belongs, kind, gaps)
        self._connection, self._web, path = connection, is_web(connection.url), connection.path
        self._path, mark, query = path.partition("?") if self._web else (path, "", "")
        self._query = mark + query
        self._listing: _Listing = {}
        self._is_set = self._is_glob = False

    def files(self) -> list[File]:
        folder, base = posixpath.split(self._path)
        if match := AT_COUNT.fullmatch(base):
            self._is_set = True
            return self._in_set(self._list_set(folder, *match.groups("")), *match.groups(""))
        if glob.has_magic(self._path.partition("]/")[2] if "://[" in self._path else self._path):
            self._is_glob, paths = True, self._glob()
            return self._matching(paths, paths[:1])
        if base or not self._web:
            info = self._connection.info(self._connection.path)
            page = info.get("mimetype") == "text/html" and str(info.get("url")).endswith("/")
            if info.get("type") != "directory" and not page:
                return [RemoteFile(self._connection, self._connection.path, info)]
        self._listing = self._list(self._path)
        return self._in_folder(_visible(self._listing))

    def _list_set(self, folder: str, prefix: str, total: str, suffix: str) -> list[str]:
        known = total != "*" and int(total) <= _MOST_GUESSED
        try:
            if not (self._web and known):
                self._listing = self._list(folder)
        except (MissingError, DeniedError) as error:
            if isinstance(error, DeniedError) and not known:
                raise
        if self._listing or not known:
            return _visible(self._listing)
        # Many web servers list nothing, and so do some buckets.
        names = (f"{prefix}-{n:05}-of-{int(total):05}{suffix}" for n in range(int(total)))
        return [posixpath.join(folder, name) for name in names]

    def _glob(self) -> list[str]:
        def request(system: Any) -> _Listing | None:
            # fsspec's general search takes a folder that it fails to list for an empty one.
            if getattr(type(system), "_find", type(system).find).__module__ in _GENERAL:
                return None
            system.invalidate_cache()
            return dict(system.glob(self._path, detail=True))

        listing = self._connection.ask(self._path, request, "listed")
        if listing is None:
            first = re.search(r"[^/]*[*?[]", self._path.replace("://[", "://-"))
            start = first.start() if first else 0
            listing = self._walk(self._path[:start], self._path[start:].split("/"))
        self._listing = listing
        # As on a disk, a wildcard enters no hidden folder. A writer's unpublished files are in one.
        named = [part for part in self._path.split("/") if part.startswith(".")]
        return [
            path
            for path in _visible(listing)
            if all(
                part[:1] != "." or any(fnmatch.fnmatchcase(part, each) for each in named)
                for part in path.split("/")
            )
        ]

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

        return self._connection.ask(folder, request, "listed")

    def _chosen(self, paths: list[str], belongs: Belongs) -> list[File]:
        gone: dict[str, MissingError] = {}

        def look(path: str, _: CheckIn) -> RemoteFile | None:
            try:
                file = RemoteFile(self._connection, path + self._query, self._listing.get(path))
            except MissingError as error:
                gone[path] = error
                return None
            return file if belongs(file) else None

        files = [file for file in for_each(look, paths, "Finding files") if file is not None]
        # A dead link to clutter does no harm, and a gap in a numbered set is reported as such.
        suffixes = {posixpath.splitext(file.name)[1] for file in files} - {""}
        for path in sorted(gone):
            if posixpath.splitext(path)[1] in suffixes and not shard_name(posixpath.basename(path)):
                raise gone[path]
        return self._with_version_ids(files)

    def _with_version_ids(self, files: list[RemoteFile]) -> list[File]:
        """A listing of S3 tells no version ids. If the first file has one, look each file up."""

        def look_up(file: RemoteFile, _: CheckIn) -> File:
            return RemoteFile(self._connection, file.path)

        listed = self._listing.get(files[0].path, {}) if files else {}
        if "Key" in listed and "VersionId" not in listed:
            with suppress(DeniedError):  # Reading will say so, if it comes to that.
                if self._connection.info(files[0].path).get("VersionId"):
                    return for_each(look_up, files, "Finding files")
        return list(files)

    def _refuse_unfinished(self, files: list[File]) -> None:
        def exists(path: str) -> bool:
            if self._is_glob and not self._web:
                return self._connection.ask(path, lambda system: bool(system.exists(path)))
            return path in self._listing

        paths = (file.path for file in files if isinstance(file, RemoteFile))
        refuse_unfinished(paths, exists, self._connection.name)

    def _hint(self) -> str:
        names = [posixpath.basename(redact(path).rstrip("/")) for path in self._listing]
        if names and not self._is_glob:
            return folder_contents("The folder", names)
        return "Where a server lists no files, write NAME@N.SUFFIX." * self._is_set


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
