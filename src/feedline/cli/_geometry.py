"""The shapes, spacings and orientations that `feedline inspect` prints for volumes."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from feedline.cli._printing import say, say_table

if TYPE_CHECKING:
    from feedline.tools._inspect_report import Geometry


def say_geometry(cases: "list[Geometry]", whole: bool) -> None:
    """With `whole`, every case gets a line too."""
    rows = [["shape", _spread([case.shape for case in cases])]]
    if spacings := [case.spacing for case in cases if case.spacing]:
        rows.append(["spacing", _spread(spacings)])
    orientations = Counter(case.orientation or "unknown" for case in cases)
    if any(case.orientation for case in cases):
        counts = (f"{name} ({count:,})" for name, count in orientations.most_common())
        rows.append(["orientation", ", ".join(counts if len(orientations) > 1 else orientations)])
    say("", "Geometry")
    say_table(rows)
    if whole:
        say("", "Cases")
        say_table(
            [[c.name, _by(c.shape), _by(c.spacing or ()), c.orientation or ""] for c in cases]
        )


def _spread(values: Sequence[Sequence[float]]) -> str:
    """The least, the greatest and the median, each of them axis by axis."""
    axes = [sorted(axis) for axis in zip(*values, strict=False)]
    low, middle, high = (_by([axis[at] for axis in axes]) for at in (0, len(values) // 2, -1))
    return low if low == high else f"{low} to {high}, median {middle}"


def _by(values: Sequence[float]) -> str:
    return " x ".join(str(each) if isinstance(each, int) else f"{each:.4g}" for each in values)
