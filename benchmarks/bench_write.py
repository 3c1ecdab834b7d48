"""Writing float arrays to synced shards, against TensorFlow's writer."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np

import feedline as fl
from benchmarks.harness import Options, race, report

COUNT = 1000
# TensorFlow is many times slower from arrays, so it writes this share and its time is scaled.
ARRAY_SHARE = 20
MEMORY_LIMIT_MB = 400
MEMORY_SCRIPT = """
import sys, numpy as np, feedline as fl
from benchmarks.harness import process_status
def example(n):
    return {"x": np.full(250_000, n, np.float32)}
if sys.argv[2] == "generator":
    report = fl.write_tfrecord(map(example, range(1500)), sys.argv[1])
else:
    report = fl.write_tfrecord(range(1500), sys.argv[1], shards=64, process=example)
for path in report.paths:
    path.unlink()
print(process_status("VmHWM"))
"""


def run(options: Options) -> None:
    import tensorflow as tf

    images = np.random.default_rng(0).random((COUNT, 180, 180), np.float32)
    # Each run gets a new name: removing an earlier run's files is no part of writing.
    written: dict[str, list[Path]] = {}

    def fresh(name: str) -> Path:
        paths = written.setdefault(name, [])
        paths.append(options.scratch / f"{name}.{len(paths)}")
        return paths[-1]

    def shards() -> None:
        examples = ({"image": image, "height": 180, "width": 180} for image in images)
        (written["shards"][-1],) = fl.write_tfrecord(examples, fresh("shards")).paths

    def one_file() -> None:
        with fl.TFRecordWriter(fresh("file")) as writer:
            for image in images:
                writer.write({"image": image, "height": 180, "width": 180})

    def tensorflow(as_lists: bool) -> None:
        path = fresh("lists" if as_lists else "arrays")
        with tf.io.TFRecordWriter(str(path)) as writer:
            for image in images if as_lists else images[::ARRAY_SHARE]:
                example = tf.train.Example()
                features = example.features.feature
                flat = image.ravel()
                features["image"].float_list.value.extend(flat.tolist() if as_lists else flat)
                features["height"].int64_list.value.append(180)
                features["width"].int64_list.value.append(180)
                writer.write(example.SerializeToString())
        with open(path, "rb") as file:
            os.fsync(file.fileno())

    def raw() -> None:
        with open(fresh("raw"), "wb", buffering=0) as file:
            for part in np.split(images, COUNT // 8):
                file.write(part.data)
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)  # starts the disk
            os.fsync(file.fileno())

    contenders = {
        "feedline write_tfrecord": shards,
        "feedline TFRecordWriter": one_file,
        "TensorFlow, from lists": partial(tensorflow, True),
        "TensorFlow, from arrays": partial(tensorflow, False),
        "limit: the same bytes, then one sync": raw,
    }
    seconds = race(contenders, options.rounds)
    seconds["TensorFlow, from arrays"] *= ARRAY_SHARE
    features = {"image": tf.io.FixedLenFeature((180, 180), tf.float32)}
    for name in "shards", "file", "lists":
        (records,) = tf.data.TFRecordDataset(str(written[name][-1])).batch(COUNT)
        np.testing.assert_array_equal(tf.io.parse_example(records, features)["image"], images)
    for paths in written.values():
        for path in paths:
            path.unlink()
    report("Writing 180 x 180 float32 arrays, synced", seconds, COUNT, target=8)
    _memory(options.scratch)


def _memory(scratch: Path) -> None:
    print(f"\nPeak memory while writing 1.5 GB (target: under {MEMORY_LIMIT_MB} MB)")
    for mode, title in ("generator", "from a generator"), ("process", "with process, 64 shards"):
        command = [sys.executable, "-c", MEMORY_SCRIPT, str(scratch / mode), mode]
        peak = int(subprocess.check_output(command)) / 1e6
        verdict = "met" if peak < MEMORY_LIMIT_MB else "MISSED"
        print(f"  {'feedline, ' + title:<44}{peak:>13,.0f} MB  ({verdict})", flush=True)
