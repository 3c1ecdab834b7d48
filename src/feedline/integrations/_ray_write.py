"""Shards that a cluster's workers fill and the driver publishes."""

from __future__ import annotations

import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from feedline._arguments import integer
from feedline._errors import FeedlineError
from feedline._progress import Progress
from feedline.dataset._dataset import Dataset
from feedline.formats.tfrecord import _sharded as sharded
from feedline.integrations._ray_blocks import to_examples
from feedline.integrations._ray_parts import Bounds, Pass
from feedline.integrations._ray_tasks import import_ray, map_tasks
from feedline.storage._examples import skips_of
from feedline.storage._publish import destination_or_url
from feedline.storage._remote import Options
from feedline.storage._report import Skip, WriteReport
from feedline.storage._spool import Spool, Staged

_SAMPLE = 16


def write_tfrecord(
    examples: Any,
    prefix: str | os.PathLike[str],
    *,
    shards: int | None = None,
    process: Callable[[Any], Any] | None = None,
    compression: str | None = None,
    overwrite: bool = False,
    sequence_features: Iterable[str] | None = None,
    suffix: str | None = None,
    storage_options: Options | None = None,
    cpus: int = 1,
) -> WriteReport:
    """`feedline.write_tfrecord` on a cluster, for a `ray.data.Dataset` or one of ours.

    `prefix` is a URL, or a path that every node has. Each shard holds a run of the examples, in
    order. Without `shards`, there is one for each block of a Ray dataset, and for about every
    200 MB. Each task takes `cpus` CPUs. The shards appear together or not at all, and a task that
    Ray runs twice counts once.
    """
    if not isinstance(examples, Dataset) and not isinstance(
        examples, import_ray("ray.data").Dataset
    ):
        raise TypeError(
            f"examples must be a Ray dataset or a feedline Dataset, not {type(examples).__name__}"
        )
    target = destination_or_url(prefix, "prefix", storage_options)
    layout = sharded.shard_layout(target, shards, compression, suffix)
    encoder = sharded.make_encoder(target, process, sequence_features)
    cpus = integer("cpus", cpus, 1)
    report = WriteReport()
    with sharded.shard_publication(target, layout.suffix, overwrite) as publication:
        # A task fills one shard if their number is given, and otherwise as many as it needs.
        each = layout._replace(shards=None if shards is None else 1)
        job = _Job(publication.open_spool, each, encoder, cpus)
        write = _from_dataset if isinstance(examples, Dataset) else _from_blocks
        files, passed_over = [], {}
        for written in write(examples, job, shards):
            files += written.files if written.records or shards else []
            report.records += written.records
            passed_over.update(dict.fromkeys(written.passed_over))
            for skip in written.skips:
                report._count(skip)
        for skip in passed_over:  # every task hears of what was lost while indexing
            report._count(skip)
        while len(files) < (shards or 1):
            files += job.write(()).files
        sharded.publish_shards(publication, layout, files, report)
    return report


class _Written(NamedTuple):
    """What one task did."""

    files: list[Staged]
    items: int
    records: int
    skips: list[Skip]
    passed_over: tuple[Skip, ...] = ()


class _Position(int):
    """A skip's id that is its item's position, and not one that the user chose."""


@dataclass(frozen=True)
class _Job:
    open_spool: Callable[[], Spool]
    layout: sharded.Layout
    encoder: sharded.Encoder
    cpus: int

    def write(self, items: Iterable[Any], first: int = 0) -> _Written:
        # Names of its own for every attempt: a worker that Ray gave up on may still be writing.
        label, skips, count = secrets.token_hex(8), [], 0
        with sharded.filling(self.open_spool, self.layout, self.cpus, label) as files:
            for count, item in enumerate(items, 1):
                for result in self.encoder(_Position(first + count - 1), item):
                    if isinstance(result, Skip):
                        skips.append(result)
                    else:
                        files.add(result)
            return _Written(files.finish(), count, files.records, skips)


def _numbered(written: _Written, offset: int) -> _Written:
    skips = [
        replace(skip, id=offset + skip.id) if isinstance(skip.id, _Position) else skip
        for skip in written.skips
    ]
    return written._replace(skips=skips)


def _from_dataset(dataset: Dataset, job: _Job, shards: int | None) -> Iterator[_Written]:
    whole = Pass.begin(dataset, "write_tfrecord")
    runs = whole.cut(shards or _enough_shards(whole, job))
    with Progress(f"Writing {job.layout.target.name}", len(dataset)) as progress:
        for written in map_tasks(partial(_write_run, whole, job), runs, job.cpus):
            progress.advance(written.items)
            yield _numbered(written, 0)


def _enough_shards(whole: Pass, job: _Job) -> int:
    """From the size of the first records, with room to spare, so that few tasks need two."""
    length = len(whole.dataset)
    count = min(length, _SAMPLE)
    with whole.read(whole.part(0, count), 1) as items:
        results = chain.from_iterable(job.encoder(*pair) for pair in enumerate(items))
        size = sum(len(result) for result in results if not isinstance(result, Skip))
    needed = size * length * 5 // (4 * max(count, 1) * sharded.SHARD_BYTES) + 1
    return max(1, min(needed, length, sharded.MOST_SHARDS))


def _write_run(whole: Pass, job: _Job, bounds: Bounds) -> _Written:
    with whole.read(whole.part(*bounds), job.cpus) as items:
        return job.write(items, bounds[0])._replace(passed_over=tuple(skips_of(items.skipped)))


def _from_blocks(dataset: Any, job: _Job, shards: int | None) -> Iterator[_Written]:
    data = import_ray("ray.data")

    def write(_: object, blocks: Iterable[Any], context: Any) -> tuple[int, _Written]:
        return context.task_idx, job.write(chain.from_iterable(map(to_examples, blocks)))

    # Made here, since this module must import without Ray.
    sink = type(
        "FeedlineDatasink", (data.Datasink,), {"write": write, "on_write_complete": _keep}
    )()
    dataset = data.Dataset.copy(dataset, _deep_copy=True)
    dataset.context.execution_options.preserve_order = True
    try:
        (dataset.repartition(shards) if shards else dataset).write_datasink(
            sink, ray_remote_args={"num_cpus": job.cpus}
        )
    except import_ray().exceptions.RayTaskError as error:
        if isinstance(error.cause, FeedlineError):
            raise error.cause from None
        raise
    results = sorted(getattr(sink, "results", []), key=lambda result: result[0])
    offset = 0
    for _, written in results:
        yield _numbered(written, offset)
        offset += written.items


def _keep(sink: Any, result: Any) -> None:
    sink.results = result.write_returns
