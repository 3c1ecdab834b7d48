"""A user's own `Source`."""

import itertools
import json
import pickle

import numpy as np
import pytest

import feedline as fl
from support.sources import column, flat, plain


class Squares(fl.Source):
    keys = ("n", "square")

    def __init__(self, length=40):
        self.length = length

    def __len__(self):
        return self.length

    def read(self, indices, keys, context):
        return {key: indices if key == "n" else indices**2 for key in keys}


def reading(function, length=6, **options):
    """A dataset whose source gives `function(indices, context)` for the column "v"."""

    class Mine(Squares):
        keys = ("v",)

        def read(self, indices, keys, context):
            return function(indices, context)

    return fl.from_source(Mine(length), **options)


@pytest.mark.parametrize("window", [None, 8])
def test_a_source_is_shuffled_and_dealt_as_arrays_are(window):
    arrays = fl.from_arrays({"n": np.arange(40), "square": np.arange(40) ** 2})
    for rank in range(3):
        ours, theirs = (
            ds.shuffle(5, window=window).shard(rank, 3, even="pad").batch(4).repeat(2)
            for ds in (fl.from_source(Squares()), arrays)
        )
        assert plain(pickle.loads(pickle.dumps(ours))) == plain(theirs)


def test_a_checkpoint_moves_to_another_world_size():
    def pipeline(rank, world_size):
        return iter(fl.from_source(Squares(48)).shuffle().shard(rank, world_size).batch(2))

    before = [pipeline(rank, 2) for rank in range(2)]
    seen = [n for iterator in before for n in flat(itertools.islice(iterator, 3), "n")]
    for rank in range(3):
        iterator = pipeline(rank, 3)
        iterator.load_state_dict(json.loads(json.dumps(before[0].state_dict())))
        seen += flat(iterator, "n")
    assert sorted(seen) == list(range(48))


def test_a_checkpoint_of_other_data_is_refused():
    class Versioned(Squares):
        def fingerprint(self):
            return self.version

    first, second = Versioned(), Versioned()
    first.version, second.version = "a", "b"
    state = iter(fl.from_source(first)).state_dict()
    for other in (second, Squares()):
        with pytest.raises(fl.CheckpointError, match="a different dataset"):
            iter(fl.from_source(other)).load_state_dict(state)


def test_only_the_columns_in_use_are_asked_for():
    asked = set()

    class Watched(Squares):
        def read(self, indices, keys, context):
            asked.add((keys, indices.dtype))
            return super().read(indices, self.keys, context)  # More than was asked for is fine.

    assert plain(fl.from_source(Watched(2)).select("square")) == [{"square": 0}, {"square": 1}]
    assert asked == {(("square",), np.dtype(np.int64))}


def test_blocks_stay_together_in_a_windowed_shuffle():
    class Blocked(Squares):
        def blocks(self):
            return [0, 10, 20, 20, 30, 40]

    batches = column(fl.from_source(Blocked()).shuffle(window=10).batch(10), "n")
    assert sorted(map(sorted, batches)) == np.arange(40).reshape(4, 10).tolist()


def test_lists_become_arrays_of_numbers_or_ragged_values():
    def batch(make):
        return reading(lambda i, _: {"v": list(map(make, i.tolist()))}).batch(3)[1]["v"]

    assert (batch(int).dtype, batch(int).tolist()) == (np.int64, [3, 4, 5])
    assert list(batch(lambda n: b"a\0" * n)) == [b"a\0" * n for n in (3, 4, 5)]
    assert batch(np.ones).padded().sum(axis=1).tolist() == [3, 4, 5]
    assert isinstance(batch(lambda _: np.ones(2)), fl.Ragged)
    assert list(reading(lambda i, _: {"v": i.astype(str)}).batch(2)[0]["v"]) == ["0", "1"]


def test_what_a_source_keeps_is_never_written_to():
    kept = np.arange(6.0)
    ds = reading(lambda i, _: {"v": kept[i[0] : i[-1] + 1]}).batch(3)
    for batch in ds:
        batch["v"][:] = -1
    assert kept.tolist() == list(range(6))


@pytest.mark.parametrize("kind", [fl.CorruptRecordError, OSError])
def test_a_reported_row_follows_on_error(kind):
    class Damaged(Squares):
        def read(self, indices, keys, context):
            for row in np.flatnonzero(indices % 5 == 2):
                context.fail(row, kind("is torn"))
            return {key: [None if n % 5 == 2 else n for n in indices.tolist()] for key in keys}

        def locate(self, index):
            return f"scan{index}.npy"

    with pytest.raises(kind, match=r"scan2\.npy"):
        list(fl.from_source(Damaged(9)))
    iterator = iter(fl.from_source(Damaged(9), on_error="skip").batch(3))
    assert column(iterator, "n") == [[0, 1], [3, 4, 5], [6, 8]]
    assert [(e.path, e.index) for e in iterator.skipped] == [("scan2.npy", 2), ("scan7.npy", 7)]
    assert all("is torn" in str(error) for error in iterator.skipped)


def test_one_error_may_stand_for_several_rows():
    def lose_all(indices, context):
        error = fl.CorruptRecordError("is torn")
        for row in range(context.rows):
            context.fail(row, error)
        return {"v": indices}

    iterator = iter(reading(lose_all, on_error="skip"))
    with pytest.raises(fl.CorruptRecordError, match="No sound example"):
        next(iterator)
    assert [error.index for error in iterator.skipped] == list(range(6))


def test_skip_holds_for_the_transforms_that_follow():
    ds = reading(lambda i, _: {"v": [b"no image"] * len(i)}, on_error="skip")
    iterator = iter(ds.map(fl.image.Decode("v")))
    with pytest.raises(fl.ImageError, match="No sound example"):
        next(iterator)
    assert len(iterator.skipped) == 6


def test_an_exception_in_read_always_raises_and_names_the_source():
    with pytest.raises(ZeroDivisionError, match=r"Mine.read, for the examples \[0\].*context.fail"):
        list(reading(lambda *_: 1 // 0, on_error="skip"))
    with pytest.raises(RuntimeError, match=r"Mine\.read raised StopIteration"):
        list(reading(lambda *_: next(iter(()))))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda i, _: {"v": i[1:]}, "2 rows of 'v' for 3 examples"),
        (lambda i, _: {"v": [0] * 7}, "7 rows of 'v'"),
        (lambda i, _: {}, "no 'v'"),
        (lambda i, _: {"v": i, "w": i}, "'w', which its class does not declare"),
        (lambda i, _: {"v": 3}, "int for 'v'"),
        (lambda i, _: {"v": "abc"}, "str for 'v'"),
        (lambda i, _: {"v": None}, "NoneType for 'v'"),
        (lambda i, _: {"v": np.array(3)}, "an array with no axes for 'v'"),
        (lambda i, _: {"v": np.ma.masked_equal(i, 1)}, "masked values in 'v'"),
        (lambda i, _: [i], r"(?s:list, not a dict.*'v')"),
        (lambda i, _: {"v": i * (0.5 if i[0] else 1)}, "'v' as int64 .* and then as float64"),
    ],
)
def test_a_wrong_result_names_the_class_and_the_key(function, message):
    with pytest.raises(fl.FeatureError, match=rf"Mine\.read returned {message}"):
        list(reading(function, on_error="skip").batch(3))


def test_an_index_in_place_of_a_row_is_refused():
    def fail_by_index(indices, context):
        context.fail(indices[0], OSError())
        return {"v": indices}

    with pytest.raises(IndexError, match=r"Mine\.read passed row 4 to context\.fail"):
        reading(fail_by_index)[4]


def test_a_wrong_class_is_refused_at_the_call():
    for keys in ("n", (), ("n", "n"), (0,), None):
        with pytest.raises(TypeError, match=r"Odd\.keys"):
            fl.from_source(type("Odd", (Squares,), {"keys": keys})())
    for blocks in ([0, 39], [1, 40], [0, 30, 20, 40], [0.0, 40.0], []):
        odd = type("Odd", (Squares,), {"blocks": lambda _, blocks=blocks: blocks})()
        with pytest.raises(ValueError, match=r"Odd\.blocks"):
            fl.from_source(odd).shuffle(window=4)
    for source in (Squares, [1, 2]):
        with pytest.raises(TypeError, match="instance of a subclass of Source"):
            fl.from_source(source)
    with pytest.raises(ValueError, match="on_error"):
        fl.from_source(Squares(), on_error="ignore")


def test_a_class_may_use_the_names_of_the_engines_own_hooks():
    hooks = dict.fromkeys(["prepare", "lost", "lookahead", "forget"], lambda *_: 1 // 0)
    assert column(fl.from_source(type("Mine", (Squares,), hooks)(3)), "n") == [0, 1, 2]


def test_a_random_source_draws_anew_each_epoch_in_any_order():
    class Jitter(Squares):
        random = True

        def read(self, indices, keys, context):
            return {"n": indices, "square": context.uniform("jitter") + context.rng().random()}

    ds = fl.from_source(Jitter())
    first, second = plain(ds), plain(ds)
    assert len({e["square"] for e in first + second}) == 80
    assert sorted(plain(fl.from_source(Jitter()).shuffle()), key=lambda e: e["n"]) == first
