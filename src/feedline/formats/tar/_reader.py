"""`read_tar` and `stream_tar`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from feedline._arguments import OnError, hint, skips_errors
from feedline._errors import FeatureError, Location, first_few, printable, warn
from feedline.dataset._dataset import Dataset, from_source
from feedline.dataset._stream import Stream
from feedline.formats._reader_names import shown_as
from feedline.formats.sharded._index import ShardSummary
from feedline.formats.sharded._index_file import read_index
from feedline.formats.tar._columns import checked_columns, no_whole_example
from feedline.formats.tar._detect import is_tar
from feedline.formats.tar._index import JOIN, TAR
from feedline.formats.tar._source import TarSource
from feedline.formats.tar._stream import TarStream, first_census
from feedline.formats.tar._values import ValueReader
from feedline.storage._file import File
from feedline.storage._listing import find_files
from feedline.storage._patterns import PathLike, Paths
from feedline.storage._remote import Options


def read_tar(
    paths: Paths,
    columns: Mapping[str, str] | Sequence[str] | None = None,
    *,
    ragged: Iterable[str] = (),
    on_error: OnError = "raise",
    index: PathLike | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Read tar shards in WebDataset's layout, with random access.

    An example is the files in an archive that share a stem, such as `0042.jpg` and `0042.cls`. The
    shards may be plain or compressed with gzip, bzip2 or xz.

    Args:
        paths: A file, a folder, a glob, a numbered set such as `train@8`, a range such as
            `train-{0000..1023}.tar`, or a list of these. Each may be a URL, which needs the extra
            `remote`.
        columns: A list of suffixes, or a dict from your keys to suffixes. `"jpg;png"` takes the
            first that an example has, and `"__key__"` is the stem. With None, you get `__key__` and
            each suffix that at least half of the examples have.
        ragged: The keys of `npy` columns to batch as a `Ragged`. It is needed only if their shapes
            differ so rarely that a sample does not show it.
        on_error: With "raise", a damaged or incomplete example is an error. With "skip", it is left
            out and listed in the iterator's `skipped`.
        index: The path or URL of a file that `feedline index` wrote. It saves reading every shard
            to count its examples.
        storage_options: Settings for the fsspec file system of a URL, such as credentials.

    Returns:
        A `Dataset` of dicts. The suffix `cls` gives an int64, `txt` and `__key__` a string, `npy`
        an array, and any other the file's bytes.

    Example:
        >>> examples = ({"txt": f"photo {n}", "cls": n} for n in range(4))
        >>> report = fl.write_tar(examples, "train")
        >>> list(fl.read_tar("train@1")[0])
        ['__key__', 'cls', 'txt']
        >>> fl.read_tar("train@1", {"caption": "txt"})[3]
        {'caption': 'photo 3'}
    """
    skip, chosen = skips_errors(on_error), checked_columns(columns)
    files = find_shards(paths, storage_options)
    source = open_source(files, skip, index, storage_options)
    if joins := source.passed_over.get(JOIN):
        cause = "`cat` has joined archives here, or else members have been overwritten with zeros"
        warn(printable(f"members follow an end marker, such as {joins[1]}: {cause}."))
    if chosen is None:
        source.count_some()
        if len(source) == 1 and (lost := source.lost()):
            raise no_whole_example(lost[0].cause, files[0].name)
        chosen = source.census.infer(files[0].name)
    elif source.census.examples == len(source):
        source.census.check(chosen, files[0].name)
    return shown_as(dataset_of(source, ValueReader(chosen), ragged), "read_tar", paths)


def stream_tar(
    paths: Paths,
    columns: Mapping[str, str] | Sequence[str] | None = None,
    *,
    ragged: Iterable[str] = (),
    on_error: OnError = "raise",
    index: PathLike | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Stream:
    """Read tar shards in WebDataset's layout from front to back, without indexing them first.

    It starts at once and keeps no decompressed copy. The files of an example must be next to each
    other in their shard. `shuffle(seed, window=n)` also reorders and interleaves the shards, and
    `shard` divides them among the ranks.

    Args:
        paths: A file, a folder, a glob, a numbered set such as `train@8`, a range such as
            `train-{0000..1023}.tar`, or a list of these. Each may be a URL, which needs the extra
            `remote`.
        columns: A list of suffixes, or a dict from your keys to suffixes. `"jpg;png"` takes the
            first that an example has, and `"__key__"` is the stem. With None, you get `__key__` and
            each suffix that at least half of the examples in the first shard have.
        ragged: The keys of `npy` columns to batch as a `Ragged`. It is needed only if their shapes
            differ so rarely that a sample does not show it.
        on_error: With "raise", a damaged or incomplete example is an error. With "skip", it is left
            out and listed in the iterator's `skipped`.
        index: The path or URL of a file that `feedline index` wrote. With its counts, `shard` gives
            every rank the same number of examples.
        storage_options: Settings for the fsspec file system of a URL, such as credentials.

    Returns:
        A `Stream` of the same dicts that `read_tar` gives.

    Example:
        >>> report = fl.write_tar(({"cls": n} for n in range(6)), "train.tar.gz")
        >>> [batch["cls"].tolist() for batch in fl.stream_tar("train@1").batch(4)]
        [[0, 1, 2, 3], [4, 5]]
    """
    skip, chosen = skips_errors(on_error), checked_columns(columns)
    files = find_shards(paths, storage_options)
    counts = [known.records for known in _told(files, index, storage_options) if known]
    chosen = chosen or first_census(files).infer(files[0].name)
    stream = TarStream(files, counts or None, chosen, skip)
    stream.stack_alike(_stacked_keys(stream.values, ragged))
    return shown_as(Stream(stream), "stream_tar", paths)


def find_shards(paths: Paths, options: Options | None) -> list[File]:
    return find_files(paths, options, belongs=is_tar, kind="tar files")


def open_source(
    files: list[File], skip: bool, index: PathLike | None, options: Options | None
) -> TarSource:
    source = TarSource(files, skip, _told(files, index, options))
    if not len(source) and (others := source.passed_over.keys() - {"folder"}):
        kinds = [f"{kind}: {source.passed_over[kind][1]}" for kind in sorted(others)]
        raise FeatureError(
            f"no member is part of an example ({first_few(kinds, 6)}).",
            "A member must be a file named KEY.SUFFIX. "
            "For links, make the shard with `tar -h --hard-dereference`.",
            Location(files[0].name),
        )
    return source


def dataset_of(source: TarSource, values: ValueReader, ragged: Iterable[str] = ()) -> Dataset:
    source.values, source.keys = values, tuple(values.chosen)
    source.stack_alike(_stacked_keys(values, ragged))
    return from_source(source)


def _told(
    files: list[File], index: PathLike | None, options: Options | None
) -> list[ShardSummary | None]:
    return [None] * len(files) if index is None else read_index(TAR, files, index, options)


def _stacked_keys(values: ValueReader, ragged: Iterable[str]) -> list[str]:
    arrays, apart = values.array_keys(), {ragged} if isinstance(ragged, str) else set(ragged)
    for key in sorted(apart - set(arrays), key=str):
        problem = f"ragged takes the keys of arrays, which are {arrays}, and not {key!r}"
        raise ValueError(problem + hint(key, arrays))
    return [key for key in arrays if key not in apart]
