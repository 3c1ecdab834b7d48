"""URLs: their file systems, their names without credentials, and requests that are tried again."""

from __future__ import annotations

import errno
import logging
import random
import re
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar
from urllib.parse import unquote

from feedline._errors import FeedlineError, Location, StorageError, printable
from feedline._extras import require

_T = TypeVar("_T")
Options = Mapping[str, Any]

#: The longest wait before each further attempt, in seconds.
PAUSES = (0.1, 0.3, 1.0, 2.0, 4.0, 8.0, 16.0)
#: How long a web server may stay silent. The stores' own packages set such limits themselves.
_SILENT_SECONDS = 60.0

_URL = re.compile(r"(?:[a-z][a-z0-9+.-]*::)*[a-z][a-z0-9+._-]+://", re.IGNORECASE)
# A password may hold a slash or an @ that nobody escaped, and a name may end in `train@8`.
_USER = re.compile(
    r"(?<=://)(?:[^/?#]*|[^/?#:@]*:(?![0-9]*/)[^@]*)@(?![0-9*]+(?:\.[a-z.]+)?$)", re.IGNORECASE
)
# Outside HTTP, a question mark alone is a glob's wildcard.
_QUERY = re.compile(r"\?[^?]*=.*", re.DOTALL)
_WEB_QUERY = re.compile(r"[?#].*", re.DOTALL)
_SECRET_OPTION = re.compile("key|secret|token|pass|auth|cred|cookie|sas|connection", re.IGNORECASE)
_PERMANENT = (
    FileNotFoundError, FileExistsError, PermissionError, IsADirectoryError, NotADirectoryError,
    ValueError, TypeError, LookupError, AttributeError, NotImplementedError,
)  # fmt: skip
_PERMANENT_NAMES = re.compile("Credential|Certificate|Authentication|ParamValidation")
_PERMANENT_ERRNOS = (errno.EINVAL, errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EFBIG)
_log = logging.getLogger("feedline")
# Closing a file system in a forked child would close its parent's connections.
_kept: dict[int, Any] = {}
_jitter = random.SystemRandom()  # leaves the user's seeded generator alone, and differs by rank


def is_url(path: object) -> bool:
    """Whether `path` is for fsspec, like `s3://bucket/key` or `zip://name::https://host/a.zip`."""
    return isinstance(path, str) and _URL.match(path) is not None


def is_web(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def redact(url: str) -> str:
    """The URL without its user, password and query. Any other path is left as it is."""
    if not is_url(url):
        return url
    parts = (_USER.sub("", part) for part in re.split(r"::(?=[a-z][a-z0-9+.-]*://)", url))
    return "::".join((_WEB_QUERY if is_web(p) else _QUERY).sub("", p) for p in parts)


def require_local(path: object) -> None:
    """For a reader that takes no URLs, and would otherwise quote one, credentials and all."""
    if is_url(path):
        place = Location(redact(str(path)))
        raise StorageError(
            "only local files can be read here.", "Copy or mount the data first.", place
        )


def checked_options(storage_options: Options | None) -> dict[str, Any]:
    """A copy of a user's `storage_options`."""
    if storage_options is not None and not isinstance(storage_options, Mapping):
        raise TypeError(f"storage_options must be a dict, not a {type(storage_options).__name__}")
    return dict(storage_options or {})


def file_system(
    url: str, options: Options | None = None, web_seconds: float | None = None
) -> tuple[Any, str]:
    """fsspec's file system for a URL, and the path within it.

    Ask anew for each use: fsspec keeps the instances, and one must not cross a fork.
    `web_seconds` limits a whole request to a web server.
    """
    core = require("fsspec.core", "remote", "A URL")
    settings = dict(options or {})
    if is_web(url):
        # Quoting a signed URL again would break it, and ranges count bytes as they are stored.
        settings.setdefault("encoded", "%" in url)
        settings["headers"] = {"Accept-Encoding": "identity", **settings.get("headers", {})}
        client = settings.get("client_kwargs") or {}
        settings["client_kwargs"] = {"timeout": _web_timeout(web_seconds), **client}

    def connect() -> tuple[Any, str]:
        system, path = core.url_to_fs(url, **settings)
        return _kept.setdefault(id(system), system), path

    return retrying(url, connect, options, verb="opened")


def _web_timeout(total: float | None) -> Any:
    """aiohttp's default gives five minutes, to a dead connection and to a long transfer alike."""
    limits = require("aiohttp", "remote", "A web address").ClientTimeout
    return limits(total=total, sock_connect=_SILENT_SECONDS / 2, sock_read=_SILENT_SECONDS)


def retrying(
    url: str,
    request: Callable[[], _T],
    options: Options | None = None,
    *,
    verb: str = "read",
    patient: bool = True,
) -> _T:
    """`request()`, tried again after growing pauses while its failure may pass.

    A failure that stays becomes a `StorageError`, "URL: it cannot be VERB: ...", free of the
    secrets in `url` and `options`; a `MissingError` if there is no such object.
    """
    for attempt, pause in enumerate((*PAUSES, None) if patient else (None,), 1):
        try:
            return request()
        except (FeedlineError, ImportError, MemoryError, Warning):
            raise
        except Exception as error:
            failure = _failure(url, options, verb, error, attempt)
        if pause is None or not isinstance(failure, UnreachableError):
            break
        _log.info("trying again: %s", failure)
        time.sleep(pause * _jitter.uniform(0.5, 1))
    # Raised out here so that it has no context: the library's own error may quote credentials.
    raise failure


class MissingError(StorageError):
    """There is no object at a URL."""


class DeniedError(StorageError):
    """The store refuses a request."""


class UnreachableError(StorageError):
    """A failure that might have passed, and did not."""


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(8):
        if error is not None:
            yield error
            error = error.__cause__


def _status(error: BaseException) -> int | None:
    """The HTTP status behind an error of aiohttp, botocore or gcsfs."""
    for link in _chain(error):
        if type(link).__module__ == "aiohttp.http_exceptions":
            continue  # a body that was cut short is given the code 400, which no server sent
        found = [vars(link).get(name) for name in ("status", "status_code", "code")]
        if isinstance(response := getattr(link, "response", None), Mapping):
            found.append(response.get("ResponseMetadata", {}).get("HTTPStatusCode"))
        for status in found:
            if isinstance(status, int) and 400 <= status < 600:
                return status
    return None


def _root(error: BaseException) -> BaseException:
    # fsspec reports any failure to ask a web server about a file as "not found".
    hidden = error.__cause__ if isinstance(error, FileNotFoundError) else None
    return (
        hidden if hidden and type(hidden).__module__.startswith(("aiohttp", "builtins")) else error
    )


def _may_pass(error: BaseException) -> bool:
    if status := _status(error):
        return status in (408, 429) or (status >= 500 and status != 501)
    error = _root(error)
    if isinstance(error, _PERMANENT) or _PERMANENT_NAMES.search(type(error).__name__):
        return False
    return getattr(error, "errno", None) not in _PERMANENT_ERRNOS


def _failure(
    url: str, options: Options | None, verb: str, error: BaseException, attempts: int
) -> StorageError:
    passing = _may_pass(error)
    status, error, place = _status(error), _root(error), Location(redact(url))
    if status == 404 or (isinstance(error, FileNotFoundError) and not status):
        return MissingError(f"it cannot be {verb}: there is no such file or bucket.", "", place)
    text = getattr(error, "message", None) if status else None
    reason = _scrub(str(text or error), url, options).rstrip(".") or type(error).__name__
    reason += f" (HTTP {status})" if status else ""
    cause = f"it cannot be {verb}{f' in {attempts} attempts' * (attempts > 1)}: {reason}."
    denied = isinstance(error, PermissionError) or "Credential" in type(error).__name__
    if status in (401, 403) or denied:
        return DeniedError(cause, "Check the credentials and storage_options.", place)
    if passing:
        return UnreachableError(cause, "Check the network and the address.", place)
    return StorageError(cause, "", place)


def _scrub(text: str, url: str, options: Options | None) -> str:
    """Another library's message, without credentials."""
    text = re.sub(r"[a-z][a-z0-9+.-]+://[^\s'\"]+", lambda found: redact(found[0]), text)
    secrets = list(_secret_options(options or {}, False))
    for user in _USER.findall(url):
        secrets += user[:-1].split(":", 1)
    if query := (_WEB_QUERY if is_web(url) else _QUERY).search(url):
        secrets += [query[0], *(pair.split("=", 1)[-1] for pair in query[0][1:].split("&"))]
    for secret in sorted({*secrets, *map(unquote, secrets)}, key=len, reverse=True):
        if len(secret) >= 4:  # shorter ones would blot out ordinary words and numbers
            text = text.replace(secret, "***")
    return printable(text)[:300]


def _secret_options(value: object, secret: bool) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _secret_options(inner, secret or bool(_SECRET_OPTION.search(str(key))))
    elif isinstance(value, tuple | list):
        for inner in value:
            yield from _secret_options(inner, secret)
    elif secret and isinstance(value, str):
        yield value
