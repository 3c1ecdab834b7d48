"""`write_tar`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import Any, Literal, get_args

from feedline.formats.sharded._sink import compression_name
from feedline.formats.sharded._writer import ShardEncoding, ShardWriter
from feedline.formats.tar._detect import split_suffix
from feedline.formats.tar._encode import encode_example, key_of, with_key
from feedline.formats.tar._walk import BLOCK
from feedline.storage._remote import Options
from feedline.storage._report import WriteReport

TarCompression = Literal["gzip"]

_ENCODING = ShardEncoding(
    encode_example, (".tar", ".tgz"), bytes(2 * BLOCK), with_key=with_key, key_of=key_of
)


def write_tar(
    examples: Iterable[Any],
    prefix: str | os.PathLike[str],
    *,
    shards: int | None = None,
    process: Callable[[Any], Any] | None = None,
    workers: int | None = None,
    compression: TarCompression | None = None,
    overwrite: bool = False,
    processes: int | bool | None = None,
    storage_options: Options | None = None,
) -> WriteReport:
    """Write examples as tar shards named `PREFIX-00000-of-0000N.tar`, which WebDataset reads.

    Each value of an example becomes one file in the archive, named `STEM.SUFFIX`. The stem is the
    example's `__key__`, or else its position. The suffix is the value's key, with `.cls`, `.txt`,
    `.npy` or `.json` added where that is needed to show its type. The shards appear together once
    all are safely stored.

    Args:
        examples: A dataset or any iterable of dicts. With `process`, the items are whatever it
            takes.
        prefix: The path up to the shard's number, such as `data/train`. Missing folders are made.
            It may be a URL, which needs the extra `remote`.
        shards: The number of shards. Example `i` goes to shard `i % shards`. With None, the order
            is kept, and a new shard begins after every 200 MB, counted before compression.
        process: A function that runs in parallel on the items of `examples`. It returns an example,
            a `Skip`, or a list of these. Returning None skips the item too.
        workers: How many threads run `process`, and how many compress. None means one for each
            core, and 0 runs `process` in the calling thread.
        compression: Either "gzip", or None for none. A prefix that ends in `.tar.gz` or `.tgz` also
            turns it on.
        overwrite: Whether to replace the earlier shards of this prefix, whatever their number or
            compression. Other files, such as `.idx`, stay. With False, earlier shards are an error.
        processes: Run `process` in this many processes instead of threads, which helps if it holds
            the GIL. True means as many as `workers`.
        storage_options: Settings for the fsspec file system of a URL, such as credentials.

    Returns:
        A `WriteReport` with the shards' paths, the number of records, and what was skipped.

    Example:
        >>> import tarfile
        >>> example = {"__key__": "cat", "png": np.zeros((8, 8, 3), "uint8"), "year": 2020}
        >>> report = fl.write_tar([example], "train")
        >>> with tarfile.open(report.paths[0]) as archive:
        ...     sorted(archive.getnames())
        ['cat.png', 'cat.year.cls']
    """
    writer = tar_writer(prefix, shards, process, compression, storage_options)
    return writer.write(examples, overwrite, workers, processes)


def tar_writer(
    prefix: str | os.PathLike[str],
    shards: int | None,
    process: Callable[[Any], Any] | None,
    compression: str | None,
    options: Options | None,
) -> ShardWriter:
    """A prefix such as `train.tar.gz` gives its suffix to each shard."""
    suffix = None
    if isinstance(prefix, str | os.PathLike):
        prefix, given = split_suffix(os.fsdecode(prefix))
        if given.endswith("gz"):
            suffix, compression = given, compression or "gzip"
    if isinstance(compression, str) and compression.lower() == "zlib":
        raise ValueError("tar shards take the compression 'gzip', since no other tool reads zlib")
    compression = compression_name(compression, (None, *get_args(TarCompression)))
    return ShardWriter(_ENCODING, prefix, shards, process, compression, suffix, options)
