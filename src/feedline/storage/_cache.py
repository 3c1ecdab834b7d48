"""The user's cache folder: indexes and local copies, within a budget, shared by processes.

Any entry may vanish at any moment. Entries appear whole, by renaming, so locks only save work.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import functools
import hashlib
import os
import re
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from io import FileIO

from feedline._errors import printable
from feedline._threading import after_fork
from feedline.storage._outage import has_given_up, having_waited, long_wait

_DEFAULT_BUDGET = 100 * 10**9
_SIZE = re.compile(r"([0-9]+(?:\.[0-9]*)?) *(?:([kmgt])(i?))?b?", re.IGNORECASE)
# The folder may be one that the user keeps other things in: only these names are ours to delete.
_ENTRY = re.compile(r"[0-9a-f]{32}\.(?P<kind>[a-z]+)(?P<partial>\.[0-9a-f]{12}\.partial)?")
_ABANDONED_SECONDS = 3600
_LOCK_SECONDS = 300  # then the holder is taken to be stuck


class Appender:
    """Writes to a descriptor from `base` on. Past `limit` bytes, it acts as a full disk."""

    def __init__(self, fd: int, base: int, limit: int) -> None:
        self.fd, self.base, self.size, self._limit = fd, base, 0, limit

    def write(self, data: bytes | memoryview) -> None:
        if self.size + len(data) > self._limit:
            raise OSError(errno.EFBIG, f"it needs more than {format_size(self._limit)}")
        rest = memoryview(data)
        while rest:
            written = os.pwrite(self.fd, rest, self.base + self.size)
            self.size += written
            rest = rest[written:]


class DiskCache:
    """Entries by name (see `entry_name`). Those used longest ago go first, indexes last."""

    def __init__(self, folder: str, budget: int) -> None:
        self.folder, self.budget = folder, budget
        self._room = 0  # what may be added before the folder is measured again
        self._renew_lock()
        after_fork(self._renew_lock)

    def _renew_lock(self) -> None:
        self._counting = threading.Lock()

    def open(self, name: str) -> FileIO | None:
        """The entry, if it is there. It stays readable while it is open."""
        try:
            file = FileIO(self.path(name))
        except OSError:
            return None
        with contextlib.suppress(OSError):
            os.utime(file.fileno(), ns=(time.time_ns(), os.fstat(file.fileno()).st_mtime_ns))
        return file

    def create(self, name: str, fill: Callable[[Appender], object]) -> FileIO:
        """A new entry, open. Raises OSError if it cannot be written or is over the budget."""
        partial = self.path(f"{name}.{os.urandom(6).hex()}.partial")
        file = FileIO(self._open_new(partial, os.O_EXCL), "r+")
        try:
            out = Appender(file.fileno(), 0, self.budget)
            fill(out)
            # The folder may have been deleted meanwhile.
            with self._room_for(out.size), contextlib.suppress(FileNotFoundError):
                os.replace(partial, self.path(name))
        except BaseException as error:
            file.close()
            _remove(partial)
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                self._evict(sum(size for _, _, size, _ in self._entries()) // 2)
            raise
        return file

    def load(self, name: str) -> memoryview | None:
        """What `store` stored, unless it is gone or damaged."""
        file = self.open(name)
        if file is None:
            return None
        try:
            with file:
                data = memoryview(file.readall())
        except OSError:
            return None
        return data[4:] if data[:4] == checksum(name, data[4:]) else None

    def store(self, name: str, data: bytes) -> None:
        """Keep `data` with a checksum, if that is possible."""
        with contextlib.suppress(OSError):
            self.create(name, lambda out: out.write(checksum(name, data) + data)).close()

    @contextlib.contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Wait for other threads and processes that are making this entry. Never nest these."""
        try:
            fd = self._open_new(os.path.join(self.folder, "locks", name[:2]), 0)
        except OSError:
            fd = None
        try:
            began = time.monotonic()
            if fd is not None:
                _acquire(fd)
            with having_waited(min(time.monotonic() - began, _longest_wait())):
                yield
        finally:
            if fd is not None:
                # Closing alone would leave it locked by any child that was forked meanwhile.
                with contextlib.suppress(OSError):
                    fcntl.flock(fd, fcntl.LOCK_UN)
                os.close(fd)

    def remove(self, name: str) -> None:
        _remove(self.path(name))

    def path(self, name: str) -> str:
        return os.path.join(self.folder, name)

    def _open_new(self, path: str, flags: int) -> int:
        flags |= os.O_RDWR | os.O_CREAT
        try:
            return os.open(path, flags, 0o666)
        except FileNotFoundError:
            # Copies of private data must not be readable by more people than the data is.
            os.makedirs(self.folder, 0o700, exist_ok=True)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            return os.open(path, flags, 0o666)

    @contextlib.contextmanager
    def _room_for(self, size: int) -> Iterator[None]:
        with self._counting:
            self._room = left = self._room - size
        if left >= 0:
            yield
            return
        # Entries that finish together would all count on the same room. No entry's name begins
        # as this lock's does, so it may be taken inside theirs.
        with self.lock("room"):
            # Other processes add entries too, so look again well before the budget could be met.
            left = min(self._evict(self.budget - size), self.budget // 16)
            with self._counting:
                self._room = left
            yield

    def _evict(self, allowed: int) -> int:
        """Bring the entries within `allowed` bytes, and return how many more would fit."""
        entries = sorted(self._entries())
        used = sum(size for _, _, size, _ in entries)
        if used > allowed:
            for _, _, size, path in entries:
                # Going further than is needed saves listing the folder for every new entry.
                if used <= allowed - allowed // 16:
                    break
                _remove(path)
                used -= size
        return allowed - used

    def _entries(self) -> Iterator[tuple[bool, float, int, str]]:
        """Whether each is an index, its last use, its size and its path."""
        with contextlib.suppress(OSError), os.scandir(self.folder) as entries:
            for entry in entries:
                if match := _ENTRY.fullmatch(entry.name):
                    try:
                        status = entry.stat()
                    except OSError:
                        continue
                    if not match["partial"]:
                        yield match["kind"] == "index", status.st_atime, status.st_size, entry.path
                    elif status.st_mtime < time.time() - _ABANDONED_SECONDS:
                        _remove(entry.path)


def entry_name(kind: str, *identity: object) -> str:
    """The name for an entry of a `kind` (one lower-case word) that is made from `identity`."""
    return f"{hashlib.blake2b(ascii(identity).encode(), digest_size=16).hexdigest()}.{kind}"


def user_cache() -> DiskCache:
    """The cache that FEEDLINE_CACHE and FEEDLINE_CACHE_SIZE name now."""
    home = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    folder = os.path.expanduser(os.environ.get("FEEDLINE_CACHE") or os.path.join(home, "feedline"))
    return _cache(os.path.abspath(folder), os.environ.get("FEEDLINE_CACHE_SIZE", "").strip())


def format_size(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.2f} TB"


@functools.lru_cache(maxsize=8)
def _cache(folder: str, size: str) -> DiskCache:
    if not size:
        return DiskCache(folder, min(_DEFAULT_BUDGET, _disk_size(folder) // 4 or _DEFAULT_BUDGET))
    match = _SIZE.fullmatch(size)
    if not match:
        raise ValueError(f"FEEDLINE_CACHE_SIZE must be a size like 20GB, not '{printable(size)}'")
    power = " kmgt".index((match[2] or " ").lower())
    return DiskCache(folder, int(float(match[1]) * (1024 if match[3] else 1000) ** power))


def _disk_size(folder: str) -> int:
    """The size of the disk that the folder is, or will be, on; 0 if that is unknown."""
    try:
        disk = os.statvfs(folder)
    except OSError:
        parent = os.path.dirname(folder)
        return _disk_size(parent) if parent != folder else 0
    return disk.f_blocks * disk.f_frsize


def _longest_wait() -> float:
    """The holder may be waiting for a silent store, and we need time to ask that ourselves."""
    return min(_LOCK_SECONDS, long_wait() / 2)


def _acquire(fd: int) -> None:
    deadline, pause = time.monotonic() + _longest_wait(), 0.001
    while time.monotonic() < deadline:
        try:
            return fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if has_given_up():
                return
            time.sleep(pause)
            pause = min(2 * pause, 0.05)
        except OSError:
            return  # a file system without locks


def checksum(name: str, data: bytes | memoryview) -> bytes:
    return zlib.crc32(data, zlib.crc32(name.encode())).to_bytes(4, "little")


def _remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)
