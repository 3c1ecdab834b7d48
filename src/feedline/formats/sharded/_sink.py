"""Buffers, compresses and syncs the records of the files that are being written."""

from __future__ import annotations

import os
import struct
import threading
import zlib
from collections import deque
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from typing import Any, Literal

from feedline._arguments import one_of
from feedline._threading import result_of
from feedline.storage._publish import sync
from feedline.storage._spool import Spool, StagedFile

#: The capitals and "" are TensorFlow's spellings.
Compression = Literal["gzip", "zlib", "GZIP", "ZLIB", ""]

BLOCK_BYTES = 1 << 20
_WRITEBACK_BYTES = 1 << 20
_EARLY_SYNC_BYTES = 4 << 20
_QUEUED_BYTES = 16 << 20
_SYNC_THREADS = 8
_MOST_BUFFERS = 256  # in one `writev`; systems take 1,024
_HEADERS = {None: b"", "gzip": b"\x1f\x8b\x08\0\0\0\0\0\0\xff", "zlib": b"\x78\x9c"}
_LAST_BLOCK = b"\x03\0"

_early_syncs = threading.Semaphore(2)  # for all files together


def compression_name(
    compression: str | None, choices: Collection[str | None] = _HEADERS
) -> str | None:
    """The checked `compression` argument. TensorFlow's spellings, "GZIP" and "", are taken too."""
    name = (compression.lower() or None) if isinstance(compression, str) else compression
    return one_of("compression", name, choices)


class BlockWriter(AbstractContextManager["BlockWriter"]):
    """Threads that compress blocks, and one that writes them in order."""

    def __init__(self, threads: int) -> None:
        self._compressors = ThreadPoolExecutor(threads, "feedline-compress")
        self._writer = ThreadPoolExecutor(1, "feedline-write")
        self._queue: deque[tuple[Future[Any], int]] = deque()
        self._bytes = 0

    def submit(self, sink: Sink, records: list[bytes], size: int) -> None:
        if sink.compression:
            deflated = self._compressors.submit(_deflate, records)
            job = self._writer.submit(lambda: sink.store(records, deflated.result()))
        else:
            job = self._writer.submit(sink.store, records, None)
        self._queue.append((job, size))
        self._bytes += size
        self._drain(_QUEUED_BYTES)

    def finish_later(self, sink: Sink) -> None:
        """Finish a file once its last block is written, without waiting for that."""
        self._queue.append((self._writer.submit(sink.finish), 0))

    def finish(self, sinks: list[Sink]) -> list[StagedFile]:
        """Write the remaining blocks, and finish every file."""
        self._drain()
        with ThreadPoolExecutor(_SYNC_THREADS, "feedline-sync") as pool:
            return list(pool.map(Sink.finish, sinks))

    def _drain(self, leave: int = 0) -> None:
        """Wait until at most `leave` bytes are unwritten, and raise what writing raised."""
        while self._queue and (not leave or self._bytes > leave or self._queue[0][0].done()):
            job, size = self._queue.popleft()
            self._bytes -= size
            result_of(job)

    def __exit__(self, *_: object) -> None:
        self._writer.shutdown(cancel_futures=True)
        self._compressors.shutdown(cancel_futures=True)


class Sink:
    """One staged file. It is open only while a block is written, so any number can be filled."""

    def __init__(
        self,
        spool: Spool,
        name: str,
        compression: str | None,
        blocks: BlockWriter | None = None,
        block_bytes: int = BLOCK_BYTES,
    ) -> None:
        self.compression = compression
        self.size = 0  # before compression
        self._spool, self._name, self._path = spool, name, spool.path(name)
        self._blocks = blocks
        self._block_bytes = block_bytes
        self._records: list[bytes] = []
        self._flushed = 0
        self._finished = False
        self._checksum = int(compression == "zlib")
        self._stored = self._written_back = self._synced = 0
        self._syncing: threading.Thread | None = None
        self._sync_error: OSError | None = None
        with open(self._path, "wb") as file:
            self._stored += file.write(_HEADERS[compression])

    def add(self, record: bytes) -> None:
        self._records.append(record)
        self.size += len(record)
        if self.size - self._flushed >= self._block_bytes:
            self.flush()

    def end_records(self, trailer: bytes) -> None:
        if trailer:
            self.add(trailer)
        self.flush()

    def flush(self) -> None:
        records, size = self._records, self.size - self._flushed
        self._records, self._flushed = [], self.size
        if len(records) > _MOST_BUFFERS or (self.compression and records):
            records = [b"".join(records)]
        if records and self._blocks:
            self._blocks.submit(self, records, size)
        elif records:
            self.store(records, _deflate(records) if self.compression else None)

    def store(self, records: list[bytes], deflated: bytes | None) -> None:
        """Append one block. Blocks come in order, from one thread."""
        if deflated is not None:
            update = zlib.crc32 if self.compression == "gzip" else zlib.adler32
            self._checksum = update(records[0], self._checksum)
        before = self._stored
        self._append(records if deflated is None else [deflated])
        self._spool.grew(self._name, self._stored - before)

    def finish(self) -> StagedFile:
        """End the file and sync it or send it off, once every block is stored."""
        if not self._finished:
            self._end()
            self._spool.seal(self._name)
            self._finished = True
        return StagedFile(self._name, self._stored)

    def _end(self) -> None:
        if self.compression == "gzip":
            self._append([_LAST_BLOCK, struct.pack("<II", self._checksum, self.size % 2**32)])
        elif self.compression == "zlib":
            self._append([_LAST_BLOCK, struct.pack(">I", self._checksum)])
        if self._spool.durable:
            sync(self._path)
        if self._syncing:
            self._syncing.join()
        if self._sync_error:
            raise self._sync_error

    def _append(self, parts: list[bytes]) -> None:
        descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND)
        try:
            size = sum(map(len, parts))
            written = os.writev(descriptor, parts)
            rest = memoryview(b"".join(parts) if written < size else b"")[written:]
            while rest:
                rest = rest[os.write(descriptor, rest) :]
            self._stored += size
            if self._spool.durable:
                self._start_writeback(descriptor)
        finally:
            os.close(descriptor)
        if self._spool.durable:
            self._start_sync()

    def _start_writeback(self, descriptor: int) -> None:
        # On Linux this advice sends dirty pages to the disk without waiting, so the disk works
        # while we do and the last sync is short. It also frees the pages that are stored by now.
        if self._stored - self._written_back >= _WRITEBACK_BYTES and hasattr(os, "posix_fadvise"):
            with suppress(OSError):
                os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
            self._written_back = self._stored

    def _start_sync(self) -> None:
        # A drive with a cache of its own, or a virtual one, does its slow work only when synced.
        due = self._stored - self._synced >= _EARLY_SYNC_BYTES
        busy = self._syncing is not None and self._syncing.is_alive()
        if due and not busy and _early_syncs.acquire(blocking=False):
            self._synced = self._stored
            self._syncing = threading.Thread(target=self._sync_early, name="feedline-sync")
            self._syncing.start()

    def _sync_early(self) -> None:
        try:
            sync(self._path)
        except OSError as error:
            self._sync_error = error  # the system reports a lost write only once
        finally:
            _early_syncs.release()


def _deflate(records: list[bytes]) -> bytes:
    # A sync flush ends on a byte boundary, so blocks compressed apart join into one stream.
    compressor = zlib.compressobj(wbits=-15)
    return compressor.compress(records[0]) + compressor.flush(zlib.Z_SYNC_FLUSH)
