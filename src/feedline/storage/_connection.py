"""The connection to the file system of a URL."""

from __future__ import annotations

import contextlib
import os
import re
import threading
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from feedline._errors import Location, StorageError
from feedline.storage._attempt import current_attempt
from feedline.storage._clients import file_system
from feedline.storage._outage import Outage, outage_of, short_wait
from feedline.storage._remote import Options, is_web, redact, retrying

_T = TypeVar("_T")

_SIGNATURE = re.compile(
    r"(x-amz-.*|x-goog-.*|signature|expires|awsaccesskeyid|googleaccessid|policy|key-pair-id"
    r"|sig|se|st)=",
    re.IGNORECASE,
)
_PLACE_OPTION = re.compile("endpoint|host|port|account_name|url", re.IGNORECASE)
_ONLY_AIOHTTP_INFLATES = ("br", "zstd")
# Others that are not asynchronous, such as FTP and tar, may have one connection or one position.
_THREAD_SAFE = {"memory", "file", "zip", "hdfs", "webhdfs", "hf", "github", "dbfs", "oci"}
_locks: dict[tuple[int, int, str], AbstractContextManager[Any]] = {}


class Connection:
    """Makes requests of the file system of one URL. It survives `fork` and pickling."""

    def __init__(
        self, url: str, options: Options, *, inflate: bool = True, outage: Outage | None = None
    ) -> None:
        """For `inflate`, see `file_system`. By default, `outage` is that of the store's readers."""
        self.url, self.options, self._inflate = url, dict(options), inflate
        self._outage, self._pid = outage, 0
        host = redact(url).rpartition("://")[2].partition("/")[0]
        self._store = host, *self._place_options()
        self._system, self.path = self._connect()

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_pid": 0, "_system": None}

    def _connect(self) -> tuple[Any, str]:
        self._system, path = file_system(self.url, self.options, self._inflate, self.outage)
        self._pid = os.getpid()
        return self._system, path

    @property
    def system(self) -> Any:
        """fsspec's file system, for use in this process."""
        return self._system if self._pid == os.getpid() else self._connect()[0]

    def without_inflating(self) -> Connection:
        """A connection that gives an object with a `Content-Encoding` as it is stored."""
        return Connection(self.url, self.options, inflate=False)

    @property
    def outage(self) -> Outage:
        return self._outage or outage_of(self._store)

    def ask(
        self, path: str, request: Callable[[Any], _T], verb: str = "read", *, tidying: bool = False
    ) -> _T:
        """Call `request(system)`, with retries, and with errors that name `path`.

        A request that is `tidying` after a failure gets all its attempts, in a short time.
        """
        system = self.system
        if current_attempt.get():  # It is part of another request, and is retried with that.
            return request(system)

        def alone() -> _T:
            with _lock_for(system, "attempt"):  # An attempt that was given up may still be running.
                return request(system)

        try:
            with _lock_for(system, "request"):
                return retrying(
                    self.url,
                    alone,
                    self.options,
                    verb=verb,
                    outage=None if tidying else self.outage,
                    seconds=short_wait() if tidying else None,
                    watched=system.protocol != "memory",
                )
        except StorageError as error:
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
        unsigned = [part for part in query if not _SIGNATURE.match(part)]
        return [self.name(path), unsigned, self._place_options()]

    def _place_options(self) -> list[tuple[str, str]]:
        settings = {**self.options, **(self.options.get("client_kwargs") or {})}
        return sorted((k, str(v)) for k, v in settings.items() if _PLACE_OPTION.search(k))

    def info(self, path: str) -> Mapping[str, Any]:
        def request(system: Any) -> Mapping[str, Any]:
            system.invalidate_cache()
            found: Mapping[str, Any] = system.info(path)
            attempt = current_attempt.get()
            headers = attempt.headers if attempt and is_web(self.url) else {}
            # fsspec gives no size for a file with a Content-Encoding. Google's key marks one.
            size, encoding = headers.get("Content-Length"), headers.get("Content-Encoding")
            if found.get("size") is None and size and encoding not in _ONLY_AIOHTTP_INFLATES:
                return {**found, "size": int(size), "contentEncoding": encoding}
            return found

        return self.ask(path, request)


def _lock_for(system: Any, purpose: str) -> AbstractContextManager[Any]:
    """A lock if threads cannot share this file system, and otherwise a block that does nothing."""
    names = [system.protocol] if isinstance(system.protocol, str) else system.protocol
    if system.async_impl or _THREAD_SAFE.intersection(names):
        return contextlib.nullcontext()
    return _locks.setdefault((os.getpid(), id(system), purpose), threading.RLock())
