"""Files that version 0.1.0 wrote open in this one, and give the same values in the same order."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import feedline as fl
from support import stored_0_1_0 as stored


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A copy with another path and other times, on which no fingerprint may depend."""
    copy = shutil.copytree(Path(__file__).parent / "0.1.0", tmp_path_factory.mktemp("moved") / "x")
    for path in copy.rglob("*"):
        os.utime(path, (10**9, 10**9))
    return copy


@pytest.fixture(scope="module")
def checkpoints(folder):
    return json.loads((folder / "checkpoints.json").read_text())


def bits(value):
    if isinstance(value, bytes | str):
        return value
    if isinstance(value, list) or np.asarray(value).dtype.hasobject:
        return list(value)
    return str(np.asarray(value).dtype), np.shape(value), np.asarray(value).tobytes()


def assert_holds(dataset, expected):
    found = sorted(dataset, key=lambda example: example["n"])
    assert [{key: bits(value) for key, value in example.items()} for example in found] == [
        {key: bits(value) for key, value in example.items()} for example in expected
    ]


@pytest.mark.parametrize("index", [None, "index.json"])
@pytest.mark.parametrize("read", [fl.read_tfrecord, fl.stream_tfrecord])
@pytest.mark.parametrize("shards", ["plain@2", "gzip@3"])
def test_shards(folder, cache, shards, read, index):
    expected = [
        # A record has only 32-bit floats and bytes for Python's own floats and text.
        example | {"weight": np.float32(example["weight"]), "text": example["text"].encode()}
        for example in map(stored.example, range(stored.COUNT))
    ]
    assert_holds(read(folder / shards, index=index and folder / index), expected)


def test_sequence_examples(folder):
    assert_holds(fl.read_tfrecord(folder / "clips@1"), map(stored.clip, range(3)))


def test_arrays_in_sequence_examples(folder):
    videos = fl.read_tfrecord(folder / "videos@1")
    for found, expected in zip(videos, map(stored.video, range(3)), strict=True):
        assert bits(found["frames"]) == bits(expected["frames"])
        assert list(map(bits, found["parts"])) == list(map(bits, expected["parts"]))


def test_hdf5(folder):
    assert_holds(fl.read_hdf5(folder / "rows.h5"), map(stored.example, range(stored.COUNT)))


def test_the_index_gives_counts_without_a_pass(folder, cache):
    assert len(fl.read_records(folder / "gzip@3", index=folder / "index.json")) == stored.COUNT
    assert not any(path.is_file() for path in cache.rglob("*"))


@pytest.mark.parametrize("name", stored.PIPELINES)
def test_a_checkpoint_resumes_with_the_same_order_and_draws(folder, checkpoints, name):
    saved = checkpoints[name]
    assert saved["rest"]
    found = stored.resumed(stored.PIPELINES[name](folder), saved["state"])
    assert found == {"rest": saved["rest"], "next": saved["next"]}


@pytest.mark.parametrize("name", stored.PIPELINES)
def test_a_seed_and_an_epoch_give_what_they_gave(folder, checkpoints, name):
    dataset = stored.PIPELINES[name](folder)
    dataset.set_epoch(stored.EPOCH)
    assert stored.plain(dataset) == checkpoints[name]["before"] + checkpoints[name]["rest"]


@pytest.mark.parametrize("index", [None, "index.json"])
def test_a_checkpoint_resumes_on_another_world_size(folder, cache, checkpoints, index):
    def draws(batches):
        return [pair for batch in batches for pair in zip(batch["n"], batch["draw"], strict=True)]

    options = {**stored.OTHER_WORLD, "index": index and folder / index}
    left = []
    for rank, expected in json.loads((folder / "other_world.json").read_text()).items():
        dataset = stored.elastic(folder, int(rank), **options)
        found = stored.resumed(dataset, checkpoints["elastic"]["state"])
        assert found == expected
        left += draws(found["rest"])

    # Those are the examples, and the draws, that the two ranks of the first run had left.
    other = stored.elastic(folder, rank=0)
    other.set_epoch(stored.EPOCH)
    unbroken = stored.plain(other)[stored.STEPS :] + checkpoints["elastic"]["rest"]
    assert sorted(left) == sorted(draws(unbroken))
