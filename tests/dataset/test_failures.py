"""Damage, and exceptions in the user's code."""

import pickle
import traceback

import numpy as np
import pytest

import feedline as fl
from support.sources import Noise, column, numbers

# The same damage, met while reading, in a transform, and in a transform after a user's map.
BREAKERS = {
    "read": lambda bad, batch: batch(numbers(10, damaged=bad, skip=True)),
    "transform": lambda bad, batch: batch(numbers(10, skip=True)).map(Noise(bad)),
    "examples": lambda bad, batch: batch(numbers(10, skip=True).map(dict).map(Noise(bad))),
    "batches": lambda bad, batch: batch(numbers(10, skip=True)).map(dict).map(Noise(bad)),
}


@pytest.mark.parametrize("where", BREAKERS)
def test_skip_shortens_the_batch_and_keeps_the_steps(where, caplog):
    iterator = iter(BREAKERS[where]([1, 3, 4, 5], lambda ds: ds.batch(3)))
    assert column(iterator) == [[0, 2], [], [6, 7, 8], [9]]
    assert [error.index for error in iterator.skipped] == [1, 3, 4, 5]
    assert "numbers: record 3" in caplog.text


@pytest.mark.parametrize("where", BREAKERS)
def test_skip_keeps_shapes_under_drop_remainder(where):
    ds = BREAKERS[where](
        [1, 4, 5], lambda ds: ds.shard(0, 1, even="pad").batch(3, drop_remainder=True)
    )
    assert column(ds) == [[0, 2, 0], [3, 3, 3], [6, 7, 8]]
    assert column(ds, "valid") == [[True, True, False], [True, False, False], [True] * 3]


def test_a_full_batch_with_nothing_sound_borrows_an_example():
    ds = numbers(4, damaged=[0, 1], skip=True).batch(2, drop_remainder=True)
    assert column(ds) == [[2, 2], [2, 3]]
    with pytest.raises(fl.CorruptRecordError):
        list(numbers(2, damaged=[0, 1], skip=True).batch(2))


def test_an_error_comes_in_its_turn_and_a_checkpoint_stays_before_it():
    iterator, seen = iter(numbers(3000, damaged=[2500])), []
    with pytest.raises(fl.CorruptRecordError, match="numbers: record 2500") as caught:
        seen.extend(int(e["x"]) for e in iterator)
    assert seen == list(range(2500))
    assert iterator.state_dict()["progress"] == [2500]
    assert column(iterator) == list(range(2501, 3000))
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.path, error.index, str(error)) == ("numbers", 2500, str(caught.value))


def test_indexing_never_skips():
    with pytest.raises(fl.CorruptRecordError):
        numbers(3, damaged=[1], skip=True)[1]


def test_each_source_of_a_join_keeps_its_own_policy():
    ds = fl.concat([numbers(3, skip=True), numbers(3)]).map(Noise([1]))
    iterator = iter(ds)
    assert [int(next(iterator)["x"]) for _ in range(3)] == [0, 2, 0]
    with pytest.raises(fl.ImageError, match="record 1"):
        next(iterator)


def test_damage_is_listed_once_however_often_it_is_met():
    iterator = iter(numbers(3, damaged=[1], skip=True).repeat(5))
    assert (len(list(iterator)), len(iterator.skipped)) == (10, 1)


@pytest.mark.parametrize("processes", [None, 2])
def test_a_users_exception_keeps_its_traceback_and_gains_the_index(processes):
    def explode(example):
        return {"x": 1 // int(example["x"] - 7)}

    with pytest.raises(ZeroDivisionError, match=r"example 7 \(numbers: record 7\)") as caught:
        list(numbers(20, skip=True).shuffle().map(explode, processes=processes).batch(4))
    assert '1 // int(example["x"] - 7)' in "".join(traceback.format_exception(caught.value))


def test_even_our_own_errors_are_not_skipped_in_a_users_function():
    def refuse(_):
        raise fl.ImageError("mine")

    with pytest.raises(fl.ImageError, match=r"batch of examples \[0, 1\]"):
        list(numbers(2, skip=True).batch(2).map(refuse))


def test_stop_iteration_in_a_function_does_not_end_the_epoch():
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(numbers(3).map(lambda _: next(iter(()))))


def test_a_forgotten_return_is_named():
    with pytest.raises(TypeError, match="returned None"):
        list(numbers(3).map(lambda _: None))


def test_a_missing_key_lists_those_present():
    with pytest.raises(fl.FeatureError, match="present: 'z'"):
        list(numbers(3).map(lambda e: {"z": 1}).map(Noise()))


def test_a_long_run_of_damage_is_skipped():
    ds = numbers(12_000, damaged=np.arange(6000), skip=True).batch(2).take(1)
    assert column(ds) == [[]]


@pytest.mark.parametrize("key", ["valid", "index"])
def test_a_column_that_a_function_made_is_not_overwritten(key):
    ds = numbers(4).map(lambda example: {key: example["x"] * 7})
    with pytest.raises(fl.FeatureError, match=f"'{key}' would overwrite"):
        list(ds.shard(0, 2, even="pad").with_index())
