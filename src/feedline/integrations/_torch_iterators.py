"""One pass over `to_torch`'s dataset, in the loop's own process or in a loader's worker."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

from feedline._errors import FeedlineError
from feedline._machine import usable_cores
from feedline.dataset._callers import callers
from feedline.dataset._dataset import Dataset
from feedline.dataset._iterator import DataIterator
from feedline.dataset._loader_checks import FETCHER
from feedline.dataset._stream import Stream
from feedline.dataset.indexed._iterator import DatasetIterator
from feedline.dataset.indexed._node import Range
from feedline.integrations._loader_length import check_dropped_batches
from feedline.integrations._pass_log import MarkTimer, PassLog, State, begin_pass
from feedline.integrations._shared_epochs import PassStart, SharedEpochs
from feedline.integrations._tensors import ToTensors, map_tensors

if TYPE_CHECKING:
    from feedline.integrations._torch_dataset import TorchDataset

_END = object()


class LocalPass:
    """A pass in the wrapper's own process. It outlives its iterator, for a later checkpoint."""

    def __init__(self, inner: DataIterator, start: PassStart) -> None:
        self.inner, self.start, self.log = inner, start, PassLog()
        self.process, self.taken = os.getpid(), 0
        self.left = False  # whether the loop has closed or dropped the iterator
        self.finished = False  # whether it asked for an element after the last


class TorchIterator:
    """One loop over a `TorchDataset`, which `iter` returns.

    It has the methods of a dataset's own iterator. Use it in a `with` block to stop its threads
    when you leave early.

    Example:
        >>> from feedline.integrations.torch import to_torch
        >>> train = to_torch(fl.from_arrays({"x": np.arange(6)}).batch(2))
        >>> with iter(train) as batches:
        ...     print(next(batches)["x"])
        ...     state = batches.state_dict()
        tensor([0, 1])
        >>> batches = iter(train)
        >>> batches.load_state_dict(state)
        >>> next(batches)["x"]
        tensor([2, 3])
        >>> batches.skipped, batches.stats()["elements"]
        ([], 1)
        >>> batches.close()
    """

    def __init__(self, _inner: DataIterator, _owner: TorchDataset, _start: PassStart) -> None:
        self._inner, self._owner, self._epochs = _inner, _owner, _owner._epochs
        self._device, self._pinned = _owner._device, _owner._pin
        self._begin(_start, peeking=_start.may_peek)

    def _begin(self, start: PassStart, *, peeking: bool) -> None:
        start = self._epochs.began(start, peeking=peeking)
        self._pass = self._owner._local_pass = LocalPass(self._inner, start)
        self._peeking = peeking and start.state is not None
        self._origin, self._position = self._inner._position, 0
        self._timer = None if isinstance(self._inner, DatasetIterator) else MarkTimer()
        self._again: deque[Any] = deque()
        if start.empty:
            self._inner.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if self._again:
            return self._again.popleft()
        try:
            element = next(self._inner, _END)
        except Exception:
            self._again.extend(_unfinished_batch())
            raise
        ours, position = self._pass, self._inner._position - self._origin
        if self._peeking and (ours.taken or element is _END or position == self._inner._length):
            self._peeking = False
            self._epochs.use_up_checkpoint()
        if element is _END:
            if self._timer is None:
                ours.log.gaps += range(self._position, position)
                self._position = position
            ours.finished = ours.finished or not ours.left
            raise StopIteration
        ours.taken += 1
        if self._timer is None:
            if position > self._position + 1:
                ours.log.gaps += range(self._position, position - 1)
            self._position = position
        elif self._timer.due():
            ours.log.add_mark(ours.taken, self._inner.state_dict())
            self._timer.done()
        if self._device is None:
            return element
        return map_tensors(lambda t: t.to(self._device, non_blocking=self._pinned), element)

    @property
    def skipped(self) -> list[FeedlineError]:
        """The damaged examples that `on_error="skip"` has passed over so far."""
        return self._inner.skipped

    def stats(self) -> dict[str, Any]:
        """Return where this loop's time has gone, as a dataset's own iterator reports it."""
        return self._inner.stats()

    def state_dict(self) -> dict[str, Any]:
        """Return this loop's state as a plain dict. The dataset's own iterator takes it too."""
        return self._inner.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a saved state.

        Args:
            state: What `state_dict` returned, here or on the dataset's own iterator.
        """
        self._inner.load_state_dict(state)
        self._begin(PassStart(state["epoch"], self.state_dict()), peeking=False)

    def close(self) -> None:
        """End the loop and stop its threads. Leaving a `with` block does the same."""
        self._pass.left = True
        self._inner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        if hasattr(self, "_pass"):
            self.close()


class WorkerIterator:
    """One worker's share of a pass. The loader takes from its workers in turn."""

    def __init__(
        self, dataset: Dataset | Stream, epochs: SharedEpochs, name: str, worker: int, workers: int
    ) -> None:
        # A stream cannot leave out the others' elements without making them, so one worker runs it.
        self._workers = workers if isinstance(dataset, Dataset) else 1
        self._worker, self._epochs = worker, epochs
        info = dataset._info
        start = epochs.join(name, worker, workers, self._workers, info.span)
        threads = max(1, (info.threads or usable_cores()) // self._workers)
        info = info.but(threads=threads, counters=(), processes=0)
        self._dataset = dataset._with_stage(ToTensors(info, False, None))
        self._checked = worker > 0 or self._workers == 1
        self._begin(start, 0)

    def _begin(self, start: PassStart, taken: int, now: State | None = None) -> None:
        self._start, self._reported = start, start.epoch + 1
        self._taken = self._first = taken  # a dataset's skipped positions count too
        self._start_state: State | None = None
        self._timer: MarkTimer | None = None
        self._again: deque[Any] = deque()
        idle = start.empty or self._worker >= self._workers
        self._inner = begin_pass(self._dataset, start.epoch, None if idle else now or start.state)
        if isinstance(self._inner, DatasetIterator):
            first = self._inner._position + self._in_pass(taken)
            share = Range(self._inner._node, first, step=self._workers)
            self._inner = DatasetIterator(share, start.epoch)
        else:
            self._timer = MarkTimer()
            self._inner._pass_over(0 if now else taken)
        if idle:
            self._inner.close()

    def _in_pass(self, taken: int) -> int:
        """Return the place in the whole pass of one of this worker's positions."""
        return self._worker + taken * self._workers

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if self._again:
            return self._again.popleft()
        if not self._checked:
            self._checked = True
            check_dropped_batches(self._dataset, self._workers, self._epochs)
        try:
            element = next(self._inner, _END)
        except Exception:
            self._again.extend(_unfinished_batch())
            with self._epochs.edit_log(self._start) as log:
                failed = self._in_pass(self._taken)
                log.failed_at = failed if log.failed_at is None else min(log.failed_at, failed)
            raise
        self._taken += element is not _END
        if self._timer is None:
            self._note_gaps(element is not _END)
        if element is _END:
            raise StopIteration
        if self._timer is not None and self._timer.due():
            with self._epochs.edit_log(self._start) as log:
                log.add_mark(self._taken, self._inner.state_dict())
            self._timer.done()
        if self._inner._next_epoch > self._reported:
            self._reported = self._inner._next_epoch
            self._epochs.use_up(self._start, self._reported)
        return element

    def _note_gaps(self, delivered: bool) -> None:
        if (reached := self._first + self._inner._position) > self._taken:
            with self._epochs.edit_log(self._start) as log:
                log.gaps += map(self._in_pass, range(self._taken - delivered, reached - delivered))
            self._taken = reached

    # torchdata's StatefulDataLoader keeps one such state for each worker.
    def state_dict(self) -> dict[str, Any]:
        if self._start_state is None:
            start = self._start
            self._start_state = self._dataset._iterate(start.epoch, start.state).state_dict()
        live = self._timer is not None and self._worker == 0
        now = self._inner.state_dict() if live else None
        return {"start": self._start_state, "taken": self._taken, "now": now}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        start = self._dataset._iterate(0, state["start"]).state_dict()
        moved = self._epochs.move(self._start, start, self._dataset._info.span)
        self._begin(moved, state["taken"], state.get("now"))


def _unfinished_batch() -> list[Any]:
    """Return what a `DataLoader` has taken for its batch, and drops on an error."""
    for frame in callers(FETCHER, depth=3):
        return list(frame.f_locals.get("data", ()))
    return []
