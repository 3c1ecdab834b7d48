"""The iterator over one pass of a dataset or a stream."""

from __future__ import annotations

import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Mapping
from typing import Any, Self

from feedline._errors import FeedlineError, StorageError, is_machine_failure, log_skip
from feedline._machine import default_threads
from feedline._threading import after_fork
from feedline.dataset._checkpoint import VERSION, Checkpoint
from feedline.dataset._chunk import Chunk, Chunks, Failure
from feedline.dataset._context import Execution
from feedline.dataset._info import PipelineInfo
from feedline.dataset._threads import ThreadPool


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
    """One loop over a dataset or a stream, as `iter(dataset)` returns it.

    Keep hold of it to save a checkpoint, to list skipped examples, or to see where time goes.
    Its threads start with the first `next`. They end when it is finished, closed or dropped, or
    at the end of a `with` block. Several threads may call `next` on one iterator.

    Example:
        >>> batches = fl.from_arrays({"x": np.arange(6)}).batch(2)
        >>> iterator = iter(batches)
        >>> next(iterator)
        {'x': array([0, 1])}
        >>> state = iterator.state_dict()
        >>> iterator.close()
        >>> with iter(batches) as resumed:
        ...     resumed.load_state_dict(state)
        ...     print([batch["x"].tolist() for batch in resumed])
        [[2, 3], [4, 5]]
    """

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
        self._rewind(info.epoch if epoch is None else epoch, 0, None)
        self._renew_lock()
        after_fork(self._renew_lock)

    def _renew_lock(self) -> None:
        self._turn = threading.RLock()  # Threads that share the iterator take turns.

    def _rewind(self, epoch: int, position: int, length: int | None) -> None:
        self._stop()
        self._epoch = self._latest_epoch = self._next_epoch = epoch
        self._position = position  # of the next element, as a checkpoint sees it
        self._length = length
        self._delivered = 0  # since here
        self._begun = position > 0  # whether one more element uses up the epoch
        self._closed = self._finished = False
        self._ended = 0.0
        # Each entry is the position after an element, its epoch, and the element or a failure.
        self._ready: deque[tuple[int, int, Any]] = deque()

    @property
    def skipped(self) -> list[FeedlineError]:
        """The error of each example that `on_error="skip"` has left out so far, listed once."""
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
                self._fail(element.error)
                raise element.error
            self._skips.add(element.error)
        self._elements += 1
        self._delivered += 1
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
        except BaseException as error:
            self._fail(error)
            raise
        finally:
            if self._elements:
                self._waited += time.perf_counter() - began
            else:
                self._first_wait += time.perf_counter() - began
        self.close()
        self._position, self._finished = self._length or self._position, True
        if self._begun:
            self._use_epoch()

    def _fail(self, error: BaseException) -> None:
        self._stop()
        if _may_pass(error):
            self._redo()

    def _stop(self) -> None:
        """End the threads, and drop what they were working on."""
        pool, chunks, self._pool, self._chunks = self._pool, self._chunks, None, None
        if chunks is not None and not chunks.gi_running:  # type: ignore[attr-defined]
            chunks.close()
        if pool is not None:
            pool.close()

    def close(self) -> None:
        """End the loop and its threads now. Dropping the iterator does the same."""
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
        """Report where the time of this loop has gone. All times are in seconds.

        Returns:
            A dict with these keys.

            - `elements`: the number of elements that were delivered.
            - `skipped`: the number of damaged examples that were left out.
            - `threads`: the number of threads.
            - `elapsed`: the time since the first `next`, up to the end of the loop.
            - `first_wait`: how long your loop waited for the first element.
            - `wait`: how long it waited for all the others.
            - `stages`: a dict of the time in each step, summed over the threads.

        Example:
            >>> iterator = iter(fl.from_arrays({"x": np.arange(6)}).batch(2))
            >>> batches = list(iterator)
            >>> iterator.stats()["elements"], "read" in iterator.stats()["stages"]
            (3, True)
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
        """Return a checkpoint, which says how far the loop has come on all ranks together.

        Returns:
            A small dict that `json.dumps` accepts. It covers the elements that were delivered,
            and not those that were prepared in advance. Its key "epoch" holds the number of the
            epoch in which this loop began, which is where a resumed job's loop over epochs starts.

        Example:
            >>> import json
            >>> iterator = iter(fl.from_arrays({"x": np.arange(6)}).shuffle())
            >>> state = iterator.state_dict()
            >>> json.loads(json.dumps(state)) == state
            True
            >>> state["epoch"]
            0
        """
        with self._turn:
            following = self._next_epoch
            if self._latest_epoch > self._epoch:  # Only one element of a later epoch is out.
                following = max(following, self._latest_epoch + 1)
            (pipeline, fixed), (progress, notes) = self._signature(VERSION), self._progress()
        layout, ranks = list(fixed.layout), list(map(list, self._info.ranks))
        state = Checkpoint(
            VERSION, self._epoch, following, progress, list(pipeline), layout, ranks, notes
        )
        return state._asdict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a checkpoint.

        This iterator then gives the rest of the interrupted loop, and later loops over the
        dataset go on with the following epochs.

        Args:
            state: What `state_dict` returned, for a pipeline that was built in the same way.

        Raises:
            CheckpointError: The state is damaged, or does not fit this pipeline.

        Example:
            >>> data = fl.from_arrays({"x": np.arange(6)}).shuffle()
            >>> before, after = iter(data), iter(data)
            >>> example = next(before)
            >>> after.load_state_dict(before.state_dict())
            >>> len(list(after))
            5
        """
        loaded = Checkpoint.read(state)
        loaded.check(*self._signature(loaded.version))
        with self._turn:
            self._resume(loaded)
            self._next_epoch = loaded.next_epoch
            self._info.set_epoch(loaded.next_epoch)

    def _pass_over(self, count: int, skipped: int = 0) -> None:
        """Count `count` more places as passed, before the first `next`.

        `skipped` of them gave no element, since their examples were damaged.
        """
        if self._length is not None and self._position + count > self._length:
            raise ValueError(f"the pass has {self._length} steps, not {count}")
        self._position += count
        self._delivered += count - skipped
        self._begun = self._position > 0
        if count:
            self._next_epoch = max(self._next_epoch, self._epoch + self._info.span)

    @abstractmethod
    def _start(self, execution: Execution, pool: ThreadPool) -> Chunks:
        """Return the chunks that have not been queued yet."""

    @abstractmethod
    def _queue(self, chunk: Chunk) -> None: ...

    @abstractmethod
    def _redo(self) -> None:
        """Make the pass go on with the step that has just failed, if that is possible."""

    @abstractmethod
    def _progress(self) -> tuple[list[Any], dict[str, Any]]:
        """Return the progress and the notes of a checkpoint."""

    @abstractmethod
    def _signature(self, version: int) -> tuple[list[str], PipelineInfo]:
        """Return what a checkpoint must agree on, and the info where the layout is fixed."""

    @abstractmethod
    def _resume(self, state: Checkpoint) -> None:
        """Rewind to a checkpoint of this pipeline, or raise and leave the pass as it is."""


def _may_pass(error: BaseException) -> bool:
    """Whether the fault lies with the storage or the machine, and not with the data or the code."""
    return isinstance(error, StorageError) or is_machine_failure(error)
