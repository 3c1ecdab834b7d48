import gzip

import pytest

import feedline as fl
from support.numbered import FEATURES, numbered_shards, numbers
from support.wire import COMPRESS, example, flip, floats, framed, ints, shard, strings


@pytest.mark.parametrize("compression", COMPRESS)
def test_it_gives_what_the_dataset_gives_and_caches_nothing(tmp_path, cache, compression):
    payloads = [
        example(a=ints(i), b=floats(*range(i % 3)), c=strings(b"x" * i * 9)) for i in range(99)
    ]
    paths = [shard(tmp_path / name, payloads, compression) for name in "ab"]
    streamed = list(fl.stream_tfrecord(paths).batch(16))
    assert not list(cache.iterdir())
    for ours, theirs in zip(streamed, fl.read_tfrecord(paths).batch(16), strict=True):
        assert ours["a"].tolist() == theirs["a"].tolist() and ours["a"].flags.writeable
        assert list(map(list, ours["b"])) == list(map(list, theirs["b"]))
        assert ours["c"].tolist() == theirs["c"].tolist()


@pytest.mark.parametrize("compression", ["plain", "gzip"])
@pytest.mark.parametrize("place", [0, 9, 14])
def test_damage_costs_one_record(tmp_path, compression, place):
    payloads = [example(n=ints(n)) for n in range(3)]
    path, offset = shard(tmp_path / "a", payloads), len(framed(payloads[:1]))
    flip(path, offset + place)
    path.write_bytes(COMPRESS[compression](path.read_bytes()))
    iterator = iter(fl.stream_tfrecord(path))
    assert next(iterator)["n"] == 0
    with pytest.raises(fl.CorruptRecordError, match="checksum") as caught:
        next(iterator)
    assert (caught.value.path, caught.value.index, caught.value.offset) == (str(path), 1, offset)
    iterator = iter(fl.stream_tfrecord(path, on_error="skip"))
    assert [e["n"] for e in iterator] == [0, 2]
    assert [error.index for error in iterator.skipped] == [1]


@pytest.mark.parametrize("compression", ["plain", "gzip"])
def test_a_truncated_shard_gives_what_is_left(tmp_path, compression):
    (path,) = numbered_shards(tmp_path, [40], compression, padding=1000)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(fl.CorruptRecordError, match=r"record 39 .* truncated"):
        numbers(fl.stream_tfrecord(path))
    assert numbers(fl.stream_tfrecord(path, on_error="skip")) == list(range(39))


def test_other_files_and_wrong_features_are_named(tmp_path):
    folder = numbered_shards(tmp_path / "shards", [3, 4], "gzip")[0].parent
    (tmp_path / "a").write_bytes(gzip.compress(b"a,b\n1,2\n"))
    with pytest.raises(fl.StorageError, match="CSV"):
        numbers(fl.stream_tfrecord(tmp_path / "a", FEATURES))
    with pytest.raises(fl.FeatureError, match=r"(?s)record 0 at byte 0.*padding"):
        list(fl.stream_tfrecord(folder, {"m": fl.Fixed((), "int64")}, on_error="skip"))
