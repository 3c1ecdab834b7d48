"""One attempt at a request: it runs on a thread of its own, and is given up if it stalls.

The stores' packages retry and time out in their own ways, and none notices a trickle. So the caller
watches the attempt from outside, with what the hooks in `_clients.py` tell of its responses.
"""

from __future__ import annotations

import contextlib
import contextvars
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from feedline.storage._background import start

if TYPE_CHECKING:
    import asyncio

_T = TypeVar("_T")

#: Fewer bytes than this do not end a silence.
_PROGRESS_BYTES = 256 << 10
_POLL_SECONDS = 0.05
# fsspec's event loop runs each request in the context of the thread that made it.
current_attempt: contextvars.ContextVar[Attempt | None] = contextvars.ContextVar(
    "attempt", default=None
)


class Attempt:
    """Times are those of `time.monotonic`."""

    def __init__(self) -> None:
        #: When it began, and when it last made progress.
        self.began = self.progressed = time.monotonic()
        #: The end of the wait that the server has asked for.
        self.not_before = 0.0
        #: The headers of the latest successful response.
        self.headers: Mapping[str, str] = {}
        self._responses: list[Any] = []  # aiohttp's, until their bodies are complete
        self._bytes = self._counted = 0
        self._tasks: list[asyncio.Task[Any]] = []
        self._abandoned = False

    @property
    def receiving(self) -> bool:
        """Whether a response has begun and is not complete."""
        return bool(self._responses)

    def run(self, request: Callable[[], _T], check: Callable[[Attempt], object]) -> _T:
        """Give the result of `request()`. Meanwhile `check` is called, and raises to give up."""

        def in_context() -> _T:
            current_attempt.set(self)
            return request()

        outcome = start(in_context)
        try:
            while True:
                with contextlib.suppress(TimeoutError):
                    outcome.exception(_POLL_SECONDS)
                self._measure()
                if outcome.done():
                    return outcome.result()
                check(self)
        except BaseException:
            self._abandon()
            raise

    def moved(self, size: int) -> None:
        """Count bytes that a file system reports to have sent or received."""
        self._bytes += size

    def before_sending(self) -> None:
        """Call this on the event loop before each HTTP request."""
        import asyncio

        if self._abandoned:
            raise asyncio.CancelledError
        if (task := asyncio.current_task()) and task not in self._tasks:
            self._tasks.append(task)

    async def on_response(self, response: Any) -> None:
        """Follow a response of aiohttp.

        A refusal with `Retry-After` is held back for that long, so that it delays the retries of
        the store's package as well as ours.
        """
        import asyncio

        if response.status < 300:
            self.headers = response.headers
            self._responses.append(response)
        elif may_pass(response.status) and (seconds := retry_after(response.headers)):
            self.not_before = max(self.not_before, time.monotonic() + seconds)
            try:
                await asyncio.sleep(seconds)
            except asyncio.CancelledError:
                response.close()
                raise

    def _measure(self) -> None:
        arrived = 0
        for response in self._responses.copy():
            if response.content.is_eof():  # such as a page of a long listing
                self._responses.remove(response)
                self.progressed = time.monotonic()
            elif response.closed:
                self._responses.remove(response)
            else:
                arrived += response.content.total_bytes
        total = self._bytes + arrived
        if total - self._counted >= _PROGRESS_BYTES:
            self.progressed, self._counted = time.monotonic(), total
        self._counted = min(self._counted, total)  # The total falls when a response ends.

    def _abandon(self) -> None:
        """Free its connections. A file system that is not asynchronous is left to end by itself."""
        self._abandoned = True
        for task in self._tasks.copy():
            task.get_loop().call_soon_threadsafe(task.cancel)


def may_pass(status: int) -> bool:
    """Whether a request that got this HTTP status is worth making again."""
    return status in (408, 429) or (status >= 500 and status != 501)


def retry_after(headers: Mapping[str, str]) -> float:
    """The seconds that a response asks us to wait; 0 if it does not, or cannot be understood."""
    from email.utils import mktime_tz, parsedate_tz

    text = headers.get("Retry-After", "").strip()
    with contextlib.suppress(ValueError, OverflowError):
        if text.replace(".", "", 1).isdigit():
            return min(float(text), 1e9)
        if until := parsedate_tz(text):
            now = parsedate_tz(headers.get("Date", ""))  # The server's clock may differ from ours.
            return max(0.0, mktime_tz(until) - (mktime_tz(now) if now else time.time()))
    return 0.0
