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

from feedline._extras import require
from feedline.storage._attempt import current_attempt
from feedline.storage._connection import Connection
from feedline.storage._multipart import MultipartUploads
from feedline.storage._outage import Outage
from feedline.storage._remote import MissingError, is_web, redact

_T = TypeVar("_T")
_REQUESTS_AT_ONCE = 8
# An upload shows its progress after each of these, and a long time without any is a stall.
_WEB_CHUNK_BYTES = 256 << 10
_GOOGLE_CHUNK_BYTES = 16 << 20


@dataclass(frozen=True)
class Url:
    """A URL to write to, with its storage options. It prints without its credentials."""

    text: str = field(repr=False)
    options: dict[str, Any] = field(repr=False)
    #: The requests of one write give up together.
    outage: Outage = field(default_factory=Outage, repr=False, compare=False)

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
        self._connection = Connection(url.text, url.options, outage=url.outage)
        self._system, self._path = self._connection.system, self._connection.path
        self._folder = posixpath.dirname(self._path)
        # fsspec's asynchronous systems are the object stores: no folders, and whole objects only.
        self._is_object_store = bool(self._system.async_impl)
        #: Others, such as FTP, may have one connection, which threads cannot share.
        self.threads = _REQUESTS_AT_ONCE if self._is_object_store else 1
        self._parts = MultipartUploads(self._connection) if "s3" in self._system.protocol else None

    def stop(self) -> None:
        """Have the uploads that are under way end soon, because the write has failed."""
        self.url.outage.hurry()
        if self._parts:
            self._parts.stop()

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
        key, size = self._key(name), os.path.getsize(path)
        if self._parts and self._parts.upload(path, size, key):
            return
        if is_web(self.url.text):
            self._ask(lambda: self._put(path, size, key))
            return
        extra = {"chunksize": _GOOGLE_CHUNK_BYTES} if "gcs" in self._system.protocol else {}
        self._ask(lambda: self._system.put_file(path, key, callback=_progress(), **extra))

    def join(self, pieces: Sequence[tuple[str, int]], name: str, scratch: str) -> None:
        """Make one file of pieces with these sizes: within S3, or else by way of `scratch`."""
        keys, sizes = [self._key(piece) for piece, _ in pieces], [size for _, size in pieces]
        if self._parts and self._parts.join(keys, sizes, self._key(name)):
            return
        with open(scratch, "wb") as whole:
            for key, size in zip(keys, sizes, strict=True):
                self._download(key, size, f"{scratch}.piece")
                with open(f"{scratch}.piece", "rb") as piece:
                    shutil.copyfileobj(piece, whole)
                os.unlink(piece.name)
        self.upload(scratch, name)
        os.unlink(scratch)

    def copy(self, source: str, size: int, name: str) -> None:
        """Copy a file within the store. It is moved instead where that is cheap."""
        old, new = self._key(source), self._key(name)
        if self._parts and self._parts.copy(old, size, new):
            return
        if self._is_object_store or glob.has_magic(old + new):  # `mv` would take it for a pattern
            self._ask(lambda: self._system.cp_file(old, new))
        else:
            self._ask(lambda: self._system.exists(old) and self._system.mv(old, new))

    def remove(self, name: str) -> None:
        with suppress(MissingError):
            self._ask(lambda: self._system.rm_file(self._key(name)))

    def abort_uploads(self, prefix: str, accepts: Callable[[str], object] = bool) -> None:
        """Abort the open multipart uploads of the names with this prefix that `accepts` accepts."""
        if self._parts:
            self._parts.abort_open(self._key(prefix), lambda key: accepts(posixpath.basename(key)))

    def make_folder(self, folder: str) -> None:
        if not self._is_object_store:  # where it would make a bucket of any misspelt name
            self._ask(lambda: self._system.makedirs(self._key(folder), exist_ok=True))

    def remove_folder(self, folder: str) -> None:
        """Remove a folder if it is empty."""
        if not self._is_object_store:

            def request() -> None:
                with suppress(Exception):
                    self._system.rmdir(self._key(folder))

            self._ask(request)

    def each(self, request: Callable[[_T], object], items: Iterable[_T]) -> None:
        """Make a request for every item, several at once."""
        with ThreadPoolExecutor(self.threads, "feedline-store") as pool:
            try:
                list(pool.map(request, items))
            except KeyboardInterrupt:
                self.stop()
                raise

    def _put(self, path: str, size: int, url: str) -> None:
        # A signed URL takes no body of unknown length.
        headers = self.url.options.get("headers", {}) | {"Content-Length": str(size)}
        with open(path, "rb") as file:  # fsspec would leave its own open after a failure.
            self._system.put_file(
                file, url, _WEB_CHUNK_BYTES, _progress(), method="put", headers=headers
            )

    def _download(self, key: str, size: int, path: str) -> None:
        def fetch() -> None:
            self._system.get_file(key, path, callback=_progress())
            if os.path.getsize(path) != size:
                raise ConnectionError("a piece came back short")

        self._ask(fetch)

    def _key(self, name: str) -> str:
        if name == self.url.name and is_web(self.url.text):
            return self._path  # with its query
        return posixpath.join(self._folder, name) if name else self._folder

    def _ask(self, request: Callable[[], _T]) -> _T:
        return self._connection.ask(self._path, lambda _: request(), "written")


def _progress() -> Any:
    """A callback of fsspec that tells the current attempt how a transfer goes on."""
    attempt, told = current_attempt.get(), 0

    def tell(_size: int | None, done: int) -> None:
        nonlocal told
        if attempt and done > told:
            attempt.moved(done - told)
            told = done

    return require("fsspec.callbacks", "remote", "A URL").Callback(hooks={"attempt": tell})
