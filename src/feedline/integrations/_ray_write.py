"""Shards that a cluster's workers fill and the driver publishes."""

from __future__ import annotations

import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from feedline._arguments import integer
from feedline._errors import FeedlineError
from feedline._progress import Progress
from feedline.dataset._dataset import Dataset
from feedline.formats.sharded._sink import Compression
from feedline.formats.sharded._writer import MOST_SHARDS, SHARD_BYTES, FilledShards, ShardWriter
from feedline.formats.tar._writer import TarCompression, tar_writer
from feedline.formats.tfrecord._writer import tfrecord_encoding
from feedline.integrations._ray_blocks import to_examples
from feedline.integrations._ray_parts import Bounds, DatasetEpoch
from feedline.integrations._ray_tasks import import_ray, map_tasks
from feedline.storage._remote import Options
from feedline.storage._report import Skip, WriteReport
from feedline.storage._spool import Spool
from feedline.storage._writer_input import skips_of

_SAMPLE = 16


def write_tfrecord(
    examples: Any,
    prefix: str | os.PathLike[str],
    *,
    shards: int | None = None,
    process: Callable[[Any], Any] | None = None,
    compression: Compression | None = None,
    overwrite: bool = False,
    sequence_features: Iterable[str] | None = None,
    suffix: str | None = None,
    storage_options: Options | None = None,
    cpus: int = 1,
) -> WriteReport:
    """Write TFRecord shards on the workers of a Ray cluster, as `feedline.write_tfrecord` does.

    Each shard holds consecutive examples, so reading the shards in turn gives the dataset's order.
    The shards appear together or not at all, and a task that Ray runs twice counts once. This needs
    the extra `ray`. Call `ray.init` first to choose a cluster.

    Args:
        examples: A `ray.data.Dataset` or a feedline `Dataset`.
        prefix: The path up to the shard's number, such as `data/train`. It must be a URL, or be
            in a folder that every node has.
        shards: The number of shards, each of which is one task. A Ray dataset is repartitioned to
            match. None gives one for each block of a Ray dataset, and about one for every 200 MB.
        process: A function that the workers run on each item. It returns an example, a `Skip`, or
            a list of these. None writes the items as they are.
        compression: Either "gzip" or "zlib", or None for none. TensorFlow's "GZIP", "ZLIB" and ""
            work too.
        overwrite: Whether to replace earlier shards of this prefix. With False, they are an error.
        sequence_features: The keys whose values hold one entry for each step, such as the frames of
            a video. The records are then SequenceExamples. None writes plain Examples.
        suffix: The end of each file name. None means ".tfrecord", ".tfrecord.gz" or
            ".tfrecord.zlib", by the compression.
        storage_options: Settings for the fsspec file system of a URL, such as credentials.
        cpus: How many CPUs each task takes.

    Returns:
        A `WriteReport` with the shards' paths, the number of records, and what was skipped.

    Example:
        >>> from feedline.integrations.ray import write_tfrecord
        >>> report = write_tfrecord(fl.from_arrays({"label": np.arange(6)}), "data/train", shards=2)
        >>> report.records, report.paths[0].name
        (6, 'train-00000-of-00002.tfrecord')
        >>> fl.read_tfrecord(report.paths[0]).column("label").tolist()
        [0, 1, 2]
    """
    encoding = tfrecord_encoding(sequence_features)
    writer = ShardWriter(encoding, prefix, shards, process, compression, suffix, storage_options)
    return _write(examples, writer, overwrite, cpus)


def write_tar(
    examples: Any,
    prefix: str | os.PathLike[str],
    *,
    shards: int | None = None,
    process: Callable[[Any], Any] | None = None,
    compression: TarCompression | None = None,
    overwrite: bool = False,
    storage_options: Options | None = None,
    cpus: int = 1,
) -> WriteReport:
    """Write tar shards on the workers of a Ray cluster, as `feedline.write_tar` does.

    Each shard holds consecutive examples, so reading the shards in turn gives the dataset's order.
    The shards appear together or not at all, and a task that Ray runs twice counts once. This needs
    the extra `ray`. Call `ray.init` first to choose a cluster.

    Args:
        examples: A `ray.data.Dataset` or a feedline `Dataset`.
        prefix: The path up to the shard's number, such as `data/train`. It must be a URL, or be
            in a folder that every node has.
        shards: The number of shards, each of which is one task. A Ray dataset is repartitioned to
            match. None gives one for each block of a Ray dataset, and about one for every 200 MB.
        process: A function that the workers run on each item. It returns an example, a `Skip`, or
            a list of these. None writes the items as they are.
        compression: Either "gzip", or None for none.
        overwrite: Whether to replace earlier shards of this prefix. With False, they are an error.
        storage_options: Settings for the fsspec file system of a URL, such as credentials.
        cpus: How many CPUs each task takes.

    Returns:
        A `WriteReport` with the shards' paths, the number of records, and what was skipped.

    Example:
        >>> from feedline.integrations.ray import write_tar
        >>> report = write_tar(fl.from_arrays({"label": np.arange(6)}), "data/train", shards=2)
        >>> report.records, [path.name for path in report.paths]
        (6, ['train-00000-of-00002.tar', 'train-00001-of-00002.tar'])
    """
    writer = tar_writer(prefix, shards, process, compression, storage_options)
    return _write(examples, writer, overwrite, cpus)


def _write(examples: Any, writer: ShardWriter, overwrite: bool, cpus: int) -> WriteReport:
    if not isinstance(examples, Dataset) and not isinstance(
        examples, import_ray("ray.data").Dataset
    ):
        raise TypeError(
            f"examples must be a Ray dataset or a feedline Dataset, not {type(examples).__name__}"
        )
    shards, cpus = writer.shards, integer("cpus", cpus, 1)
    report = WriteReport()
    with writer.begin(overwrite) as publication:
        task = _WriteTask(writer, publication.open_spool, cpus)
        write = _from_dataset if isinstance(examples, Dataset) else _from_blocks
        files, read_skips = [], {}
        for result in write(examples, task, shards):
            files += result.filled.files if result.filled.records or shards else []
            report.records += result.filled.records
            read_skips.update(dict.fromkeys(result.read_skips))
            for skip in result.skips:
                report._count(skip)
        for skip in read_skips:  # once each, since every task hears of what indexing skipped
            report._count(skip)
        while len(files) < (shards or 1):
            files += task.write(()).filled.files
        writer.publish(publication, files, report, stacklevel=4)
    return report


class _WriteResult(NamedTuple):
    """What one task wrote, what `process` skipped, and what the dataset's reader skipped."""

    filled: FilledShards
    skips: list[Skip]
    read_skips: tuple[Skip, ...] = ()


class _ItemPosition(int):
    """A skip's id that is its item's position, and not one that the user chose."""


class _WriteTask(NamedTuple):
    """What a worker needs in order to fill shards of the driver's publication."""

    writer: ShardWriter
    open_spool: Callable[[], Spool]
    cpus: int

    def write(self, items: Iterable[Any], first: int = 0) -> _WriteResult:
        """Fill one shard if their number was given, and otherwise as many as the items need."""
        writer, count = self.writer, 1 if self.writer.shards else None
        results = (writer.encoder(_ItemPosition(n), item) for n, item in enumerate(items, first))
        skips: list[Skip] = []
        # Every attempt has its own names, since a worker that Ray gave up on may still be writing.
        label = secrets.token_hex(8)
        filled = writer.fill(self.open_spool, results, skips.append, count, self.cpus, label=label)
        return _WriteResult(filled, skips)


def _numbered(written: _WriteResult, offset: int) -> _WriteResult:
    skips = [
        replace(skip, id=offset + skip.id) if isinstance(skip.id, _ItemPosition) else skip
        for skip in written.skips
    ]
    return written._replace(skips=skips)


def _from_dataset(dataset: Dataset, task: _WriteTask, shards: int | None) -> Iterator[_WriteResult]:
    whole = DatasetEpoch.begin(dataset, "writing")
    runs = whole.cut(shards or _enough_shards(whole, task))
    with Progress(f"Writing {task.writer.target.name}", len(dataset)) as progress:
        for written in map_tasks(partial(_write_run, whole, task), runs, task.cpus):
            progress.advance(written.filled.items)
            yield _numbered(written, 0)


def _enough_shards(whole: DatasetEpoch, task: _WriteTask) -> int:
    """Estimate the count from the first records, generously, so that few tasks fill two shards."""
    length = len(whole.dataset)
    count = min(length, _SAMPLE)
    with whole.read(whole.part(0, count), 1) as items:
        results = chain.from_iterable(task.writer.encoder(*pair) for pair in enumerate(items))
        size = sum(len(result) for result in results if not isinstance(result, Skip))
    needed = size * length * 5 // (4 * max(count, 1) * SHARD_BYTES) + 1
    return max(1, min(needed, length, MOST_SHARDS))


def _write_run(whole: DatasetEpoch, task: _WriteTask, bounds: Bounds) -> _WriteResult:
    with whole.read(whole.part(*bounds), task.cpus) as items:
        return task.write(items, bounds[0])._replace(read_skips=tuple(skips_of(items.skipped)))


def _from_blocks(dataset: Any, task: _WriteTask, shards: int | None) -> Iterator[_WriteResult]:
    data = import_ray("ray.data")

    def write(_: object, blocks: Iterable[Any], context: Any) -> tuple[int, _WriteResult]:
        return context.task_idx, task.write(chain.from_iterable(map(to_examples, blocks)))

    # Made here, since this module must import without Ray.
    sink = type(
        "FeedlineDatasink", (data.Datasink,), {"write": write, "on_write_complete": _keep}
    )()
    dataset = data.Dataset.copy(dataset, _deep_copy=True)
    dataset.context.execution_options.preserve_order = True
    try:
        (dataset.repartition(shards) if shards else dataset).write_datasink(
            sink, ray_remote_args={"num_cpus": task.cpus}
        )
    except import_ray().exceptions.RayTaskError as error:
        if isinstance(error.cause, FeedlineError):
            raise error.cause from None
        raise
    results = sorted(getattr(sink, "results", []), key=lambda result: result[0])
    offset = 0
    for _, written in results:
        yield _numbered(written, offset)
        offset += written.filled.items


def _keep(sink: Any, result: Any) -> None:
    sink.results = result.write_returns
