"""Tar shards as a stream, with no index and no inflated copy."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import islice

import numpy as np

from feedline._native import tar as native
from feedline._native.records import Extent
from feedline.dataset._context import Context
from feedline.dataset._source import Columns
from feedline.formats.sharded._inflate import detect_compression, plain_pieces
from feedline.formats.sharded._interleave import InterleavedRecords, RecordBlock, RecordBlocks
from feedline.formats.sharded._stream import ShardStream
from feedline.formats.tar._blocks import StreamedBytes, apart_error, read_blocks
from feedline.formats.tar._columns import Census, Choice, no_whole_example
from feedline.formats.tar._index import TAR, StoredBytes
from feedline.formats.tar._values import Members, ValueReader
from feedline.formats.tar._walk import MEMBER, Fault, ShardBytes, as_text, walk
from feedline.storage._file import File, Pieces

_COUNTED = 32  # examples of a shard that is slow to read
_SAMPLED_BLOCKS = 32
_IF_APART = "If its members lie apart, use read_tar, or make the shard with `tar --sort=name`. "


class TarStream(ShardStream):
    format = TAR

    def __init__(
        self, files: list[File], counts: list[int] | None, chosen: Choice, skips_errors: bool
    ) -> None:
        super().__init__(files, counts, tuple(chosen), skips_errors)
        self.values = ValueReader(chosen, _IF_APART)

    def stack_alike(self, keys: Sequence[str]) -> None:
        """Stack the arrays under these keys, if those of the first examples are alike."""

        def sample() -> Iterator[Columns]:
            for file in self._files:
                with closing(self._read_blocks(file, file.stream)) as blocks:
                    for block in blocks:
                        if isinstance(block, RecordBlock):
                            records = InterleavedRecords([(0, [block])])
                            yield self._columns(records, Context(block.records))
                            if block.first + block.records >= _COUNTED:
                                return

        self.values.stack_alike(keys, islice(sample(), _SAMPLED_BLOCKS))

    def _read_blocks(self, file: File, stored: Callable[[], Pieces]) -> RecordBlocks:
        return read_blocks(file, stored, self.values.chosen)

    def _columns(self, records: InterleavedRecords, context: Context) -> Columns:
        def suffixes_of(row: int) -> list[str]:
            scanner, data = (
                native.Scanner(),
                records.buffer[records.starts[row] : records.ends[row]],
            )
            numbers = np.frombuffer(scanner.scan(Extent(data), 0, 0).members, MEMBER)["suffix"]
            names = list(map(as_text, scanner.suffixes()))
            return [names[number] for number in numbers.tolist()]

        keys = self.values.chosen
        members = Members.find(
            records.buffer, records.starts, records.ends, self.values.suffixes(keys)
        )
        columns = self.values.columns(members, keys, context, suffixes_of)
        for row, error in context._errors.items():
            place = self.locate(int(records.indices[row]))
            name = as_text(members.keys[row]) or None
            error._at(place._replace(offset=records.offset(row), name=name))  # type: ignore[attr-defined]
        return columns


def first_census(files: list[File]) -> Census:
    """Count the suffixes in the first shard that has examples. Refuse it if they lie apart."""
    error = None
    for file in files:
        with file.opened() as opened:
            if opened.descriptor is not None and not detect_compression(TAR, opened):
                stored = StoredBytes(opened.descriptor, 0, opened.size, bool)
                census = _census(file.name, stored, is_slow=False)
            else:
                with closing(plain_pieces(TAR, file, file.stream)[1]) as pieces:
                    census = _census(file.name, StreamedBytes(pieces), is_slow=True)
        if census.examples:
            return census
        error = no_whole_example(census.damage, file.name) if census.damage else error
    if error:
        raise error
    return Census()


def _census(path: str, shard: ShardBytes, is_slow: bool) -> Census:
    census, scanner, counts = Census(), native.Scanner(), np.zeros(native.MOST_SUFFIXES, np.int64)
    for found in walk(path, shard, scanner):
        if isinstance(found, Fault) and found.is_last and census.examples == 1:
            census.damage, census.examples = found.cause, 0
        if isinstance(found, Fault) or not found.members:
            continue
        numbers = np.frombuffer(found.examples, np.uint32).astype(np.int64)
        if (np.diff(numbers, prepend=census.examples - 1) < 0).any():
            raise apart_error(path)
        np.add.at(counts, np.frombuffer(found.members, MEMBER)["suffix"], 1)
        census.examples = int(numbers[-1]) + 1
        # Examples of a single member may have others further on.
        if is_slow and census.examples >= _COUNTED and counts.sum() > 1.5 * census.examples:
            break
    census.suffixes.update(
        dict(zip(map(as_text, scanner.suffixes()), counts.tolist(), strict=False))
    )
    return census
