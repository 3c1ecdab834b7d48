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
from feedline.formats.sharded._sink import Compression, Sink, compression_name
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
    compression: Compression | None = None,
    overwrite: bool = False,
    processes: int | bool | None = None,
    sequence_features: Iterable[str] | None = None,
    suffix: str | None = None,
    storage_options: Options | None = None,
) -> WriteReport:
    """Write examples as TFRecord shards named `PREFIX-00000-of-0000N.tfrecord`.

    The shards appear together once all are safely stored, so a failed run leaves no partial
    dataset. Their bytes do not depend on the number of workers.

    Args:
        examples: A dataset or any iterable. Each example is a dict of values, a record's `bytes`,
            or a message with `SerializeToString()`. With `process`, the items are whatever it
            takes.
        prefix: The path up to the shard's number, such as `data/train`. Missing folders are made.
            It may be a URL, which needs the extra `remote`.
        shards: The number of shards. Example `i` goes to shard `i % shards`. With None, the order
            is kept, and a new shard begins after every 200 MB, counted before compression.
        process: A function that runs in parallel on the items of `examples`. It returns an example,
            a `Skip`, or a list of these. Returning None skips the item too.
        workers: How many threads run `process`, and how many compress. None means one for each
            core, and 0 runs `process` in the calling thread.
        compression: Either "gzip" or "zlib", or None for none. TensorFlow's "GZIP", "ZLIB" and ""
            work too.
        overwrite: Whether to replace the earlier shards of this prefix, whatever their number or
            compression. Other files, such as `.idx`, stay. With False, earlier shards are an error.
        processes: Run `process` in this many processes instead of threads, which helps if it holds
            the GIL. True means as many as `workers`.
        sequence_features: The keys whose values hold one entry for each step, such as the frames of
            a video. The records are then SequenceExamples.
        suffix: The end of each file name. None means ".tfrecord", ".tfrecord.gz" or
            ".tfrecord.zlib", by the compression. "" gives names like ImageNet's.
        storage_options: Settings for the fsspec file system of a URL, such as credentials.

    Returns:
        A `WriteReport` with the shards' paths, the number of records, and what was skipped.

    Raises:
        FeatureError: An example has a value that cannot be stored.

    Example:
        >>> examples = ({"image": np.zeros((8, 8), "uint8"), "label": n} for n in range(10))
        >>> report = fl.write_tfrecord(examples, "data/train", shards=2)
        >>> report.records, report.paths[0].name
        (10, 'train-00000-of-00002.tfrecord')
    """
    encoding = tfrecord_encoding(sequence_features)
    writer = ShardWriter(encoding, prefix, shards, process, compression, suffix, storage_options)
    return writer.write(examples, overwrite, workers, processes)


def tfrecord_encoding(sequence_features: Iterable[str] | None) -> ShardEncoding:
    sequences = sequence_keys(sequence_features)
    encode = partial(encode_record, sequences=sequences) if sequences else encode_record
    return ShardEncoding(encode, _SUFFIXES, new_check=MixedTypeCheck)


class TFRecordWriter:
    """Write one TFRecord file, an example at a time.

    The file appears under its name, whole, when the writer is closed. If the `with` block raises or
    the writer is never closed, nothing appears and an earlier file stays as it was. Threads may
    share a writer.

    Args:
        path: The file to write. It may be a URL, which needs the extra `remote`.
        compression: Either "gzip" or "zlib", or None for none. TensorFlow's "GZIP", "ZLIB" and ""
            work too.
        sequence_features: The keys whose values hold one entry for each step, such as the frames of
            a video. The records are then SequenceExamples.
        overwrite: Whether to replace an earlier file of this name. With False, one is an error.
        storage_options: Settings for the fsspec file system of a URL, such as credentials.

    Example:
        >>> with fl.TFRecordWriter("labels.tfrecord") as writer:
        ...     for label in range(3):
        ...         writer.write({"label": label})
        >>> len(fl.read_tfrecord("labels.tfrecord"))
        3
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        compression: Compression | None = None,
        *,
        sequence_features: Iterable[str] | None = None,
        overwrite: bool = True,
        storage_options: Options | None = None,
    ) -> None:
        self._path = destination_or_url(path, "path", storage_options)
        self._sequences = sequence_keys(sequence_features)
        codec = compression_name(compression)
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
            self._sink = Sink(self._spool, "new.0", codec, block_bytes=_BLOCK_BYTES)

    def write(self, example: Any) -> None:
        """Add one record to the file.

        Args:
            example: A dict of values, a record's `bytes`, or a message with `SerializeToString()`.

        Raises:
            FeatureError: A value cannot be stored. Nothing is added, and you can go on writing.

        Example:
            >>> with fl.TFRecordWriter("scans.tfrecord") as writer:
            ...     writer.write({"scan": np.zeros((2, 3), "uint16"), "name": "a"})
            >>> fl.read_tfrecord("scans.tfrecord")[0]["scan"].shape
            (2, 3)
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
        """Write out the buffered records. The file still appears only on `close`.

        Example:
            >>> import os
            >>> with fl.TFRecordWriter("flushed.tfrecord") as writer:
            ...     writer.write({"label": 1})
            ...     writer.flush()
            ...     print(os.path.exists("flushed.tfrecord"))
            False
        """
        with self._lock:
            self._check_open()
            with self._discarding_on_error():
                self._sink.flush()

    def close(self) -> None:
        """Finish the file, sync it and give it its name. Closing again does nothing.

        Example:
            >>> writer = fl.TFRecordWriter("closed.tfrecord")
            >>> writer.write({"label": 1})
            >>> writer.close()
            >>> len(fl.read_tfrecord("closed.tfrecord"))
            1
        """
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
