import gzip
import pickle
import threading
import time

import numpy as np
import pytest

import feedline as fl
from feedline.formats.sharded import _stream
from feedline.formats.tfrecord import _sequential
from feedline.storage import _file
from support.commands import command
from support.numbered import FEATURES, numbered_shards, numbers
from support.wire import COMPRESS, example, flip, floats, framed, ints, shard, strings

COUNTS = [30, 7, 0, 55, 21, 40, 9, 33, 18, 26, 12]
TOTAL = sum(COUNTS)
BOUNDS = np.cumsum(COUNTS)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return numbered_shards(tmp_path_factory.mktemp("shards"), COUNTS, "gzip", 50)[0].parent


@pytest.fixture
def uncounted(monkeypatch):
    """As if the shards were too large to count."""
    monkeypatch.setattr(_stream, "_QUICKLY_COUNTED", 0)


def shards_of(values):
    return set(np.searchsorted(BOUNDS, values, "right").tolist())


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


def test_a_shuffle_interleaves_shards_anew_each_epoch(folder):
    stream = fl.stream_tfrecord(folder).shuffle(3, window=4)
    first, second = numbers(stream), numbers(stream)
    assert sorted(first) == sorted(second) == list(range(TOTAL))
    assert len(shards_of(first[:16])) >= 6
    assert shards_of(first[:16]) != shards_of(second[:16])
    stream.set_epoch(0)
    assert numbers(pickle.loads(pickle.dumps(stream)).prefetch(threads=1)) == first


def test_the_order_does_not_depend_on_how_the_bytes_arrive(tmp_path, monkeypatch):
    numbered_shards(tmp_path, COUNTS, padding=300)
    expected = numbers(fl.stream_tfrecord(tmp_path).shuffle(1, window=9))
    monkeypatch.setattr(_sequential, "_BLOCK", 100)
    monkeypatch.setattr(_file, "_PIECE", 211)
    assert numbers(fl.stream_tfrecord(tmp_path).shuffle(1, window=9)) == expected


@pytest.mark.parametrize("shuffle_first", [True, False])
def test_ranks_get_whole_shards_and_each_example_once(folder, shuffle_first):
    def share(rank):
        stream = fl.stream_tfrecord(folder).map(lambda example: example)
        if shuffle_first:
            return stream.shuffle(0, window=8).shard(rank, 3, even=None)
        return stream.shard(rank, 3, even=None).shuffle(rank, window=8)

    shares = [numbers(share(rank)) for rank in range(3)]
    assert sorted(np.concatenate(shares)) == list(range(TOTAL))
    assert sum(len(shards_of(one)) for one in shares) == np.count_nonzero(COUNTS)


@pytest.mark.parametrize("world_size", [2, 3, 13])
def test_with_counts_ranks_get_equal_steps(folder, tmp_path, capsys, uncounted, world_size):
    command(capsys, "index", folder, "-o", tmp_path / "index")
    stream = fl.stream_tfrecord(folder, index=tmp_path / "index").shuffle(0, window=8)
    shares = [numbers(stream.shard(rank, world_size)) for rank in range(world_size)]
    assert {len(one) for one in shares} == {TOTAL // world_size}
    assert len(set(np.concatenate(shares))) == TOTAL // world_size * world_size
    assert sum(len(shards_of(one)) for one in shares) < len(COUNTS) + world_size


def test_a_share_can_be_shared_again(folder):
    stream = fl.stream_tfrecord(folder).shuffle(0, window=8)
    shares = [numbers(stream.shard(r, 2).shard(w, 3)) for r in range(2) for w in range(3)]
    assert {len(one) for one in shares} == {TOTAL // 6}
    assert len(set(np.concatenate(shares))) == TOTAL // 6 * 6


def test_fewer_shards_than_ranks_give_equal_steps(tmp_path, uncounted):
    numbered_shards(tmp_path, [5])
    stream = fl.stream_tfrecord(tmp_path)
    assert [numbers(stream.shard(rank, 2)) for rank in range(2)] == [[0, 2], [1, 3]]


def test_padding_and_filters_keep_equal_steps(folder, uncounted):
    stream = fl.stream_tfrecord(folder)
    padded = [list(stream.shard(rank, 4, even="pad")) for rank in range(4)]
    assert len(set(map(len, padded))) == 1
    assert sorted(e["n"] for one in padded for e in one if e["valid"]) == list(range(TOTAL))
    odd = stream.filter(lambda example: example["n"] % 2)
    assert len({len(numbers(odd.shard(rank, 4))) for rank in range(4)}) == 1


def test_unequal_steps_are_warned_of_unless_the_pass_is_endless(folder, uncounted):
    stream = fl.stream_tfrecord(folder)
    with pytest.warns(fl.FeedlineWarning, match="different numbers of steps"):
        iter(stream.shard(0, 2).batch(4))
    assert len(numbers(stream.shard(0, 2).repeat().take(300))) == 300
    assert len(numbers(stream.repeat().shard(0, 2).take(300))) == 300
    assert len(numbers(stream.shard(0, 1))) == TOTAL


def test_random_maps_do_not_depend_on_the_share(folder):
    def draws(rank, world_size):
        stream = fl.stream_tfrecord(folder).map(lambda e, rng: (e["n"], rng.random()))
        return dict(stream.shard(rank, world_size, even=None))

    assert draws(0, 2) | draws(1, 2) == draws(0, 1)


def test_a_checkpoint_resumes(folder):
    def make(seed=0):
        return iter(fl.stream_tfrecord(folder).shuffle(seed, window=8).shard(1, 2).batch(8))

    iterator, resumed = make(), make()
    for _ in range(5):
        next(iterator)
    with pytest.raises(fl.CheckpointError):
        make(seed=1).load_state_dict(iterator.state_dict())
    resumed.load_state_dict(iterator.state_dict())
    assert [b["n"].tolist() for b in resumed] == [b["n"].tolist() for b in iterator]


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


def test_other_files_and_wrong_features_are_named(tmp_path, folder):
    (tmp_path / "a").write_bytes(gzip.compress(b"a,b\n1,2\n"))
    with pytest.raises(fl.StorageError, match="CSV"):
        numbers(fl.stream_tfrecord(tmp_path / "a", FEATURES))
    with pytest.raises(fl.FeatureError, match=r"(?s)record 0 at byte 0.*padding"):
        list(fl.stream_tfrecord(folder, {"m": fl.Fixed((), "int64")}, on_error="skip"))


def test_a_peek_leaves_no_threads(folder):
    stream = fl.stream_tfrecord(folder, FEATURES).repeat().shuffle(0, window=4)
    before, deadline = threading.active_count(), time.monotonic() + 30
    for _ in range(20):
        next(iter(stream))
    while threading.active_count() > before and time.monotonic() < deadline:
        time.sleep(0.01)
    assert threading.active_count() <= before
