"""The checkpoints of long jobs in tests/stored/checkpoints, one file for each format version.

`python -m support.stored_checkpoints FOLDER` writes the file of the installed feedline's version.
Those files stand for users' files. If a test of them fails, mend the code, and not them or this.
"""

import itertools
import json
import sys
from pathlib import Path

import numpy as np

import feedline as fl
from support.stored_0_1_0 import _draw, _write_json, plain

SHARDS = Path(__file__).parents[1] / "stored" / "0.1.0" / "gzip@3"
EPOCH, STEPS, KEPT = 3, 9, 12  # where each checkpoint was taken, and how many steps follow it


class _Damaged(fl.Transform):
    inputs = outputs = ("n",)

    def apply(self, columns, context):
        for row in np.flatnonzero(columns["n"] % 5 == 0):
            context.fail(row, fl.ImageError("cannot be decoded."))
        return columns


def _numbers(count=47):
    return fl.from_arrays({"n": np.arange(count)})


def _stream(**options):
    return fl.stream_tfrecord(SHARDS, **options).select("n")


def _kept(example):
    return example["n"] % 3


#: Each takes the rank and the world size.
PIPELINES = {
    "steps": lambda *at: _numbers().shuffle().shard(*at).repeat().map(_draw).batch(3).take(18),
    "skipped steps": lambda *at: _numbers().shuffle().shard(*at).batch(2).repeat(3).skip(5),
    "window": lambda *at: _numbers(97).shuffle(window=8).shard(*at, even="pad").batch(2),
    "repeated window": lambda *at: _numbers().shuffle(window=8).shard(*at).batch(4).repeat(),
    "uneven": lambda *at: _numbers(33).shuffle().shard(*at, even=None).batch(4).repeat(),
    "stream": lambda *at: (
        _stream().shuffle(window=5).shard(*at).map(_draw).repeat().batch(3).take(18)
    ),
    "filtered stream": lambda *at: (
        _stream().filter(_kept).repeat().shuffle(window=20).shard(*at).batch(2)
    ),
    "unbatched stream": lambda *at: (
        _numbers().shard(*at).batch(4).unbatch().shuffle(window=6).skip(2).repeat(2)
    ),
    "generator": lambda *at: (
        fl.from_generator(lambda: ({"n": n} for n in range(14))).shard(*at).repeat()
    ),
    "skipping stream": lambda *at: (
        _stream(on_error="skip").map(_Damaged()).shuffle(window=4).shard(*at).repeat().batch(2)
    ),
    "skipping dataset": lambda *at: (
        fl.read_tfrecord(SHARDS, on_error="skip").select("n").map(_Damaged()).repeat().shard(*at)
    ),
}
#: From version 2 on, these are stored a second time, after a change from two ranks to three.
ELASTIC = ["steps", "window", "repeated window"]


def resumed(name, rank, world_size, state):
    iterator = iter(PIPELINES[name](rank, world_size))
    iterator.load_state_dict(state)
    return iterator


def following(iterator):
    return plain(itertools.islice(iterator, KEPT))


def _checkpoint(name, at, iterator, steps):
    """What follows comes from the run that goes on, so that resuming is not its own judge."""
    for _ in range(steps):
        next(iterator)
    return {"pipeline": name, "at": at, "state": iterator.state_dict(), "rest": following(iterator)}


def make(folder):
    entries = {}
    for name, build in PIPELINES.items():
        dataset = build(1, 2)
        dataset.set_epoch(EPOCH)
        entries[name] = _checkpoint(name, [1, 2], iter(dataset), STEPS)
    version = entries["steps"]["state"]["version"]
    for name in ELASTIC if version > 1 else ():
        state = json.loads(json.dumps(entries[name]["state"]))
        entries[f"{name}, moved"] = _checkpoint(name, [2, 3], resumed(name, 2, 3, state), 1)
    _write_json(folder / f"{version}.json", entries)


if __name__ == "__main__":
    make(Path(sys.argv[1]))
