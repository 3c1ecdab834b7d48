"""A resumed stream does no work for the elements that it has delivered."""

import itertools
import json
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

import feedline as fl
from feedline.formats.sharded._stream import ShardStream
from support.sources import Noise, column, flat, numbers, plain

COUNT = 120


class Watch:
    """A map that notes which examples it is given."""

    def __init__(self):
        self.seen = []

    def __call__(self, example):
        self.seen.append(int(example["x"]))
        return example


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("shards") / "train"
    fl.write_tfrecord(({"x": x} for x in range(COUNT)), prefix, shards=4)
    return f"{prefix}@4"


@pytest.fixture(params=["shards", "skipping", "generator", "dataset"])
def source(request, shards):
    if request.param == "generator":
        return lambda: fl.from_generator(lambda: ({"x": np.int64(x)} for x in range(COUNT)))
    if request.param == "dataset":
        return lambda: numbers(COUNT, damaged=[9], skip=True).shuffle().filter(bool)
    on_error = "skip" if request.param == "skipping" else "raise"
    return lambda: fl.stream_tfrecord(shards, on_error=on_error)


def even(example):
    return example["x"] % 2 == 0


CHAINS = {
    "usual": lambda s, watch: s.shuffle(window=16).shard(0, 1).map(watch).repeat(8).batch(7),
    "map last": lambda s, watch: s.shuffle(window=16).repeat(8).map(watch).batch(7),
    "map first": lambda s, watch: s.map(watch).shuffle(window=16).batch(7).repeat(8),
    "two shuffles": lambda s, watch: s.map(watch).shuffle(window=9).repeat(8).shuffle(window=50),
    "transform": lambda s, watch: s.map(watch).map(Noise()).shuffle(window=16).repeat(8).batch(7),
    "split": lambda s, watch: s.shuffle(window=16).skip(5).map(watch).repeat(8).batch(7),
}


def resumed(stream, state):
    iterator = iter(stream)
    iterator.load_state_dict(json.loads(json.dumps(state)))
    return iterator


@pytest.mark.parametrize("chain", CHAINS)
def test_only_what_is_still_owed_is_mapped(source, chain):
    unbroken = plain(CHAINS[chain](source(), dict))
    for done in (1, len(unbroken) * 7 // 10, len(unbroken) - 1):
        first, watch = iter(CHAINS[chain](source(), dict)), Watch()
        list(itertools.islice(first, done))
        rest = plain(resumed(CHAINS[chain](source(), watch), first.state_dict()))
        assert rest == unbroken[done:]
        assert Counter(watch.seen) == Counter(x for e in rest for x in np.ravel(e["x"]))


def test_a_map_before_a_filter_is_not_run_on_what_was_delivered_or_left_behind(source):
    def build(watch):
        return source().map(watch).filter(even).shuffle(window=8).batch(5)

    first, watch = iter(build(dict)), Watch()
    before = flat(itertools.islice(first, 8))
    assert flat(resumed(build(watch), first.state_dict())) == flat(first)
    assert set(watch.seen).isdisjoint(before) and len(watch.seen) < COUNT / 2


def test_earlier_epochs_are_not_read_again():
    calls = []

    def generate():
        calls.append(None)
        return ({"x": np.int64(x)} for x in range(20))

    def build(rank):
        stream = fl.from_generator(generate).filter(even).shuffle(window=4).shard(rank, 2)
        return stream.repeat().batch(5).prefetch(0)

    first, second = iter(build(0)), iter(build(1))
    for _ in range(30):
        next(first), next(second)
    expected = plain([next(second)])
    calls.clear()
    assert plain([next(resumed(build(1), first.state_dict()))]) == expected
    assert len(calls) <= 2


def test_a_rank_of_an_uneven_stream_reads_again_from_anothers_state_and_says_so(shards, caplog):
    def build(rank, watch=dict):
        stream = fl.stream_tfrecord(shards).shuffle(window=8).shard(rank, 3, even=None)
        return stream.map(watch).repeat().batch(7).take(50)

    first, watch = iter(build(0)), Watch()
    list(itertools.islice(first, 40))
    rest = column(resumed(build(1, watch).prefetch(0), first.state_dict()))
    assert rest == column(build(1))[40:]
    assert len(watch.seen) <= 70 + 8
    assert "save each rank's own state" in caplog.text


def test_a_stream_goes_on_with_more_steps(source):
    def build(steps):
        return source().shuffle(window=16).repeat().batch(7).take(steps)

    first = iter(build(30))
    assert plain(first) + plain(resumed(build(45), first.state_dict())) == plain(build(45))


def test_a_state_whose_notes_were_changed_still_resumes_exactly(source):
    def build():
        return source().filter(even).shuffle(window=8).repeat(2)

    first = iter(build())
    list(itertools.islice(first, 70))
    state = first.state_dict()
    state["notes"]["steps"] = [[1]]
    assert plain(resumed(build(), state)) == plain(first)


@pytest.mark.parametrize("counted", [False, True])
def test_anothers_state_costs_one_read_of_the_shards_at_most(
    shards, tmp_path, monkeypatch, counted
):
    index = tmp_path / "index.json" if counted else None
    if counted:
        subprocess.run([sys.executable, "-m", "feedline", "index", shards, "-o", index], check=True)

    def build(rank):
        stream = fl.stream_tfrecord(shards, index=index).shuffle(window=4).shard(rank, 3, even=None)
        return stream.repeat().batch(5).prefetch(0)

    first, second = iter(build(0)), iter(build(1))
    for _ in range(200):
        next(first), next(second)
    expected, again = column([next(second)]), resumed(build(1), first.state_dict())
    opened, stored = [], ShardStream._stored
    monkeypatch.setattr(ShardStream, "_stored", lambda *a: opened.append(a) or stored(*a))
    assert column([next(again)]) == expected
    assert 0 < len(opened) <= (2 if counted else 4 + 2)  # in the 34th epoch


def test_a_generator_that_divides_the_data_itself_resumes_from_anothers_state(monkeypatch):
    def build(rank):
        monkeypatch.setenv("WORLD_SIZE", "2")
        monkeypatch.setenv("RANK", str(rank))
        return fl.from_generator(lambda: ({"x": np.int64(x)} for x in range(rank, 21, 2))).repeat()

    first = iter(build(0))
    list(itertools.islice(first, 35))
    state = first.state_dict()
    assert column(itertools.islice(resumed(build(1), state), 3)) == [11, 13, 15]


@pytest.mark.parametrize("window", [1, 50])
@pytest.mark.parametrize(("before", "done", "after"), [(3, 300, 2), (2, 235, 4), (2, 999, 4)])
def test_a_stream_resumes_with_another_count_of_repeats(shards, window, before, done, after):
    def build(count):
        return fl.stream_tfrecord(shards).repeat(count).shuffle(window=window)

    first = iter(build(before))
    done = len(list(itertools.islice(first, done)))
    assert column(resumed(build(after), first.state_dict())) == column(build(after))[done:]


def test_a_generator_that_differs_from_call_to_call_draws_a_warning_whose_cure_works():
    def build():
        rng = np.random.default_rng(0)
        return fl.from_generator(lambda: ({"x": x} for x in rng.permutation(20))).repeat(5)

    first = iter(build())
    list(itertools.islice(first, 50))
    state = first.state_dict()
    with pytest.warns(fl.FeedlineWarning, match="begins with another element"):
        list(resumed(build(), state))
    assert column(resumed(build(), state | {"notes": {}})) == column(first)
