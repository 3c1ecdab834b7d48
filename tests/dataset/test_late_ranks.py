"""A bare `shard()` that is called before the ranks exist."""

import multiprocessing
import pickle

import numpy as np
import pytest

import feedline as fl
from support.sources import Noise, column, numbers, plain


def is_odd(example):
    return example["x"] % 2


def counting():
    return ({"x": np.int64(x)} for x in range(30))


CHAINS = {
    "alone": lambda shard: shard(numbers(31)),
    "padded": lambda shard: shard(numbers(31).shuffle(), even="pad").batch(4),
    "windowed": lambda shard: shard(numbers(60).shuffle(window=10)).batch(4),
    "random after": lambda shard: shard(numbers(30)).shuffle(1).batch(4).map(Noise()).map(Noise()),
    "steps": lambda shard: shard(numbers(30).shuffle()).repeat().batch(4).take(9).prefetch(2),
    "split": lambda shard: shard(numbers(30).shuffle()).split(0.4, 0.6)[1].skip(1).repeat_each(2),
    "subset": lambda shard: shard(numbers(30)).subset(iter([4, 1])).cache().with_index(),
    "concat": lambda shard: fl.concat([shard(numbers(30).shuffle()), numbers(3)]).select("x"),
    "mix": lambda shard: fl.mix([shard(numbers(30)), shard(numbers(9))], [1, 2]).batch(3),
    "merge": lambda shard: fl.merge([shard(numbers(9)).select(key) for key in "xy"]),
    "filter": lambda shard: shard(numbers(30).shuffle()).filter(is_odd).batch(2).unbatch(),
    "stream": lambda shard: shard(fl.from_generator(counting)).shuffle(window=4).batch(3).repeat(2),
}


def early(make):
    return make(lambda data, **options: data.shard(**options))


def told(make):
    return make(lambda data, **options: data.shard(1, 3, **options))


@pytest.fixture
def start_ranks(monkeypatch):
    return lambda: (monkeypatch.setenv("RANK", "1"), monkeypatch.setenv("WORLD_SIZE", "3"))


@pytest.mark.parametrize("copy", [lambda data: data, lambda data: pickle.loads(pickle.dumps(data))])
@pytest.mark.parametrize("make", CHAINS.values(), ids=CHAINS)
def test_it_takes_its_share_once_there_are_ranks(make, copy, start_ranks):
    data, expected = copy(early(make)), told(make)
    start_ranks()
    if isinstance(data, fl.Dataset):
        assert len(data) == len(expected)
    assert [plain(data), plain(data)] == [plain(expected), plain(expected)]
    assert iter(data).state_dict() == iter(expected).state_dict()


def by_index(data):
    return [int(data[i]["x"]) for i in range(len(data))]


def test_indices_refer_to_the_length_that_was_last_given(start_ranks):
    data = numbers(9).shard()
    last = len(data) - 1
    start_ranks()
    assert column(data) == [1, 4, 7] and data[last]["x"] == 8
    assert by_index(data) == [1, 4, 7]
    with pytest.raises(IndexError, match="leave out shard"):
        data[last]


@pytest.mark.parametrize("look", [len, repr, by_index, lambda data: data.column("x").tolist()])
def test_every_way_of_reading_sees_the_share(look, start_ranks):
    data = numbers(30).shard()
    assert len(data) == 30
    start_ranks()
    assert look(data) == look(numbers(30).shard(1, 3))


def test_epochs_go_on_and_earlier_steps_still_set_them(start_ranks):
    whole, expected = numbers(30).shuffle(), numbers(30).shuffle().shard(1, 3).map(Noise()).batch(5)
    noisy = whole.shard().map(Noise())
    data = noisy.batch(5)
    data.set_epoch(4)
    list(data)
    start_ranks()
    expected.set_epoch(5)
    assert [plain(data), plain(noisy.batch(5))] == [plain(expected), plain(expected)]
    for setter, epoch in (whole, 2), (noisy, 9):
        setter.set_epoch(epoch)
        expected.set_epoch(epoch)
        assert plain(data) == plain(expected)


def test_a_copy_keeps_the_rank_of_the_process_that_pickled_it(start_ranks, monkeypatch):
    data = numbers(9).shard()
    start_ranks()
    pickled = pickle.dumps(data)
    monkeypatch.undo()
    assert column(pickle.loads(pickled)) == [1, 4, 7]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_rank_takes_its_share(start_ranks):
    data, context = numbers(9).shard(), multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    rank = context.Process(target=lambda: (start_ranks(), results.put(column(data))))
    rank.start()
    rank.join()
    assert rank.exitcode == 0 and results.get() == [1, 4, 7] and len(data) == 9


def test_a_rank_that_was_given_stays(start_ranks):
    data = numbers(4).shard(0, 1)
    start_ranks()
    assert column(data) == [0, 1, 2, 3]


def test_a_step_that_does_not_fit_the_share_says_why(start_ranks):
    data = numbers(9).shard().subset([8])
    start_ranks()
    with pytest.raises((IndexError, ValueError)) as raised:
        len(data)
    assert "before the 3 ranks existed" in raised.value.__notes__[0]


def test_lightnings_other_ranks_run_the_script_before_they_know_their_rank(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "3")
    monkeypatch.setenv("LOCAL_RANK", "1")
    data = numbers(9).shard()
    assert len(data) == 9
    with pytest.warns(fl.FeedlineWarning, match="gives this pass all the data"):
        list(data)
    monkeypatch.setenv("RANK", "1")
    assert column(data) == [1, 4, 7]
