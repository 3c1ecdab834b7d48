"""A Python function and a built-in transform, in both orders."""

import numpy as np

import feedline as fl
from benchmarks.harness import Options, race, report

COUNT, BATCH = 50_000, 256
TARGET = 1.5


def relabel(example):
    return {**example, "label": example["label"] + 1}


def consume(batches):
    for _ in batches:
        pass


def run(options: Options) -> None:
    images = np.random.default_rng(0).integers(0, 256, (COUNT, 32, 32, 3), np.uint8)
    data = fl.from_arrays({"image": images, "label": np.arange(COUNT) % 10})
    process = fl.image.Process(mirror=True, crop=24)
    function_first = data.map(relabel).map(process).batch(BATCH)
    transform_first = data.map(process).map(relabel).batch(BATCH)
    for one, other in zip(function_first, transform_first, strict=True):
        assert all(np.array_equal(one[key], other[key]) for key in other)

    contenders = {
        "feedline, the function first": lambda: consume(function_first),
        "feedline, the transform first": lambda: consume(transform_first),
    }
    seconds = race(contenders, options.rounds)
    report(f"A Python map and Process on 32 x 32 images, batch {BATCH}", seconds, COUNT)
    first, second = seconds.values()
    verdict = "met" if first / second <= TARGET else "MISSED"
    print(f"  the function first takes {first / second:.2f} times as long", end="  ")
    print(f"(target {TARGET}: {verdict})")
