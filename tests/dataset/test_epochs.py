"""Epochs never repeat silently."""

import itertools
import pickle

import pytest

from support.sources import Noise, column, flat, numbers, plain


def orders(count):
    ds = numbers(40).shuffle()
    return [column(ds) for _ in range(count)]


def test_batching_anew_and_breaking_early_both_move_on():
    ds = numbers(40).shuffle()
    seen = [flat(itertools.islice(ds.batch(4), 2)) for _ in range(3)]
    assert seen == [order[:8] for order in orders(3)]


def test_a_peek_len_and_indexing_use_no_epoch():
    ds = numbers(40).shuffle()
    next(iter(ds)), len(ds), ds[3], next(iter(ds.batch(4)))
    assert column(ds) == orders(1)[0]


def test_a_pass_of_one_element_uses_an_epoch():
    ds = numbers(40).shuffle().batch(40)
    assert [next(iter(ds))["x"].tolist() for _ in range(2)] == orders(2)


def test_set_epoch():
    ds = numbers(40).shuffle()
    for epoch in (2, 0, 2):
        ds.batch(3).set_epoch(epoch)
        assert column(ds) == orders(3)[epoch]


def test_repeat_runs_successive_epochs_and_uses_them_up():
    ds = numbers(40).shuffle()
    assert flat(ds.repeat(2).repeat(2).batch(7)) + column(ds) == list(itertools.chain(*orders(5)))
    list(ds.repeat().take(41))
    assert column(ds) == orders(8)[7]


def test_each_part_counts_for_itself_even_when_cut_anew():
    busy, idle = numbers(40).shuffle(), numbers(40).shuffle()
    first = column(busy.take(20))
    assert column(busy.take(20)) != first
    assert column(busy.skip(20)) == column(idle.skip(20))
    busy.set_epoch(0)
    assert column(busy.take(20)) == first
    assert column(busy) == orders(2)[1]


def test_every_copy_of_an_example_gets_its_own_draw():
    one = numbers(1)
    for ds in (
        one.map(Noise()).repeat_each(3).repeat(2),
        one.repeat(2).repeat_each(3).map(Noise()),
        one.repeat_each(6).map(lambda e, rng: {"noise": rng.random()}).batch(1),
    ):
        assert len({str(e["noise"]) for e in plain(ds) + plain(ds)}) == 12


def test_draws_follow_the_example_and_not_its_position():
    def draws(ds):
        return {int(e["x"]): e["r"] for e in ds.map(lambda e, rng: {**e, "r": rng.random()})}

    assert draws(numbers(20)) == draws(numbers(20).shuffle())


def test_stages_and_seeds_draw_differently():
    def draw(e, rng):
        return {"r": [*e.get("r", []), rng.random()]}

    values = [*numbers(1).map(draw).map(draw)[0]["r"], *numbers(1).map(draw, seed=1)[0]["r"]]
    assert len(set(values)) == 3


def test_a_transform_draws_alike_wherever_it_stands():
    expected = plain(numbers(10).map(Noise()).batch(4))
    assert plain(numbers(10).batch(4).map(Noise())) == expected
    assert plain(numbers(10).map(dict).map(Noise()).batch(4)) == expected
    assert plain(numbers(10).batch(4).map(dict).map(Noise())) == expected


@pytest.mark.parametrize("pickled", [False, True])
def test_set_epoch_on_an_earlier_step_reaches_later_ones(pickled):
    shuffled = numbers(40).shuffle()
    batches = shuffled.map(Noise()).shard(0, 2).map(Noise()).batch(4)
    if pickled:
        batches, shuffled = pickle.loads(pickle.dumps((batches, shuffled)))
    first, second = plain(batches), plain(batches)
    shuffled.set_epoch(0)
    assert [plain(batches), plain(batches)] == [first, second]


@pytest.mark.parametrize("stream", [False, True])
def test_repeating_steps_of_an_endless_repeat_meets_no_epoch_twice(stream):
    ds = numbers(40).shuffle().filter(len) if stream else numbers(40).shuffle()
    seen = flat(ds.repeat().batch(10).take(8).repeat(2))
    assert seen == list(itertools.chain(*orders(4)))


def test_ranks_stay_in_step_when_a_lap_ends_between_two_epochs():
    endless = numbers(5).shuffle().repeat()
    ranks = [column(endless.shard(rank, 2).take(3).repeat(2)) for rank in range(2)]
    assert sorted([*ranks[0][3:], *ranks[1][3:5]]) == list(range(5))
    assert ranks[0][3:] == column(numbers(5).shuffle().repeat(3))[10::2]


@pytest.mark.parametrize("stream", [False, True])
def test_a_take_that_grows_does_not_repeat_its_draws(stream):
    ds = numbers(20).map(Noise())
    ds = ds.filter(len) if stream else ds
    draws = [draw for n in (4, 5, 6) for draw in column(ds.take(n), "noise")]
    assert len(set(draws)) == 15
    assert column(ds.skip(6), "noise") == column(numbers(20).map(Noise()), "noise")[6:]
