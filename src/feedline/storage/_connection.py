"""The connection to the file system of a URL."""

from __future__ import annotations

import contextlib
import os
import re
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, TypeVar

from feedline._errors import Location, StorageError
from feedline.storage._remote import (
    Options,
    UnreachableError,
    file_system,
    is_web,
    redact,
    retrying,
)

_T = TypeVar("_T")

_CONNECTIONS = 64
_IMPATIENT_SECONDS = 30
_SIGNATURE = re.compile(
    r"(x-amz-.*|x-goog-.*|signature|expires|awsaccesskeyid|googleaccessid|policy|key-pair-id"
    r"|sig|se|st)=",
    re.IGNORECASE,
)
_PLACE_OPTION = re.compile("endpoint|host|port|account_name|url", re.IGNORECASE)
# Others that are not asynchronous, such as FTP and tar, may have one connection or one position.
_THREAD_SAFE = {"memory", "file", "zip", "hdfs", "webhdfs", "hf", "github", "dbfs", "oci"}
_locks: dict[tuple[int, int], AbstractContextManager[Any]] = {}


class Connection:
    """Makes requests of the file system of one URL. It survives `fork` and pickling."""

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

    @property
    def system(self) -> Any:
        """fsspec's file system, for use in this process."""
        return self._system if self._pid == os.getpid() else self._connect()[0]

    def ask(self, path: str, request: Callable[[Any], _T], verb: str = "read") -> _T:
        """Call `request(system)`, with retries, and with errors that name `path`."""
        system = self.system
        # In an outage, every example of a batch would otherwise sit through all the pauses.
        patient = time.monotonic() >= self._impatient_until
        try:
            with _lock_for(system):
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
        """Identify a path and its store for the cache, without credentials or signatures."""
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


def _lock_for(system: Any) -> AbstractContextManager[Any]:
    """A lock if threads cannot share this file system, and otherwise a block that does nothing."""
    names = [system.protocol] if isinstance(system.protocol, str) else system.protocol
    if system.async_impl or _THREAD_SAFE.intersection(names):
        return contextlib.nullcontext()
    return _locks.setdefault((os.getpid(), id(system)), threading.RLock())
