"""Warnings about likely mistakes, each given once however many examples show it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from feedline._errors import Location, warn
from feedline.dataset._source import Column


class Doubt(NamedTuple):
    kind: str
    row: int | None  # None if the mistake is in the arguments, and not in one example
    text: str


class Doubts:
    """The kinds of mistake that one step has warned of or ruled out. Threads share it."""

    def __init__(self) -> None:
        self._settled: dict[str, Doubt | None] = {}

    def is_open(self, kind: str) -> bool:
        return kind not in self._settled

    def rule_out(self, kind: str) -> None:
        self._settled.setdefault(kind, None)

    def tell(self, doubt: Doubt, locate: Callable[[int], Location] | None = None) -> None:
        """Warn, unless a doubt of this kind is settled. `locate` takes the doubt's row."""
        if self._settled.setdefault(doubt.kind, doubt) is not doubt:
            return
        place = "" if locate is None or doubt.row is None else str(locate(doubt.row))
        try:
            warn(doubt.text, place)
        except Warning:
            # Where warnings are errors, a second attempt must fail as the first did.
            del self._settled[doubt.kind]
            raise


class Findings:
    """What one call of a transform finds, beside the columns that it makes."""

    def __init__(self, doubts: Doubts) -> None:
        self.doubts = doubts
        self.raised: list[Doubt] = []
        #: For each example, what became of each of its boxes.
        self.fates: Column | None = None

    def tell(self, locate: Callable[[int], Location] | None = None) -> None:
        for doubt in self.raised:
            self.doubts.tell(doubt, locate)
