"""A stream counts its local shards for `shard`, and keeps no inflated copy to do so."""

import tempfile

import pytest

import feedline as fl
from support.commands import command
from support.numbered import FEATURES, numbered_shards, numbers
from support.wire import COMPRESS, flip


@pytest.mark.parametrize("compression", ["gzip", "zlib"])
def test_nothing_is_inflated_to_a_disk(tmp_path, cache, monkeypatch, compression):
    examples = ({"n": n, "mask": bytes(100_000)} for n in range(40))
    fl.write_tfrecord(examples, tmp_path / "train", shards=3, compression=compression)
    monkeypatch.delattr(tempfile, "TemporaryFile")
    stream = fl.stream_tfrecord(tmp_path, FEATURES)
    shares = [numbers(stream.shard(rank, 2)) for rank in range(2)]
    assert list(map(len, shares)) == [20, 20] and sorted(shares[0] + shares[1]) == list(range(40))
    assert sum(path.stat().st_size for path in cache.rglob("*.*")) < 1000


@pytest.mark.parametrize("place", [0, 14, 200, -1, "cut"])
def test_the_shares_of_damaged_shards_are_those_of_an_index(tmp_path, capsys, place):
    first, *_ = numbered_shards(tmp_path / "d", [9, 5, 7], padding=50)
    if place != "cut":
        flip(first, place % first.stat().st_size)
    first.write_bytes(COMPRESS["gzip"](first.read_bytes())[: -99 if place == "cut" else None])

    def shares(**arguments):
        stream = fl.stream_tfrecord(tmp_path / "d", FEATURES, on_error="skip", **arguments)
        parts = [stream.shuffle(3, window=4).shard(rank, 3) for rank in range(3)]
        return [(iter(part).state_dict(), numbers(part)) for part in parts]

    counted = shares()
    command(capsys, "index", tmp_path / "d", "-o", tmp_path / "index.json", "--skip-damaged")
    assert counted == shares(index=tmp_path / "index.json")
