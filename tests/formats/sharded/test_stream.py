import pickle
import threading
import time

import numpy as np
import pytest

import feedline as fl
from support.commands import command
from support.limits import set_limits
from support.numbered import FEATURES, numbered_shards, numbers

COUNTS = [30, 7, 0, 55, 21, 40, 9, 33, 18, 26, 12]
TOTAL = sum(COUNTS)
BOUNDS = np.cumsum(COUNTS)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return numbered_shards(tmp_path_factory.mktemp("shards"), COUNTS, "gzip", 50)[0].parent


@pytest.fixture
def uncounted(monkeypatch):
    """As if the shards were too large to count."""
    set_limits(monkeypatch, quickly_counted_bytes=0)


def shards_of(values):
    return set(np.searchsorted(BOUNDS, values, "right").tolist())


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
    set_limits(monkeypatch, stream_block_bytes=100, local_piece_bytes=211)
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


def test_a_peek_leaves_no_threads(folder):
    stream = fl.stream_tfrecord(folder, FEATURES).repeat().shuffle(0, window=4)
    before, deadline = threading.active_count(), time.monotonic() + 30
    for _ in range(20):
        next(iter(stream))
    while threading.active_count() > before and time.monotonic() < deadline:
        time.sleep(0.01)
    assert threading.active_count() <= before
