"""Fetching a request in pieces, where a step needs far more memory than its result takes."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

from feedline._buffers import current_account
from feedline.dataset._budget import FIRST_ROWS, Account, OverBudget, RowBytes, ceiling_for
from feedline.dataset._chunk import SLOT, Chunk, join
from feedline.dataset._context import Execution
from feedline.dataset._stages import Wanted

if TYPE_CHECKING:
    from feedline.dataset.indexed._node import Node, Request

_PIECE_BYTES = 16 << 20
# The first rows are expected to need this much, so that large examples are not made twice.
_UNMEASURED_BYTES = 64 << 20
# Joining pieces copies the result. That is worth it if the peak is this many times its size.
_WORTH_JOINING = 3


class _Sizes:
    """What a node has needed for each row, at its peak and for its result."""

    def __init__(self) -> None:
        self.peak, self.result = RowBytes(), RowBytes()

    def next_piece(self, left: int, cautious: bool) -> int:
        if not self.peak.bytes:  # A few rows show what the others will need.
            return min(left, FIRST_ROWS) if cautious else left
        if self.peak.bytes <= _WORTH_JOINING * self.result.bytes:
            return left
        pieces = -(-left // self.peak.rows_in(_PIECE_BYTES))
        return -(-left // pieces)


# These outlast a pass, so that only a dataset's first step is slowed by measuring.
_sizes: weakref.WeakKeyDictionary[Node, dict[Wanted, _Sizes]] = weakref.WeakKeyDictionary()


def in_pieces(
    node: Node,
    fetch: Callable[[Request], Chunk],
    request: Request,
    execution: Execution,
    cautious: bool = True,
) -> Chunk:
    """Return what `fetch(request)` gives, and hold little more than that on the way.

    Unless `cautious`, the first request is tried whole, which saves joining its pieces.
    """
    account, rows = current_account(), len(request.positions)
    if execution.pool is None or not isinstance(account, Account) or not rows:
        return fetch(request)
    sizes = _sizes.setdefault(node, {}).setdefault(request.wanted, _Sizes())
    parts: list[Chunk] = []
    start, most = 0, rows
    while start < rows:
        execution.pool.check()
        count = min(most, sizes.next_piece(rows - start, cautious))
        piece = request if count == rows else request.take(slice(start, start + count))
        if (part := _measured(fetch, piece, sizes, account)) is None:
            most = max(1, count // 8)
            continue
        if start:
            part.ids[SLOT] += start
            part.failures = [one._replace(slot=one.slot + start) for one in part.failures]
        parts.append(part)
        start, most = start + count, min(2 * most, rows)
    if len(parts) == 1:
        return parts[0]
    held, whole = account.held, join(parts)
    account.settle(held)
    return whole


def _measured(
    fetch: Callable[[Request], Chunk], piece: Request, sizes: _Sizes, account: Account
) -> Chunk | None:
    """Fetch one piece and note its sizes. Return None if it must be split."""
    account.check()
    rows, held, peak, ceiling = len(piece.positions), account.held, account.peak, account.ceiling
    account.peak = held
    expected = rows * sizes.peak.bytes or _UNMEASURED_BYTES
    account.ceiling = min(ceiling, held + ceiling_for(expected, rows))
    try:
        chunk = fetch(piece)
        if account.cut_short:  # A stage has left rows out, or a user's code has caught the stop.
            raise OverBudget
        size = chunk.estimated_bytes()
        account.settle(held + size)
        sizes.peak.observe(account.peak - held, rows)
        sizes.result.observe(size, rows)
        return chunk
    except OverBudget:
        sizes.peak.overran(account.peak - held, rows)
        if account.dismissed or account.peak > ceiling:
            raise
        account.cut_short, account.peak = False, held
        account.settle(held)
        return None
    finally:
        account.ceiling, account.peak = ceiling, max(peak, account.peak)
