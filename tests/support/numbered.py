"""Shards whose examples know their own numbers."""

import numpy as np

import feedline as fl
from support.wire import COMPRESS

FEATURES = {"n": fl.Fixed((), "int64")}


def numbered_shards(folder, counts, compression="plain", padding=0, prefix="train"):
    """One shard for each count. Each example has `padding` bytes that do not compress."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, first, paths = np.random.default_rng(0), 0, []
    for number, count in enumerate(counts):
        paths.append(path := folder / f"{prefix}-{number:05}-of-{len(counts):05}")
        with fl.TFRecordWriter(path) as writer:
            for n in range(first, first := first + count):
                writer.write({"n": n, "padding": rng.bytes(padding)})
        path.write_bytes(COMPRESS[compression](path.read_bytes()))
    return paths


def numbers(dataset):
    return [n for batch in dataset.batch(32) for n in batch["n"].tolist()]
