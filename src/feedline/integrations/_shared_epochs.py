"""How a dataset and the copies in a loader's workers agree on the epoch of each pass.

A loader tells an iterable dataset nothing: not when a pass begins, and not which of its workers'
passes belong together. So the process that owns the dataset keeps the coming epoch in a shared
record. The first worker to begin a pass takes that epoch and uses it up, and the others join.
"""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from multiprocessing.context import get_spawning_popen
from typing import Any, NamedTuple

from torch.utils.data import get_worker_info

from feedline.dataset._epochs import EpochCounter
from feedline.dataset._info import PipelineInfo
from feedline.integrations._pass_log import PassLog, State
from feedline.integrations._shared_dict import SharedDict

# Passes that some worker has yet to join. One stays for ever only if a worker was killed first.
_OPEN_PASSES = 16
_instances: weakref.WeakSet[SharedEpochs] = weakref.WeakSet()
# The instance that is moving the counters for its own next pass, which is no setting for others.
_mover: ContextVar[SharedEpochs | None] = ContextVar("mover", default=None)


class PassStart(NamedTuple):
    """Where a pass begins."""

    epoch: int
    state: State | None = None  # a checkpoint to go on from
    settings: int = 0  # how often the epoch had been set by then
    serial: int = 0  # how many passes had begun before it
    may_peek: bool = True  # whether a look at its first element leaves the checkpoint unused
    empty: bool = False  # whether it gives nothing, and uses up no epoch


class SharedEpochs:
    """Keeps one dataset's epoch counters in step with the passes of a loader's workers.

    The record holds `epoch` (the owner's coming epoch), `used` (how far workers have moved it since
    the owner last looked), `settings` (how often it was set), `resume` (a checkpoint for the next
    pass), `options` (more of that pass's `PassStart`), `passes` (how many have begun), `latest`
    (where the latest began), `log` (its `PassLog`, if workers make it), `open` (passes that a
    worker has yet to join), `said` (the warnings given) and `own` (the coming epoch if other
    wrappers of the dataset had made no passes).
    """

    _owner: int | None = None

    def __init__(
        self, info: PipelineInfo, record: SharedDict | None = None, resume: State | None = None
    ) -> None:
        self._info, self._record = info, record
        self._resume = resume  # the checkpoint that a copy starts its own record with
        _instances.add(self)
        if record is None:
            self.take_ownership()

    def for_copy(self) -> tuple[SharedDict | None, State | None]:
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
            record.update(epoch=epoch, own=epoch, used=0, settings=0, resume=self._resume)
            record.update(options={}, passes=0, latest=None, log=None, open=[], said=[])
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
            if set_to and _mover.get() in (None, self):
                record["own"] = epoch
                record["settings"] += 1
                # A loop that sets each epoch sets that of its checkpoint too.
                if record["resume"] and record["resume"]["epoch"] != set_to[0]:
                    record["resume"] = None

    def own_epoch(self) -> int:
        """The epoch that was set, or that follows this wrapper's latest pass in workers."""
        with self._edit_own() as record:
            return int(record["own"])

    def set_own_epoch(self, epoch: int) -> None:
        """Set the epoch, and leave other wrappers their checkpoints and their own epochs."""
        token = _mover.set(self)
        try:
            self._info.set_epoch(epoch)
        finally:
            _mover.reset(token)

    def start_next(self, state: State | None, **options: bool) -> None:
        """Give the next pass its checkpoint, if any, and other fields of its `PassStart`."""
        with self._edit_own() as record:
            record.update(resume=state, options=options, latest=None, log=None)

    def latest(self) -> tuple[PassStart, PassLog | None]:
        """The start of the latest pass or else of the next, and its log if workers make it."""
        with self._edit_own() as record:
            start = PassStart(*record["latest"]) if record["latest"] else _coming(record)
            return start, PassLog(**record["log"]) if record["log"] else None

    def was_set_since(self, start: PassStart) -> bool:
        """Whether the epoch has been set since a pass began."""
        return self.coming().settings != start.settings

    def coming(self) -> PassStart:
        """The start of the next pass."""
        with self._edit_own() as record:
            return _coming(record)

    def began(self, start: PassStart, *, peeking: bool) -> PassStart:
        """Note that a pass began in the owner's process, where its iterator counts the epochs.

        Looking at only the first batch (`peeking`) uses up neither an epoch nor a checkpoint.
        """
        with self._edit_own() as record:
            start = start._replace(settings=record["settings"], serial=record["passes"])
            _begin(record, start, None)
            record["resume"] = start.state if peeking else None
        return start

    def use_up_checkpoint(self) -> None:
        """Note that the pass in the owner's process is more than a look."""
        with self._edit_own() as record:
            record["resume"] = None

    def join(self, name: str, worker: int, workers: int, makers: int, span: int) -> PassStart:
        """Begin a worker's share of a pass. All of its workers give the same `name`.

        `makers` of them make its elements, and it uses up `span` epochs.
        """
        with self._edit() as record:
            # A name comes again when the user seeds PyTorch alike before each epoch.
            fitting = (p for p in record["open"] if p["name"] == name and worker in p["absent"])
            if (entry := next(fitting, None)) is None:
                start = _coming(record)
                _begin(record, start, PassLog(makers))
                record["used"] = max(record["used"], 0 if start.empty else _after(start, span))
                record["own"] = start.epoch if start.empty else _after(start, span)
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
                record["own"] = max(record["own"], epoch)

    @contextmanager
    def edit_log(self, start: PassStart) -> Iterator[PassLog]:
        """The log of a worker's pass. It is thrown away if a later pass has begun."""
        with self._edit() as record:
            kept = record["log"] and record["passes"] == start.serial + 1
            yield (log := PassLog(**record["log"]) if kept else PassLog())
            if kept:
                record["log"] = vars(log)

    def first_time(self, name: str) -> bool:
        """Whether neither the owner nor any of its workers has asked for `name` before."""
        with self._edit_own() as record:
            if first := name not in record["said"]:
                record["said"].append(name)
        return first

    def move(self, start: PassStart, state: State, span: int) -> PassStart:
        """Move a worker's pass to the checkpoint `state`. Later passes follow on from there."""
        moved = start._replace(epoch=state["epoch"], state=state, empty=False)
        with self._edit() as record:
            record["epoch"], record["latest"] = moved.epoch, moved
            record["used"] = record["own"] = _after(moved, span)
        return moved

    def _edit_own(self) -> AbstractContextManager[dict[str, Any]]:
        self.take_ownership()
        return self._edit()

    def _edit(self) -> AbstractContextManager[dict[str, Any]]:
        assert self._record is not None
        return self._record.edit()


def _coming(record: dict[str, Any]) -> PassStart:
    state = record["resume"]
    epoch = state["epoch"] if state else max(record["epoch"], record["used"])
    return PassStart(epoch, state, record["settings"], record["passes"], **record["options"])


def _begin(record: dict[str, Any], start: PassStart, log: PassLog | None) -> None:
    record.update(latest=start, log=log and vars(log), passes=start.serial + 1)
    record.update(resume=None, options={}, own=start.epoch)


def _after(start: PassStart, span: int) -> int:
    return max(start.epoch + span, start.state["next_epoch"] if start.state else 0)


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
