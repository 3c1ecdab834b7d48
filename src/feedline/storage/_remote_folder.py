"""The requests that a writer makes of a URL's file system. Temporary failures are retried."""

from __future__ import annotations

import glob
import os
import posixpath
import shutil
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from feedline.storage._connection import Connection
from feedline.storage._remote import MissingError, file_system, is_web, redact

_T = TypeVar("_T")
_REQUESTS_AT_ONCE = 8
_SLOWEST_UPLOAD = 360 * 10**6  # bytes an hour
_S3_SMALLEST_PART = 5 << 20
_S3_LARGEST_PART = 5 << 30
_S3_MOST_PARTS = 10_000


@dataclass(frozen=True)
class Url:
    """A URL to write to, with its storage options. It prints without its credentials."""

    text: str = field(repr=False)
    options: dict[str, Any] = field(repr=False)

    def __str__(self) -> str:
        return redact(self.text)

    @property
    def name(self) -> str:
        """The last part of the path; empty for a folder, a bucket or a host."""
        scheme, _, path = str(self).rpartition("://")
        return path.rpartition("/")[2] if "/" in path or scheme == "memory" else ""

    def with_name(self, name: str) -> str:
        return str(self).removesuffix(self.name) + name


class RemoteFolder:
    """The folder that holds a URL. Every name here is relative to it, and is never a pattern."""

    def __init__(self, url: Url) -> None:
        self.url = url
        self._connection = Connection(url.text, url.options)
        self._system, self._path = self._connection.system, self._connection.path
        self._folder = posixpath.dirname(self._path)
        # fsspec's asynchronous systems are the object stores: no folders, and whole objects only.
        self._is_object_store = bool(self._system.async_impl)
        #: Others, such as FTP, may have one connection, which threads cannot share.
        self.threads = _REQUESTS_AT_ONCE if self._is_object_store else 1

    def sizes(self, folder: str = "") -> dict[str, int]:
        """The files in a folder as they are now; none if there is no such folder."""
        self._system.invalidate_cache()
        try:
            entries = self._ask(lambda: self._system.ls(self._key(folder), detail=True))
        except MissingError:
            return {}
        finally:
            self._system.invalidate_cache()  # readers share the instance, and we change the folder
        files = (entry for entry in entries if entry["type"] != "directory")
        return {posixpath.basename(entry["name"]): entry["size"] for entry in files}

    def size(self, name: str) -> int | None:
        """The size of a file, or None if there is no such file."""
        self._system.invalidate_cache()
        try:
            return int(self._ask(lambda: self._system.info(self._key(name)))["size"] or 0)
        except MissingError:
            return None

    def read(self, name: str) -> bytes | None:
        if self.size(name) is None:  # not every system's `cat_file` says so in the same way
            return None
        return bytes(self._ask(lambda: self._system.cat_file(self._key(name))))

    def write(self, name: str, data: bytes) -> None:
        self._ask(lambda: self._system.pipe_file(self._key(name), data))

    def upload(self, path: str, name: str) -> None:
        system = self._system
        extra: dict[str, Any] = {}
        if is_web(self.url.text):
            # A signed URL takes no body of unknown length.
            size, options = os.path.getsize(path), self.url.options
            headers = options.get("headers", {}) | {"Content-Length": str(size)}
            extra = {"method": "put", "headers": headers}
            # Silence is not noticed while the body is being sent, so the whole gets a limit.
            hours = size // _SLOWEST_UPLOAD + 1
            system, _ = file_system(self.url.text, options, web_seconds=3600 * hours)
        self._ask(lambda: system.put_file(path, self._key(name), **extra))

    def join(self, pieces: Sequence[tuple[str, int]], name: str, scratch: str) -> None:
        """Make one file of pieces with these sizes: within S3, or else by way of `scratch`."""
        keys, sizes = [self._key(piece) for piece, _ in pieces], [size for _, size in pieces]
        fitting = min(sizes[:-1], default=0) >= _S3_SMALLEST_PART and max(sizes) <= _S3_LARGEST_PART
        if "s3" in self._system.protocol and fitting and len(keys) <= _S3_MOST_PARTS:
            self._ask(lambda: self._system.merge(self._key(name), keys))
            return
        with open(scratch, "wb") as whole:
            for key, size in zip(keys, sizes, strict=True):
                self._download(key, size, f"{scratch}.piece")
                with open(f"{scratch}.piece", "rb") as piece:
                    shutil.copyfileobj(piece, whole)
                os.unlink(piece.name)
        self.upload(scratch, name)
        os.unlink(scratch)

    def copy(self, source: str, name: str) -> None:
        """Copy a file within the store. It is moved instead where that is cheap."""
        old, new = self._key(source), self._key(name)
        if self._is_object_store or glob.has_magic(old + new):  # `mv` would take it for a pattern
            self._ask(lambda: self._system.cp_file(old, new))
        else:
            self._ask(lambda: self._system.exists(old) and self._system.mv(old, new))

    def remove(self, name: str) -> None:
        with suppress(MissingError):
            self._ask(lambda: self._system.rm_file(self._key(name)))

    def make_folder(self, folder: str) -> None:
        if not self._is_object_store:  # where it would make a bucket of any misspelt name
            self._ask(lambda: self._system.makedirs(self._key(folder), exist_ok=True))

    def remove_folder(self, folder: str) -> None:
        """Remove a folder if it is empty."""
        if not self._is_object_store:
            with suppress(Exception):
                self._system.rmdir(self._key(folder))

    def each(self, request: Callable[[_T], object], items: Iterable[_T]) -> None:
        """Make a request for every item, several at once."""
        with ThreadPoolExecutor(self.threads, "feedline-store") as pool:
            list(pool.map(request, items))

    def _download(self, key: str, size: int, path: str) -> None:
        def fetch() -> None:
            self._system.get_file(key, path)
            if os.path.getsize(path) != size:
                raise ConnectionError("a piece came back short")

        self._ask(fetch)

    def _key(self, name: str) -> str:
        if name == self.url.name and is_web(self.url.text):
            return self._path  # with its query
        return posixpath.join(self._folder, name) if name else self._folder

    def _ask(self, request: Callable[[], _T]) -> _T:
        return self._connection.ask(self._path, lambda _: request(), "written")
