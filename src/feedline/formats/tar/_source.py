"""The examples of tar shards by index."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from feedline._buffers import allocate
from feedline._errors import FeedlineError, Location, StorageError
from feedline._machine import memory_shortage
from feedline._native import records
from feedline._native import tar as native
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices
from feedline.dataset._source import Columns
from feedline.formats.sharded._index import ShardIndex
from feedline.formats.sharded._source import GRAIN_BYTES, ShardedSource
from feedline.formats.sharded._spill import PlainBytes
from feedline.formats.tar._columns import Census, kind_of
from feedline.formats.tar._index import TAR, Details
from feedline.formats.tar._values import Members, ValueReader
from feedline.formats.tar._walk import as_bytes, as_text
from feedline.storage._file import system_error

_SAMPLED = 32


class TarSource(ShardedSource):
    format = TAR
    values: ValueReader
    _PICKLED = (*ShardedSource._PICKLED, "keys", "values")

    def _begin(self) -> None:
        super()._begin()
        self._grain = max(1, GRAIN_BYTES * len(self) // max(1, self.size))
        self._table = native.Table(self.bounds.tolist())
        self._files = records.Shards(self.bounds.tolist(), self._mapping_limit())
        #: These are of the shards whose indexes have been loaded.
        self.census = Census()
        self.passed_over: dict[str, tuple[int, str]] = {}
        self._array_blocks: dict[str, set[int]] = defaultdict(set)

    def _set_index(self, number: int, index: ShardIndex) -> None:
        members, suffixes, passed_over = Details.of(index)
        counts = np.bincount(members["suffix"], minlength=len(suffixes)).tolist()
        for place, suffix in enumerate(suffixes):
            if counts[place] and kind_of(suffix) == "npy":
                own = members[members["suffix"] == place]
                blocks = own["blocks"] - own["headers"]
                self._array_blocks[suffix] |= {int(blocks.min()), int(blocks.max())}
        self.census.examples += len(index.sizes)
        self.census.suffixes.update({s: n for s, n in zip(suffixes, counts, strict=True) if n})
        for kind, (count, name) in passed_over.items():
            self.passed_over[kind] = self.passed_over.get(kind, (0,))[0] + count, name
        self._table.set(number, members.view(np.uint32), index.sizes, list(map(as_bytes, suffixes)))

    def _set_bytes(self, number: int, plain: PlainBytes | None) -> None:
        self._files.set_file(number, plain.by_name() if plain else None)

    def _offset(self, index: int) -> int:
        return self._members_of(index)[0][0]

    def count_some(self) -> bool:
        """Make sure that `census` has some examples. Say whether it has all."""
        if len(self) and not self.census.examples:
            self._load_indexes(np.zeros(1, np.int64))
        return not self._unindexed

    def empty_shards(self) -> list[str]:
        return [shard.file.name for shard in self._shards if not (shard.records or shard.damage)]

    def stack_alike(self, keys: Sequence[str]) -> None:
        """Stack the arrays under these keys, unless the index or a sample shows them to differ."""

        def has_one_size(key: str) -> bool:
            return len({n for s in self.values.chosen[key] for n in self._array_blocks[s]}) < 2

        def sample() -> Iterator[Columns]:
            first = int(self.blocks()[1]) if len(self) else 0
            for index in np.linspace(0, first - 1, min(first, _SAMPLED), dtype=np.int64):
                yield self.read(np.array([index]), alike, Context(1))

        alike = tuple(filter(has_one_size, keys))
        self.values.stack_alike(alike, sample())

    def read(self, indices: Indices, keys: tuple[str, ...], context: Context) -> Columns:
        members = self._fetch(indices, self.values.suffixes(keys), context)
        return self.values.columns(members, keys, context, lambda row: self._suffixes(indices[row]))

    def locate(self, index: int) -> Location:
        key = b""
        with suppress(FeedlineError):
            key = self._fetch(np.array([index], np.int64), [], Context(1)).keys[0]
        return super().locate(index)._replace(name=as_text(key) or None)

    def _members_of(self, index: int) -> list[tuple[int, bytes]]:
        """The offset and the suffix of each."""
        shard = int(self._shards_of(index))
        return self._table.members(shard, int(index - self.bounds[shard]))

    def _suffixes(self, index: int) -> list[str]:
        return [as_text(suffix) for _, suffix in self._members_of(index)]

    def _select(self, indices: Indices, suffixes: list[str]) -> list[Indices]:
        """What to read, as the four arrays of `Selection` in native/tar/examples.h."""
        largest, row, *arrays = self._table.select(indices, list(map(as_bytes, suffixes)))
        if largest > native.LARGEST_RANGE and (shortage := memory_shortage(largest)):
            place = super().locate(int(indices[row]))
            remedy = "Leave its suffix out of the columns."
            raise StorageError(f"a member of this example {shortage}.", remedy, place)
        return [np.frombuffer(array, np.int64) for array in arrays]

    def _fetch(self, indices: Indices, suffixes: list[str], context: Context) -> Members:
        """Read these members of each example, with their headers. Report what cannot be read."""
        self._load_indexes(indices)
        if self._short:
            self._lost_rows(indices, np.arange(len(indices)), context)
        ranges, places, firsts, bounds = self._select(indices, suffixes)
        shards = ranges[::3]
        buffer, status = allocate((places[-1],), np.uint8), np.empty(len(shards), np.uint8)

        def rows_of(numbers: Indices) -> Indices:
            return np.searchsorted(firsts, numbers, "right") - 1

        def read(numbers: Indices | tuple[int, int], plain: PlainBytes | None = None) -> int:
            file = plain.at_hand() if plain else None
            return self._files.read_ranges(ranges, numbers, buffer, places, status, file)

        def read_again(numbers: Indices, doubt: bool) -> None:
            # The file is held meanwhile, so that the cache cannot evict it.
            for shard in np.unique(shards[numbers]).tolist():
                own = numbers[shards[numbers] == shard]
                try:
                    code = read(own, self._attach(shard, doubt))
                    error = system_error(self._shards[shard].file.name, code)
                except StorageError as raised:
                    status[own], error = records.UNAVAILABLE, raised
                for row in rows_of(own[status[own] != 0]).tolist():
                    context.fail(row, error)

        def read_slice(start: int, stop: int) -> None:
            first, last = firsts.item(start), firsts.item(stop)
            read((first, last))
            if records.any_set(status[first:last]):
                read_again(first + np.flatnonzero(status[first:last]), doubt=False)

        # On slow storage the native call has threads of its own, and wants all the reads at once.
        grain = len(indices) if self._files.slow else self._grain
        context._parallel_native(len(indices), read_slice, grain)
        members = Members.find(buffer, bounds[:-1], bounds[1:], suffixes)
        if not all(members.keys):  # The damage may lie in a copy alone.
            rows = [r for r, key in enumerate(members.keys) if not key and r not in context._errors]
            read_again(np.flatnonzero(np.isin(rows_of(np.arange(len(shards))), rows)), doubt=True)
            members = Members.find(buffer, bounds[:-1], bounds[1:], suffixes)
        return members
