"""The count of epochs, shared by every dataset that derives from one shuffle or random map."""

from __future__ import annotations

from collections.abc import Hashable, Iterator


class Clock:
    """The next epoch of a dataset, and of the parts (splits, shards) that were cut from it.

    A pass over a part moves that part and the whole, but not the other parts. A pass over the
    whole moves them all. So no pass ever meets an epoch that its examples have been through.
    """

    def __init__(self, whole: Clock | None = None) -> None:
        self.epoch: int = whole._new_parts_start if whole else 0
        self._new_parts_start: int = self.epoch
        self._whole = whole
        self._parts: dict[Hashable, Clock] = {}

    def part(self, name: Hashable) -> Clock:
        """The clock of one part; the same one however often the part is cut anew."""
        return self._parts.setdefault(name, Clock(self))

    def set(self, epoch: int) -> None:
        for clock in self._with_parts():
            clock.epoch = clock._new_parts_start = epoch

    def advance(self, epoch: int) -> None:
        """Use up every epoch before `epoch`."""
        for clock in self._with_parts():
            clock.epoch = max(clock.epoch, epoch)
            clock._new_parts_start = max(clock._new_parts_start, epoch)
        whole = self._whole
        while whole is not None:
            whole.epoch = max(whole.epoch, epoch)
            whole = whole._whole

    def _with_parts(self) -> Iterator[Clock]:
        yield self
        for part in list(self._parts.values()):
            yield from part._with_parts()
