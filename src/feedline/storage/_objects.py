"""A file behind a URL, read by ranges, that must stay as it was when it was listed."""

from __future__ import annotations

import contextlib
import datetime
import hashlib
import os
import re
import threading
import time
from collections.abc import Callable, Generator, Mapping
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple, TypeVar

from feedline._errors import Location, StorageError
from feedline.storage._background import check_exit, in_order
from feedline.storage._remote import (
    Options,
    UnreachableError,
    file_system,
    is_web,
    redact,
    retrying,
)

_T = TypeVar("_T")
Pieces = Generator[bytes, None, None]

_FIRST_PIECE = 1 << 20  # so that a reader can start soon
_PIECE = 8 << 20
_CONNECTIONS = 64
_IMPATIENT_SECONDS = 30
# What file systems call a file's version, the most telling first.
_VERSIONS = (
    "ETag", "etag", "generation", "Content-MD5", "sha", "blob_id", "CRC", "mtime", "modify",
    "LastModified", "Last-Modified", "last_modified", "updated", "modified", "modificationTime",
    "hex", "created",
)  # fmt: skip
_SIGNATURE = re.compile(
    r"(x-amz-.*|x-goog-.*|signature|expires|awsaccesskeyid|googleaccessid|policy|key-pair-id"
    r"|sig|se|st)=",
    re.IGNORECASE,
)
_PLACE_OPTION = re.compile("endpoint|host|port|account_name|url", re.IGNORECASE)
# Others that are not asynchronous, such as FTP and tar, may have one connection or one position.
_THREAD_SAFE = {"memory", "file", "zip", "hdfs", "webhdfs", "hf", "github", "dbfs", "oci"}
_turns: dict[tuple[int, int], AbstractContextManager[Any]] = {}


class Store:
    """The file system of one URL that a user gave. Survives fork and pickling."""

    def __init__(self, url: str, options: Options) -> None:
        self.url, self.options = url, dict(options)
        if url.startswith(("s3://", "s3a://")):  # botocore's default is ten
            config = self.options.get("config_kwargs") or {}
            self.options["config_kwargs"] = {"max_pool_connections": _CONNECTIONS, **config}
        self._pid, self._impatient_until = 0, 0.0
        self._system, self.path = self._connect()

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_pid": 0, "_system": None, "_impatient_until": 0.0}

    def _connect(self) -> tuple[Any, str]:
        self._system, path = file_system(self.url, self.options)
        self._pid = os.getpid()
        return self._system, path

    def ask(self, path: str, request: Callable[[Any], _T], verb: str = "read") -> _T:
        """`request(file_system)`, with retries, and with errors that name `path`."""
        system = self._system if self._pid == os.getpid() else self._connect()[0]
        # In an outage, every example of a batch would otherwise sit through all the pauses.
        patient = time.monotonic() >= self._impatient_until
        try:
            with _turn(system):
                ask = partial(request, system)
                return retrying(self.url, ask, self.options, verb=verb, patient=patient)
        except StorageError as error:
            if patient and isinstance(error, UnreachableError):
                self._impatient_until = time.monotonic() + _IMPATIENT_SECONDS
            error._location = Location(self.name(path))
            raise

    def name(self, path: str) -> str:
        """The URL of a path, fit to be shown."""
        if is_web(self.url):
            return redact(path)
        shown, own = redact(self.url), self.path.strip("/")
        links = shown.split("::")
        first = next(place for place, link in enumerate(links) if "://" in link)
        scheme, _, rest = links[first].partition("://")
        rest = rest.rstrip("/")
        host = rest.removesuffix(own).rstrip("/") if rest.endswith(own) else ""
        links[first] = redact(f"{scheme}://{host}{'/' * bool(host)}{path.lstrip('/')}")
        return "::".join(links)

    def place(self, path: str) -> list[object]:
        """What tells a path from those of other stores, leaving out what differs by user."""
        query = path.partition("?")[2].split("&")
        settings = {**self.options, **(self.options.get("client_kwargs") or {})}
        return [
            self.name(path),
            [part for part in query if not _SIGNATURE.match(part)],
            sorted((k, str(v)) for k, v in settings.items() if _PLACE_OPTION.search(k)),
        ]

    def info(self, path: str) -> Mapping[str, Any]:
        def request(system: Any) -> Mapping[str, Any]:
            system.invalidate_cache()
            found: Mapping[str, Any] = system.info(path)
            return found

        return self.ask(path, request)

    def file(self, path: str, info: Mapping[str, Any] | None = None) -> RemoteFile:
        """The file at `path`. `info` is what a listing said of it."""
        if info is None or info.get("size") is None:
            info = self.info(path)
        if info.get("size") is None:  # a server that makes its answer as it goes
            data = self.ask(path, lambda system: system.cat_file(path))
            return RemoteFile(self, path, len(data), ("", hashlib.sha256(data).hexdigest()))
        key = next((key for key in _VERSIONS if info.get(key)), "")
        # Where the store tells no version, no copy from another run can be known to be current.
        version = _version(info[key]) if key else os.urandom(16).hex()
        return RemoteFile(self, path, int(info["size"]), (key, version))


class RemoteFile(NamedTuple):
    store: Store
    path: str  # within the store; for HTTP that is the URL, secrets and all
    size: int
    version: tuple[str, str]

    def __repr__(self) -> str:
        return f"<RemoteFile {self.name}>"

    @property
    def name(self) -> str:
        return self.store.name(self.path)

    @property
    def identity(self) -> tuple[object, ...]:
        """What names this file's entries in the cache."""
        return *self.store.place(self.path), self.size, self.version

    def read(self, start: int, stop: int) -> bytes:
        """These bytes, as far as the file goes."""
        stop = min(stop, self.size)
        data = self._request(start, stop) if start < stop else b""
        return data if len(data) <= stop - start else data[start:stop]

    def pieces(self, start: int = 0, lanes: int = 2, *, vouched: bool = False) -> Pieces:
        """The bytes from `start` on, with `lanes` requests in flight. A retry repeats one piece.

        A change of the file raises at the end. With `vouched`, for a reader that hands on what it
        gets, it raises before the first piece of the new version, at the cost of a request each.
        """

        def checked(fetch: Callable[[int, int], bytes], start: int, stop: int) -> bytes:
            data = fetch(start, stop)
            if vouched:
                self.require_unchanged()
            return data

        if start < self.size:
            stop = min(start + _FIRST_PIECE, self.size)
            data = checked(self._request, start, stop)
            if len(data) > stop - start:
                yield data[start:]
            else:
                yield data
                rest = range(stop, self.size, _PIECE)
                tasks = (partial(checked, self.read, at, at + _PIECE) for at in rest)
                yield from in_order(tasks, lanes)
        if not vouched:
            self.require_unchanged()

    def require_unchanged(self) -> None:
        info, (key, version) = self.store.info(self.path), self.version
        if info.get("size") not in (None, self.size) or (
            info.get(key) and _version(info[key]) != version
        ):
            raise changed_error(self.name)

    def _request(self, start: int, stop: int) -> bytes:
        """A range; or the whole file, from a server that knows no ranges."""

        def request(system: Any) -> bytes:
            data = bytes(system.cat_file(self.path, start=start, end=stop))
            if len(data) not in (stop - start, self.size):
                self.require_unchanged()
                raise ConnectionError(f"{len(data):,} bytes came of {stop - start:,}")
            return data

        check_exit()
        return self.store.ask(self.path, request)


File = str | RemoteFile


def name_of(file: File) -> str:
    return file if isinstance(file, str) else file.name


def changed_error(path: str) -> StorageError:
    return StorageError(
        "the file has changed since it was opened.",
        "Let whatever is writing it finish, then open the dataset again.",
        Location(path),
    )


def _turn(system: Any) -> AbstractContextManager[Any]:
    names = [system.protocol] if isinstance(system.protocol, str) else system.protocol
    if system.async_impl or _THREAD_SAFE.intersection(names):
        return contextlib.nullcontext()
    return _turns.setdefault((os.getpid(), id(system)), threading.RLock())


def _version(value: object) -> str:
    # A listing and a look at one file may give the same time in different forms.
    if isinstance(value, datetime.datetime):
        value = value.timestamp()
    return f"{value:.6f}" if isinstance(value, float) else str(value)
