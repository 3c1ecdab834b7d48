"""`column`, `subset`, `sample` and `merge`."""

import numpy as np
import pytest
from scipy import stats

import feedline as fl
from feedline.transforms import Rename
from support.sources import Noise, Numbers, column, flat, numbers, plain


def renamed(ds):
    return ds.map(Rename({"x": "a", "y": "b"}))


def test_a_column_reads_no_other_and_runs_no_unused_transform():
    source = Numbers(40_000)
    values = fl.from_source(source).map(Noise(damaged=[3])).column("y")
    assert np.array_equal(values, np.arange(40_000) * 2)
    assert {keys for _, keys in source.reads} == {("y",)}


def test_a_column_is_an_array_or_ragged():
    ds = fl.from_arrays({"name": ["a", "é"], "v": [[1], [2, 3]], "image": np.ones((2, 3, 3))})
    for each in (ds, ds.map(dict)):
        assert list(each.column("name")) == ["a", "é"]
        assert each.column("v").padded().tolist() == [[1, 0], [2, 3]]
        assert each.column("image").shape == (2, 3, 3)
        assert len(each.take(0).column("v")) == 0
    assert fl.from_sequence([("a", 1), ("b", 2)]).column(1).tolist() == [1, 2]
    assert isinstance(fl.from_sequence([np.ones(1), np.ones(2)]).column(0), fl.Ragged)


def test_a_column_uses_up_no_epoch_and_agrees_with_subset_in_any_epoch():
    ds = numbers(30).shuffle()
    values = ds.column("x")
    assert column(ds) == values.tolist()
    list(ds)
    assert sorted(column(ds.subset(ds.column("x") % 3 == 0))) == list(range(0, 30, 3))
    assert set(column(ds.sample(ds.column("x") < 2))) == {0, 1}


def test_a_column_never_skips():
    with pytest.raises(fl.CorruptRecordError, match=r"(?s)record 4.*never skips"):
        numbers(9, damaged=[4], skip=True).column("x")


def test_a_missing_column_lists_the_keys():
    for ds in (numbers(3), numbers(3).map(dict)):
        with pytest.raises(fl.FeatureError, match="present: 'x', 'y'"):
            ds.column("z")


@pytest.mark.parametrize(
    "indices",
    [[7, 0, 7, -1], [], range(2, 5), np.array([3, 1], np.uint8), np.arange(10) % 4 == 1],
)
def test_a_subset_is_what_numpy_would_pick(indices):
    expected = np.arange(10)[indices].tolist()
    ds = numbers(10).subset(indices).with_index()
    assert len(ds) == len(expected)
    assert column(ds) == column(ds, "index") == [ds[i]["x"] for i in range(len(ds))] == expected


def test_a_subset_keeps_its_members_while_a_shuffle_moves_them():
    ds, indices = numbers(40).shuffle(), np.arange(0, 40, 2)
    train, held_out = ds.subset(indices), ds.subset(indices + 1)
    indices[:] = 0
    first, second = column(train), column(train)
    assert first == column(numbers(40).shuffle())[::2]
    assert first != second
    assert sorted(first) == sorted(second)
    assert column(held_out) == column(numbers(40).shuffle())[1::2]


def test_copies_get_their_own_draws():
    whole = column(numbers(4).map(Noise()), "noise")
    for ds in (numbers(4).subset([2, 2, 2]).map(Noise()), numbers(4).map(Noise()).subset([2] * 3)):
        draws = column(ds, "noise")
        assert (draws[0], len(set(draws))) == (whole[2], 3)
    assert len(set(column(numbers(4).sample([0, 1, 0, 0], 50).map(Noise()), "noise"))) == 50


def test_a_windowed_shuffle_of_a_subset_keeps_its_blocks_together():
    batches = column(numbers(40).subset(range(0, 40, 2)).shuffle(window=5).batch(5))
    assert sorted(map(sorted, batches)) == np.arange(0, 40, 2).reshape(4, 5).tolist()


def test_samples_follow_the_weights_and_change_each_epoch():
    weights = np.array([0, 1, 2, 0, 5, 0]) * 1e307 * 3
    ds = numbers(6).sample(weights, 20_000, seed=1).batch(1000)
    first, second = flat(ds), flat(ds)
    counts = np.bincount(first + second, minlength=6)
    assert counts[[0, 3, 5]].tolist() == [0, 0, 0]
    assert stats.chisquare(counts[[1, 2, 4]], [5000, 10_000, 25_000]).pvalue > 0.01
    assert first != second
    assert first == flat(numbers(6).sample([0, 1, 2, 0, 5, 0], 20_000, seed=1).batch(7))
    assert first != flat(numbers(6).sample(weights, 20_000, seed=2).batch(1000))
    assert len(numbers(6).sample(weights)) == 6


def test_samples_keep_their_values():
    # Programs and checkpoints rely on this order in every later release.
    assert column(numbers(9).sample(range(9), 8, seed=4)) == [4, 8, 8, 8, 7, 6, 8, 8]


def test_a_sample_resumes_on_another_world_size():
    def pipeline(rank, world_size):
        return iter(numbers(9).sample(range(9), 24).shard(rank, world_size).batch(2))

    whole, iterator = flat(pipeline(0, 1)), pipeline(0, 3)
    next(iterator), next(iterator)
    for rank in range(2):
        resumed = pipeline(rank, 2)
        resumed.load_state_dict(iterator.state_dict())
        assert flat(resumed) == whole[12 + rank :: 2]


def test_a_checkpoint_of_another_choice_is_refused():
    ds = numbers(3)
    for saved, other in [
        (ds.subset([0, 1]), ds.subset([0, 2])),
        (ds.sample([1, 1, 2]), ds.sample([1, 2, 1])),
        (fl.merge([ds, renamed(ds)]), fl.merge([ds, renamed(ds).shuffle()])),
    ]:
        with pytest.raises(fl.CheckpointError):
            iter(other).load_state_dict(iter(saved).state_dict())


@pytest.mark.parametrize("step", [lambda ds: ds, lambda ds: ds.map(dict)])
def test_merged_columns_stay_side_by_side(step):
    names = fl.from_arrays({"name": [f"n{n}" for n in range(20)]})
    ds = fl.merge([numbers(20), step(renamed(numbers(25)).skip(5)), names]).cache().shuffle()
    for _ in range(2):
        batch = next(iter(ds.batch(20)))
        assert list(batch) == ["x", "y", "a", "b", "name"]
        assert sorted(batch["x"]) == list(range(20))
        assert np.array_equal(batch["a"], batch["x"] + 5)
        assert list(batch["name"]) == [f"n{n}" for n in batch["x"]]


def test_a_merge_is_a_zip_in_every_epoch():
    def parts():
        return numbers(12).shuffle(1), renamed(numbers(6)).repeat_each(2).shuffle(2)

    ds, (left, right) = fl.merge(parts()), parts()
    for _ in range(2):
        assert plain(ds) == [a | b for a, b in zip(plain(left), plain(right), strict=True)]
    with pytest.raises(ValueError, match=r"put cache\(\) before shuffle"):
        ds.cache()


def test_a_column_stays_with_its_examples_when_it_is_merged_back():
    train, _ = numbers(20).shuffle().split(0.8, 0.2)
    ds = fl.merge([train, fl.from_arrays({"copy": train.column("x")})])
    epochs = [plain(ds) for _ in range(3)]
    assert all(example["x"] == example["copy"] for epoch in epochs for example in epoch)
    assert len(set(map(str, epochs))) == 3


def test_a_key_that_a_part_has_renamed_is_free_for_another():
    ds = fl.merge([numbers(3).map(Rename({"x": "low"})), numbers(5).skip(2).select("x")])
    assert plain(ds.select("x", "y")) == [{"x": n + 2, "y": 2 * n} for n in range(3)]


def test_a_merge_reads_only_the_parts_in_use():
    source = Numbers(5)
    ds = fl.merge([fl.from_source(source), renamed(numbers(5))])
    assert (ds.column("b").tolist(), source.reads) == ([0, 2, 4, 6, 8], [])


@pytest.mark.parametrize("step", [lambda ds: ds, lambda ds: ds.map(dict)])
def test_damage_in_one_part_costs_the_whole_example(step):
    left, right = numbers(8, damaged=[1, 4], skip=True), numbers(8, damaged=[4, 6], skip=True)
    iterator = iter(fl.merge([left, step(renamed(right))]).batch(4))
    batches = list(iterator)
    assert column(batches) == column(batches, "a") == [[0, 2, 3], [5, 7]]
    assert [error.index for error in iterator.skipped] == [1, 4, 6]
    with pytest.raises(fl.CorruptRecordError, match="record 4"):
        list(fl.merge([left, step(renamed(numbers(8, damaged=[4])))]))


def test_a_transform_after_a_merge_names_and_skips_by_the_part_with_files():
    ds = fl.merge([fl.from_arrays({"label": np.arange(4)}), numbers(6, skip=True).skip(2)])
    iterator = iter(ds.map(Noise(damaged=[3])))
    assert column(iterator, "label") == [0, 2, 3]
    assert str(iterator.skipped[0]).startswith("numbers: record 3")


def test_slow_parts_of_a_merge_hear_what_comes_next():
    class Slow(Numbers):
        def lookahead(self):
            return 8

        def anticipate(self, indices):
            self.told += indices.tolist()

    left, right = Slow(30), Slow(35)
    left.told, right.told = [], []
    ds = fl.merge([fl.from_source(left), renamed(fl.from_source(right)).skip(5)])
    order = flat(ds.shuffle(window=10).batch(3))
    assert (left.told, right.told) == (order, [n + 5 for n in order])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda ds: ds.subset([0, 3]), IndexError, "index 3 is outside"),
        (lambda ds: ds.subset([-4]), IndexError, "index -4 is outside"),
        (lambda ds: ds.subset(np.array([2**64 - 1], np.uint64)), IndexError, "outside"),
        (lambda ds: ds.subset([True, False]), ValueError, "2 values, for 3"),
        (lambda ds: ds.subset([0.0]), TypeError, "integers"),
        (lambda ds: ds.subset([[0]]), TypeError, "flat"),
        (lambda ds: ds.subset(1), TypeError, "flat"),
        (lambda ds: ds.sample([1, 1]), ValueError, "each of the 3"),
        (lambda ds: ds.sample([1, -1, 1]), ValueError, "weight 1 is -1"),
        (lambda ds: ds.sample([1, 1, np.nan]), ValueError, "weight 2 is nan"),
        (lambda ds: ds.sample([np.inf, 1, 1]), ValueError, "weight 0 is inf"),
        (lambda ds: ds.sample([0, 0, 0]), ValueError, "all zero"),
        (lambda ds: ds.sample(["1"] * 3), TypeError, "numbers"),
        (lambda ds: ds.sample([1] * 3, -1), ValueError, "count"),
        (lambda ds: fl.merge([ds, renamed(numbers(4))]), ValueError, r"\[3, 4\]"),
        (lambda ds: fl.merge([ds, ds]), ValueError, "the key 'x'"),
        (lambda ds: fl.merge([ds, ds.map(dict)]), ValueError, "the key 'x'"),
        (lambda ds: fl.merge([ds, fl.from_sequence([(1, 2)] * 3)]), TypeError, "dicts, not tuple"),
        (lambda ds: fl.merge([]), ValueError, "empty"),
        (lambda ds: fl.merge([ds, ds.filter(bool)]), TypeError, "Stream"),
        (lambda ds: fl.merge([ds.batch(1)]), ValueError, "before batch"),
        (lambda ds: ds.batch(2).subset([0]), ValueError, "before batch"),
        (lambda ds: ds.repeat().column("x"), ValueError, "before repeat"),
    ],
)
def test_bad_arguments_are_refused_at_the_call(call, error, message):
    with pytest.raises(error, match=message):
        call(numbers(3))


def test_a_position_may_be_a_numpy_integer():
    assert fl.from_sequence([("a", 1), ("b", 2)]).column(np.int64(1)).tolist() == [1, 2]


def test_a_key_that_no_merged_part_has_is_told_with_those_present():
    both = fl.merge([numbers(2), fl.from_sequence([{"z": 0}, {"z": 1}])])
    with pytest.raises(fl.FeatureError, match="present: 'x', 'y', 'z'"):
        both.column("nope")
