"""Which examples come, and in what order."""

import itertools
import pickle
import zlib
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

import feedline as fl
from support.sources import Noise, Numbers, column, flat, numbers, plain

windows = st.none() | st.integers(1, 40)


@given(st.integers(0, 300), st.integers(0, 2**64), windows, st.integers(1, 30))
def test_a_shuffle_gives_each_example_once(count, seed, window, block):
    ds = numbers(count, block=block).shuffle(seed, window=window)
    assert [sorted(column(ds)) for _ in range(2)] == [list(range(count))] * 2


def test_all_permutations_are_equally_likely():
    orders = numbers(5).shuffle().repeat(24_000).column("x").reshape(-1, 5)
    counts = Counter(map(tuple, orders.tolist()))
    assert len(counts) == 120
    assert chisquare(list(counts.values())).pvalue > 1e-3


def test_neighbours_in_a_large_shuffle_are_unrelated():
    order = np.array(flat(numbers(100_000).shuffle().batch(5000))) * 20 // 100_000
    assert chisquare(np.bincount(order[:-1:2] * 20 + order[1::2])).pvalue > 1e-3


def test_the_order_is_frozen_because_checkpoints_depend_on_it():
    assert column(numbers(10).shuffle(0)) == [1, 8, 0, 4, 9, 3, 2, 5, 6, 7]


@pytest.mark.parametrize("window, checksum", [(None, 4226760947), (37, 1165026663)])
@pytest.mark.parametrize("size", [1, 7, 301, 1003])
def test_a_long_order_is_frozen_for_any_batch_size(size, window, checksum):
    order = flat(numbers(1003).shuffle(7, window=window).batch(size))
    assert zlib.crc32(np.array(order, "<i8").tobytes()) == checksum


def test_the_next_seed_is_not_the_next_epoch():
    ds = numbers(50).shuffle(0)
    ds.set_epoch(1)
    assert column(ds) != column(numbers(50).shuffle(1))


@pytest.mark.parametrize("threads", [1, 2, 8])
@pytest.mark.parametrize("steps", [None, 0, 3])
def test_threads_change_neither_order_nor_draws(threads, steps):
    def build():
        ds = numbers(200).shuffle(3).map(Noise())
        return ds.map(lambda e, rng: {**e, "r": rng.random()}).batch(7)

    expected = build()
    assert plain(build().prefetch(steps, threads=threads)) == plain(expected[i] for i in range(29))


@given(st.integers(0, 60), st.integers(1, 7), windows, st.sampled_from(["drop", "pad", None]))
def test_shards_are_disjoint_and_level(count, world, window, even):
    ds = numbers(count).shuffle(1, window=window)
    shards = [ds.shard(rank, world, even=even) for rank in range(world)]
    parts = [list(shard) for shard in shards]
    assert list(map(len, parts)) == list(map(len, shards))
    real = [int(e["x"]) for part in parts for e in part if e.get("valid", True)]
    assert len(real) == len(set(real)) == (count - count % world if even == "drop" else count)
    assert max(map(len, parts)) - min(map(len, parts)) <= (even is None)


def test_padded_validation_is_exact():
    right = np.random.default_rng(0).random(50_000) < 0.76
    ds = fl.from_arrays({"right": right})
    ranks = [list(ds.shard(rank, 7, even="pad").batch(256)) for rank in range(7)]
    batches = list(itertools.chain(*ranks))
    assert len(set(map(len, ranks))) == 1
    assert sum(batch["valid"].sum() for batch in batches) == 50_000
    assert sum(batch["right"][batch["valid"]].sum() for batch in batches) == right.sum()


def test_padding_whole_batches_marks_each_row():
    assert column(numbers(5).batch(2).shard(1, 2, even="pad"), "valid") == [[True, True], [False]]


@pytest.mark.parametrize("window", [150, 10**6])
def test_a_rank_reads_only_its_share_of_blocks(window):
    ds = numbers(4000, block=100).shuffle(window=window).map(Noise())
    for rank in range(4):
        assert len({x // 100 for x in column(ds.shard(rank, 4))}) == 10


def test_a_window_mixes_few_blocks_at_a_time():
    order = np.array(column(numbers(2000, block=50).shuffle(window=200))).reshape(10, 200) // 50
    assert [len(set(window)) for window in order] == [4] * 10
    assert len(set(order[0, :40])) == 4
    assert set(order[0]) != {0, 1, 2, 3}


@pytest.mark.parametrize("window", [None, 8])
def test_splits_keep_their_members_but_not_their_order(window):
    ds = numbers(40).shuffle(window=window).map(Noise())
    parts = ds.take(16), ds.skip(16)
    epochs = [[plain(part) for part in parts] for _ in range(3)]
    for part in range(2):
        orders = [[e["x"] for e in epoch[part]] for epoch in epochs]
        assert len(set(map(frozenset, orders))) == 1
        assert len(set(map(tuple, orders))) == 3
    assert sorted(e["x"] for part in epochs[2] for e in part) == list(range(40))
    assert len({e["noise"] for epoch in epochs for part in epoch for e in part}) == 120


def test_split_covers_everything():
    parts = numbers(101).shuffle().split(0.7, 0.2, 0.1)
    assert list(map(len, parts)) == [71, 20, 10]
    assert sorted(x for part in parts for x in column(part)) == list(range(101))


def test_take_after_batch_counts_steps():
    ds = numbers(100).shuffle().batch(10).take(2)
    assert len(ds) == 2
    assert set(flat(ds)) != set(flat(ds))


@given(st.integers(0, 30), st.integers(0, 35), st.integers(0, 35), st.integers(1, 9), st.booleans())
def test_arithmetic_agrees_with_lists(count, skip, take, size, drop):
    values = [x for x in range(count)[skip:][:take] for _ in range(2)] * 3
    expected = [values[i : i + size] for i in range(0, len(values), size)]
    expected = [batch for batch in expected if len(batch) == size or not drop]
    ds = numbers(count).skip(skip).take(take).repeat_each(2).repeat(3)
    ds = ds.batch(size, drop_remainder=drop)
    assert (len(ds), column(ds)) == (len(expected), expected)


def test_indexing():
    ds = numbers(10)
    assert (ds[3]["y"], ds[-1]["x"], ds.repeat()[10**12 + 1]["x"]) == (6, 9, 1)
    for index in (10, -11):
        with pytest.raises(IndexError):
            ds[index]
    with pytest.raises(TypeError, match="no length"):
        len(ds.repeat())
    assert list(numbers(0).repeat()) == []


def test_select_reads_no_other_column_and_runs_no_idle_transform():
    source = Numbers(5)
    ds = fl.from_source(source).map(Noise(damaged=[1])).with_index().batch(5).select("y", "index")
    assert plain(ds) == [{"y": [0, 2, 4, 6, 8], "index": [0, 1, 2, 3, 4]}]
    assert {keys for _, keys in source.reads} == {("y",)}


def test_with_index_gives_the_source_index_on_either_side_of_batch():
    for ds in (
        numbers(9).shuffle().with_index().batch(4),
        numbers(9).shuffle().batch(4).with_index(),
    ):
        assert all(batch["index"] == batch["x"] for batch in plain(ds))


def test_a_pickled_dataset_goes_on_from_the_same_epoch():
    ds = numbers(30).shuffle().cache().map(Noise()).shard(0, 2).batch(4)
    list(ds)
    assert plain(pickle.loads(pickle.dumps(ds))) == plain(ds)


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda ds: ds.batch(0), ValueError),
        (lambda ds: ds.batch(2.0), TypeError),
        (lambda ds: ds.batch(2, ragged=["z"]), ValueError),
        (lambda ds: ds.shard(2, 2), ValueError),
        (lambda ds: ds.shard(1), TypeError),
        (lambda ds: ds.shard(0, 2, even="yes"), ValueError),
        (lambda ds: ds.shuffle(window=0), ValueError),
        (lambda ds: ds.repeat().shuffle(), ValueError),
        (lambda ds: ds.take(-1), ValueError),
        (lambda ds: ds.split(0.5, 0.6), ValueError),
        (lambda ds: ds.select("z"), ValueError),
        (lambda ds: ds.select(["x"]), TypeError),
        (lambda ds: ds.map(3), TypeError),
        (lambda ds: ds[1:3], TypeError),
        (lambda ds: ds.with_index().with_index(), ValueError),
        (lambda ds: fl.mix([ds, ds], [1]), ValueError),
        (lambda ds: fl.concat([ds, ds.select("x")]), ValueError),
        (lambda ds: fl.concat(ds), TypeError),
        (lambda ds: fl.from_arrays({"a": [1], "b": [1, 2]}), ValueError),
        (lambda ds: fl.from_generator(iter(ds)), TypeError),
    ],
)
def test_a_wrong_argument_raises_at_its_call(mistake, error):
    with pytest.raises(error):
        mistake(numbers(4))


def test_shard_finds_the_launchers_rank(monkeypatch):
    assert column(numbers(3).shard()) == [0, 1, 2]
    monkeypatch.setenv("WORLD_SIZE", "3")
    with pytest.raises(ValueError, match="RANK is not"):
        numbers(6).shard()
    monkeypatch.setenv("RANK", "1")
    assert column(numbers(6).shard()) == [1, 4]


def test_ranks_share_out_the_steps_that_were_taken():
    def steps():
        return numbers(50).shuffle(window=20).batch(2).take(9)

    shares = [x for rank in range(3) for x in flat(steps().shard(rank, 3))]
    assert sorted(shares) == sorted(flat(steps()))
