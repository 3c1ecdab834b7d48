"""The iterator over one pass of a dataset or a stream."""

from __future__ import annotations

import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Mapping
from typing import Any, Self

from feedline._errors import FeedlineError, log_skip, warn
from feedline._machine import default_threads
from feedline._threading import after_fork
from feedline.dataset._checkpoint import Checkpoint
from feedline.dataset._chunk import EPOCH, SLOT, Chunk, Chunks, Failure
from feedline.dataset._context import Execution
from feedline.dataset._info import PipelineInfo
from feedline.dataset._threads import ThreadPool
from feedline.dataset.indexed._node import Node
from feedline.dataset.indexed._prefetch import prefetched, prepare
from feedline.dataset.streaming._node import StreamEpoch, StreamNode
from feedline.dataset.streaming._prefetch import ChunkQueue
from feedline.dataset.streaming._steps import sliced


class _SkipList:
    """Lists and logs each damaged example once, however often a pass meets it."""

    def __init__(self, lost: list[FeedlineError]) -> None:
        self.errors = lost
        self._seen = set(map(str, lost))

    def add(self, error: FeedlineError) -> None:
        if (text := str(error)) not in self._seen:
            self._seen.add(text)
            self.errors.append(error.with_traceback(None))
            log_skip(error)


class DataIterator(ABC):
    """One pass, as `iter(dataset)` gives it. Its threads start with the first `next`."""

    # No thread ever refers to the iterator, so dropping it stops them.
    _pool: ThreadPool | None = None
    _chunks: Chunks | None = None

    def __init__(self, info: PipelineInfo, lost: list[FeedlineError], epoch: int | None) -> None:
        self._info = info
        self._threads = max(info.threads or default_threads(), 2 * info.processes)
        self._skips = _SkipList(lost)
        self._seconds: dict[str, float] = {}
        self._elements = 0
        self._began = self._ended = self._first_wait = self._waited = 0.0
        self._epoch = self._next_epoch = info.epoch if epoch is None else epoch
        self._rewind(0, None)
        self._renew_lock()
        after_fork(self._renew_lock)

    def _renew_lock(self) -> None:
        self._turn = threading.RLock()  # Threads that share the iterator take turns.

    def _rewind(self, position: int, length: int | None) -> None:
        self._position = position  # of the next element, as a checkpoint sees it
        self._length = length
        self._latest_epoch = self._epoch
        self._begun = position > 0  # whether one more element uses up the epoch
        self._closed = False
        # Each entry is the position after an element, its epoch, and the element or a failure.
        self._ready: deque[tuple[int, int, Any]] = deque()

    @property
    def skipped(self) -> list[FeedlineError]:
        """The damaged examples that `on_error="skip"` has passed over so far, each once."""
        return self._skips.errors

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        with self._turn:
            return self._next()

    def _next(self) -> Any:
        while True:
            if not self._ready:
                self._refill()
                continue
            self._position, epoch, element = self._ready.popleft()
            if type(element) is not Failure:
                break
            if not element.skipped or not isinstance(element.error, FeedlineError):
                self._stop()
                raise element.error
            self._skips.add(element.error)
        self._elements += 1
        if epoch >= self._next_epoch:
            self._latest_epoch = max(self._latest_epoch, epoch)
            if self._begun or self._position == self._length:
                self._use_epoch()
        self._begun = True
        return element

    def _use_epoch(self) -> None:
        self._next_epoch = max(self._next_epoch, self._latest_epoch + 1)
        for counter in self._info.counters:
            counter.advance(self._next_epoch)

    def _refill(self) -> None:
        if self._closed:
            raise StopIteration
        if self._pool is not None and self._pool.inherited:
            self._stop()
        began = time.perf_counter()
        self._began = self._began or began
        try:
            if self._chunks is None:
                self._pool = ThreadPool(self._threads)
                works_ahead = self._info.steps_ahead != 0
                self._chunks = self._start(
                    Execution(self._pool, self._seconds, self._skips.add, works_ahead), self._pool
                )
            # Queued here, so that after Ctrl-C a chunk in hand is fetched again and not lost.
            if (chunk := next(self._chunks, None)) is not None:
                self._queue(chunk)
                return
        except BaseException:
            self._stop()
            raise
        finally:
            if self._elements:
                self._waited += time.perf_counter() - began
            else:
                self._first_wait += time.perf_counter() - began
        self.close()
        self._position = self._length or self._position
        if self._begun:
            self._use_epoch()

    def _stop(self) -> None:
        """End the threads, and drop what they were working on."""
        pool, chunks, self._pool, self._chunks = self._pool, self._chunks, None, None
        if chunks is not None and not chunks.gi_running:  # type: ignore[attr-defined]
            chunks.close()
        if pool is not None:
            pool.close()

    def close(self) -> None:
        """End the pass and its threads now. Dropping the iterator does the same."""
        self._ended = self._ended or time.perf_counter()
        self._closed = True
        self._ready.clear()
        self._stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        self._stop()

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("an iterator cannot be pickled: pickle its dataset and its state_dict()")

    def stats(self) -> dict[str, Any]:
        """Where the time of this pass has gone, in seconds.

        `stages` has each stage's time, summed over `threads`. `first_wait` is how long the first
        of the `elements` took, and `wait` is how long the consumer waited for all the others,
        out of `elapsed`.
        """
        now = self._ended or time.perf_counter()
        return {
            "elements": self._elements,
            "skipped": len(self.skipped),
            "threads": self._threads,
            "elapsed": now - self._began if self._began else 0.0,
            "first_wait": self._first_wait,
            "wait": self._waited,
            "stages": dict(self._seconds),
        }

    def state_dict(self) -> dict[str, Any]:
        """A checkpoint, fit for JSON: the epoch, and how far all ranks together have come."""
        following = self._next_epoch
        if self._latest_epoch > self._epoch:  # Only one element of a later epoch is out.
            following = max(following, self._latest_epoch + 1)
        return Checkpoint(self._epoch, following, self._progress(), self._signature()).to_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a checkpoint: the rest of its pass here, and later epochs in later passes."""
        loaded = Checkpoint.from_dict(state, self._signature(), len(self._progress()))
        self._stop()
        self._epoch, self._next_epoch, self._ended = loaded.epoch, loaded.next_epoch, 0.0
        self._info.set_epoch(loaded.next_epoch)
        self._resume(loaded.progress)

    def _pass_over(self, count: int) -> None:
        """Count `count` more elements as delivered. Call this before the first `next`."""
        if self._length is not None and self._position + count > self._length:
            raise ValueError(f"the pass has {self._length} steps, not {count}")
        self._position += count
        self._begun = self._position > 0
        if count:
            self._next_epoch = max(self._next_epoch, self._epoch + self._info.span)

    @abstractmethod
    def _start(self, execution: Execution, pool: ThreadPool) -> Chunks:
        """Return the chunks that have not been queued yet."""

    @abstractmethod
    def _queue(self, chunk: Chunk) -> None: ...

    @abstractmethod
    def _progress(self) -> list[int]: ...

    @abstractmethod
    def _signature(self) -> list[str]: ...

    @abstractmethod
    def _resume(self, progress: list[int]) -> None: ...


class DatasetIterator(DataIterator):
    """A pass over a dataset. It can restart its threads after an error, Ctrl-C or `fork`."""

    def __init__(self, node: Node, epoch: int | None = None) -> None:
        super().__init__(node.info, node.origin.lost(), epoch)
        prepare(node)
        self._whole = self._node = node
        self._length = node.length
        self._queued = 0
        self._pipeline: list[str] | None = None

    def _start(self, execution: Execution, pool: ThreadPool) -> Chunks:
        return prefetched(self._node, self._queued, self._epoch, execution)

    def _queue(self, chunk: Chunk) -> None:
        ends, epochs = (chunk.ids[SLOT] + 1).tolist(), chunk.ids[EPOCH].tolist()
        entries = list(zip(ends, epochs, chunk.items(), strict=True))
        if chunk.failures:
            # A failure keeps its own position, so that a checkpoint after an error loses nothing.
            # The sort is stable, which puts it after the element that ends there.
            entries += [(failure.slot, 0, failure) for failure in chunk.failures]
            entries.sort(key=lambda entry: entry[0])
        self._queued = max(ends[-1:] + [failure.slot + 1 for failure in chunk.failures])
        self._ready.extend(entries)

    def _pass_over(self, count: int) -> None:
        super()._pass_over(count)
        self._queued = self._position

    def _progress(self) -> list[int]:
        return self._node.progress(self._position)

    def _signature(self) -> list[str]:
        self._pipeline = self._pipeline or self._whole.signature(elastic=True)
        return list(self._pipeline)

    def _resume(self, progress: list[int]) -> None:
        self._node, self._queued = self._whole.resumed(progress), 0
        self._rewind(0, self._node.length)
        self._begun = any(progress)


class StreamIterator(DataIterator):
    """A pass over a stream. It resumes by running again and dropping what was delivered."""

    def __init__(self, node: StreamNode, epoch: int | None = None) -> None:
        super().__init__(node.info, node.origin.lost(), epoch)
        if node.info.uneven:
            warn(node.info.uneven, stacklevel=4)
        self._node = node
        self._started = False

    def _start(self, execution: Execution, pool: ThreadPool) -> Chunks:
        if self._started:
            # A generator may not give the same elements twice, so only the user may ask for that.
            raise RuntimeError(
                "this pass over the stream ended with an error, an interrupt or a fork: "
                "make a new iterator, and give it this one's state_dict() to go on from here"
            )
        self._started = True
        chunks = self._node.chunks(StreamEpoch(self._epoch, self._epoch), execution)
        if self._position:
            chunks = sliced(chunks, self._position, None)
        ahead = self._info.steps_ahead
        return chunks if ahead == 0 else ChunkQueue(chunks, pool, ahead).drain()

    def _queue(self, chunk: Chunk) -> None:
        ends = range(self._position + 1, self._position + 1 + len(chunk))
        self._ready.extend(zip(ends, chunk.ids[EPOCH].tolist(), chunk.items(), strict=True))

    def _progress(self) -> list[int]:
        return [self._position]

    def _signature(self) -> list[str]:
        return self._node.signature()

    def _resume(self, progress: list[int]) -> None:
        self._started = False
        self._rewind(progress[0], None)
