"""Writing a dataset as a set of shards, in any format whose records follow one another."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

from feedline._arguments import integer, process_count
from feedline._errors import FeatureError, Location, warn
from feedline._machine import usable_cores
from feedline._progress import Progress
from feedline.formats.sharded._sink import BLOCK_BYTES, BlockWriter, Sink, compression_name
from feedline.formats.sharded._unique_keys import UniqueKeys
from feedline.formats.sharded._workers import Workers
from feedline.storage._publish import Publication, writing
from feedline.storage._publish_url import destination_or_url, open_publication
from feedline.storage._remote import Options
from feedline.storage._report import Skip, WriteReport
from feedline.storage._spool import Spool, StagedFile
from feedline.storage._writer_input import check_examples, consuming

SHARD_BYTES = 200_000_000
MOST_SHARDS = 99_999
_BUFFERED_BYTES = 64 << 20  # in all shards together
_COMPRESSED_SUFFIXES = {None: "", "gzip": ".gz", "zlib": ".zlib"}
_ANY_COMPRESSED_SUFFIX = r"(\.(gz|gzip|zlib|zz|z))?"


class RecordCheck(Protocol):
    """Is shown every record in order, and may warn of what it sees."""

    def add(self, record: bytes) -> None: ...


class ShardEncoding(NamedTuple):
    """What a format supplies in order to be written as shards."""

    #: Turns an example into the bytes that are appended to a shard.
    encode: Callable[[Any], bytes]
    #: The suffixes by which earlier shards are recognised. New shards get the first.
    suffixes: Sequence[str]
    #: The bytes that end every shard.
    trailer: bytes = b""
    #: Makes a check, given the prefix to name in its warnings.
    new_check: Callable[[str], RecordCheck] | None = None
    #: Gives an example a key, from its item's position and its own place among that item's.
    with_key: Callable[[Any, int, int], Any] | None = None
    #: The key of a record, if no two in a shard may have the same.
    key_of: Callable[[bytes], bytes] | None = None


class FilledShards(NamedTuple):
    """Complete files that wait to be published, and how much went into them."""

    files: list[StagedFile]
    items: int
    records: int


class ShardWriter:
    """Checks the arguments of a function such as `write_tfrecord`, and writes its shards.

    `write` does everything on this machine. On a cluster, the driver calls `begin`, each task
    calls `fill` on a pickled copy, and the driver calls `publish`.
    """

    def __init__(
        self,
        encoding: ShardEncoding,
        prefix: str | os.PathLike[str],
        shards: int | None = None,
        process: Callable[[Any], Any] | None = None,
        compression: str | None = None,
        suffix: str | None = None,
        storage_options: Options | None = None,
    ) -> None:
        self.target = destination_or_url(prefix, "prefix", storage_options)
        self._compression = compression_name(compression)
        if suffix is None:
            suffix = encoding.suffixes[0] + _COMPRESSED_SUFFIXES[self._compression]
        if shards is not None and integer("shards", shards, 1) > MOST_SHARDS:
            raise ValueError(f"shards must be at most {MOST_SHARDS}, not {shards}")
        if not isinstance(suffix, str) or "/" in suffix:
            raise ValueError(f"suffix must be the end of a file name, not {suffix!r}")
        if process is not None and not callable(process):
            raise TypeError(f"process must be a function, not {process!r}")
        self._encoding, self._suffix, self.shards = encoding, suffix, shards
        self.encoder = ItemEncoder(str(self.target), process, encoding.encode, encoding.with_key)

    def write(
        self,
        examples: Iterable[Any],
        overwrite: bool = False,
        workers: int | None = None,
        processes: int | bool | None = None,
    ) -> WriteReport:
        workers = usable_cores() if workers is None else integer("workers", workers)
        children = process_count(processes, workers)
        check_examples(examples)
        count = 0 if self.encoder.process is None else children or workers
        report = WriteReport()
        # The workers come first, so that they are forked before a URL's file system has a thread.
        with (
            Workers(self.encoder, count, bool(children)) as pool,
            self.begin(overwrite) as publication,
        ):
            with consuming(examples, self.target, report) as (items, progress):
                results, spool = pool.map(items), publication.open_spool
                filled = self.fill(spool, results, report._count, self.shards, workers, progress)
            report.records = filled.records
            self.publish(publication, filled.files, report, stacklevel=4)
        return report

    def begin(self, overwrite: bool) -> Publication:
        """Claim the prefix's shards. Other files beside them, such as indexes, are left alone."""
        usual = f"({'|'.join(map(re.escape, self._encoding.suffixes))})?{_ANY_COMPRESSED_SUFFIX}"
        stem = re.escape(self.target.name) + r"-\d{5,}-of-\d{5,}"
        members = re.compile(f"{stem}({usual}|{re.escape(self._suffix)})")
        return open_publication(self.target, overwrite, members.fullmatch)

    def fill(
        self,
        open_spool: Callable[[], Spool],
        results: Iterable[list[bytes | Skip]],
        on_skip: Callable[[Skip], None],
        count: int | None,
        threads: int,
        progress: Progress | None = None,
        label: str = "new",
    ) -> FilledShards:
        """Deal the encoder's records to `count` files in turn, or to one file after another.

        Processes that fill the same publication need a `label` each.
        """
        check = self._encoding.new_check(str(self.target)) if self._encoding.new_check else None
        block_bytes = min(BLOCK_BYTES, _BUFFERED_BYTES // (count or 1))
        keys = UniqueKeys(str(self.target), self._encoding.key_of)
        items = records = 0

        def new_sink(number: int) -> Sink:
            return Sink(spool, f"{label}.{number}", self._compression, blocks, block_bytes)

        with ExitStack() as stack:
            with writing(self.target):
                spool = stack.enter_context(open_spool())
                blocks = stack.enter_context(BlockWriter(threads or 1))
                sinks = list(map(new_sink, range(count or 1)))
            for made in results:
                items += 1
                if progress:
                    progress.advance()
                for record in made:
                    if isinstance(record, Skip):
                        on_skip(record)
                        continue
                    try:  # only this part: an OSError of the user's code is not about our files
                        if count is None and sinks[-1].size >= SHARD_BYTES:
                            keys.check()
                            sinks[-1].end_records(self._encoding.trailer)
                            if not spool.durable:  # it takes up room until it is uploaded
                                blocks.finish_later(sinks[-1])
                            sinks.append(new_sink(len(sinks)))
                        sinks[records % count if count else -1].add(record)
                    except OSError:
                        with writing(self.target):
                            raise
                    if check:
                        check.add(record)
                    keys.add(record)
                    records += 1
            keys.check(count or 1)
            with writing(self.target):
                for sink in sinks if count else sinks[-1:]:
                    sink.end_records(self._encoding.trailer)
                files = blocks.finish(sinks)
                spool.wait()
        return FilledShards(files, items, records)

    def publish(
        self,
        publication: Publication,
        files: Sequence[StagedFile],
        report: WriteReport,
        stacklevel: int,
    ) -> None:
        """Number and publish the files, and complete the report."""
        name, count = self.target.name, len(files)
        names = [f"{name}-{number:05d}-of-{count:05d}{self._suffix}" for number in range(count)]
        publication.publish(names, files)
        report.paths = [self.target.with_name(name) for name in names]
        report.bytes = sum(file.size for file in files)
        if report.skipped and not report.records:
            warn(f"Every example was skipped: {report}", stacklevel=stacklevel)


@dataclass(frozen=True)
class ItemEncoder:
    """Turns an item of the input into its records and skips. The workers run this."""

    target: str
    process: Callable[[Any], Any] | None
    encode: Callable[[Any], bytes]
    with_key: Callable[[Any, int, int], Any] | None = None

    def __call__(self, position: int, item: Any) -> list[bytes | Skip]:
        try:
            if self.process is None:
                return [self._encode(position, 0, item)]
            made = self.process(item)
            if made is None:
                made = Skip("process returned None")
            several = isinstance(made, list | Iterator)
            parts = enumerate(made if several else [made])
            return [self._encode(position, part, each) for part, each in parts]
        except Exception as error:
            if isinstance(error, FeatureError) and error._location is None:
                error._at(Location(self.target, position, noun="example"))
            else:
                error.add_note(f"While writing item {position} of the input.")
            if isinstance(error, StopIteration):  # It would look like the end of the input.
                raise RuntimeError("process raised StopIteration") from error
            raise

    def _encode(self, position: int, part: int, made: Any) -> bytes | Skip:
        if isinstance(made, Skip):
            return replace(made, id=position) if made.id is None else made
        return self.encode(self.with_key(made, position, part) if self.with_key else made)
