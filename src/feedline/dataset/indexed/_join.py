"""`concat` and `mix`, and the base that they share with `merge`."""

from __future__ import annotations

import bisect
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from feedline._errors import FeatureError, FeedlineError, Location
from feedline.dataset._checkpoint import digest
from feedline.dataset._chunk import (
    DRAW,
    EPOCH,
    INDEX,
    SLOT,
    Chunk,
    column_type,
    gather,
    in_order,
    make_ids,
)
from feedline.dataset._context import Context, Execution, Origin, no_keys
from feedline.dataset._info import PipelineInfo
from feedline.dataset._ragged import Indices, Ragged
from feedline.dataset._random import fold
from feedline.dataset._source import AccessPattern, BuiltinSource, Columns
from feedline.dataset._stages import Wanted
from feedline.dataset.indexed._node import Node, Read, Request, finite
from feedline.dataset.indexed._pieces import in_pieces
from feedline.dataset.indexed._shuffle import within_windows

# `mix` keeps each part's own order beyond this distance, and with it the locality of its reads.
_MIX_WINDOW = 1024
# The length over which an endless mix meets its weights.
_MIX_PERIOD = 1 << 20


class Join(Node):
    """A node with several children. Source indices run through their sources in turn."""

    label: str

    def __init__(self, children: Sequence[Node]) -> None:
        self._children = list(children)
        self._firsts = np.cumsum([0, *(child.extent for child in children)]).tolist()
        self.extent = self._firsts[-1]
        self.info = _joined([child.info for child in children], type(self).__name__.lower())

    @property
    def origin(self) -> Origin:  # type: ignore[override]
        return self

    def sources(self, access: AccessPattern) -> Iterator[tuple[int, BuiltinSource, AccessPattern]]:
        for offset, child in zip(self._firsts, self._children, strict=False):
            for first, source, visit in child.sources(access):
                yield offset + first, source, visit

    def span_of(self, count: int) -> int:
        # No child gives more than all of them, and to pass over an epoch does no harm.
        return max(child.span_of(count) for child in self._children)

    def signature(self) -> list[str]:
        parts = digest([repr([child.signature() for child in self._children])])
        return [f"data({len(self._children)} datasets, fingerprint {parts})", self.label]

    def lengths(self) -> tuple[int, int]:
        fewest, most = map(sum, zip(*(child.lengths() for child in self._children), strict=True))
        return fewest, most

    def locate(self, index: int) -> Location:
        owner = bisect.bisect_right(self._firsts, index) - 1
        return self._children[owner].origin.locate(index - self._firsts[owner])

    def may_skip(self, index: int) -> bool:
        owner = bisect.bisect_right(self._firsts, index) - 1
        return self._children[owner].origin.may_skip(index - self._firsts[owner])

    def lost(self) -> list[FeedlineError]:
        return [error for child in self._children for error in child.origin.lost()]


class _RowJoin(Join):
    """A join that takes each element from one of its children."""

    def __init__(self, children: Sequence[Node]) -> None:
        known = [child.info.keys for child in children if child.info.keys is not None]
        for keys in known:
            if set(keys) != set(known[0]):
                raise ValueError(
                    f"the datasets have different keys, {list(known[0])} and {list(keys)}: "
                    "select or rename them first"
                )
        if len({child.info.batched for child in children}) > 1:
            raise ValueError("some of the datasets are batched and some are not")
        super().__init__(children)
        self._types: dict[Any, dict[str, np.dtype[Any] | None]] = {}

    @abstractmethod
    def _assign(self, request: Request) -> tuple[Indices, Request]:
        """For each element, its child, and what to ask of that child."""

    def _adopt(self, owner: int, ids: Indices) -> None:
        """Turn a child's ids into ours, in place."""
        ids[INDEX] += self._firsts[owner]
        ids[DRAW] -= self._firsts[owner]

    def _pieces(self, request: Request) -> Iterator[tuple[int, Indices, Request]]:
        owners, routed = self._assign(request)
        order, runs = _by_owner(owners)
        for owner, run in runs:
            rows = order[run]
            part = routed.take(rows)._replace(runs=1)
            # Every child counts its indices from 0, so random maps with one seed would draw alike.
            # Above the join the index tells examples apart, and `_adopt` takes this off again.
            yield owner, rows, part._replace(draws=part.draws + self._firsts[owner])

    def fetch(self, request: Request, execution: Execution) -> Chunk:
        parts = []
        for owner, rows, part in self._pieces(request):
            # Examples of a user's function come whole, and the others must stack with them.
            wanted = None if self.info.keys is None else part.wanted
            chunk = self._children[owner].fetch(part._replace(wanted=wanted), execution)
            for ids in (chunk.ids, *(chunk.members or ())):
                self._adopt(owner, ids)
            parts.append((rows, self._conform(chunk, request, execution)))
        return gather(parts)

    def _conform(self, chunk: Chunk, request: Request, execution: Execution) -> Chunk:
        """Give a column one type, whichever children a batch happens to draw on."""
        if self.info.keys is None:
            return chunk.as_items()
        if isinstance(chunk.data, dict) and len(chunk):
            chunk.data = _only(chunk.data, request.wanted)
            if request.wanted not in self._types:
                self._types[request.wanted] = self._common_types(request, execution)
            for key, dtype in self._types[request.wanted].items():
                column: Any = chunk.data[key]
                chunk.data[key] = Ragged(column) if dtype is None else column.astype(dtype)
        return chunk

    def _common_types(
        self, request: Request, execution: Execution
    ) -> dict[str, np.dtype[Any] | None]:
        """For the columns on which the children differ: a dtype for all, or None for ragged."""
        seen: dict[str, set[Any]] = {}
        for owner, child in enumerate(self._children):
            for position in range(child._clamp(16)):
                sample = self._probe(owner, position, request.wanted, execution)
                if len(sample) and isinstance(sample.data, dict):
                    for key, column in _only(sample.data, request.wanted).items():
                        seen.setdefault(key, set()).add(column_type(column))
                    break
        return {key: _common_type(key, types) for key, types in seen.items() if len(types) > 1}

    def _probe(self, owner: int, position: int, wanted: Wanted, execution: Execution) -> Chunk:
        """Fetch one element of a child, for the types of its columns."""
        request = Request.of(position, position + 1, 0)._replace(wanted=wanted)
        return self._children[owner].fetch(request, execution)

    def resolve(self, request: Request) -> Indices:
        parts = []
        for owner, rows, part in self._pieces(request):
            ids = self._children[owner].resolve(part)
            self._adopt(owner, ids)
            # Batches resolve to their examples; near enough, each takes an equal share.
            ids[SLOT] = rows[np.arange(ids.shape[1]) * len(rows) // ids.shape[1]]
            parts.append(ids)
        ids = np.hstack(parts)
        return ids[:, np.argsort(ids[SLOT], kind="stable")]


class Concat(_RowJoin):
    label = "concat"

    def __init__(self, children: Sequence[Node]) -> None:
        super().__init__(children)
        lengths = [finite(child, "concat, but for its last part,") for child in children[:-1]]
        self._starts = np.cumsum([0, *lengths])
        last = children[-1].length
        self.length = None if last is None else sum(lengths) + last
        readers = (child.plain_source() for child in children if type(child) is Read)
        self._sources = [source for source in readers if source is not None]

    def fetch(self, request: Request, execution: Execution) -> Chunk:
        if len(self._sources) < len(self._children):
            return super().fetch(request, execution)
        return in_pieces(self, partial(self._read_sources, execution), request, execution, False)

    def _read_sources(self, execution: Execution, request: Request) -> Chunk:
        """Call the sources themselves, since a shuffle leaves each of many parts few rows."""
        owners, routed = self._assign(request)
        order, runs = _by_owner(owners)
        ids = make_ids(request.positions, request.epochs, request.draws)[:, order]
        indices, wanted = routed.positions[order], request.wanted
        with execution.timed("read"):
            parts = [self._read(o, ids[:, run], indices[run], wanted, execution) for o, run in runs]
        return in_order([self._conform(part, request, execution) for part in parts])

    def _read(
        self, owner: int, ids: Indices, indices: Indices, wanted: Wanted, execution: Execution
    ) -> Chunk:
        if execution.pool is not None:
            execution.pool.check()
        source, context = self._sources[owner], Context(len(indices), execution.pool, no_keys)
        keys = tuple(source.keys if wanted is None else filter(wanted.__contains__, source.keys))
        chunk = Chunk(ids, source.read(indices, keys, context))
        if not context._errors:
            return chunk
        own_ids = ids.copy()
        own_ids[INDEX] = indices
        return chunk.without(execution.failures(context._errors, own_ids, source))

    def _probe(self, owner: int, position: int, wanted: Wanted, execution: Execution) -> Chunk:
        if len(self._sources) < len(self._children):
            return super()._probe(owner, position, wanted, execution)
        ids = np.array([[0], [self._firsts[owner] + position], [0], [0]])
        return self._read(owner, ids, np.array([position]), wanted, execution)

    def _assign(self, request: Request) -> tuple[Indices, Request]:
        owners = np.searchsorted(self._starts, request.positions, "right") - 1
        return owners, request.at(request.positions - self._starts[owners])

    def blocks(self) -> Indices:
        parts = zip(self._children, self._starts, strict=True)
        return np.unique(np.concatenate([child.blocks() + start for child, start in parts]))


class Mix(_RowJoin):
    """Each pass takes a fixed count from each child, going on where the last pass stopped."""

    def __init__(self, children: Sequence[Node], weights: Sequence[float], seed: int) -> None:
        super().__init__(children)
        lengths = [child.length for child in children]
        self.length = None if None in lengths else sum(filter(None, lengths))
        self._period = _MIX_PERIOD if self.length is None else self.length
        self._counts = _apportion(self._period, weights)
        self._key = fold(seed, -2)
        self.label = f"mix(counts={self._counts}, seed={seed})"
        shuffled = self.info.shuffle_seed is not None
        window = self.info.window if shuffled else _MIX_WINDOW
        self.info = self.info.with_epoch_counter(shuffle_seed=seed, window=window)
        # A child's `repeat(n)` counts as one epoch here. If it used up n epochs, the other
        # children would skip the elements that belong to those.
        self._spans = [1 if child.length is None else child.info.span for child in children]
        if self.length is not None:
            self.info = self.info.but(span=1)

    def span_of(self, count: int) -> int:
        endless = (child.span_of(count) for child in self._children if child.length is None)
        return max(endless, default=1)

    def _adopt(self, owner: int, ids: Indices) -> None:
        super()._adopt(owner, ids)
        if self._spans[owner] > 1:
            ids[EPOCH], repeats = np.divmod(ids[EPOCH], self._spans[owner])
            ids[DRAW] = fold(ids[DRAW], repeats)

    def _assign(self, request: Request) -> tuple[Indices, Request]:
        periods, places = np.divmod(request.positions, self._period)
        keys = fold(self._key, request.orders, periods)
        places = within_windows(places, np.array([0, self._period]), _MIX_WINDOW, keys)
        owners, positions = np.zeros_like(places), np.zeros_like(places)
        epochs, orders, draws = request.epochs.copy(), request.orders.copy(), request.draws.copy()
        rows, total = np.arange(len(places)), self._period
        # Spread each child's count evenly over the places that earlier children left.
        for owner, (child, count) in enumerate(zip(self._children, self._counts, strict=True)):
            if not count:
                continue
            before = _scale(places, count, total)
            mine = _scale(places + 1, count, total) > before
            here = rows[mine]
            owners[here] = owner
            epochs[here] *= self._spans[owner]
            if child.length is None:
                positions[here] = periods[here] * count + before[mine]
            else:
                drawn = (request.orders[here] + periods[here]) * count + before[mine]
                repeats, positions[here] = np.divmod(drawn, child.length)
                orders[here], draws[here] = repeats * child.info.span, fold(draws[here], repeats)
            rows, places, total = rows[~mine], (places - before)[~mine], total - count
        return owners, Request(positions, epochs, orders, draws, *request[4:])


def _by_owner(owners: Indices) -> tuple[Indices, list[tuple[int, slice]]]:
    """Return the order that sorts rows by their owners, and each owner's run in that order."""
    counts = np.bincount(owners)
    # NumPy sorts small integers in linear time.
    order = np.argsort(owners.astype(np.min_scalar_type(len(counts))), kind="stable")
    present = np.flatnonzero(counts)
    ends = np.cumsum(counts[present]).tolist()
    return order, list(zip(present.tolist(), map(slice, [0, *ends], ends), strict=True))


def _common_type(key: str, types: set[Any]) -> np.dtype[Any] | None:
    if None in types or len({shape for shape, _ in types}) > 1:
        return None
    dtypes = [dtype for _, dtype in types]
    common = np.result_type(*dtypes)
    if common.kind == "f" and all(dtype.kind in "biu" for dtype in dtypes):
        raise FeatureError(
            f"{key!r} is uint64 in one dataset and signed in another, and no type holds both.",
            "Give them one type with fl.transforms.Cast before joining them.",
        )
    return common


def _only(columns: Columns, wanted: Wanted) -> Columns:
    """A child may give more than it was asked for, as a cache does, where another does not."""
    if wanted is None:
        return dict(columns)
    return {key: column for key, column in columns.items() if key in wanted}


def _scale(places: Indices, count: int, total: int) -> Indices:
    """`places * count // total`, with Python's integers where 64 bits are too few."""
    if count * total < 2**63:
        return places * count // total
    return np.array([place * count // total for place in places.tolist()], np.int64)


def _apportion(total: int, weights: Sequence[float]) -> list[int]:
    """Whole counts in proportion to `weights`, by largest remainder."""
    exact = np.array(weights, np.float64) / sum(weights) * total
    counts = exact.astype(np.int64)
    counts[np.argsort(counts - exact, kind="stable")[: total - counts.sum()]] += 1
    return list(counts.tolist())


def _joined(parts: list[PipelineInfo], step: str) -> PipelineInfo:
    first = parts[0]
    shuffled = [part for part in parts if part.shuffle_seed is not None]
    windows = [part.window for part in shuffled]
    return first.but(
        keys=None if any(part.keys is None for part in parts) else first.keys,
        counters=tuple(dict.fromkeys(counter for part in parts for counter in part.counters)),
        shuffle_seed=shuffled[0].shuffle_seed if shuffled else None,
        window=None if None in windows else max(filter(None, windows), default=None),
        in_runs=False,
        lost_runs=step if any(part.without_runs(step).lost_runs for part in parts) else "",
        ranks=tuple(dict.fromkeys(share for part in parts for share in part.ranks)),
        layout=tuple(dict.fromkeys(label for part in parts for label in part.layout)),
        skips=any(part.skips for part in parts),
        open_span=any(part.open_span for part in parts),
        merged=any(part.merged for part in parts),
        scaled=frozenset().union(*(part.scaled for part in parts)),
        mapped_batches=any(part.mapped_batches for part in parts),
        **{
            name: max(getattr(part, name) for part in parts)
            for name in (
                "random_maps",
                "unnumbered_maps",
                "span",
                "rows",
                "stride",
                "stepwise",
                "padded",
                "processes",
            )
        },
    )
