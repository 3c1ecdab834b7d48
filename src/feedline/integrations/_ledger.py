"""How a dataset and the copies in a loader's workers agree on the epoch of each pass.

A loader tells an iterable dataset nothing: not when a pass begins, and not which of its workers'
passes belong together. So the process that owns the dataset keeps the coming epoch in a shared
record. The first worker to begin a pass takes that epoch and uses it up, and the others join.
"""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from multiprocessing.context import get_spawning_popen
from typing import Any, NamedTuple

from feedline.dataset._epochs import EpochCounter
from feedline.dataset._info import PipelineInfo
from feedline.integrations._shared_record import SharedRecord

# Passes that some worker has yet to join. One stays for ever only if a worker was killed first.
_OPEN_PASSES = 16
_ledgers: weakref.WeakSet[Ledger] = weakref.WeakSet()


class Start(NamedTuple):
    """Where a pass begins."""

    epoch: int
    state: dict[str, Any] | None  # a checkpoint to go on from
    settings: int  # how often the epoch had been set by then


class Ledger:
    """The `Mirror` of one dataset's clocks.

    The record holds `epoch` (the owner's clock), `used` (how far workers have moved it since the
    owner last looked), `settings`, `resume` (a checkpoint for the next pass), `latest` (the start
    of the latest pass) and `open` (the passes that are being joined).
    """

    _owner: int | None = None

    def __init__(
        self,
        info: PipelineInfo,
        in_worker: Callable[[], object],
        record: SharedRecord | None = None,
        resume: dict[str, Any] | None = None,
    ) -> None:
        self._info, self._in_worker, self._record = info, in_worker, record
        self._resume = resume  # what a copy starts its own record with
        _ledgers.add(self)
        if record is None:
            self.adopt()

    def for_copy(self) -> tuple[SharedRecord | None, dict[str, Any] | None]:
        """`record` and `resume` for a pickled copy. One for a new process may be a worker's."""
        self.adopt()
        self.pull()
        return None if get_spawning_popen() is None else self._record, self._resume

    def adopt(self) -> None:
        """Give this process a record of its own, unless it has one or is a loader's worker.

        Ranks that were forked or spawned with one dataset must not use up each other's epochs.
        """
        if self._owner == os.getpid() or (self._record is not None and self._in_worker()):
            return
        epoch, self._record = self._info.epoch, SharedRecord()
        with self._record.edit() as record:
            record.update(epoch=epoch, used=0, settings=0, resume=self._resume)
            record.update(latest=None, open=[])
        self._owner = os.getpid()
        for counter in self._info.counters:
            counter.mirrors.add(self)
        weakref.finalize(self, _settle, self._record, self._info, self._owner).atexit = False

    def pull(self) -> None:
        if self._owner != os.getpid():
            return
        with self._edit() as record:
            used, record["used"] = record["used"], 0
            record["epoch"] = max(record["epoch"], used)
            self._resume = record["resume"]
        for counter in self._info.counters if used else ():
            counter.advance(used)

    def push(self, were_set: Sequence[EpochCounter]) -> None:
        if self._owner != os.getpid():
            return
        epoch = self._info.epoch
        set_to = [counter.epoch for counter in self._info.counters if counter in were_set]
        with self._edit() as record:
            record["epoch"] = epoch
            if set_to:
                record["settings"] += 1
                # A loop that sets each epoch sets that of its checkpoint too.
                if record["resume"] and record["resume"]["epoch"] != set_to[0]:
                    record["resume"] = None

    def resume_from(self, state: dict[str, Any]) -> None:
        """Make the next pass go on from a checkpoint."""
        self.adopt()
        with self._edit() as record:
            record["resume"], record["latest"] = state, None

    def latest(self) -> Start:
        """The start of the latest pass, or of the first while none has begun."""
        self.adopt()
        with self._edit() as record:
            return Start(*record["latest"]) if record["latest"] else _coming(record)

    def coming(self) -> Start:
        """The start of the next pass."""
        self.adopt()
        with self._edit() as record:
            return _coming(record)

    def began(self, start: Start, *, peeking: bool) -> None:
        """A pass began in the owner's process, where its iterator moves the clocks.

        A peek uses up a checkpoint no more than it does an epoch.
        """
        self.adopt()
        with self._edit() as record:
            record["latest"], record["resume"] = start, start.state if peeking else None

    def join(self, name: str, worker: int, workers: int) -> Start:
        """Begin a worker's share of a pass. All of its workers give the same `name`."""
        with self._edit() as record:
            # A name comes again when the user seeds PyTorch alike before each epoch.
            fitting = (p for p in record["open"] if p["name"] == name and worker in p["absent"])
            if (entry := next(fitting, None)) is None:
                start = record["latest"] = _coming(record)
                record["used"] = max(record["used"], self._after(start))
                record["resume"] = None
                entry = {"name": name, "absent": list(range(workers)), "start": start}
                record["open"].append(entry)
            entry["absent"].remove(worker)
            record["open"] = [p for p in record["open"] if p["absent"]][-_OPEN_PASSES:]
        return Start(*entry["start"])

    def use_up(self, start: Start, epoch: int) -> None:
        """A worker's pass has reached the epoch before `epoch`, as an endless one will."""
        with self._edit() as record:
            if record["settings"] == start.settings:
                record["used"] = max(record["used"], epoch)

    def move(self, start: Start, state: dict[str, Any]) -> Start:
        """A worker's pass turns out to go on from `state`, and so do the passes after it."""
        moved = Start(state["epoch"], state, start.settings)
        with self._edit() as record:
            record["epoch"], record["latest"] = moved.epoch, moved
            record["used"] = self._after(moved)
        return moved

    def _after(self, start: Start) -> int:
        return max(start.epoch + self._info.span, start.state["next_epoch"] if start.state else 0)

    def _edit(self) -> AbstractContextManager[dict[str, Any]]:
        assert self._record is not None
        return self._record.edit()


def _coming(record: dict[str, Any]) -> Start:
    state = record["resume"]
    epoch = state["epoch"] if state else max(record["epoch"], record["used"])
    return Start(epoch, state, record["settings"])


def _settle(shared: SharedRecord, info: PipelineInfo, owner: int) -> None:
    """Keep what a ledger's workers used up: a loop may wrap its dataset anew for each epoch."""
    if owner == os.getpid():
        with shared.edit() as record:
            used = record["used"]
        # This is a finaliser, which may have interrupted another ledger that holds its lock.
        for counter in info.counters:
            counter.advance(used, push=False)


def _before_fork() -> None:
    for ledger in list(_ledgers):
        ledger.adopt()
        ledger.pull()


os.register_at_fork(before=_before_fork)
