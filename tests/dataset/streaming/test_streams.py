import itertools
import threading
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import feedline as fl
from support.limits import set_limits
from support.sources import Noise, column, flat, numbers, plain


def counting(count=None):
    values = itertools.count if count is None else lambda: range(count)
    return fl.from_generator(lambda: ({"x": np.int64(x)} for x in values()))


def both(count):
    """The same stream, in chunks of one element and in larger ones."""
    return counting(count), numbers(count).select("x").filter(lambda _: True)


@given(
    st.integers(0, 40), st.integers(1, 4), st.sampled_from(["drop", "pad", None]), st.integers(1, 5)
)
def test_a_stream_agrees_with_a_dataset(count, world, even, size):
    def build(ds):
        ds = ds.skip(2).take(30).shard(world - 1, world, even=even)
        return plain(ds.repeat(2).map(Noise()).batch(size, drop_remainder=size == 3))

    expected = build(numbers(count).select("x"))
    assert [build(stream) for stream in both(count)] == [expected] * 2


@given(st.integers(0, 700), st.integers(1, 600))
def test_a_shuffle_loses_nothing_and_ignores_chunking(count, window):
    first, second = (column(stream.shuffle(window=window)) for stream in both(count))
    assert first == second
    assert sorted(first) == list(range(count))


def test_a_shuffle_moves_on_and_its_splits_do_not_mix():
    for stream in (counting(50).shuffle(window=20), numbers(50).shuffle().filter(len)):
        passes = [(column(stream.take(15)), column(stream.skip(15))) for _ in range(2)]
        assert passes[0][0] != passes[1][0]
        assert sorted(passes[0][0] + passes[1][1]) == list(range(50))
        assert column(stream) != column(stream)


def test_unbatch():
    stream = fl.from_generator(lambda: [(np.arange(2), [b"a", b"b"]), (np.arange(1), [b"c"])])
    assert list(stream.unbatch()) == [(0, b"a"), (1, b"b"), (0, b"c")]
    assert flat(counting(7).batch(2).unbatch().batch(3)) == list(range(7))
    with pytest.raises(fl.FeatureError, match="not a batch"):
        list(counting(2).unbatch())


def test_a_generator_may_reuse_its_array():
    def generate():
        array = np.zeros(2)
        for value in range(20):
            array[:] = value
            yield array

    assert [array[0] for array in fl.from_generator(generate)] == list(range(20))


def test_a_generators_error_follows_its_elements():
    def generate():
        yield from ({"x": np.int64(x)} for x in range(5))
        raise KeyError("mine")

    iterator, seen = iter(fl.from_generator(generate).map(dict)), []
    with pytest.raises(KeyError, match="element 5"):
        seen.extend(e["x"] for e in iterator)
    assert seen == list(range(5))
    with pytest.raises(RuntimeError, match="new iterator"):
        next(iterator)


def test_a_used_up_iterator_is_not_an_empty_epoch():
    values = iter([1, 2])
    stream = fl.from_generator(lambda: values)
    assert list(stream) == [1, 2]
    with pytest.raises(ValueError, match="used up"):
        list(stream)


def test_endless_streams_end_where_asked():
    assert column(counting().filter(lambda e: e["x"] % 2).take(3)) == [1, 3, 5]
    assert list(counting(0).repeat()) == []


def test_closing_the_iterator_closes_the_generator():
    closed = []

    def generate():
        try:
            yield from itertools.count()
        finally:
            closed.append(True)

    with iter(fl.from_generator(generate).map(abs).batch(2)) as iterator:
        next(iterator)
    assert closed


def test_skips_reach_a_streams_iterator():
    iterator = iter(numbers(6, damaged=[1], skip=True).filter(len).map(Noise([4])).batch(2))
    assert column(iterator) == [[0, 2], [3, 5]]
    assert sorted(error.index for error in iterator.skipped) == [1, 4]


@pytest.mark.parametrize("rewinds", [True, False])
def test_an_iterator_that_rewinds_itself_serves_many_passes(rewinds):
    class Reader:
        values = iter([1, 2])

        def __iter__(self):
            self.values = iter([1, 2]) if rewinds else self.values
            return self

        def __next__(self):
            return next(self.values)

    reader = Reader()
    stream = fl.from_generator(lambda: reader).repeat(2)
    if rewinds:
        assert list(stream) == [1, 2, 1, 2]
    else:
        with pytest.raises(ValueError, match="used up"):
            list(stream)


def test_a_dataset_unbatches_into_a_stream():
    patches = numbers(4).map(lambda e: {"x": np.full(e["x"], e["x"])}).unbatch()
    assert column(patches) == [1, 2, 2, 3, 3, 3]


def test_a_cheap_function_makes_no_trips_between_threads(monkeypatch):
    set_limits(monkeypatch, streaming_task_seconds=100)

    def generate():
        return ((x, threading.get_ident()) for x in range(300))

    def stays(element):
        return element[0], element[1] == threading.get_ident(), 1 // (200 - element[0])

    seen = []
    with pytest.raises(ZeroDivisionError, match="example 200"):
        seen.extend(fl.from_generator(generate).map(stays).prefetch(threads=2))
    assert [element[0] for element in seen] == list(range(200))
    assert all(element[1] for element in seen[100:])


def test_a_function_that_turns_costly_gets_its_threads_back():
    def work(element):
        if element["x"] >= 300:
            time.sleep(0.02)
        return threading.get_ident()

    assert len(set(list(counting(320).map(work).prefetch(threads=4))[305:])) > 1
