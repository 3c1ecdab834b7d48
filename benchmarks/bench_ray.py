"""Shards to batches on a local Ray cluster of two nodes, against `ray.data.read_tfrecords`."""

import logging
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import feedline as fl
from benchmarks.harness import Options, race, report
from feedline.integrations.ray import to_ray

SHARDS = 4
BATCH = 256


def run(options: Options) -> None:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from support.ray_cluster import two_nodes

    with two_nodes(store_bytes=1 << 30):
        import ray.data

        logging.getLogger("ray.data").setLevel(logging.ERROR)
        _compare(ray.data, options, "784-byte images", 8_000, 784)
        _compare(ray.data, options, "110 kB images, not decoded", 2_000, 110_000)


def _compare(data: Any, options: Options, title: str, count: int, size: int) -> None:
    rng = np.random.default_rng(0)
    examples = (
        {"image": rng.bytes(size), "label": n, "weight": n / 4, "name": b"sample-%012d" % n}
        for n in range(count)
    )
    written = fl.write_tfrecord(examples, options.scratch / str(size), shards=SHARDS)
    paths = list(map(str, written.paths))
    # Each run starts from the paths. Ray reads a file to a task, whatever it is asked for; naming
    # that number spares it cutting the blocks smaller.
    datasets: dict[str, Callable[[], Any]] = {
        "feedline": lambda: to_ray(fl.read_tfrecord(paths)),
        "ray.data.read_tfrecords": lambda: data.read_tfrecords(paths, override_num_blocks=SHARDS),
    }
    ours, theirs = (sorted(_rows(make())) for make in datasets.values())
    assert len(ours) == count
    assert ours == theirs
    datasets["limit: Ray passing on blocks of zeros"] = lambda: _zeros(data, count, size)
    passes = {name: _one_pass(make) for name, make in datasets.items()}
    seconds = race(passes, options.rounds)
    report(f"Ray, {title}: shards to NumPy batches of {BATCH}", seconds, count, target=3)


def _zeros(data: Any, count: int, size: int) -> Any:
    """As many bytes from as many tasks, with nothing read."""
    import pyarrow as arrow

    def block(_: object) -> Any:
        rows = count // SHARDS
        parts = np.arange(rows + 1) * size, np.zeros(rows * size, np.uint8)
        buffers = [None, *map(arrow.py_buffer, parts)]
        return arrow.table({"image": arrow.Array.from_buffers(arrow.large_binary(), rows, buffers)})

    return data.range(SHARDS, override_num_blocks=SHARDS).map_batches(block, batch_size=None)


def _rows(dataset: Any) -> Iterator[tuple[Any, ...]]:
    for batch in dataset.iter_batches(batch_size=BATCH):
        checksums = map(zlib.crc32, batch["image"])
        yield from zip(batch["label"], batch["weight"], batch["name"], checksums, strict=True)


def _one_pass(make: Callable[[], Any]) -> Callable[[], object]:
    return lambda: sum(1 for _ in make().iter_batches(batch_size=BATCH))
