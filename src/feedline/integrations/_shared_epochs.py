"""How a dataset and the copies in a loader's workers agree on the epoch of each pass.

A loader tells an iterable dataset nothing: not when a pass begins, and not which of its workers'
passes belong together. So the process that owns the dataset keeps the coming epoch in a shared
record. The first worker to begin a pass takes that epoch and uses it up, and the others join.
"""

from __future__ import annotations

import os
import weakref
from collections.abc import Sequence
from contextlib import AbstractContextManager
from multiprocessing.context import get_spawning_popen
from typing import Any, NamedTuple

from torch.utils.data import get_worker_info

from feedline.dataset._epochs import EpochCounter
from feedline.dataset._info import PipelineInfo
from feedline.integrations._shared_dict import SharedDict

# Passes that some worker has yet to join. One stays for ever only if a worker was killed first.
_OPEN_PASSES = 16
_State = dict[str, Any]
_instances: weakref.WeakSet[SharedEpochs] = weakref.WeakSet()


class PassStart(NamedTuple):
    """Where a pass begins."""

    epoch: int
    state: _State | None  # a checkpoint to go on from
    settings: int  # how often the epoch had been set by then


class SharedEpochs:
    """Keeps one dataset's epoch counters in step with the passes of a loader's workers.

    The record holds `epoch` (the owner's coming epoch), `used` (how far workers have moved it since
    the owner last looked), `settings` (how often it was set), `resume` (a checkpoint for the next
    pass), `latest` (where the latest pass began) and `open` (passes that a worker has yet to join).
    """

    _owner: int | None = None

    def __init__(
        self, info: PipelineInfo, record: SharedDict | None = None, resume: _State | None = None
    ) -> None:
        self._info, self._record = info, record
        self._resume = resume  # the checkpoint that a copy starts its own record with
        _instances.add(self)
        if record is None:
            self.take_ownership()

    def for_copy(self) -> tuple[SharedDict | None, _State | None]:
        """Return `record` and `resume` for a pickle. Only a spawned process shares the record."""
        self.take_ownership()
        self.pull()
        return None if get_spawning_popen() is None else self._record, self._resume

    def take_ownership(self) -> None:
        """Give this process a record of its own, unless it has one or is a loader's worker.

        Ranks that were forked or spawned with one dataset must not use up each other's epochs.
        """
        if self._owner == os.getpid() or (self._record is not None and get_worker_info()):
            return
        epoch, self._record = self._info.epoch, SharedDict()
        with self._record.edit() as record:
            record.update(epoch=epoch, used=0, settings=0, resume=self._resume)
            record.update(latest=None, open=[])
        self._owner = os.getpid()
        for counter in self._info.counters:
            counter.links.add(self)
        weakref.finalize(
            self, _count_used_epochs, self._record, self._info, self._owner
        ).atexit = False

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

    def resume_from(self, state: _State) -> None:
        """Make the next pass go on from a checkpoint."""
        with self._edit_own() as record:
            record["resume"], record["latest"] = state, None

    def latest(self) -> PassStart:
        """The start of the latest pass, or of the first while none has begun."""
        with self._edit_own() as record:
            return PassStart(*record["latest"]) if record["latest"] else _coming(record)

    def coming(self) -> PassStart:
        """The start of the next pass."""
        with self._edit_own() as record:
            return _coming(record)

    def began(self, start: PassStart, *, peeking: bool) -> None:
        """Note that a pass began in the owner's process, where its iterator counts the epochs.

        Looking at only the first batch (`peeking`) uses up neither an epoch nor a checkpoint.
        """
        with self._edit_own() as record:
            record["latest"], record["resume"] = start, start.state if peeking else None

    def join(self, name: str, worker: int, workers: int) -> PassStart:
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
        return PassStart(*entry["start"])

    def use_up(self, start: PassStart, epoch: int) -> None:
        """Use up all epochs before `epoch`. An endless pass in a worker keeps reaching new ones."""
        with self._edit() as record:
            if record["settings"] == start.settings:
                record["used"] = max(record["used"], epoch)

    def move(self, start: PassStart, state: _State) -> PassStart:
        """Move a worker's pass to the checkpoint `state`. Later passes follow on from there."""
        moved = PassStart(state["epoch"], state, start.settings)
        with self._edit() as record:
            record["epoch"], record["latest"] = moved.epoch, moved
            record["used"] = self._after(moved)
        return moved

    def _after(self, start: PassStart) -> int:
        return max(start.epoch + self._info.span, start.state["next_epoch"] if start.state else 0)

    def _edit_own(self) -> AbstractContextManager[dict[str, Any]]:
        self.take_ownership()
        return self._edit()

    def _edit(self) -> AbstractContextManager[dict[str, Any]]:
        assert self._record is not None
        return self._record.edit()


def _coming(record: dict[str, Any]) -> PassStart:
    state = record["resume"]
    epoch = state["epoch"] if state else max(record["epoch"], record["used"])
    return PassStart(epoch, state, record["settings"])


def _count_used_epochs(shared: SharedDict, info: PipelineInfo, owner: int) -> None:
    """Count the epochs that workers used up, since a loop may wrap its dataset anew for each."""
    if owner == os.getpid():
        with shared.edit() as record:
            used = record["used"]
        # This is a finaliser, which may have interrupted another instance that holds its lock.
        for counter in info.counters:
            counter.advance(used, push=False)


def _before_fork() -> None:
    for epochs in list(_instances):
        epochs.take_ownership()
        epochs.pull()


os.register_at_fork(before=_before_fork)
