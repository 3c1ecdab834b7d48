"""What `inspect` finds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from feedline.formats._format import ColumnInfo, StoredArray


class ClassBalance(NamedTuple):
    key: str
    #: How many examples were counted.
    examples: int
    #: Each class's label, name and count. The most frequent comes first.
    classes: list[tuple[int | str, str | None, int]]
    #: Where the counts are of voxels: the number of examples that hold each label.
    holders: Mapping[int | str, int] | None = None


class Geometry(NamedTuple):
    """How the voxels of one case lie."""

    name: str
    shape: tuple[int, ...]
    spacing: list[float] | None
    orientation: str | None


class InspectReport(NamedTuple):
    #: The files' size, or None where the images are files of their own.
    size: int | None
    arrays: list[StoredArray]
    notes: list[str]
    examples: int = 0
    columns: Sequence[ColumnInfo] = ()
    balance: ClassBalance | None = None
    python: str | None = None
    #: For volumes, each case whose headers are sound.
    cases: list[Geometry] | None = None
