"""Running a stream on a thread of its own, ahead of the consumer."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import CancelledError
from functools import partial

from feedline._threading import wait_in_steps
from feedline.dataset._chunk import Chunk, Chunks
from feedline.dataset._threads import ThreadPool


class ChunkQueue:
    """A bounded queue that a thread fills from a stream, at most `ahead` elements in advance."""

    def __init__(self, chunks: Chunks, pool: ThreadPool, ahead: int | None) -> None:
        self._chunks, self._pool = chunks, pool
        self._most = ahead or 4 * pool.threads
        self._counts_chunks = ahead is None
        self._changed = threading.Condition()
        self._queue: deque[tuple[Chunk | BaseException | None, int, int]] = deque()
        self._count = self._bytes = 0
        self._stopped = False
        self._most_bytes = pool.budget.for_tasks // 4
        pool.budget.for_tasks -= self._most_bytes
        pool.budget.allow_steps(ahead)

    def drain(self) -> Chunks:
        self._pool.spawn(self._produce)
        try:
            while isinstance(chunk := self._get(), Chunk):
                yield chunk
            if chunk is not None:
                raise chunk
        finally:
            if not self._pool.inherited:
                with self._changed:
                    self._stopped = True
                    self._changed.notify_all()

    def _get(self) -> Chunk | BaseException | None:
        with self._changed:
            wait_in_steps(partial(self._changed.wait_for, lambda: self._queue))
            chunk, count, size = self._queue.popleft()
            self._count, self._bytes = self._count - count, self._bytes - size
            self._changed.notify_all()
            return chunk

    def _put(self, chunk: Chunk | BaseException | None, count: int = 0, size: int = 0) -> None:
        with self._changed:
            self._queue.append((chunk, count, size))
            self._count, self._bytes = self._count + count, self._bytes + size
            self._changed.notify_all()

    def _has_room(self) -> bool:
        within_budget = self._bytes < self._most_bytes or not self._counts_chunks
        return self._count < self._most and within_budget

    def _wanted(self) -> Iterator[Chunk]:
        for chunk in self._chunks:
            yield chunk
            with self._changed:
                while not (self._stopped or self._pool.closed or self._has_room()):
                    self._changed.wait(1.0)
                if self._stopped or self._pool.closed:
                    return

    def _produce(self) -> None:
        ending = None
        try:
            for chunk in self._wanted():
                count = 1 if self._counts_chunks else len(chunk)
                # To measure many small batches one by one would cost more than making them.
                size = (chunk.members and chunk.estimate) or chunk.nbytes()
                self._put(chunk, count, size)
            self._chunks.close()
        except BaseException as error:
            # If nobody takes the error, a cycle through its traceback would keep the pass's arrays.
            ending = CancelledError() if self._pool.closed else error
        self._put(ending)
