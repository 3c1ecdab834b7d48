"""What `process` tells the writer about skips, and what the writer tells the user."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from feedline._errors import counted, first_few, printable

_SHOWN_IDS = 5


@dataclass(frozen=True)
class Skip:
    """What a writer's `process` function returns to leave an example out, with the reason.

    Args:
        reason: Why it is left out. The `WriteReport` groups skips by this text.
        id: What names the example in the report. None means its position in the input.
        partial: Whether only a part was left out, such as one box. Return the skip in a list beside
            the example, as `[example, skip]`.

    Example:
        >>> def process(n):
        ...     return fl.Skip("odd", f"item {n}") if n % 2 else {"n": n}
        >>> fl.write_tfrecord(range(4), "even", process=process).skipped
        {'odd': ['item 1', 'item 3']}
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
    """What a writer such as `write_tfrecord` wrote and left out. Print it for a summary.

    Attributes:
        paths: The files that were written. Each is a `Path`, or for a URL a `str` without its
            credentials.
        records: The number of examples that were written.
        bytes: The total size of the files.
        skipped: For each reason, the ids of the examples that were left out, in order.
        skipped_parts: The same for skips with `partial=True`. An id appears once for each part.

    Example:
        >>> def process(n):
        ...     return {"n": n} if n else fl.Skip("zero")
        >>> print(fl.write_tfrecord(range(5), "train", shards=2, process=process))
        4 records in 2 files, 0.0 MB
        skipped 1 example, zero: 0
    """

    paths: list[Any] = field(default_factory=list)
    records: int = 0
    bytes: int = 0
    skipped: dict[str, list[Any]] = field(default_factory=dict)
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
