"""Whether an order of reading suits the chunks and the cache, and what would suit them."""

from __future__ import annotations

from collections.abc import Sequence

from feedline._errors import Remedy
from feedline.dataset._source import AccessPattern
from feedline.formats.hdf5._layout import DatasetLayout
from feedline.storage._cache import format_size


def access_advice(
    layouts: Sequence[DatasetLayout], examples: int, budget: int, access: AccessPattern
) -> str:
    """Why chunks would be inflated again and again, and the remedy; "" if they would not."""
    shared = [layout for layout in layouts if layout.slab_rows > 1 and layout.rows > 1]
    total = sum(layout.rows * layout.row_bytes for layout in layouts if layout.slab_rows)
    if not shared or total <= budget:
        return ""
    worst = max(shared, key=_slab_bytes)
    chunks = f"{worst.name!r} has chunks of {worst.chunks}"
    if _slab_bytes(worst) > budget:
        return (
            f"{chunks}, so one row needs {format_size(_slab_bytes(worst))} inflated, and the chunk "
            f"cache holds {format_size(budget)}. "
        ) + Remedy(
            f"Pass cache_bytes={2 * _slab_bytes(worst):_}, or write it anew with write_hdf5.",
            f"In Python, read_hdf5 takes cache_bytes={2 * _slab_bytes(worst):_}.",
        )
    fitting = budget * examples // total
    # At the seam of two windows both are in use, and eviction needs some slack.
    window = max(fitting // 4 // worst.slab_rows, 1) * worst.slab_rows
    if not access.shuffled or (access.window or examples) <= max(fitting, window):
        return ""
    return (
        f"{chunks}, and the data inflates to {format_size(total)}, more than the chunk cache's "
        f"{format_size(budget)}: this shuffle would inflate each chunk many times in an epoch. "
    ) + Remedy(
        f"Use shuffle(window={window}), pass cache_bytes={total * 9 // 8:_}, or write it anew "
        "with write_hdf5.",
        f"Pass --window {window}.",
    )


def _slab_bytes(layout: DatasetLayout) -> int:
    return min(layout.slab_rows, layout.rows) * layout.row_bytes
