"""Large chunks must not make a stream call the user's functions far ahead of the consumer."""

import time

import pytest

import feedline as fl
from feedline.dataset.streaming._iterator import StreamIterator
from feedline.dataset.streaming._tasks import _StageRunner
from feedline.dataset.streaming._window import PIECE
from support.numbered import numbered_shards


class Same(fl.Transform):
    inputs = outputs = ("n",)

    def apply(self, columns, context):
        return columns


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return numbered_shards(tmp_path_factory.mktemp("shards"), [3000, 3000], padding=10)


@pytest.fixture
def shuffled(shards):
    return fl.stream_tfrecord(shards).shuffle(window=4000)


def chunk_lengths(monkeypatch, owner, method):
    lengths, original = [], getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda s, c: lengths.append(len(c)) or original(s, c))
    return lengths


@pytest.mark.parametrize(
    "follow",
    [
        lambda s: s.map(dict),
        lambda s: s.filter(bool),
        lambda s: s.map(Same()),
        lambda s: s.repeat(2).skip(1).map(dict),
    ],
)
def test_a_task_has_one_batch(shuffled, monkeypatch, follow):
    tasks = chunk_lengths(monkeypatch, _StageRunner, "_apply")
    steps = chunk_lengths(monkeypatch, StreamIterator, "_queue")
    list(follow(shuffled.batch(32)))
    assert set(tasks) == set(steps) == {1}


@pytest.mark.parametrize(("steps", "several"), [(None, True), (2, False), (0, False)])
def test_batches_share_a_chunk_unless_steps_are_counted(shuffled, monkeypatch, steps, several):
    lengths = chunk_lengths(monkeypatch, StreamIterator, "_queue")
    list(shuffled.batch(32).repeat(2).prefetch(steps))
    assert (max(lengths) > 1) == several


def test_batches_of_filtered_examples_are_queued_one_by_one(shuffled, monkeypatch):
    lengths = chunk_lengths(monkeypatch, StreamIterator, "_queue")
    list(shuffled.filter(bool).skip(1).batch(32))
    assert set(lengths) == {1}


def test_a_map_before_take_stops_soon(shuffled):
    calls = []
    stream = shuffled.batch(32).map(lambda batch: calls.append(None) or batch).take(3)
    assert len(list(stream.prefetch(threads=2))) == 3 and len(calls) <= 3 + 4


@pytest.mark.parametrize(
    "follow",
    [
        lambda s: s.map(dict),
        lambda s: s.filter(bool),
        lambda s: s.map(Same()).map(dict),
        lambda s: s.map(Same()).prefetch(2),
    ],
)
def test_a_task_after_a_shuffle_has_one_small_piece(shuffled, monkeypatch, follow):
    tasks = chunk_lengths(monkeypatch, _StageRunner, "_apply")
    assert len(list(follow(shuffled))) == 6000 and max(tasks) == PIECE


@pytest.mark.parametrize("window", [1, 700, 4000, 9000])
def test_a_state_is_the_same_however_far_the_stream_has_worked_ahead(shards, window):
    stream = fl.stream_tfrecord(shards[:1]).take(1500).shuffle(window=window).batch(64)
    lazy, eager = iter(stream.prefetch(0)), iter(stream.prefetch(100))
    for _ in zip(lazy, eager, strict=True):
        while eager._pass.total() is None:
            time.sleep(0.001)
        assert eager.state_dict() == lazy.state_dict()


def test_a_state_with_an_early_count_resumes(shuffled):
    stream = shuffled.batch(64)
    first, second = iter(stream), iter(stream)
    next(first)
    state = first.state_dict()
    steps = [6000, state["notes"]["steps"][1]]
    second.load_state_dict(
        state | {"notes": {"steps": steps, "fingerprint": first._fingerprint(steps)}}
    )
    for one, other in zip(first, second, strict=True):
        assert one["n"].tolist() == other["n"].tolist()
        assert first.state_dict() == second.state_dict()
