"""The count of epochs, shared by every dataset that derives from one shuffle or random map."""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

_T = TypeVar("_T")


def range_name(start: int, stop: int | None) -> range:
    """Return the name of the part that `take`, `skip` or `split` cuts."""
    return range(start, 2**63 if stop is None else stop)


def _overlap(first: range, second: range) -> bool:
    return max(first.start, second.start) < min(first.stop, second.stop)


class EpochLink(Protocol):
    """Keeps some counters in step with other processes, whose passes use up epochs too."""

    def pull(self) -> None:
        """Advance the counters past the epochs used elsewhere. This runs before any is read."""

    def push(self, were_set: Sequence[EpochCounter]) -> None:
        """Tell the other processes where the counters stand. This runs after any has moved."""


class _WeakMembers(weakref.WeakSet[_T]):
    def __reduce__(self) -> tuple[Any, ...]:
        return _WeakMembers, ()  # a copy of a dataset counts for itself


class EpochCounter:
    """The next epoch of a dataset, and of the parts (splits, shards) that were cut from it.

    A pass over a part moves that part and the whole, but not the other parts. A pass over the
    whole moves them all. So no pass ever meets an epoch that its examples have been through.

    `leaders` are the counters of earlier steps. Setting one of them sets this one too.
    """

    def __init__(
        self, whole: EpochCounter | None = None, leaders: Sequence[EpochCounter] = ()
    ) -> None:
        self._epoch: int = whole._new_parts_start if whole else 0
        self._new_parts_start: int = self._epoch
        self.times_set = 0
        self._whole = whole
        self._parts: dict[Hashable, EpochCounter] = {}
        self.links: _WeakMembers[EpochLink] = whole.links if whole else _WeakMembers()
        self._followers: _WeakMembers[EpochCounter] = _WeakMembers()
        self._leaders = leaders
        self._follow()

    def _follow(self) -> None:
        for leader in self._leaders:
            leader._followers.add(self)

    @property
    def epoch(self) -> int:
        self._pull()
        return self._epoch

    def part(self, name: Hashable) -> EpochCounter:
        """Return the counter of one part. The same name always gives the same counter."""
        self._pull()
        if name in self._parts:
            return self._parts[name]
        part = EpochCounter(self)
        if isinstance(name, range):
            # A `take(n)` that grows from pass to pass must go on where the last one stopped.
            for other, counter in list(self._parts.items()):
                if (
                    counter._epoch > part._epoch
                    and isinstance(other, range)
                    and _overlap(name, other)
                ):
                    part._epoch = part._new_parts_start = counter._epoch
        return self._parts.setdefault(name, part)

    def set(self, epoch: int) -> None:
        followers = {later for counter in self._with_parts() for later in list(counter._followers)}
        for counter in (self, *followers):
            counter._set(epoch)

    def _set(self, epoch: int) -> None:
        self._pull()
        counters = list(self._with_parts())
        for counter in counters:
            counter._epoch = counter._new_parts_start = epoch
            counter.times_set += 1
        self._push(counters)

    def advance(self, epoch: int, *, push: bool = True) -> None:
        """Use up every epoch before `epoch`."""
        for counter in self._with_parts():
            counter._epoch = max(counter._epoch, epoch)
            counter._new_parts_start = max(counter._new_parts_start, epoch)
        whole = self._whole
        while whole is not None:
            whole._epoch = max(whole._epoch, epoch)
            whole = whole._whole
        if push:
            self._push(())

    def __getstate__(self) -> dict[str, Any]:
        self._pull()
        return self.__dict__

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._follow()

    def _pull(self) -> None:
        if self.links:
            for link in list(self.links):
                link.pull()

    def _push(self, were_set: Sequence[EpochCounter]) -> None:
        for link in list(self.links):
            link.push(were_set)

    def _with_parts(self) -> Iterator[EpochCounter]:
        yield self
        for part in list(self._parts.values()):
            yield from part._with_parts()
