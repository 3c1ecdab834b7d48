"""`write_tfrecord` for a set of shards, and `TFRecordWriter` for one file."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Self

from feedline._errors import FeatureError, Location, printable, warn
from feedline.formats.sharded._sink import Sink, compression_name
from feedline.formats.sharded._writer import ShardEncoding, ShardWriter
from feedline.formats.tfrecord._encode import encode_record, sequence_keys
from feedline.formats.tfrecord._mixed_types import MixedTypeCheck
from feedline.storage._publish import writing
from feedline.storage._publish_url import destination_or_url, open_publication
from feedline.storage._remote import Options
from feedline.storage._report import WriteReport

_SUFFIXES = (".tfrecord", ".tfrecords", ".tfrec", ".tfr", ".record", ".records")
_BLOCK_BYTES = 256 << 10  # scripts hold a writer open for each of a thousand shards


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
    encoding = tfrecord_encoding(sequence_features)
    writer = ShardWriter(encoding, prefix, shards, process, compression, suffix, storage_options)
    return writer.write(examples, overwrite, workers, processes)


def tfrecord_encoding(sequence_features: Iterable[str] | None) -> ShardEncoding:
    sequences = sequence_keys(sequence_features)
    encode = partial(encode_record, sequences=sequences) if sequences else encode_record
    return ShardEncoding(encode, _SUFFIXES, new_check=MixedTypeCheck)


class TFRecordWriter:
    """Writes one file, which takes its name, whole and synced, when the writer is closed.

    An earlier file of that name is replaced then, and stays as it was if the `with` block raises.
    `compression` is None, "gzip" or "zlib". Keys in `sequence_features` hold one entry a step,
    and make each record a SequenceExample. Threads may share a writer. `path` may be a URL, with
    fsspec's `storage_options`.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        compression: str | None = None,
        *,
        sequence_features: Iterable[str] | None = None,
        overwrite: bool = True,
        storage_options: Options | None = None,
    ) -> None:
        self._path = destination_or_url(path, "path", storage_options)
        self._sequences = sequence_keys(sequence_features)
        compression = compression_name(compression)
        self._records = 0
        self._types = MixedTypeCheck(str(self._path))
        self._failed = False
        self._lock = threading.Lock()
        self._process = os.getpid()
        self._resources = ExitStack()
        with writing(self._path):
            self._publication = open_publication(self._path, overwrite)
        self._resources.enter_context(self._publication)
        self._open = weakref.finalize(
            self, _abandon, self._resources, str(self._path), self._process
        )
        with self._discarding_on_error():
            self._spool = self._resources.enter_context(self._publication.open_spool())
            self._sink = Sink(self._spool, "new.0", compression, block_bytes=_BLOCK_BYTES)

    def write(self, example: Any) -> None:
        """Add a dict of values, a payload of bytes, or a message with `SerializeToString()`.

        An example that is refused leaves the file as it was.
        """
        try:
            record = encode_record(example, self._sequences)
        except FeatureError as error:
            raise error._at(Location(str(self._path), self._records)) from None
        with self._lock:
            self._check_open()
            self._types.add(record)
            try:
                self._sink.add(record)
            except BaseException:
                with self._discarding_on_error():
                    raise
            self._records += 1

    def flush(self) -> None:
        """Empty the buffer. The file still has no name until `close`."""
        with self._lock:
            self._check_open()
            with self._discarding_on_error():
                self._sink.flush()

    def close(self) -> None:
        """Sync the file and publish it. Closing again does nothing."""
        with self._lock:
            if self._open.alive or self._failed:
                self._check_open()
                with self._discarding_on_error():
                    self._sink.flush()
                    file = self._sink.finish()
                    self._spool.wait()
                    self._publication.publish([self._path.name], [file])
                    self._open.detach()
                    self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        elif self._open.alive:
            with self._lock:
                self._discard()

    @contextmanager
    def _discarding_on_error(self) -> Iterator[None]:
        """Publish nothing if the block fails, since the file may then hold half a record."""
        try:
            with writing(self._path):
                yield
        except BaseException:
            self._discard()
            raise

    def _discard(self) -> None:
        self._failed = True
        self._open.detach()
        self._resources.close()

    def _check_open(self) -> None:
        if self._process != os.getpid():
            state = "belongs to the process that opened it"
        elif not self._open.alive:
            state = "failed earlier, so nothing was published" if self._failed else "is closed"
        else:
            return
        raise ValueError(f"the writer of {printable(str(self._path))} {state}")


def _abandon(resources: ExitStack, target: str, process: int) -> None:
    if process == os.getpid():
        resources.close()
        warn(
            f"{printable(target)} was not written, because its TFRecordWriter "
            "was never closed. Use a `with` block, or call close().",
            stacklevel=1,
        )
