"""Writing the index file that `index=` takes."""

from __future__ import annotations

import contextlib
import os

from feedline._errors import Location, StorageError, log_skip
from feedline._wording import RENAME_OR_OVERWRITE
from feedline.formats.tfrecord._counts import index_text, is_index_text
from feedline.formats.tfrecord._open import find_shards
from feedline.formats.tfrecord._records import Records
from feedline.storage._objects import Store
from feedline.storage._patterns import Paths
from feedline.storage._remote import MissingError, Options, is_url, redact


def write_index(
    paths: Paths, output: str, options: Options, skips_errors: bool, overwrite: bool
) -> list[int]:
    """Index the shards, write the file whole or not at all, and return each shard's count."""
    store = Store(output, options) if is_url(output) else None
    head = _local_head(output) if store is None else _remote_head(store)
    if head and not is_index_text(head) and not overwrite:
        raise StorageError(
            "this file exists and is not an index.", RENAME_OR_OVERWRITE, Location(redact(output))
        )
    files = find_shards(paths, options)
    records = Records(files, skips_errors, announce=False)
    for error in records.lost():
        log_skip(error)
    summaries = records.summaries()
    data = index_text(files, summaries).encode()
    if store is None:
        _replace(output, data)
    else:
        store.ask(store.path, lambda system: system.pipe_file(store.path, data), "written")
    return [summary.records for summary in summaries]


def _local_head(path: str) -> bytes:
    """Also finds a place that cannot be written, before the long work."""
    if not os.path.isdir(os.path.dirname(path) or os.curdir):
        raise StorageError("its folder does not exist.", "", Location(path))
    if not os.path.exists(path):
        return b""
    if not os.path.isfile(path):
        raise StorageError("this is not a file.", "Name a file to write.", Location(path))
    with open(path, "rb") as file:
        return file.read(64)


def _remote_head(store: Store) -> bytes:
    try:
        return store.file(store.path).read(0, 64)
    except MissingError:
        return b""


def _replace(path: str, data: bytes) -> None:
    folder, name = os.path.split(path)
    partial = os.path.join(folder, f".{name}.{os.urandom(4).hex()}.partial")
    try:
        with open(partial, "xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    except OSError as error:
        raise StorageError(
            f"it cannot be written: {error.strerror}.", "", Location(path)
        ) from error
    finally:
        with contextlib.suppress(OSError):
            os.unlink(partial)
