"""The search for the files that a URL stands for."""

from __future__ import annotations

import fnmatch
import glob
import posixpath
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from feedline._errors import StorageError
from feedline.storage._background import CheckIn, for_each
from feedline.storage._braces import has_braces
from feedline.storage._connection import Connection
from feedline.storage._file import File
from feedline.storage._folders import UrlFolder, UrlListing, is_url_folder, list_url
from feedline.storage._links import may_be_a_name
from feedline.storage._patterns import AT_COUNT, natural_key, shard_name
from feedline.storage._remote import DeniedError, MissingError, UnreachableError, is_web, redact
from feedline.storage._remote_file import RemoteFile
from feedline.storage._search import Belongs, Descend, Search, folder_contents, refuse_unfinished

_MOST_GUESSED = 10**6
_WORTH_LISTING = 16  # A folder may hold millions of other files, so fewer names are asked for.
_GENERAL = ("fsspec.spec", "fsspec.asyn")
_HOST = re.compile(r"[a-z]+://[^/]*/?", re.IGNORECASE)


class UrlSearch(Search):
    def __init__(
        self,
        connection: Connection,
        belongs: Belongs = bool,
        kind: str = "files",
        gaps: bool = False,
        descend: Descend | None = None,
    ) -> None:
        super().__init__(redact(connection.url), belongs, kind, gaps, descend)
        self._connection, self._web, path = connection, is_web(connection.url), connection.path
        self._path, mark, query = path.partition("?") if self._web else (path, "", "")
        self._query = mark + query
        self._listing: UrlListing = {}
        self._is_set = self._is_glob = False

    def files(self) -> list[File]:
        folder, rest = self._after_existing(self._path)
        if has_braces(rest):
            return self._members(folder, self._expanded(folder, rest))
        return self._without_braces(folder, rest)

    def folder(self) -> UrlFolder | None:
        """The folder that the URL names. A file or a pattern gives None."""
        if _is_pattern(rest := self._after_existing(self._path)[1]) or has_braces(rest):
            return None
        if self._file_info() is not None:
            return None
        return UrlFolder(self._connection, self._path, self._query)

    def _without_braces(self, folder: str, rest: str) -> list[File]:
        """`folder` is taken as it is, and `rest` may be a pattern."""
        self._path = folder + rest
        if match := AT_COUNT.fullmatch(posixpath.basename(rest)):
            self._is_set, parent = True, posixpath.dirname(self._path)
            return self._in_set(self._list_set(parent, *match.groups("")), *match.groups(""))
        if glob.has_magic(rest):
            self._is_glob, paths = True, self._glob(folder, rest)
            return self._matching(paths, paths[:1])
        if (info := self._file_info()) is not None:
            return [RemoteFile(self._connection, self._path + self._query, info)]
        top = UrlFolder(self._connection, self._path, self._query)
        folders = self._with_subfolders(top)
        self._listing = {
            path: info
            for each in folders
            if isinstance(each, UrlFolder)
            for path, info in each.listing.items()
        }
        return self._in_folder(_visible(self._listing))

    def _file_info(self) -> Mapping[str, Any] | None:
        """What the store says of the path, unless that is a folder."""
        if self._web and self._path.endswith("/"):
            return None
        info = self._connection.info(self._path + self._query)
        return None if is_url_folder(info) else info

    def _after_existing(self, path: str) -> tuple[str, str]:
        """Split a path after the last name with brackets or braces that exists as it is."""
        host = _HOST.match(path) if self._web else None
        done = host.end() if host else 0
        for part in re.compile("[^/]+").finditer(path, done):
            if "*" in part[0] and "[" not in part[0]:
                break
            if "[" in part[0] or "{" in part[0]:
                try:
                    self._connection.info(path[: part.end()] + self._query)
                except UnreachableError:
                    raise
                except StorageError:  # A store may refuse such a name in many ways.
                    continue
                done = part.end() + 1
        return path[:done], path[done:]

    def _members(self, folder: str, paths: list[str]) -> list[File]:
        """The files of the paths that braces stand for. One listing answers for many."""
        listed: set[str] = set()
        # A web server's list tells no sizes, so its files are asked for, many at a time.
        for parent, count in Counter(() if self._web else map(posixpath.dirname, paths)).items():
            if count >= _WORTH_LISTING and not glob.has_magic(parent[len(folder) :]):
                with suppress(DeniedError):
                    with suppress(MissingError):
                        self._listing.update(self._list(parent))
                    listed.add(parent)
        known = {path.strip("/"): path for path in self._listing}
        plain = [known.get(path.strip("/"), "") for path in paths]
        plain = [path for path in plain if path and not is_url_folder(self._listing[path])]
        chosen = self._with_version_ids(
            [RemoteFile(self._connection, path, self._listing[path]) for path in plain]
        )
        files = {path.strip("/"): file for path, file in zip(plain, chosen, strict=True)}

        def member(path: str, _: CheckIn) -> tuple[str, list[File]]:
            name, rest, key = self._connection.name(path), path[len(folder) :], path.strip("/")
            if key in files:
                return name, [files[key]]
            if posixpath.dirname(path) in listed and key not in known and not _is_pattern(rest):
                return name, []
            search = UrlSearch(self._connection, self.belongs, self.kind, self.gaps, self.descend)
            search.missing, search.folders = self.missing, self.folders
            try:
                return name, search._without_braces(folder, rest)
            except MissingError:
                if not self.gaps:  # Stop at the first missing file, since each costs a request.
                    raise
                return name, []

        return self._in_braces(for_each(member, paths, "Finding files"))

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

    def _glob(self, folder: str, rest: str) -> list[str]:
        def request(system: Any) -> UrlListing | None:
            # fsspec's general search takes a folder that it fails to list for an empty one.
            if getattr(type(system), "_find", type(system).find).__module__ in _GENERAL:
                return None
            system.invalidate_cache()
            return dict(system.glob(self._path, detail=True))

        # fsspec would take the brackets in a folder's name for a pattern.
        named = "[" in posixpath.dirname(self._path) or glob.has_magic(folder)
        listing = None if named else self._connection.ask(self._path, request, "listed")
        if listing is None:
            first = re.search(r"[^/]*[*?[]", rest)
            start = first.start() if first else 0
            listing = self._walk(folder + rest[:start], rest[start:].split("/"))
        self._listing = listing
        # As on a disk, a wildcard enters no hidden folder. A writer's unpublished files are in one.
        dotted = [part for part in self._path.split("/") if part.startswith(".")]
        return [
            path
            for path in _visible(listing)
            if all(
                part[:1] != "." or any(fnmatch.fnmatchcase(part, each) for each in dotted)
                for part in path.split("/")
            )
        ]

    def _walk(self, folder: str, parts: list[str]) -> UrlListing:
        """The files below `folder` that match these parts of a pattern."""
        listing: UrlListing = {}
        with suppress(MissingError):
            listing = self._list(folder)
        names = {}
        for path in listing:
            parent, name = posixpath.split(path.rstrip("/"))
            # A page of links may lead anywhere.
            if name not in (".", "..") and parent.strip("/") == folder.strip("/"):
                names[path] = name
        itself = [path for path, name in names.items() if unquote(name) in parts[:1]]
        if itself and may_be_a_name(parts[0]):
            names, parts = {itself[0]: parts[0]}, ["*", *parts[1:]]
        found: UrlListing = {}
        for path, name in names.items():
            for rest in _beyond(name, parts):
                if listing[path].get("type") != "directory":
                    found.update({} if rest else {path: listing[path]})
                elif rest:
                    found.update(self._walk(path, rest))
        return found

    def _list(self, folder: str) -> UrlListing:
        return list_url(self._connection, folder)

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


def _is_pattern(path: str) -> bool:
    return glob.has_magic(path) or bool(AT_COUNT.fullmatch(posixpath.basename(path)))


def _beyond(name: str, parts: list[str]) -> list[list[str]]:
    """What may be left of a pattern's parts after a file or folder with this name."""
    if not parts:
        return [[]]
    if parts[0] == "**":
        return [parts, *_beyond(name, parts[1:])]
    return [parts[1:]] if fnmatch.fnmatchcase(name, parts[0]) else []


def _visible(listing: UrlListing) -> list[str]:
    # A web server's index page also links to itself, sorted in other ways.
    files = (path for path, info in listing.items() if info.get("type") != "directory")
    shown = (p for p in files if posixpath.basename(p)[:1] not in ("", ".", "?", "#"))
    return sorted(shown, key=natural_key)
