"""What an example of a shuffled `concat` costs, by the number of its parts."""

from functools import partial

import numpy as np

import feedline as fl
from benchmarks.harness import Options, race

EXAMPLES, BATCH, FEW, MANY, TARGET = 40_000, 256, 10, 1000, 10


def first_epoch(parts: list[fl.Dataset]) -> np.ndarray:
    batches = fl.concat(parts).shuffle().batch(BATCH).prefetch(threads=1)
    return np.concatenate([batch["n"] for batch in batches])


def run(options: Options) -> None:
    epochs = {}
    for count in (FEW, MANY):
        parts = [fl.from_arrays({"n": n}) for n in np.split(np.arange(EXAMPLES), count)]
        epochs[f"{count:,} parts"] = partial(first_epoch, parts)
    assert np.array_equal(*(epoch() for epoch in epochs.values()))
    seconds = race(epochs, options.rounds)
    print(f"\nA shuffled concat of {EXAMPLES:,} numbers: joining and one epoch, on one thread")
    for name, taken in seconds.items():
        print(f"  {name:<48}{taken / EXAMPLES * 1e6:>9.2f} µs an example")
    few, many = seconds.values()
    verdict = "met" if many <= TARGET * few else "MISSED"
    print(f"  {many / few:.1f} times as long  (target {TARGET}: {verdict})")
