"""Fully shuffled ImageNet with 2 ms added to every read, against the same without the delay."""

import ctypes
import os
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import feedline as fl
from benchmarks.harness import Options, jpeg_photos, race
from feedline._machine import usable_cores

DELAY_MICROSECONDS = 2000
TARGET = 0.8
IMAGES_PER_CORE, SHARDS = 512, 64


def run(options: Options) -> None:
    compiler = shutil.which("cc")
    if sys.platform != "linux" or not compiler:
        print("\nSlow storage: left out, because it needs Linux and a C compiler")
        return
    count = IMAGES_PER_CORE * usable_cores()
    if not (photos := [path.read_bytes() for path in jpeg_photos(options, count, "Slow storage")]):
        return
    examples = (
        {"image/encoded": photos[n % len(photos)], "image/class/label": n % 1000 + 1}
        for n in range(count)
    )
    folder, shim = options.scratch.resolve() / "shards", options.scratch / "slow_reads.so"
    folder.mkdir()
    fl.write_tfrecord(examples, folder / "train", shards=SHARDS)
    source = Path(__file__).with_name("slow_reads.c")
    subprocess.run([compiler, "-O2", "-shared", "-fPIC", "-o", shim, source, "-ldl"], check=True)
    environment = {**os.environ, "LD_PRELOAD": str(shim), "SLOW_FOLDER": str(folder)}
    command = [sys.executable, "-m", "benchmarks.bench_slow_storage", str(options.rounds)]
    subprocess.run(command, env=environment, check=True)


def compare(rounds: int) -> None:
    """Runs in a process that has the shim."""
    shim = ctypes.CDLL(os.environ["LD_PRELOAD"])
    delay = ctypes.c_int.in_dll(shim, "delay_microseconds")
    delayed = ctypes.c_int.in_dll(shim, "delayed_reads")

    def epoch(dataset, microseconds, check=False):
        delay.value = microseconds
        dataset.set_epoch(0)
        return [zlib.crc32(batch["image"]) if check else 0 for batch in dataset]

    for augment, size in ((True, 256), (True, 64), (False, 64)):
        local, slow = (
            fl.read_imagenet(os.environ["SLOW_FOLDER"], "train", augment=augment).shuffle()
            for _ in range(2)
        )
        count, local, slow = len(local), local.batch(size), slow.batch(size)
        delayed.value = 0
        assert epoch(slow, DELAY_MICROSECONDS, check=True) == epoch(local, 0, check=True)
        reads = delayed.value
        assert reads > count / 2, "the shim does not see the reads"
        contenders = {
            "local": lambda local=local: epoch(local, 0),
            "2 ms added to every read": lambda slow=slow: epoch(slow, DELAY_MICROSECONDS),
        }
        seconds = race(contenders, rounds)
        title = "training crop" if augment else "evaluation"
        print(
            f"\nFully shuffled ImageNet, {title}, batch {size}: {reads:,} reads, {count:,} images"
        )
        for name, taken in seconds.items():
            print(f"  {name:<44}{count / taken:>14,.0f}/s")
        kept = seconds["local"] / seconds["2 ms added to every read"]
        verdict = "met" if kept >= TARGET else "MISSED"
        print(f"  keeps {kept:.0%} of its speed  (target {TARGET:.0%}: {verdict})", flush=True)
        delay.value = 0


if __name__ == "__main__":
    compare(int(sys.argv[1]))
