"""Counting the records of many shards, and what is then known of each."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import NamedTuple

from feedline._errors import (
    VERIFY_OR_SKIP,
    CorruptRecordError,
    FeedlineError,
    Location,
    StorageError,
    counted,
    naming,
)
from feedline.formats.sharded._index import VERSION, Damage, ShardFormat, ShardIndex, ShardSummary
from feedline.formats.sharded._inflate import detect_compression
from feedline.formats.sharded._interleave import RecordBlock, RecordBlocks
from feedline.formats.sharded._shard import OpenShard
from feedline.formats.sharded._spill import SpillFile
from feedline.storage._background import CheckIn, for_each
from feedline.storage._cache import entry_name, format_size, user_cache
from feedline.storage._file import File, Pieces

REINDEX = "Run `feedline index` again."


class KnownShard(NamedTuple):
    """A file and the fields of its `ShardSummary`."""

    file: File
    seen: bool  # Whether its index was loaded here. Otherwise we were only told the rest.
    records: int
    digest: int | None
    size: int
    compression: str
    damage: tuple[Damage, ...]

    @property
    def copied(self) -> bool:
        """Whether it is read from a copy in the cache."""
        return bool(self.compression) or self.file.needs_copy

    def errors(self, format: ShardFormat) -> list[FeedlineError]:
        """An error for each stretch of damage."""
        errors: list[FeedlineError] = []
        for earlier, damage in enumerate(self.damage):
            cause = damage.cause
            if damage.offset == 0 and damage.size == self.size and "No record" in cause:
                cause += f" This may not be a {format.name} file."
            place = damage.before + earlier
            location = Location(self.file.name, place, damage.offset, noun=format.noun)
            errors.append(CorruptRecordError(cause, VERIFY_OR_SKIP, location))
        return errors


def count_records(
    format: ShardFormat,
    files: Sequence[File],
    skips_errors: bool,
    told: Sequence[ShardSummary | None] | None = None,
    spill: SpillFile | None = None,
    announce: bool = False,
) -> list[tuple[KnownShard, ShardIndex | None]]:
    """Index the shards, but for those that have an entry in `told`.

    With `announce`, the user is told once if that takes fetching them.
    """
    entries = list(zip(files, told or [None] * len(files), strict=True))
    cache, spill, once = user_cache(), spill or SpillFile(), threading.Lock()

    def count(
        entry: tuple[File, ShardSummary | None], check_in: CheckIn
    ) -> tuple[KnownShard, ShardIndex | None]:
        (file, summary), index = entry, None
        if summary is None:
            with file.opened() as file:
                shard = OpenShard(format, file, cache, spill, check_in)
                index = shard.cached_index()
                if index is None and file.needs_copy and announce and once.acquire(blocking=False):
                    _announce(format, [file for file, summary in entries if summary is None])
                index = index or shard.new_index()
            summary = ShardSummary.of(index)
        known = KnownShard(file, index is not None, *summary)
        if known.damage and not skips_errors:
            raise known.errors(format)[0]
        return known, index

    return for_each(count, entries, "Indexing shards")


def count_streamed(
    format: ShardFormat,
    files: Sequence[File],
    read_blocks: Callable[[File, Callable[[], Pieces]], RecordBlocks],
) -> list[int]:
    """How many sound records each local shard has. No inflated copy is made, on any disk."""
    cache = user_cache()

    def count(file: File, check_in: CheckIn) -> int:
        with file.opened() as file:
            if not detect_compression(format, file):
                shard = OpenShard(format, file, cache, SpillFile(), check_in)
                return len((shard.cached_index() or shard.new_index()).sizes)
            name = entry_name("index", "count", format.name, VERSION, *file.cache_key())
            with cache.lock(name):  # The ranks of a machine count it once.
                if known := cache.load(name):
                    return int.from_bytes(known)
                records = 0
                with closing(read_blocks(file, file.stream)) as blocks:
                    for block in blocks:
                        records += block.records if isinstance(block, RecordBlock) else 0
                        check_in()
                cache.store(name, records.to_bytes(8))
            return records

    return for_each(count, files, "Counting records")


def miscount_error(path: str, found: int, told: int) -> StorageError:
    return StorageError(
        f"it has {found:,} records, where its index or dataset_info.json says {told:,}.",
        naming(
            "Run `feedline index`, and pass the file that it writes as {}.", "index=", "--index"
        ),
        Location(path),
    )


def _announce(format: ShardFormat, files: list[File]) -> None:
    logging.getLogger("feedline").warning(
        "Counting the records of %s, which fetches up to %s once. To start at once on "
        "other machines, run `feedline index` and pass index=, or use %s.",
        counted(len(files), "shard"),
        format_size(sum(file.size for file in files)),
        format.stream_function,
        extra={"announcement": True},
    )
