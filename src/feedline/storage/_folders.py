"""`Folder`, which lists the same way on a disk and behind a URL."""

from __future__ import annotations

import os
import posixpath
import stat
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from feedline._threading import cached_property
from feedline.storage._connection import Connection
from feedline.storage._file import File, LocalFile, mode_of
from feedline.storage._links import Listing, is_folder, listing_error
from feedline.storage._patterns import natural_key
from feedline.storage._remote import is_web
from feedline.storage._remote_file import RemoteFile

#: What a file system says of each path.
UrlListing = dict[str, Mapping[str, Any]]

#: Folders that systems and tools leave beside data.
CLUTTER_FOLDERS = ("__MACOSX", "__pycache__", "@eaDir", "lost+found")


class Folder(ABC):
    """It is listed once, when its names are first needed. Hidden names are left out."""

    #: The path, or the URL without its credentials.
    name: str

    @property
    def files(self) -> list[str]:
        """The names of its files, in natural order."""
        return self._names[0]

    @property
    def folders(self) -> list[str]:
        """The names of its subfolders, in natural order."""
        return self._names[1]

    @abstractmethod
    def file(self, name: str) -> File: ...

    @abstractmethod
    def folder(self, name: str) -> Folder: ...

    @abstractmethod
    def path_of(self, name: str) -> str:
        """The path of one of its names, on the disk or within the file system."""

    @property
    def identity(self) -> str:
        """This is the same for all links to one folder."""
        return self.name

    @abstractmethod
    def _list(self) -> Listing: ...

    @cached_property
    def _names(self) -> Listing:
        files, folders = (
            sorted((name for name in names if not name.startswith(".")), key=natural_key)
            for names in self._list()
        )
        return files, [name for name in folders if name not in CLUTTER_FOLDERS]


class DiskFolder(Folder):
    def __init__(self, path: str) -> None:
        self.name = path

    def file(self, name: str) -> File:
        return LocalFile(self.path_of(name))

    def folder(self, name: str) -> Folder:
        return DiskFolder(self.path_of(name))

    def path_of(self, name: str) -> str:
        return os.path.join(self.name, name)

    @property
    def identity(self) -> str:
        return os.path.realpath(self.name)

    def _list(self) -> Listing:
        files, folders = [], []
        try:
            with os.scandir(self.name) as entries:
                for entry in entries:
                    # A broken link stays in, so that the reader reports it.
                    if (entry.is_symlink() and not os.path.exists(entry.path)) or entry.is_file():
                        files.append(entry.name)
                    elif is_folder(entry):
                        folders.append(entry.name)
        except OSError as error:
            raise listing_error(self.name, error) from error
        return files, folders


class UrlFolder(Folder):
    def __init__(self, connection: Connection, path: str, query: str = "") -> None:
        """On the web, `query` goes with each file."""
        self.connection, self.path, self.query = connection, path, query
        self.name = connection.name(path)
        self._paths: dict[str, str] = {}

    @cached_property
    def listing(self) -> UrlListing:
        return list_url(self.connection, self.path)

    def file(self, name: str) -> File:
        path = self.path_of(name)
        return RemoteFile(self.connection, path + self.query, self.listing[path])

    def folder(self, name: str) -> UrlFolder:
        return UrlFolder(self.connection, self.path_of(name), self.query)

    def path_of(self, name: str) -> str:
        return self._paths[name]

    def _list(self) -> Listing:
        names: Listing = [], []
        web = is_web(self.connection.url)
        for path, info in self.listing.items():
            parent, name = posixpath.split(path.rstrip("/"))
            # A page of links may lead anywhere, and to itself, sorted in other ways.
            if unquote(parent).strip("/") != unquote(self.path).strip("/") or name[:1] in "?#":
                continue
            if (name := unquote(name) if web else name) not in self._paths and "/" not in name:
                self._paths[name] = path
                names[info.get("type") == "directory"].append(name)
        return names


def list_url(connection: Connection, folder: str) -> UrlListing:
    def request(system: Any) -> UrlListing:
        system.invalidate_cache()
        where = folder.rstrip("/") + "/" if is_web(connection.url) else folder
        return {info["name"]: info for info in system.ls(where, detail=True)}

    return connection.ask(folder, request, "listed")


def is_url_folder(info: Mapping[str, Any]) -> bool:
    """Whether a file system says this of a folder. On the web, a folder is a page of links."""
    page = info.get("mimetype") == "text/html" and str(info.get("url")).endswith("/")
    return page or info.get("type") == "directory"


def is_disk_folder(path: str) -> bool:
    """Like `os.path.isdir`, but it raises if the system cannot say."""
    return stat.S_ISDIR(mode_of(path))
