"""The time from loading a checkpoint to the first batch, early and late in a job."""

from itertools import islice

import numpy as np

import feedline as fl
from benchmarks.harness import Options, race, report

COUNT, BATCH, LATE = 8192, 64, 30
TARGET = 2.0


def flip(example):
    return {**example, "values": example["values"][::-1]}


def jobs(shards):
    """Functions that build the pipelines anew, as a restarted job does."""

    def dataset(window):
        return fl.read_tfrecord(shards).shuffle(window=window).shard(1, 2)

    def stream():
        return fl.stream_tfrecord(shards).shuffle(window=1000).shard(1, 2)

    return {
        "a dataset": lambda: dataset(None),
        "a windowed shuffle": lambda: dataset(1000),
        "a stream": stream,
        "a filtered stream": lambda: stream().filter(lambda example: example["n"] >= 0),
    }


def resumer(build, epoch):
    """Run to the middle of `epoch`, and return a function that resumes from there."""

    def start():
        return iter(build().map(flip).repeat().batch(BATCH).take(10**6))

    steps = COUNT // 2 // BATCH
    with start() as first:
        for _ in islice(first, epoch * steps + steps // 2):
            pass
        state, expected = first.state_dict(), next(first)["n"]

    def resume():
        with start() as iterator:
            iterator.load_state_dict(state)
            assert np.array_equal(next(iterator)["n"], expected)

    return resume


def run(options: Options) -> None:
    examples = ({"n": n, "values": np.full(200, n, np.float32)} for n in range(COUNT))
    fl.write_tfrecord(examples, options.scratch / "train", shards=16)
    for name, build in jobs(options.scratch / "train@16").items():
        contenders = {f"feedline, in epoch {epoch}": resumer(build, epoch) for epoch in (0, LATE)}
        seconds = race(contenders, 3 * options.rounds)
        report(f"Resuming {name}, up to the first batch", seconds)
        early, late = seconds.values()
        verdict = "met" if late / early <= TARGET else "MISSED"
        print(
            f"  epoch {LATE} takes {late / early:.2f} times as long  (target {TARGET}: {verdict})"
        )
