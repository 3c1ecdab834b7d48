"""One TFRecord file, written a record at a time."""

from __future__ import annotations

import os
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from feedline._errors import FeatureError, FeedlineWarning, Location, printable
from feedline.formats.tfrecord._encode import encode_record, sequence_keys
from feedline.formats.tfrecord._kinds import KindWatch
from feedline.formats.tfrecord._sink import Sink, compression_name
from feedline.storage._publish import Publication, destination_or_url, writing
from feedline.storage._publish_url import UrlPublication, WebPublication
from feedline.storage._remote import Options, is_web
from feedline.storage._store import Url

_BLOCK_BYTES = 256 << 10  # scripts hold a writer open for each of a thousand shards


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
        self._kinds = KindWatch(self._path)
        self._failed = False
        self._lock = threading.Lock()
        self._process = os.getpid()
        self._held = ExitStack()
        with writing(self._path):
            self._publication = _publication(self._path, overwrite)
        self._held.callback(self._publication.close)
        self._open = weakref.finalize(self, _abandon, self._held, str(self._path), self._process)
        self._guarded(lambda: self._start(compression))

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
            self._kinds.add(record)
            try:
                self._sink.add(record)
            except BaseException:
                self._discard()
                with writing(self._path):
                    raise
            self._records += 1

    def flush(self) -> None:
        """Empty the buffer. The file still has no name until `close`."""
        with self._lock:
            self._check_open()
            self._guarded(self._sink.flush)

    def close(self) -> None:
        """Sync the file and publish it. Closing again does nothing."""
        with self._lock:
            if self._open.alive or self._failed:
                self._check_open()
                self._guarded(self._publish)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        elif self._open.alive:
            with self._lock:
                self._discard()

    def _start(self, compression: str | None) -> None:
        self._spool = self._held.enter_context(self._publication.open_spool())
        self._sink = Sink(self._spool, "new.0", compression, block_bytes=_BLOCK_BYTES)

    def _publish(self) -> None:
        self._sink.flush()
        file = self._sink.finish()
        self._spool.wait()
        self._publication.publish([self._path.name], [file])
        self._open.detach()
        self._held.close()

    def _guarded(self, step: Callable[[], None]) -> None:
        """Run a step after whose failure the file may hold half a record."""
        try:
            with writing(self._path):
                step()
        except BaseException:
            self._discard()
            raise

    def _discard(self) -> None:
        self._failed = True
        self._open.detach()
        self._held.close()

    def _check_open(self) -> None:
        if self._process != os.getpid():
            state = "belongs to the process that opened it"
        elif not self._open.alive:
            state = "failed earlier, so nothing was published" if self._failed else "is closed"
        else:
            return
        raise ValueError(f"the writer of {printable(str(self._path))} {state}")


def _publication(
    target: Path | Url, overwrite: bool
) -> Publication | UrlPublication | WebPublication:
    if isinstance(target, Path):
        return Publication(target, overwrite=overwrite)
    return (WebPublication if is_web(target.text) else UrlPublication)(target, overwrite=overwrite)


def _abandon(held: ExitStack, target: str, process: int) -> None:
    if process == os.getpid():
        held.close()
        warnings.warn(
            f"{printable(target)} was not written, because its TFRecordWriter "
            "was never closed. Use a `with` block, or call close().",
            FeedlineWarning,
            stacklevel=1,
        )
