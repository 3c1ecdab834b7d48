"""A dataset as a Ray Data dataset."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from feedline._arguments import integer
from feedline.dataset._dataset import Dataset
from feedline.dataset._ragged import nbytes
from feedline.integrations._ray_blocks import to_table
from feedline.integrations._ray_parts import Bounds, DatasetEpoch
from feedline.integrations._ray_tasks import cluster_cpus, import_ray

# Ray spends some milliseconds on each task, and redoes a whole one when its worker dies.
_TASK_BYTES = 64 << 20
_TASKS_PER_CPU = 2
# Enough for a task whose ends have moved to those of files. Ray would copy to join smaller batches.
_BATCH_BYTES = _TASK_BYTES * 5 // 4
_BATCH_ROWS = 1 << 14
_SAMPLE = 8


def to_ray(dataset: Dataset, *, tasks: int | None = None, cpus: int = 1) -> Any:
    """Turn a dataset into a Ray dataset, which the cluster's workers read and decode.

    The rows are those of the dataset's next epoch, however often Ray runs it. Call `to_ray` again
    for the epoch after that. This needs the extra `ray`. Call `ray.init` first to choose a cluster.

    Args:
        dataset: A `Dataset` of examples or batches that has an end. Arrays that your own `map`
            makes must have one shape, or else be named in `batch(size, ragged=[...])`.
        tasks: How many read tasks to divide it into. None means one for every 64 MB of output, and
            at least enough to fill the cluster's CPUs twice.
        cpus: How many CPUs each task takes, and so how many threads it runs.

    Returns:
        A `ray.data.Dataset` with a row for each example, and the same columns. Ray keeps the order
        of the rows only with its `preserve_order` option.

    Example:
        >>> from feedline.integrations.ray import to_ray
        >>> examples = fl.from_arrays({"image": np.zeros((4, 8, 8)), "label": np.arange(4)})
        >>> rows = to_ray(examples, tasks=2).take_all()
        >>> sorted(row["label"] for row in rows), rows[0]["image"].shape
        ([0, 1, 2, 3], (8, 8))
    """
    if not isinstance(dataset, Dataset):
        raise TypeError(f"to_ray needs a Dataset, which has an index, not {type(dataset).__name__}")
    tasks = None if tasks is None else integer("tasks", tasks, 1)
    cpus = integer("cpus", cpus, 1)
    data = import_ray("ray.data")
    whole = DatasetEpoch.begin(dataset, "to_ray")
    size, length = _element_bytes(whole), len(dataset)
    least = _TASKS_PER_CPU * cluster_cpus() // cpus
    tasks = max(1, min(tasks or max(least, -(-length * size // _TASK_BYTES)), length))
    rows = None if dataset._info.batched else max(1, min(_BATCH_BYTES // size, _BATCH_ROWS))
    read = partial(_read, import_ray().put(whole), rows, cpus)
    runs = whole.cut(tasks)

    def get_read_tasks(*_: object, per_task_row_limit: int | None = None, **__: object) -> Any:
        return [
            data.ReadTask(
                partial(read, (start, stop)),
                # No count of rows: Ray would trust it, and damaged examples may be passed over.
                data.block.BlockMetadata(
                    num_rows=None,
                    size_bytes=(stop - start) * size,
                    input_files=None,
                    exec_stats=None,
                ),
                per_task_row_limit=per_task_row_limit,
            )
            for start, stop in runs
        ]

    # Made here, since this module must import without Ray.
    methods = {
        "get_read_tasks": get_read_tasks,
        "estimate_inmemory_data_size": lambda _: length * size,
    }
    source = type("FeedlineDatasource", (data.Datasource,), methods)
    return data.read_datasource(source(), override_num_blocks=tasks, num_cpus=cpus)


def _element_bytes(whole: DatasetEpoch) -> int:
    """From the first few, which also brings a mistake in the pipeline to light at once."""
    count = min(len(whole.dataset), 1 if whole.dataset._info.batched else _SAMPLE)
    with whole.read(whole.part(0, count), 1) as elements:
        sizes = list(map(nbytes, elements))
    return max(1, sum(sizes) // max(len(sizes), 1))


def _read(shared: Any, rows: int | None, threads: int, bounds: Bounds) -> Iterator[Any]:
    whole: DatasetEpoch = import_ray().get(shared)
    part = whole.part(*bounds)
    with whole.read(part if rows is None else part.batch(rows), threads) as batches:
        for batch in batches:
            if _length(batch):
                yield to_table(batch)


def _length(batch: Any) -> int:
    columns = batch.values() if isinstance(batch, dict) else batch
    return len(next(iter(columns), ())) if isinstance(batch, dict | tuple) else len(batch)
