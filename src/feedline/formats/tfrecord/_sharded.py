"""A whole dataset into a set of shards."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from feedline._arguments import integer, process_count
from feedline._errors import FeatureError, FeedlineWarning, Location
from feedline._machine import usable_cores
from feedline.formats.tfrecord._encode import encode_record, sequence_keys
from feedline.formats.tfrecord._kinds import KindWatch
from feedline.formats.tfrecord._sink import BLOCK_BYTES, Background, Sink, compression_name
from feedline.formats.tfrecord._workers import Workers
from feedline.storage._examples import check_examples, consuming
from feedline.storage._publish import Publication, destination_or_url, writing
from feedline.storage._publish_url import UrlPublication
from feedline.storage._remote import Options
from feedline.storage._report import Skip, WriteReport
from feedline.storage._spool import Spool, Staged
from feedline.storage._store import Url

SHARD_BYTES = 200_000_000
MOST_SHARDS = 99_999
_BUFFERED_BYTES = 64 << 20  # in all shards together
_SYNC_THREADS = 8
_SUFFIXES = {None: ".tfrecord", "gzip": ".tfrecord.gz", "zlib": ".tfrecord.zlib"}
_ANY_SUFFIX = r"(\.(tfrecords?|tfrec|tfr|records?))?(\.(gz|gzip|zlib|zz|z))?"


def write_tfrecord(
    examples: Iterable[Any],
    prefix: str | os.PathLike[str],
    *,
    shards: int | None = None,
    process: Callable[[Any], Any] | None = None,
    workers: int | None = None,
    compression: str | None = None,
    overwrite: bool = False,
    processes: int | bool | None = None,
    sequence_features: Iterable[str] | None = None,
    suffix: str | None = None,
    storage_options: Options | None = None,
) -> WriteReport:
    """Write a dataset, or any iterable, as `PREFIX-00000-of-0000N.tfrecord`.

    Args:
        examples: dicts of values, payloads of bytes, or messages with `SerializeToString()`;
            with `process`, whatever that takes.
        shards: how many to fill in turn. By default a new one is begun every 200 MB.
        process: from an item to an example, a `Skip`, or a list of these.
        workers: how many run `process` at once. By default one a core; 0 is the calling thread.
        compression: None, "gzip" or "zlib".
        overwrite: whether to replace earlier shards of this prefix, whatever their number.
        processes: run `process` in this many processes, if it holds the GIL. True is `workers`.
        sequence_features: keys that hold one entry a step, which makes SequenceExample records.
        suffix: the end of each name, in place of ".tfrecord" or ".tfrecord.gz".
        storage_options: for fsspec, if `prefix` is a URL such as `s3://bucket/train`.

    The shards appear together, once all are synced. The bytes do not depend on the workers.
    """
    target = destination_or_url(prefix, "prefix", storage_options)
    workers = usable_cores() if workers is None else integer("workers", workers)
    children = process_count(processes, workers)
    check_examples(examples)
    layout = shard_layout(target, shards, compression, suffix)
    job = make_encoder(target, process, sequence_features)
    report = WriteReport()
    with ExitStack() as stack:
        # First, so that processes are forked before a URL's file system has started its thread.
        count = 0 if process is None else children or workers
        pool = stack.enter_context(Workers(job, count, bool(children)))
        publication = shard_publication(target, layout.suffix, overwrite)
        stack.callback(publication.close)
        files = stack.enter_context(filling(publication.open_spool, layout, workers or 1))
        with consuming(examples, target, report) as run:
            for results in pool.map(run.items):
                for result in results:
                    if isinstance(result, Skip):
                        report._count(result)
                    else:
                        files.add(result)
                run.progress.advance()
        report.records = files.records
        publish_shards(publication, layout, files.finish(), report)
    return report


class Layout(NamedTuple):
    """The checked arguments that shape a set of shards."""

    target: Path | Url
    shards: int | None
    compression: str | None
    suffix: str


def shard_layout(
    target: Path | Url, shards: int | None, compression: str | None, suffix: str | None
) -> Layout:
    compression = compression_name(compression)
    suffix = _SUFFIXES[compression] if suffix is None else suffix
    if shards is not None and integer("shards", shards, 1) > MOST_SHARDS:
        raise ValueError(f"shards must be at most {MOST_SHARDS}, not {shards}")
    if not isinstance(suffix, str) or "/" in suffix:
        raise ValueError(f"suffix must be the end of a file name, not {suffix!r}")
    return Layout(target, shards, compression, suffix)


def make_encoder(
    target: Path | Url, process: Callable[[Any], Any] | None, sequences: Iterable[str] | None
) -> Encoder:
    if process is not None and not callable(process):
        raise TypeError(f"process must be a function, not {process!r}")
    return Encoder(str(target), process, sequence_keys(sequences))


def shard_publication(
    target: Path | Url, suffix: str, overwrite: bool
) -> Publication | UrlPublication:
    """The right to replace all shards of a prefix, but not the indexes that lie beside them."""
    members = rf"{re.escape(target.name)}-\d{{5,}}-of-\d{{5,}}({_ANY_SUFFIX}|{re.escape(suffix)})"
    is_member = re.compile(members).fullmatch
    if isinstance(target, Url):
        return UrlPublication(target, overwrite=overwrite, is_member=is_member)
    return Publication(target, overwrite=overwrite, is_member=is_member)


@contextmanager
def filling(
    open_spool: Callable[[], Spool], layout: Layout, threads: int, label: str = "new"
) -> Iterator[Shards]:
    """Shards to add records to. Processes that share a publication need a `label` each."""
    with ExitStack() as stack:
        with writing(layout.target):
            spool = stack.enter_context(open_spool())
            files = Shards(spool, layout, stack.enter_context(Background(threads)), label)
        yield files


def publish_shards(
    publication: Publication | UrlPublication,
    layout: Layout,
    files: Sequence[Staged],
    report: WriteReport,
) -> None:
    """Number and publish the files, and complete the report."""
    name, count = layout.target.name, len(files)
    names = [f"{name}-{number:05d}-of-{count:05d}{layout.suffix}" for number in range(count)]
    report.paths = list(publication.publish(names, files))
    report.bytes = sum(file.size for file in files)
    if report.skipped and not report.records:
        warnings.warn(f"Every example was skipped: {report}", FeedlineWarning, stacklevel=3)


@dataclass(frozen=True)
class Encoder:
    """From an item to its records and skips."""

    target: str
    process: Callable[[Any], Any] | None
    sequences: frozenset[str]

    def __call__(self, position: int, item: Any) -> list[bytes | Skip]:
        try:
            if self.process is None:
                return [self._encode(position, item)]
            made = self.process(item)
            if made is None:
                made = Skip("process returned None")
            several = isinstance(made, list | Iterator)
            return [self._encode(position, each) for each in (made if several else [made])]
        except Exception as error:
            if isinstance(error, FeatureError) and error._location is None:
                error._at(Location(self.target, position, noun="example"))
            else:
                error.add_note(f"While writing item {position} of the input.")
            if isinstance(error, StopIteration):  # which would pass for the input's end
                raise RuntimeError("process raised StopIteration") from error
            raise

    def _encode(self, position: int, made: Any) -> bytes | Skip:
        if isinstance(made, Skip):
            return replace(made, id=position) if made.id is None else made
        return encode_record(made, self.sequences)


class Shards:
    """Deals records to staged files: in turn, or without a count, to one after another."""

    def __init__(self, spool: Spool, layout: Layout, background: Background, label: str) -> None:
        self.records = 0
        self._spool = spool
        self._target, self._count, self._compression, _ = layout
        self._background = background
        self._label = label
        self._kinds = KindWatch(self._target)
        self._sinks: list[Sink] = []
        for _ in range(self._count or 1):
            self._begin()

    def add(self, record: bytes) -> None:
        try:
            if self._count is None and self._sinks[-1].size >= SHARD_BYTES:
                self._sinks[-1].flush()
                if not self._spool.durable:  # it takes up room until it is uploaded
                    self._background.finish(self._sinks[-1])
                self._begin()
            self._sinks[self.records % self._count if self._count else -1].add(record)
        except OSError:
            with writing(self._target):
                raise
        self._kinds.add(record)
        self.records += 1

    def finish(self) -> list[Staged]:
        """Sync or upload every file."""
        with writing(self._target):
            for sink in self._sinks:
                sink.flush()
            self._background.drain()
            with ThreadPoolExecutor(_SYNC_THREADS, "feedline-sync") as pool:
                files = list(pool.map(Sink.finish, self._sinks))
            self._spool.wait()
        return files

    def _begin(self) -> None:
        name = f"{self._label}.{len(self._sinks)}"
        block = min(BLOCK_BYTES, _BUFFERED_BYTES // (self._count or 1))
        self._sinks.append(Sink(self._spool, name, self._compression, self._background, block))
