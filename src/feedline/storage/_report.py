"""What `process` tells the writer about skips, and what the writer tells the user."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from feedline._errors import counted, first_few, printable

_SHOWN_IDS = 5


@dataclass(frozen=True)
class Skip:
    """Returned by `process` for an example that it leaves out.

    `id` names the example in the report, and is by default its position in the input. With
    `partial=True` only a part was left out, such as one box: return `[example, skip, ...]`.
    """

    reason: str
    id: object = None
    _: KW_ONLY
    partial: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.reason, str):
            raise TypeError(f"reason must be a string, not {self.reason!r}")


@dataclass(kw_only=True)
class WriteReport:
    """What a writer wrote. Skips map each reason to the ids of its examples, in order."""

    #: Each a `Path`, or for a URL a `str` without its credentials.
    paths: list[Any] = field(default_factory=list)
    records: int = 0
    #: The size of the files.
    bytes: int = 0
    #: Examples that were left out.
    skipped: dict[str, list[Any]] = field(default_factory=dict)
    #: Parts that were left out: an id appears once for each.
    skipped_parts: dict[str, list[Any]] = field(default_factory=dict)

    def _count(self, skip: Skip) -> None:
        skips = self.skipped_parts if skip.partial else self.skipped
        skips.setdefault(skip.reason, []).append(skip.id)

    def __str__(self) -> str:
        files = counted(len(self.paths), "file")
        lines = [f"{counted(self.records, 'record')} in {files}, {self.bytes / 1e6:,.1f} MB"]
        for noun, skips in ("example", self.skipped), ("part", self.skipped_parts):
            for reason, ids in skips.items():
                shown = first_few(ids, _SHOWN_IDS)
                lines.append(printable(f"skipped {counted(len(ids), noun)}, {reason}: {shown}"))
        return "\n".join(lines)
