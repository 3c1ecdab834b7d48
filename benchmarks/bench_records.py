"""Reading records with no image to decode, against tf.data, and the time to import."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import feedline as fl
from benchmarks.harness import Options, race, report
from feedline._machine import usable_cores
from feedline._native.chunks import read_rows

SHARDS = 8
MAPPED_RECORD_BYTES = 8 << 10  # Smaller records are not read one by one, so that is no limit.


def run(options: Options) -> None:
    import tensorflow as tf

    _small_records(tf, options)
    _float_lists(tf, options)
    _imports(options)


def _small_records(tf: Any, options: Options) -> None:
    count, rng = 200_000, np.random.default_rng(0)
    pixels = rng.integers(0, 256, (count, 784), np.uint8)
    examples = (
        {"image": pixels[i].tobytes(), "label": i, "weight": i / 4, "name": b"sample-%012d" % i}
        for i in range(count)
    )
    paths = fl.write_tfrecord(examples, options.scratch / "small", shards=SHARDS).paths
    ours = {
        "image": fl.Fixed((), bytes),
        "label": fl.Fixed((), "int64"),
        "weight": fl.Fixed((), "float32"),
        "name": fl.Fixed((), bytes),
    }
    theirs = {
        "image": tf.io.FixedLenFeature((), tf.string),
        "label": tf.io.FixedLenFeature((), tf.int64),
        "weight": tf.io.FixedLenFeature((), tf.float32),
        "name": tf.io.FixedLenFeature((), tf.string),
    }
    size = sum(map(os.path.getsize, paths)) // count
    title = f"{size}-byte records of four features, batch 256"
    seconds = _compare(tf, paths, ours, theirs, 256, options.rounds)
    report(f"{title}, in order", _without(seconds, "shuffled"), count, target=3)
    report(f"{title}, against tf.data in order", _without(seconds, ", in order"), count, 2)


def _float_lists(tf: Any, options: Options) -> None:
    count, rng = 2048, np.random.default_rng(0)
    examples = ({"image": rng.random((180, 180), np.float32), "label": i} for i in range(count))
    paths = fl.write_tfrecord(examples, options.scratch / "floats", shards=SHARDS).paths
    ours = {"image": fl.Fixed((180, 180), "float32"), "label": fl.Fixed((), "int64")}
    theirs = {
        "image": tf.io.FixedLenFeature((180, 180), tf.float32),
        "label": tf.io.FixedLenFeature((), tf.int64),
    }
    seconds = _compare(tf, paths, ours, theirs, 64, options.rounds)
    report("180 x 180 float lists, batch 64", seconds, count, target=2)


def _compare(
    tf: Any, paths: list[Any], ours: Any, theirs: Any, size: int, rounds: int
) -> dict[str, float]:
    def tf_data(**reading: Any) -> Any:
        records = tf.data.TFRecordDataset(list(map(str, paths)), **reading).batch(size)
        parsed = records.map(lambda batch: tf.io.parse_example(batch, theirs), tf.data.AUTOTUNE)
        return parsed.prefetch(tf.data.AUTOTUNE)

    dataset = fl.read_tfrecord(paths, ours)
    shuffled = dataset.shuffle(seed=0).batch(size)
    for mine, peer in zip(dataset.batch(size), tf_data().as_numpy_iterator(), strict=True):
        for key, column in mine.items():
            assert np.array_equal(_comparable(column), peer[key]), key
    labels = np.concatenate([batch["label"] for batch in shuffled])
    assert np.array_equal(np.sort(labels), np.arange(len(dataset)))
    # Which way of reading suits tf.data depends on the machine, so it gets each of them.
    pipelines = {
        "feedline, fully shuffled": shuffled,
        "feedline, in order": dataset.batch(size),
        "tf.data": tf_data(),
        "tf.data, 4 MB buffer": tf_data(buffer_size=4 << 20),
        "tf.data, parallel reads": tf_data(num_parallel_reads=tf.data.AUTOTUNE),
    }
    passes = {name: _one_pass(pipeline) for name, pipeline in pipelines.items()}
    if sum(map(os.path.getsize, paths)) > MAPPED_RECORD_BYTES * len(dataset):
        passes["limit: the reads alone, shuffled"] = _reads(paths, len(dataset), True)
    passes["limit: the reads alone, in order"] = _reads(paths, len(dataset), False)
    return race(passes, rounds)


def _reads(paths: list[Any], count: int, shuffled: bool) -> Callable[[], object]:
    """A system call for each record, or for 128 kB of them in order. Nothing is checked."""
    rows = count // len(paths)
    places = np.random.default_rng(0).permutation(rows) if shuffled else np.arange(rows)

    def read(path: Any) -> None:
        size = os.path.getsize(path) // rows
        out = np.empty((max(1, (1 << 20 if shuffled else 1 << 17) // size), size), np.uint8)
        with open(path, "rb") as file:
            for start in range(0, rows, len(out)):
                offsets = places[start : start + len(out)] * size
                assert not read_rows(file.fileno(), offsets, out[: len(offsets)])

    def read_all() -> None:
        with ThreadPoolExecutor(usable_cores()) as pool:
            list(pool.map(read, paths))

    return read_all


def _imports(options: Options) -> None:
    def starting(code: str) -> Callable[[], object]:
        # Installed packages have their bytecode compiled, so a checkout gets the same.
        environment = {**os.environ, "PYTHONPYCACHEPREFIX": str(Path(options.scratch, "bytecode"))}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        return lambda: subprocess.run([sys.executable, "-c", code], check=True, env=environment)

    contenders = {
        "feedline": starting("import feedline; feedline.read_tfrecord"),
        "NumPy alone": starting("import numpy"),
    }
    seconds = race(contenders, 3 * options.rounds)
    report("Starting Python and importing, up to having read_tfrecord", seconds, target=0.5)


def _comparable(column: Any) -> Any:
    return np.array(column.tolist(), object) if isinstance(column, fl.Ragged) else column


def _one_pass(batches: Iterable[Any]) -> Callable[[], object]:
    return lambda: sum(1 for _ in batches)


def _without(seconds: dict[str, float], part: str) -> dict[str, float]:
    return {name: taken for name, taken in seconds.items() if part not in name}
