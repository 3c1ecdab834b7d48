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
from typing import NamedTuple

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
    pieces: list[tuple[str, int]] = field(default_factory=list)
    uploads: list[Future[None]] = field(default_factory=list)


class UploadSpool(Spool):
    """A temporary folder, whose files go to the store as `PREFIX + name` once they are sealed.

    When the folder is over its budget, what the longest unfinished file holds so far is uploaded
    as a piece. The pieces are joined when that file is complete.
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
            self._files[name].held += size
            self._held += size
            while self._held > max(SPOOL_BYTES, PIECE_BYTES * len(self._files)):
                self._send_piece(max(self._files, key=lambda each: self._files[each].held))

    def seal(self, name: str) -> None:
        with self._lock:
            file, path = self._files[name], super().path(name)
            if not file.pieces:
                self._submit(lambda: self._upload(path, self._prefix + name))
            else:
                if os.path.getsize(path):
                    self._send_piece(name)
                self._submit(lambda: self._join(file, name, path))
            self._held -= self._files.pop(name).held

    def wait(self) -> None:
        with self._lock:
            while self._pending:
                self._pending.popleft().result()

    def __exit__(self, *_: object) -> None:
        with suppress(RuntimeError):  # the collector may call this on one of those threads
            self._threads.shutdown(cancel_futures=True)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _send_piece(self, name: str) -> None:
        file, path = self._files[name], super().path(name)
        ending = f".piece.{len(file.pieces)}"
        os.replace(path, path + ending)
        open(path, "wb").close()
        piece = self._prefix + name + ending
        file.pieces.append((piece, os.path.getsize(path + ending)))
        file.uploads.append(self._submit(lambda: self._upload(path + ending, piece)))
        self._held, file.held = self._held - file.held, 0

    def _submit(self, job: Callable[[], None]) -> Future[None]:
        # Waiting here is what holds the writer back when the network is the slower of the two.
        while self._pending and (len(self._pending) >= self._width or self._pending[0].done()):
            self._pending.popleft().result()
        self._pending.append(self._threads.submit(job))
        return self._pending[-1]

    def _upload(self, path: str, name: str) -> None:
        self._remote.upload(path, name)
        os.unlink(path)

    def _join(self, file: _UnfinishedFile, name: str, scratch: str) -> None:
        for upload in file.uploads:
            upload.result()
        self._remote.join(file.pieces, self._prefix + name, scratch)
        self._remote.each(self._remote.remove, [piece for piece, _ in file.pieces])
