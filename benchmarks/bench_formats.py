"""Tar shards against WebDataset, and Parquet against Hugging Face's `datasets`.

Each makes torchvision's training batches from the same files. The peers read in order, and
feedline shuffles fully. They need the environment that `make bench` passes as --vision-python.
"""

import importlib.util
import os
import tarfile
from functools import partial
from itertools import cycle, islice

import numpy as np

import feedline as fl
from benchmarks.bench_augment import check_statistics
from benchmarks.bench_imagenet import consume
from benchmarks.harness import Options, empty_cache, in_other_cache, jpeg_photos, race, report
from feedline._machine import usable_cores

BATCH, BATCHES_PER_SHARD, SHARDS_PER_CORE = 64, 4, 4
ROW_GROUP = 100  # as Hugging Face writes images
INDEXED = 5000
PEERS = ("albumentations", "datasets", "nvidia", "timm", "torchvision", "webdataset")
TRAIN = fl.image.preset("torchvision", True)


def run(options: Options) -> None:
    if not (paths := jpeg_photos(options, 1000, "Tar and Parquet")):
        return
    if absent := [name for name in PEERS if not importlib.util.find_spec(name)]:
        print(f"\nTar and Parquet: left out, for want of {', '.join(absent)}; use `make bench`")
        return
    os.environ.update(HF_HUB_OFFLINE="1", HF_HOME=str(options.scratch / "hub"))
    from benchmarks import format_peers as peers

    peers.set_up()
    photos, shards = [path.read_bytes() for path in paths], SHARDS_PER_CORE * usable_cores()
    count = shards * BATCHES_PER_SHARD * BATCH
    examples = list(islice(cycle(photos), count))
    tars = peers.write_tars(options.scratch / "tar", examples, shards)
    read = partial(fl.read_tar, tars, {"image/encoded": "jpg", "label": "cls"})
    measure("Tar shards", read, peers.webdataset_loaders(tars, BATCH), examples, 3.5, options)
    files = peers.write_parquet(options.scratch / "parquet", examples, shards, ROW_GROUP)
    read = partial(fl.read_parquet, files, {"image/encoded": "image", "label": "label"})
    measure("Parquet", read, peers.datasets_loaders(files, BATCH), examples, 2.5, options)
    (shard,) = peers.write_tars(options.scratch / "one", list(islice(cycle(photos), INDEXED)), 1)
    measure_indexing(shard, options.rounds)


def measure(title, read, peers, examples, target, options) -> None:
    """An example's label is its number."""
    stored = {int(each["label"]): each["image/encoded"] for each in read().shuffle()}
    assert stored == dict(enumerate(examples))

    def batches(dataset):
        return ([each["image"], each["label"]] for each in dataset.map(TRAIN).batch(BATCH))

    for start in peers.values():
        theirs = [np.asarray(labels) for _, labels in start()]
        assert sorted(np.concatenate(theirs)) == list(range(len(examples)))
        check_statistics(batches(read()), start())
    shuffled = read().shuffle()

    def first_epoch():
        empty_cache()
        consume(batches(read().shuffle()))

    # Emptying the cache would make the next epoch a first one too, so it has a cache of its own.
    contenders = {
        "feedline": lambda: consume(batches(shuffled)),
        "feedline, opening and first epoch": partial(in_other_cache, first_epoch),
    }
    contenders |= {name: lambda start=start: consume(start()) for name, start in peers.items()}
    seconds = race(contenders, options.rounds)
    report(f"{title} to training batches, float32, batch {BATCH}", seconds, len(examples), target)


def measure_indexing(shard, rounds) -> None:
    def listing():
        with tarfile.open(shard) as archive:
            return archive.getnames()

    def indexing():
        empty_cache()
        return fl.read_tar(shard)

    keys = list(dict.fromkeys(name.partition(".")[0] for name in listing()))
    assert indexing().column("__key__").tolist() == keys
    seconds = race({"feedline": indexing, "tarfile": listing}, rounds)
    report(f"Indexing a shard of {2 * INDEXED:,} members", seconds, target=10)
