"""fsspec's file system for a URL, with the settings that its HTTP client needs."""

from __future__ import annotations

import functools
import re
import string
from typing import Any
from urllib.parse import quote

from feedline._extras import require
from feedline.storage._attempt import current_attempt
from feedline.storage._outage import Outage
from feedline.storage._remote import Options, retrying, silent_seconds

_S3_CONNECTIONS = 64  # botocore's default is ten
_WEB, _S3, _GOOGLE = ("http", "https"), ("s3", "s3a"), ("gs", "gcs")
_UNSENDABLE = re.compile(r"[^!-~]")
# Closing a file system in a forked child would close its parent's connections.
_kept: dict[int, Any] = {}


def file_system(url: str, options: Options, inflate: bool, outage: Outage) -> tuple[Any, str]:
    """fsspec's file system for a URL, and the path within it.

    Ask anew for each use: fsspec keeps the instances, and one must not cross a fork. Without
    `inflate`, a response with a `Content-Encoding` gives its bytes as they were sent.
    """
    core = require("fsspec.core", "remote", "A URL")
    first, *inner = re.split(r"::(?=[a-z][a-z0-9+.-]*(?:://|::))", url)
    settings = _settings(first, options, inflate)
    for link in inner:  # as in zip://name::https://host/a.zip
        scheme = link.partition("://")[0]
        if found := _settings(link, options.get(scheme) or {}, inflate):
            settings[scheme] = found

    def connect() -> tuple[Any, str]:
        system, path = core.url_to_fs(url, **settings)
        return _kept.setdefault(id(system), system), path

    # Others may make requests as they are opened: to log in, or to read an archive's table.
    watched = bool(inner) or first.partition("://")[0].lower() not in (*_WEB, *_S3, "memory")
    return retrying(url, connect, options, verb="opened", outage=outage, watched=watched)


def _settings(url: str, options: Options, inflate: bool) -> dict[str, Any]:
    """The user's options over fsspec's configuration, with ours where they set none."""
    scheme = url.partition("://")[0].lower()
    if scheme not in (*_WEB, *_GOOGLE, *_S3):
        return dict(options)
    # fsspec would let each option of ours replace the whole of a configured one.
    configured = _configuration(scheme)
    settings = {**configured, **options}

    def add(name: str, **defaults: Any) -> None:
        settings[name] = {**defaults, **(configured.get(name) or {}), **(settings.get(name) or {})}

    # Threads share the instance. One thread's listing must not answer another's look at a file,
    # since it may be out of date, and on S3 it lacks the version id.
    settings.setdefault("use_listings_cache", False)
    if scheme in _WEB:
        # Quoting a signed URL again would break it, and ranges count bytes as they are stored.
        settings.setdefault("encoded", "%" in url)
        add("headers", **{"Accept-Encoding": "identity"})
        add("client_kwargs", timeout=_web_timeout())
        if get_client := settings.get("get_client"):
            settings["get_client"] = functools.partial(_users_client, get_client, inflate)
        else:
            settings["client_kwargs"] = _session_settings(settings["client_kwargs"], inflate)
        if not inflate:  # Each request says so too, since the session may be the user's.
            settings["auto_decompress"] = False
    elif scheme in _GOOGLE:
        add("session_kwargs")
        settings["session_kwargs"] = _session_settings(settings["session_kwargs"], inflate)
    else:  # botocore reads the proxy variables, and inflates nothing.
        session = _s3_session_class()
        add("config_kwargs", max_pool_connections=_S3_CONNECTIONS, http_session_cls=session)
    return settings


def _configuration(scheme: str) -> dict[str, Any]:
    """The options that fsspec's files and variables give. Says what to install, if need be."""
    fsspec = require("fsspec", "remote", "A URL")
    if scheme in _WEB:
        _aiohttp()
    return dict(fsspec.config.apply_config(fsspec.get_filesystem_class(scheme), {}))


def _aiohttp() -> Any:
    return require("aiohttp", "remote", "A web address")


def _web_timeout() -> Any:
    """aiohttp's default gives five minutes, to a dead connection and to a long transfer alike."""
    seconds = silent_seconds()
    return _aiohttp().ClientTimeout(total=None, sock_connect=seconds / 2, sock_read=seconds)


def _session_settings(given: Options, inflate: bool) -> dict[str, Any]:
    """The user's arguments for an aiohttp session, and ours."""
    return {
        "auto_decompress": inflate,
        "requote_redirect_url": False,
        "request_class": _request_class(finds_proxy="trust_env" not in given),
        **given,
        "trace_configs": [*(given.get("trace_configs") or ()), _hooks()],
    }


async def _users_client(get_client: Any, inflate: bool, /, **given: Any) -> Any:
    """The session that the user's `get_client` makes, with our hooks."""
    try:
        session = await get_client(**_session_settings(given, inflate))
    except TypeError:  # It does not take our arguments, or sets one of them itself.
        session = await get_client(**given)
    hooks = getattr(session, "trace_configs", None)  # A wrapper around a session may lack them.
    if isinstance(hooks, list) and _hooks() not in hooks:
        hooks.append(_hooks())
    return session


@functools.cache
def _request_class(finds_proxy: bool) -> type:
    base: Any = _aiohttp().ClientRequest

    class Request(base):  # type: ignore[misc]
        """Quotes what cannot be sent at all, such as a space in a redirect, and nothing else."""

        def __init__(self, method: str, url: Any, **arguments: Any) -> None:
            if _UNSENDABLE.search(url.raw_path_qs):
                sendable = quote(str(url), string.punctuation, errors="surrogateescape")
                url = type(url)(sendable, encoded=True)
            if finds_proxy and not arguments.get("proxy"):
                arguments["proxy"] = _proxy_for(url)
            super().__init__(method, url, **arguments)

    return Request


def _proxy_for(url: Any) -> Any:
    """What the proxy variables say. aiohttp's `trust_env` would also send ~/.netrc's passwords."""
    from urllib.request import getproxies, proxy_bypass

    proxy = getproxies().get(url.scheme)
    if not proxy or proxy_bypass(f"{url.host}:{url.port}"):
        return None
    return type(url)(proxy if "://" in proxy else f"http://{proxy}")


@functools.cache
def _hooks() -> Any:
    """Tells the current `Attempt` what an aiohttp session does."""

    async def on_start(*_: object) -> None:
        if attempt := current_attempt.get():
            attempt.before_sending()

    async def on_end(_session: object, _context: object, event: Any) -> None:
        if attempt := current_attempt.get():
            await attempt.on_response(event.response)

    hooks = _aiohttp().TraceConfig()
    hooks.on_request_start.append(on_start)
    hooks.on_request_end.append(on_end)
    hooks.freeze()
    return hooks


@functools.cache
def _s3_session_class() -> type:
    base: Any = require("aiobotocore.httpsession", "remote", "An S3 URL").AIOHTTPSession

    class Session(base):  # type: ignore[misc]
        """Tells the current `Attempt` what s3fs does."""

        async def send(self, request: Any) -> Any:
            if not (attempt := current_attempt.get()):
                return await super().send(request)
            attempt.before_sending()
            response = await super().send(request)
            await attempt.on_response(response.raw)
            return response

    return Session
