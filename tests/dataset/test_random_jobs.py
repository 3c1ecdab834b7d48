"""Random jobs on several ranks, stopped at random steps: each resumes rightly or is refused."""

import itertools
import json
import os
import random
from collections import Counter

import numpy as np
import pytest

import feedline as fl
from support.limits import set_limits
from support.sources import Noise, numbers, plain

JOBS = int(os.environ.get("FEEDLINE_TEST_CHAINS", "130"))
STEPS = 70  # where an endless job is cut off
DAMAGED = (3, 4, 11, 17)
# These may follow `shard` in a job that moves to another world size.
ELASTIC = {"shard", "same", "tag", "noise", "batch", "repeat", "endless"}

pytestmark = pytest.mark.filterwarnings("ignore:whole shards are dealt")


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    for name, (start, stop) in enumerate(itertools.pairwise([0, 3, 12, 13, 20, 31])):
        fl.write_tfrecord(({"x": x, "y": 0} for x in range(start, stop)), folder / f"part{name}")
    return folder


def tag(element, rng):
    return {**element, "y": element["y"] * 0 + rng.integers(1 << 40, 1 << 62)}


def source(kind, count, skips, shards):
    if kind == "generator":
        return fl.from_generator(lambda: ({"x": np.int64(x), "y": 0} for x in range(count)))
    if kind == "shards":
        return fl.stream_tfrecord(shards, on_error="skip" if skips else "raise")
    return numbers(count, block=4, damaged=DAMAGED[:2] if skips else (), skip=skips)


def build(job, rank, world, shards=None):
    (kind, count, skips), *steps = job
    ds = source(kind, count, skips, shards)
    for step in steps:
        match step:
            case ("shuffle", window):
                ds = ds.shuffle(1, window=window)
            case ("shard", even):
                ds = ds.shard(rank, world, even=even)
            case ("batch", size, drop):
                ds = ds.batch(size, drop_remainder=drop)
            case ("endless",):
                ds = ds.repeat()
            case ("tag",):
                ds = ds.map(tag)
            case ("same",):
                ds = ds.map(dict)
            case ("noise",):
                ds = ds.map(Noise(DAMAGED[2:] if skips and kind != "generator" else ()))
            case ("filter",):
                ds = ds.filter(lambda element: np.sum(element["x"]) % 3 != 0)
            case ("concat",):
                ds = fl.concat([ds, ds])
            case ("mix",):
                ds = fl.mix([ds, ds], [1, 2])
            case (name, *arguments):
                ds = getattr(ds, name)(*arguments)
    return ds


def random_step(r, names):
    batched = names.count("batch") > names.count("unbatch")
    steps = [
        *[("shuffle", None), ("shuffle", r.randint(1, 9)), ("shuffle", r.randint(5, 40))],
        *[("repeat", r.randint(1, 3)), ("take", r.randint(6, 60)), ("skip", r.randrange(3))],
        *[("tag",), ("same",), ("noise",), ("repeat_each", 2), ("concat",), ("mix",)],
        *[("unbatch",) if batched else ("batch", r.randint(1, 4), r.random() < 0.5)] * 3,
    ]
    # A filter of an endless pass could find nothing, for ever.
    return r.choice([*steps, ("endless",), ("endless",), *[("filter",)] * ("endless" not in names)])


def random_job(r, kinds, shards=None, *, after=None, skips=0.3):
    job = [(r.choice(kinds), r.randint(20, 45), r.random() < skips)]

    def extend(count, allowed=None):
        for _ in range(count):
            step = random_step(r, [name for name, *_ in job[1:]])
            try:
                build([*job, step], 0, 3, shards)
            except (ValueError, TypeError, AttributeError):  # refused, or not a stream's method
                continue
            if allowed is None or step[0] in allowed:
                job.append(step)

    extend(r.randrange(4), after and {"shuffle", "take", "skip", "repeat_each", "concat", "mix"})
    job.extend([("tag",)] * bool(after) + [("shard", r.choice(["drop", "drop", "pad", None]))])
    extend(r.randrange(8), after)
    print(job)
    return job


def resumed(ds, state):
    iterator = iter(ds)
    if state is not None:
        iterator.load_state_dict(json.loads(json.dumps(state)))
    return iterator


def run(iterator, steps):
    return plain(itertools.islice(iterator, steps))


@pytest.mark.parametrize("seed", range(2 * JOBS))
def test_every_rank_resumes_exactly_from_any_ranks_state(seed, shards, monkeypatch):
    r = random.Random(seed)
    set_limits(monkeypatch, remembered_examples=r.choice([0, 1 << 16]))
    job = random_job(r, ["dataset", "dataset", "generator", "shards"], shards)
    world, epoch = r.randint(1, 3), r.randrange(3)

    def fresh(rank):
        ds = build(job, rank, world, shards).prefetch(r.choice([0, 3, None]))
        ds.set_epoch(epoch)
        return ds

    try:
        unbroken = [run(fresh(rank), STEPS) for rank in range(world)]
    except (fl.CorruptRecordError, fl.ImageError) as error:
        assert "No sound example" in str(error) and job[0][2]
        return
    states, done = [None] * world, 0
    for leg in range(4):
        # Ranks that synchronise all stop within the shortest share.
        left = min(map(len, unbroken)) - done
        steps = STEPS - done if leg == 3 else r.choice([0, 1, left, r.randint(0, left)])
        steps = steps if leg == 3 else min(steps, left)
        saved = []
        for rank in range(world):
            try:
                iterator = resumed(fresh(rank), r.choice(states))
            except fl.CheckpointError as error:
                assert ("shard", None) in job and "from another rank" in error.cause
                iterator = resumed(fresh(rank), states[rank])
            with iterator:
                assert run(iterator, steps) == unbroken[rank][done : done + steps]
                saved.append(iterator.state_dict())
        states, done = saved, done + steps


@pytest.mark.parametrize("seed", range(JOBS))
def test_a_job_resumes_with_other_counts_and_goes_on_to_the_next_pass(seed, shards):
    r = random.Random(seed)
    job = random_job(r, ["dataset", "dataset", "generator", "shards"], shards)
    world = r.randint(1, 3)
    if "endless" in str(job):
        job = job[: job.index(("endless",))]

    def fresh(rank, repeats, steps):
        return build([*job, ("repeat", repeats), ("take", steps)], rank, world, shards)

    rank, (repeats, steps) = r.randrange(world), (r.randint(1, 2), r.randint(2, 30))
    counts = repeats + r.randrange(2), r.choice([steps, 2 * steps, steps // 2])
    unbroken = fresh(rank, *counts)
    try:
        whole, following = plain(unbroken), plain(unbroken)
    except (fl.CorruptRecordError, fl.ImageError) as error:
        assert "No sound example" in str(error) and job[0][2]
        return
    first = iter(fresh(rank, repeats, steps))
    done = len(run(first, r.randint(0, steps)))
    again = fresh(rank, *counts)
    assert plain(resumed(again, first.state_dict())) == whole[done:]
    if done <= len(whole):
        assert plain(again) == following


def tags(elements):
    """The examples that are no padding. The first `tag` gives each its own number in each epoch."""
    return [
        int(y)
        for element in elements
        for y, valid in np.broadcast(element["y"], element.get("valid", True))
        if valid
    ]


def move_between_world_sizes(job, r):
    """Return what all ranks saw, and the world size of each leg."""
    seen, state, worlds = [], None, r.choices([1, 2, 3, 5], k=4)
    for leg, world in enumerate(worlds):
        steps = 10_000 if leg == 3 else r.randrange(6)
        iterators = [resumed(build(job, rank, world), state) for rank in range(world)]
        seen += [y for iterator in iterators for y in tags(run(iterator, steps))]
        state = r.choice(iterators).state_dict()
    return seen, worlds


@pytest.mark.parametrize("seed", range(JOBS))
def test_a_job_moves_between_world_sizes(seed):
    r = random.Random(seed)
    job = random_job(r, ["dataset"], after={"same", "batch", "repeat"}, skips=0)
    job = [("batch", step[1], False) if step[0] == "batch" else step for step in job]
    try:
        seen, worlds = move_between_world_sizes(job, r)
    except fl.CheckpointError as error:
        assert ("shard", None) in job and "repeat" in str(job)
        assert "repeated shares of unequal length" in error.cause
        return
    everything = tags(plain(build(job, 0, 1)))
    assert not Counter(seen) - Counter(everything)
    epoch = len(build(job[: job.index(("tag",))], 0, 1))
    for start in range(0, len(everything), epoch):
        left_out = set(everything[start : start + epoch]) - set(seen)
        assert len(left_out) < (max(worlds) if ("shard", "drop") in job else 1)


@pytest.mark.parametrize("seed", range(JOBS))
def test_another_world_size_repeats_nothing_or_is_refused_as_such(seed, shards):
    r = random.Random(seed)
    job = random_job(r, ["dataset", "dataset", "dataset", "shards"], shards, skips=0)
    place = [name for name, *_ in job].index("shard")
    job[place:] = [step for step in job[place:] if step[0] != "tag"]
    job.insert(place, ("tag",))
    before, after = r.sample([1, 2, 3], 2)
    iterators = [iter(build(job, rank, before, shards)) for rank in range(before)]
    steps = r.randrange(8)
    first = [y for iterator in iterators for y in set(tags(run(iterator, steps)))]
    state = r.choice(iterators).state_dict()
    try:
        ranks = [resumed(build(job, rank, after, shards), state) for rank in range(after)]
    except fl.CheckpointError as error:
        later = {name for name, *_ in job[place + 1 :]}
        is_stream = isinstance(build(job, 0, 1, shards), fl.Stream)
        assert is_stream or ("shard", None) in job or later - ELASTIC
        assert "world size" in error.cause or "another number of epochs" in error.cause
    else:
        rest = [y for iterator in ranks for y in tags(run(iterator, 20))]
        assert set(first).isdisjoint(rest)
