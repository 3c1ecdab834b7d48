import itertools
import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import feedline as fl
from support.sources import Noise, column, flat, numbers, plain

PIPELINES = {
    "plain": lambda: numbers(5),
    "usual": lambda: numbers(23).shuffle(1).map(Noise()).shard(1, 2).batch(3),
    "dropped": lambda: numbers(23).shuffle().shard(0, 3).batch(3, drop_remainder=True),
    "padded": lambda: numbers(13).shuffle().shard(2, 3, even="pad").batch(2),
    "uneven": lambda: numbers(13).shuffle().shard(2, 3, even=None).batch(2).repeat(2),
    "window": lambda: numbers(30).shuffle(window=7).shard(1, 2).batch(4),
    "repeat first": lambda: numbers(7).shuffle().repeat(3).shard(0, 2).batch(3),
    "repeat between": lambda: numbers(11).shuffle().shard(0, 2).repeat(3).map(Noise()).batch(4),
    "repeat twice": lambda: numbers(5).shuffle().repeat(2).batch(3).repeat(2),
    "endless": lambda: numbers(7).shuffle().repeat().batch(3).take(6),
    "split": lambda: numbers(20).shuffle().skip(8).cache().batch(5),
    "batch map": lambda: numbers(9).batch(2).map(lambda b, rng: {**b, "r": rng.random()}),
    "mix": lambda: fl.mix([numbers(5).shuffle(), numbers(9)], [3, 1]).map(Noise()).batch(4),
    "concat": lambda: fl.concat([numbers(5), numbers(4)]).shuffle().repeat_each(2).batch(4),
    "skips": lambda: numbers(9, damaged=[2, 3], skip=True).shuffle(),
    "damaged end": lambda: numbers(6, damaged=[4, 5], skip=True).batch(2, drop_remainder=True),
    "late first": lambda: numbers(1).map(Noise()).repeat(2).shuffle(0),
    "stream": lambda: numbers(20).shuffle().filter(lambda e: e["x"] % 3).batch(3),
}


def resume(ds, state):
    iterator = iter(ds)
    iterator.load_state_dict(json.loads(json.dumps(state)))
    return iterator


@pytest.mark.parametrize("name", PIPELINES)
def test_resuming_from_every_step_gives_the_unbroken_run(name):
    build = PIPELINES[name]
    ds, stream, states = build(), [], []
    for epoch in range(3):
        iterator = iter(ds)
        states.append((epoch, len(stream), iterator.state_dict()))
        for element in iterator:
            stream += plain([element])
            states.append((epoch, len(stream), iterator.state_dict()))
        states.append((epoch, len(stream), iterator.state_dict()))
    for epoch, done, state in states:
        ds = build()
        # A second checkpoint, one step after the first, must be as good.
        iterator = resume(ds, state)
        rest = plain(itertools.islice(iterator, 1))
        ds = build()
        rest += plain(resume(ds, iterator.state_dict()))
        for _ in range(epoch + 1, 3):
            rest += plain(ds)
        assert rest == stream[done:]


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(1, 5), st.integers(0, 4)), max_size=3))
def test_an_epoch_survives_changes_of_world_and_batch_size(legs):
    seen, state = [], None
    for world, size, steps in [*legs, (3, 2, None)]:
        for rank in range(world):
            ds = numbers(61).shuffle(5).shard(rank, world, even="pad").map(Noise()).batch(size)
            ds.set_epoch(4)
            iterator = iter(ds) if state is None else resume(ds, state)
            for batch in itertools.islice(iterator, steps):
                seen += zip(batch["x"][batch["valid"]], batch["noise"], strict=False)
        state = iterator.state_dict()
    whole = numbers(61).map(Noise())
    whole.set_epoch(4)
    assert sorted(seen) == [(e["x"], e["noise"]) for e in whole]


def test_a_repeated_job_resumes_on_another_world_size():
    before = iter(numbers(24).shuffle().shard(0, 2).batch(3).repeat(3))
    list(itertools.islice(before, 5))
    rest = flat(resume(numbers(24).shuffle().batch(4).repeat(3), before.state_dict()))
    assert rest == flat(numbers(24).shuffle().repeat(3).batch(1))[30:]


@pytest.mark.parametrize(
    ("saved", "ours", "reason"),
    [
        (numbers(9).shuffle(1), numbers(9).shuffle(2), r"different seed.*seed=1.*seed=2"),
        (numbers(9).map(Noise()), numbers(9).map(Noise(), seed=1), "different seed"),
        (numbers(9), numbers(8), "different dataset"),
        (fl.from_arrays({"x": [1, 2]}), fl.from_arrays({"x": [1, 3]}), "different dataset"),
        (numbers(9), numbers(9).shuffle(), "other steps"),
        (
            numbers(9).shard(0, 2).shuffle(),
            numbers(9).shard(0, 3).shuffle(),
            r"another world size.*world_size=2.*world_size=3",
        ),
        (
            fl.mix([numbers(9).shard(0, 2), numbers(9).shard(0, 2)], [1, 2]),
            fl.mix([numbers(9).shard(0, 3), numbers(9).shard(0, 3)], [1, 2]),
            r"from another world size.*world_size=2.*world_size=3",
        ),
        (
            numbers(9).shard(0, 2, even=None).skip(1),
            numbers(9).shard(1, 2, even=None).skip(1),
            "from another rank",
        ),
        (numbers(9).batch(2).skip(1), numbers(9).batch(2).skip(2), "different seed or setting"),
        (
            numbers(20).batch(2).split(0.5, 0.5)[0],
            numbers(20).batch(1).split(0.5, 0.5)[0],
            "batch size",
        ),
        (
            numbers(9).batch(3).skip(1).repeat(2),
            numbers(9).batch(2).skip(1).repeat(2),
            "batch size",
        ),
        (numbers(9).take(4).batch(2), numbers(9).take(6).batch(2), "different seed or setting"),
        (numbers(9).repeat(2).repeat(), numbers(9).repeat(3).repeat(), "another number of epochs"),
    ],
)
def test_a_foreign_state_is_refused_with_the_reason(saved, ours, reason):
    with pytest.raises(fl.CheckpointError, match=reason):
        resume(ours, iter(saved).state_dict())


@pytest.mark.parametrize(
    "change",
    [
        *[{"version": 3}, {"epoch": "0"}, {"ranks": [1]}, {"notes": 5}, {"notes": {"sound": "1"}}],
        *[{"progress": value} for value in ([-1], 3, [], [[]], [[[0, 1]]], [[[2, "1"]]], [{}])],
    ],
)
def test_a_damaged_or_newer_state_is_refused(change):
    with pytest.raises(fl.CheckpointError, match=r"version 3|damaged"):
        resume(numbers(3), iter(numbers(3)).state_dict() | change)


def test_a_windowed_shuffle_resumes_only_on_the_same_blocks():
    def build(block, rank):
        return numbers(40, block=block).shard(rank, 3).shuffle(window=4)

    state = iter(build(10, 0)).state_dict()
    iter(build(10, 2)).load_state_dict(state)
    with pytest.raises(fl.CheckpointError, match="other blocks"):
        iter(build(20, 0)).load_state_dict(state)
    iter(numbers(40, block=20).shuffle()).load_state_dict(iter(numbers(40).shuffle()).state_dict())


def job(rank, world, steps, window=None):
    data = numbers(96).shuffle(window=window).shard(rank, world)
    return data.repeat().map(Noise()).batch(4).take(steps)


@pytest.mark.parametrize("window", [None, 20])
@pytest.mark.parametrize("done", [0, 5, 6, 14, 15])
def test_a_job_goes_on_with_more_steps(window, done):
    first = iter(job(1, 4, 15, window))
    before = plain(itertools.islice(first, done)) if done < 15 else plain(first)
    longer, unbroken = job(1, 4, 40, window), job(1, 4, 40, window)
    assert before + plain(resume(longer, first.state_dict())) == plain(unbroken)
    assert plain(longer) == plain(unbroken)  # the pass after it
    assert len(list(resume(job(1, 4, 5, window), first.state_dict()))) == max(5 - done, 0)


@pytest.mark.parametrize("window", [None, 20])
def test_a_job_of_counted_steps_moves_to_another_world_size(window):
    ranks = [iter(job(rank, 4, 100, window)) for rank in range(4)]
    seen = [batch for rank in ranks for batch in itertools.islice(rank, 8)]
    rests = [list(resume(job(rank, 2, 24, window), ranks[0].state_dict())) for rank in range(2)]
    assert list(map(len, rests)) == [16, 16]
    # That is 256 examples: two whole epochs, and 64 of the third.
    counts = Counter(flat(seen + rests[0] + rests[1]))
    assert Counter(counts.values()) == {3: 64, 2: 32}
    assert len(set(flat(seen + rests[0] + rests[1], "noise"))) == 256


def test_a_rank_reads_few_blocks_after_a_change_of_world_size():
    def build(rank, world):
        return numbers(2400, block=20).shuffle(window=40).shard(rank, world).batch(10)

    first = iter(build(0, 4))
    list(itertools.islice(first, 21))
    for rank in range(6):
        rest = flat(resume(build(rank, 6), first.state_dict()))
        # Its 260 examples fill 13 blocks, and it shares a few windows with other ranks.
        assert len(rest) == 260 and len({x // 20 for x in rest}) <= 13 + 6


def test_uneven_ranks_that_repeat_resume_from_any_state_but_keep_their_sizes():
    def build(rank, world=2):
        return numbers(81).shuffle().shard(rank, world, even=None).batch(4).repeat()

    first, second = iter(build(0)), iter(build(1))
    for _ in range(200):
        next(first), next(second)
    resumed = resume(build(1), first.state_dict())
    assert plain(itertools.islice(resumed, 30)) == plain(itertools.islice(second, 30))
    with pytest.raises(fl.CheckpointError, match="shares of unequal length"):
        resume(build(0, 3), first.state_dict())


@pytest.mark.parametrize("stream", [False, True])
def test_a_finished_pass_is_finished_for_a_longer_share_too(stream):
    def build(rank):
        ds = numbers(9).shard(rank, 2, even=None)
        return ds.filter(bool) if stream else ds

    short = iter(build(1))
    assert len(list(short)) == 4
    assert list(resume(build(0), short.state_dict())) == []


def test_skips_on_unbatched_ranks_stand_in_the_way_of_another_world_size():
    def build(rank, world):
        return numbers(40, damaged=[2], skip=True).shard(rank, world)

    ranks = [iter(build(rank, 2)) for rank in range(2)]
    for _ in range(5):
        list(map(next, ranks))
    assert column(resume(build(0, 2), ranks[1].state_dict())) == list(range(12, 40, 2))
    assert column(resume(build(1, 2), ranks[0].state_dict())) == list(range(11, 40, 2))
    with pytest.raises(fl.CheckpointError, match="had skipped damaged examples"):
        resume(build(0, 3), ranks[0].state_dict())
    with pytest.warns(fl.FeedlineWarning, match=r"one will come again.*batch\(\)"):
        resume(build(0, 3), ranks[1].state_dict())


def test_unbatched_ranks_that_skip_go_on_with_more_steps():
    def build(rank, steps):
        return numbers(40, damaged=[1, 3, 5], skip=True).shard(rank, 2).repeat().take(steps)

    for saver in range(2):
        first = iter(build(saver, 30))
        list(itertools.islice(first, 8))
        assert column(resume(build(1, 60), first.state_dict())) == column(build(1, 60))[8:]
