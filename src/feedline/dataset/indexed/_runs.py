"""The runs that ranks take of a windowed shuffle, and what a checkpoint leaves of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline.dataset._checkpoint import count_in, damaged
from feedline.dataset._ragged import Indices


class Stint(NamedTuple):
    """A time on one world size. What was left was cut into runs, and each lost its start."""

    ranks: int
    done: int  # by each rank


def run_bounds(length: int, runs: int) -> Indices:
    """Cut `length` positions into runs whose sizes differ by at most one."""
    return np.arange(runs + 1, dtype=np.int64) * length // runs


def count_left(length: int, stints: Sequence[Stint]) -> int:
    return max(length - sum(ranks * done for ranks, done in stints), 0)


def positions_left(places: Indices, length: int, stints: Sequence[Stint]) -> Indices:
    """Return where these places in what the stints have left lie among all `length` positions."""
    for number in reversed(range(len(stints))):
        ranks, done = stints[number]
        bounds = run_bounds(count_left(length, stints[:number]), ranks)
        ends = np.cumsum(np.diff(bounds) - done)
        places = places + done * (np.searchsorted(ends, places, "right") + 1)
    return places


def stored(stints: Sequence[Stint]) -> int | list[list[int]]:
    """Return stints as a checkpoint holds them. What a single rank has done is just a count."""
    merged: list[list[int]] = []
    for ranks, done in stints:
        if merged and merged[-1][0] == ranks:
            merged[-1][1] += done
        elif done:
            merged.append([ranks, done])
    return merged if any(ranks > 1 for ranks, _ in merged) else sum(done for _, done in merged)


def stints(entry: Any) -> list[Stint]:
    """Check and undo `stored`."""
    if type(entry) is not list:
        return [Stint(1, entry)] if count_in(entry) else []
    if not entry or not all(type(pair) is list and len(pair) == 2 and all(pair) for pair in entry):
        raise damaged()
    return [Stint(*map(count_in, pair)) for pair in entry]
