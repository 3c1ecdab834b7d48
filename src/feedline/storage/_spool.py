"""The local folder in which one process fills files, until they are published or uploaded."""

from __future__ import annotations

import os
import shutil
import tempfile
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from feedline._threading import result_of
from feedline.storage._remote_folder import RemoteFolder, Url

#: What the unfinished files may hold on the local disk: this much, or a piece's worth for each.
SPOOL_BYTES = 256 << 20
PIECE_BYTES = 8 << 20
_UPLOADS_AT_ONCE = 4


class StagedFile(NamedTuple):
    """A finished file that waits for its name."""

    name: str
    size: int


class Spool(AbstractContextManager["Spool"]):
    """The publication's own folder, on a disk that this process has."""

    #: Whether these files are the ones that get published, and so must be synced.
    durable = True

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def path(self, name: str) -> str:
        """Where to write a file. Whoever fills it appends, and keeps it closed in between."""
        return f"{self._folder}/{name}"

    def grew(self, name: str, size: int) -> None:
        """`size` bytes were appended. No file of this spool is being written during the call."""

    def seal(self, name: str) -> None:
        """The file is complete."""

    def wait(self) -> None:
        """Return once every sealed file is in the publication."""

    def __exit__(self, *_: object) -> None:
        pass


@dataclass
class _UnfinishedFile:
    held: int = 0  # the bytes that are still on the local disk
    piece_size: int = 0  # This is set when its first piece is sent.
    pieces: list[tuple[str, int]] = field(default_factory=list)
    uploads: list[Future[None]] = field(default_factory=list)


class UploadSpool(Spool):
    """A temporary folder, whose files go to the store as `PREFIX + name` once they are sealed.

    When the folder is over its budget, the longest unfinished file begins to go up in pieces, which
    are joined when it is complete. All but its last are equal, as Cloudflare R2 demands of parts.
    """

    durable = False

    def __init__(self, target: Url, prefix: str) -> None:
        self._remote, self._prefix = RemoteFolder(target), prefix
        super().__init__(tempfile.mkdtemp(prefix="feedline-upload-"))
        self._files: dict[str, _UnfinishedFile] = {}
        self._held = 0
        self._lock = threading.Lock()
        self._width = min(_UPLOADS_AT_ONCE, self._remote.threads)
        self._threads = ThreadPoolExecutor(self._width, "feedline-upload")
        self._pending: deque[Future[None]] = deque()

    def path(self, name: str) -> str:
        with self._lock:
            self._files.setdefault(name, _UnfinishedFile())
        return super().path(name)

    def grew(self, name: str, size: int) -> None:
        with self._lock:
            file = self._files[name]
            file.held += size
            self._held += size
            if file.piece_size and file.held >= file.piece_size:
                self._send_pieces(name)
            while self._held > (budget := max(SPOOL_BYTES, PIECE_BYTES * len(self._files))):
                whole = [each for each, file in self._files.items() if not file.piece_size]
                longest = max(whole, key=lambda each: self._files[each].held, default=None)
                share = budget // len(self._files)
                if longest is None or self._files[longest].held < share:
                    break  # The excess is in files that got their shares when there were fewer.
                self._files[longest].piece_size = share
                self._send_pieces(longest)

    def seal(self, name: str) -> None:
        with self._lock:
            file, path = self._files[name], super().path(name)
            if not file.pieces:
                self._submit(lambda: self._upload(path, self._prefix + name))
            else:
                self._send_pieces(name, last=True)
                self._submit(lambda: self._join(file, name, path))
            self._held -= self._files.pop(name).held

    def wait(self) -> None:
        with self._lock:
            while self._pending:
                self._wait_for_oldest()

    def __exit__(self, *_: object) -> None:
        if not all(upload.done() for upload in self._pending.copy()):
            self._remote.stop()
        with suppress(RuntimeError):  # the collector may call this on one of those threads
            self._threads.shutdown(cancel_futures=True)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _send_pieces(self, name: str, last: bool = False) -> None:
        """Send the whole pieces that a file holds, and with `last` the rest too."""
        file, path = self._files[name], super().path(name)
        whole, rest = divmod(os.path.getsize(path), file.piece_size)
        sizes = [file.piece_size] * whole + [rest] * (last and rest > 0)
        endings = [f".piece.{len(file.pieces) + number}" for number in range(len(sizes))]
        if not sizes:
            return
        os.replace(path, path + endings[0])  # So only what follows the first piece is copied.
        with open(path + endings[0], "r+b") as first:
            first.seek(sizes[0])
            for ending in *endings[1:], "":
                Path(path + ending).write_bytes(first.read(file.piece_size))
            first.truncate(sizes[0])
        self._held, file.held = self._held - file.held + rest, rest
        for ending, size in zip(endings, sizes, strict=True):
            piece = self._prefix + name + ending
            file.pieces.append((piece, size))
            file.uploads.append(self._submit(partial(self._upload, path + ending, piece)))

    def _submit(self, job: Callable[[], None]) -> Future[None]:
        # Waiting here is what holds the writer back when the network is the slower of the two.
        while self._pending and (len(self._pending) >= self._width or self._pending[0].done()):
            self._wait_for_oldest()
        self._pending.append(self._threads.submit(job))
        return self._pending[-1]

    def _wait_for_oldest(self) -> None:
        result_of(self._pending[0])  # It stays listed meanwhile, so that Ctrl-C can stop it.
        self._pending.popleft()

    def _upload(self, path: str, name: str) -> None:
        self._remote.upload(path, name)
        os.unlink(path)

    def _join(self, file: _UnfinishedFile, name: str, scratch: str) -> None:
        for upload in file.uploads:
            upload.result()
        self._remote.join(file.pieces, self._prefix + name, scratch)
        self._remote.each(self._remote.remove, [piece for piece, _ in file.pieces])
