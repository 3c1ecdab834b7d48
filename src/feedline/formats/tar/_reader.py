"""`read_tar` and `stream_tar`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from feedline._arguments import OnError, skips_errors
from feedline._errors import FeatureError, Location, first_few, printable, warn
from feedline.dataset._dataset import Dataset, from_source
from feedline.dataset._stream import Stream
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
    """The examples of tar shards, as in WebDataset: each is the members that share a stem.

    Args:
        paths: a file, a folder, a glob, `train-{0000..1023}.tar`, `name@N`, or a list of these.
            Each may be a URL, whose file system takes `storage_options`.
        columns: a list of suffixes, or a dict from keys to suffixes. `"jpg;png"` takes the first
            that an example has, and `"__key__"` is the stem. By default, that and every usual
            suffix. Values are bytes, but `cls` is an int64, `txt` a string and `npy` an array.
        ragged: the keys of arrays that differ in shape, in case a sample does not show it.
        on_error: with "skip", damaged and incomplete examples are passed over.
        index: a file that `feedline index` wrote, which saves counting the examples.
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
    return dataset_of(source, ValueReader(chosen), ragged)


def stream_tar(
    paths: Paths,
    columns: Mapping[str, str] | Sequence[str] | None = None,
    *,
    ragged: Iterable[str] = (),
    on_error: OnError = "raise",
    index: PathLike | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Stream:
    """Like `read_tar`, but it needs no index and no inflated copy, so it starts at once.

    The members of an example must be next to each other. `shuffle` also shuffles and interleaves
    the shards, and `shard` deals them to the ranks. With `index`, ranks get equal numbers.
    """
    skip, chosen = skips_errors(on_error), checked_columns(columns)
    files = find_shards(paths, storage_options)
    counts = [known.records for known in _told(files, index, storage_options) if known]
    chosen = chosen or first_census(files).infer(files[0].name)
    stream = TarStream(files, counts or None, chosen, skip)
    stream.stack_alike(_stacked_keys(stream.values, ragged))
    return Stream(stream)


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
        raise ValueError(f"ragged takes the keys of arrays, which are {arrays}, and not {key!r}")
    return [key for key in arrays if key not in apart]
