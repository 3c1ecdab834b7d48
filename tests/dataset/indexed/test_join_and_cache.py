from collections import Counter
from concurrent.futures import CancelledError
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline.dataset._arrays import _ArraySource
from support import wire
from support.limits import set_limits
from support.sources import Noise, column, flat, numbers, plain


def span(start, stop):
    return fl.from_arrays({"x": np.arange(start, stop)})


def test_concat_keeps_the_index():
    ds = fl.concat([span(0, 3), span(0, 0), span(3, 10).map(dict)])
    assert (len(ds), column(ds), ds[4]["x"]) == (10, list(range(10)), 4)
    batches = plain(ds.shuffle().with_index().batch(4))
    assert [x for b in batches for x in b["index"]] == column(span(0, 10).shuffle())
    assert all(batch["x"] == batch["index"] for batch in batches)


def test_a_joined_column_has_one_type_in_every_batch():
    first = fl.from_arrays({"v": np.ones((2, 1)), "n": np.ones(2, np.uint8)})
    second = fl.from_arrays({"v": np.ones((2, 3)), "n": np.full(2, 300, np.int32)})
    for batch in fl.concat([first, second]).batch(1):
        assert (type(batch["v"]), batch["n"].dtype) == (fl.Ragged, np.int32)


def test_mix_meets_its_weights_and_reaches_every_example():
    ds = fl.mix([span(0, 10), span(10, 100).shuffle(), span(100, 100)], [1, 1, 0])
    first, second = column(ds), column(ds)
    assert Counter(x for x in first if x < 10) == dict.fromkeys(range(10), 5)
    assert set(first + second) == set(range(100))
    assert [x < 10 for x in first] != [x < 10 for x in second]


def test_an_endless_mix():
    ds = fl.mix([span(0, 3).repeat(), span(3, 5)], [3, 1]).take(4096)
    assert np.mean(np.array(column(ds)) < 3) == pytest.approx(0.75, abs=0.001)


def test_copies_in_a_join_get_their_own_draws():
    noisy = span(0, 2).map(Noise())
    for ds in (fl.concat([noisy, noisy]), fl.mix([span(0, 1), span(1, 9)], [9, 1]).map(Noise())):
        assert len(set(column(ds, "noise"))) == len(ds)


@pytest.mark.parametrize("batched", [False, True])
def test_cache_runs_a_map_once(batched):
    calls = []
    ds = numbers(20).batch(4) if batched else numbers(20).shuffle()
    cached = ds.map(lambda e: calls.append(1) or e).cache().map(Noise())
    passes = [plain(cached) for _ in range(3)]
    assert len(calls) == len(ds)
    ds.set_epoch(0)
    uncached = ds.map(Noise())
    assert passes == [plain(uncached) for _ in range(3)]


def test_cache_stays_within_its_budget_and_says_so(caplog):
    ds = numbers(100).cache(cache_bytes=16 * 30)
    assert [flat(ds.batch(7)) for _ in range(2)] == [list(range(100))] * 2
    assert 15 <= np.count_nonzero(ds._node._memory.places) <= 30
    assert caplog.text.count("cache() is full") == 1


def test_cache_is_refused_where_it_would_freeze_randomness():
    for ds in (
        numbers(4).map(Noise()),
        numbers(4).map(lambda e, rng: e),
        numbers(4).shuffle().batch(2),
    ):
        with pytest.raises(ValueError, match="cache"):
            ds.cache()


@pytest.mark.parametrize("first", [lambda ds: ds.cache(), lambda ds: ds.map(dict)])
def test_select_after_a_join_whose_parts_give_more_than_is_asked(first):
    ds = fl.concat([first(numbers(3)), numbers(3)]).batch(6).select("y")
    assert plain(ds) == [{"y": [0, 2, 4, 0, 2, 4]}]


def test_changing_an_image_object_in_place_does_not_change_the_cache():
    def brighten(example):
        example["image"].putpixel((0, 0), example["image"].getpixel((0, 0)) + 1)
        example["data"][0] += 1
        return {"x": np.array([example["image"].getpixel((0, 0)), example["data"][0]])}

    ds = numbers(2).map(lambda _: {"image": Image.new("L", (2, 2)), "data": bytearray(1)})
    assert column(ds.cache().map(brighten).repeat(3)) == [[1, 1]] * 6


def test_image_objects_count_toward_the_budget(caplog):
    list(numbers(9).map(lambda _: Image.new("RGB", (100, 100))).cache(cache_bytes=100_000))
    assert "cache() is full" in caplog.text


def test_a_repeated_part_of_a_mix_does_not_make_another_lose_its_turn():
    small, large = numbers(50).repeat(2), fl.from_arrays({"x": np.arange(100, 200), "y": [0] * 100})
    ds = fl.mix([small, large], [3, 1]).map(Noise())
    passes = [plain(ds) for _ in range(2)]
    assert sorted(e["x"] for one in passes for e in one if e["x"] >= 100) == list(range(100, 200))
    assert len({e["noise"] for one in passes for e in one}) == 400


def test_a_warm_cache_resumes_across_the_laps_of_a_repeat(monkeypatch):
    set_limits(monkeypatch, indexed_task_seconds=100)
    ds = numbers(11).repeat(4).cache()
    expected, iterator = column(ds), iter(ds)
    next(iterator)
    iterator.load_state_dict(iterator.state_dict())
    for done, _ in enumerate(iterator, 2):
        resumed = iter(ds)
        resumed.load_state_dict(iterator.state_dict())
        assert column(resumed) == expected[done:]
    assert done == 44


def test_joined_integers_are_not_rounded_to_floats():
    parts = [fl.from_arrays({"id": np.array([2**62 + 1], dtype)}) for dtype in ("i8", "u8")]
    with pytest.raises(fl.FeatureError, match="'id' is uint64"):
        list(fl.concat(parts))
    parts[1] = parts[1].map(fl.transforms.Cast("id", "int64"))
    assert fl.concat(parts).batch(2)[0]["id"].tolist() == [2**62 + 1] * 2


@pytest.mark.parametrize(
    "shape",
    [lambda ds: ds, lambda ds: ds.repeat_each(2), lambda ds: ds.batch(2)],
    ids=["plain", "repeat_each", "batch"],
)
@pytest.mark.parametrize("draw", [Noise(), lambda e, rng: {"noise": rng.random(np.shape(e["x"]))}])
def test_parts_with_one_seed_do_not_draw_alike(shape, draw):
    a, b, c, d = (shape(span(0, 4)).map(draw) for _ in range(4))
    nested = fl.concat([fl.concat([a, b]), fl.concat([c, d])])
    for ds in nested, fl.mix([a, b, c, d], [1] * 4), fl.concat([a, a, a]):
        draws = np.ravel(column(ds, "noise"))
        assert len(set(draws)) == len(draws)


@pytest.mark.parametrize("wanted", [("x", "text", "pair"), ("pair",)])
def test_a_shuffled_concat_of_many_parts_is_the_shuffled_whole(wanted):
    whole = {"x": np.arange(3000), "pair": np.arange(6000.0).reshape(-1, 2)}
    whole["text"] = [f"row {n}" for n in range(3000)]
    cuts = np.random.default_rng(0).integers(1, 3000, 300)
    parts = [
        fl.from_arrays({key: column[start:stop] for key, column in whole.items()})
        for start, stop in pairwise(sorted({0, *cuts.tolist(), 3000}))
    ]

    def batches(data):
        made = data.shuffle(seed=3).select(*wanted).with_index().repeat(2).batch(64)
        return [{key: values.tolist() for key, values in batch.items()} for batch in made]

    expected = batches(fl.from_arrays(whole))
    assert batches(fl.concat(parts)) == expected
    assert batches(fl.concat([parts[0].take(10**6), *parts[1:]])) == expected


def test_each_part_of_a_concat_locates_and_judges_its_own_damage(tmp_path):
    def part(name, on_error):
        wire.shard(tmp_path / name, [wire.example(x=wire.ints(n)) for n in range(3)])
        wire.flip(tmp_path / name, (tmp_path / name).stat().st_size - 5)
        return fl.read_tfrecord(tmp_path / name, {"x": fl.Fixed((), "int64")}, on_error=on_error)

    with iter(fl.concat([part("a", "skip"), part("b", "skip")]).shuffle().batch(6)) as batches:
        assert sorted(next(batches)["x"]) == [0, 0, 1, 1]
        assert sorted(Path(error.path).name for error in batches.skipped) == ["a", "b"]
    with pytest.raises(fl.CorruptRecordError, match="strict: record 2"):
        list(fl.concat([part("lenient", "skip"), part("strict", "raise")]).shuffle())


def test_a_concat_reads_no_more_parts_once_its_pass_is_over(monkeypatch):
    def read(self, indices, keys, context, real=_ArraySource.read):
        reads.append(len(indices))
        if len(reads) == 20:
            context._pool.close(patience=0)
        return real(self, indices, keys, context)

    reads, data = [], fl.concat([span(n, n + 1) for n in range(200)])
    monkeypatch.setattr(_ArraySource, "read", read)
    with pytest.raises(CancelledError):
        next(iter(data.shuffle().batch(200).prefetch(threads=1)))
    assert len(reads) == 20
