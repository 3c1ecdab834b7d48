"""URLs: their names without credentials, and requests that are tried again."""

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
from feedline._threading import running
from feedline.storage._attempt import Attempt, may_pass
from feedline.storage._outage import (
    DEFAULT_LIMIT,
    Outage,
    long_wait,
    short_wait,
    take_time_waited,
    time_limit,
)

_T = TypeVar("_T")
Options = Mapping[str, Any]

#: The longest wait before each further attempt, in seconds.
PAUSES = (0.1, 0.3, 1.0, 2.0, 4.0, 8.0, 16.0)
#: How long a response may stay silent before it is asked for again, under the default time limit.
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


def silent_seconds() -> float:
    """How long a response may stay silent. All attempts together about fill the time limit."""
    limit = time_limit()
    return max(_SILENT_SECONDS * limit / DEFAULT_LIMIT, min(_SILENT_SECONDS, limit / 4))


def retrying(
    url: str,
    request: Callable[[], _T],
    options: Options | None = None,
    *,
    verb: str = "read",
    outage: Outage | None = None,
    seconds: float | None = None,
    watched: bool = True,
) -> _T:
    """`request()`, tried again after growing pauses while its failure may pass.

    A failure that stays becomes a `StorageError`, "URL: it cannot be VERB: ...", free of the
    secrets in `url` and `options`; a `MissingError` if there is no such object.

    Args:
        outage: what the requests to this store share.
        seconds: how long the attempts may go on without progress, if not as long as usual.
        watched: whether the request can stall.
    """
    outage, began, spent = outage or Outage(), time.monotonic(), 0.0
    # Threads that start later may be those of a new `next`, which must not share this failure.
    at_work = running.copy()
    whole = seconds or long_wait()
    left, deadline = whole - take_time_waited(), None

    def check(attempt: Attempt) -> None:
        allowed = min(left, short_wait()) if outage.hurries(began) else left
        # Before a response, a request may be sending, or waiting its turn for a connection.
        _check_progress(attempt, allowed, silent_seconds() if attempt.receiving else whole / 2)

    for number, pause in enumerate((*PAUSES, None), 1):
        if shared := outage.shared_failure():
            raise shared
        attempt = Attempt()
        try:
            return attempt.run(request, check) if watched else request()
        except (FeedlineError, ImportError, MemoryError, Warning):
            raise
        except Exception as error:
            failure = _failure(url, options, verb, error, number)
            error.__traceback__ = None  # It is part of a cycle, which would keep our callers' data.
        if not isinstance(failure, UnreachableError):
            break
        now, hurried = time.monotonic(), outage.hurries(began)
        spent += max(now, attempt.not_before) - attempt.began
        deadline = deadline or attempt.progressed + left
        pause = pause and pause * _jitter.uniform(0.5, 1)
        if pause is None or hurried or max(now + pause, attempt.not_before) >= deadline:
            if not hurried:
                outage.hurry()
            outage.note(failure, spent / min(short_wait(), silent_seconds()), at_work)
            break
        _log.info("trying again: %s", failure)
        time.sleep(max(pause, attempt.not_before - now))
        left = deadline - time.monotonic()
    # Raised out here so that it has no context: the library's own error may quote credentials.
    raise failure


def _check_progress(attempt: Attempt, left: float, silence: float) -> None:
    """Raise after a `silence`, or after `left` seconds that include the waits asked for."""
    now = time.monotonic()
    if attempt.not_before > attempt.progressed + left:
        raise TimeoutError(f"the server asks for a wait of {attempt.not_before - now:,.0f} seconds")
    if now > min(attempt.progressed + left, max(attempt.progressed, attempt.not_before) + silence):
        raise TimeoutError("the server is silent, or sends only a trickle")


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
        return may_pass(status)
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
    if isinstance(error, TimeoutError) and not str(error):  # fsspec's says nothing
        text = "the server is silent"
    reason = _scrub(str(text or error), url, options).rstrip(".") or type(error).__name__
    reason += f" (HTTP {status})" if status else ""
    cause = f"it cannot be {verb}{f' in {attempts} attempts' * (attempts > 1)}: {reason}."
    denied = isinstance(error, PermissionError) or "Credential" in type(error).__name__
    if status in (401, 403) or denied:
        return DeniedError(cause, "Check the credentials and storage_options.", place)
    if passing:
        remedy = "Check the network and the address."
        if any("Timeout" in type(link).__name__ for link in _chain(error)):
            remedy += f" To wait over {time_limit():g} seconds, set FEEDLINE_STORAGE_TIMEOUT."
        return UnreachableError(cause, remedy, place)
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
