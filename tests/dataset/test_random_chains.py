"""Random chains of methods, each step against what plain lists say it should give."""

import itertools
import json
import os
import pickle
import random
from collections import Counter

import numpy as np
import pytest

import feedline as fl
from support.limits import set_limits
from support.sources import Noise, numbers, plain

CHAINS = int(os.environ.get("FEEDLINE_TEST_CHAINS", "130"))
RANDOM = ("draw", "noise")


def draw(element, rng):
    return {**element, "y": element["y"] * 0 + rng.integers(1 << 40, 1 << 62)}


def same(element):
    return element


def odd(element):
    return element["x"].sum() % 3 != 0


def chosen(length, seed):
    return random.Random(seed).choices(range(length), k=length // 2)


def apply(ds, step):
    match step:
        case ("shuffle", seed, window):
            return ds.shuffle(seed, window=window)
        case ("shard", rank, world, even):
            return ds.shard(rank, world, even=even)
        case ("split", part):
            return ds.split(0.5, 0.3, 0.2)[part]
        case ("batch", size, drop):
            return ds.batch(size, drop_remainder=drop)
        case ("endless", n):
            return ds.repeat().take(n)
        case ("draw",):
            return ds.map(draw)
        case ("same",):
            return ds.map(same)
        case ("noise",):
            return ds.map(Noise())
        case ("filter",):
            return ds.filter(odd)
        case ("subset", seed):
            return ds.subset(chosen(len(ds), seed))
        case ("sample", seed):
            return ds.sample(np.arange(len(ds)) % 3, seed=seed)
        case ("merge",):
            other = fl.from_sequence([{"place": n} for n in range(len(ds))])
            return fl.merge([ds, other]).select("x", "y")
        case ("concat", other):
            return fl.concat([ds, build(other)])
        case ("mix", other, weight):
            return fl.mix([ds, build(other)], [1, weight])
        case (name, *arguments):
            return getattr(ds, name)(*arguments)


def build(chain):
    (count, block, damaged), *steps = chain
    ds = numbers(count, block=block, damaged=damaged, skip=True)
    for step in steps:
        ds = apply(ds, step)
    return ds


def names(chain):
    inner = [names(step[1]) for step in chain[1:] if step[0] in ("concat", "mix")]
    return {step[0] for step in chain[1:]}.union(*inner)


def is_damaged(chain):
    return bool(chain[0][2]) or any(is_damaged(s[1]) for s in chain if s[0] in ("concat", "mix"))


def random_chain(r, steps, inner=False):
    count = r.choice([0, 1, 2, 5, *range(6, 30)])
    chain = [(count, r.randint(1, 8), (r.randrange(30),) if r.random() < 0.2 else ())]
    while len(chain) <= steps:
        even = r.choice(["drop", None] if inner else ["drop", "pad", None])
        world = r.randint(1, 3)
        choices = [
            ("shuffle", r.randrange(3), None),
            ("shuffle", r.randrange(3), r.randint(1, 12)),
            ("shard", r.randrange(world), world, even),
            *[("split", r.randrange(3)), ("take", r.randrange(25)), ("skip", r.randrange(6))],
            *[("repeat", r.randrange(1, 4)), ("repeat_each", 2), ("endless", r.randrange(40))],
            *[("draw",), ("same",), ("cache",)],
            *[("subset", r.randrange(3)), ("sample", r.randrange(3)), ("merge",)],
        ]
        if not inner:
            other = random_chain(r, r.randrange(3), inner=True)
            choices += [("concat", other), ("mix", other, r.choice([0.3, 1, 3]))]
            choices += [("noise",), ("filter",)]
            if "batch" not in names(chain):
                choices += [("batch", r.randint(1, 5), r.random() < 0.5)] * 2
        step = r.choice(choices)
        if step[0] == "shard" and even == "pad" and any(s[-1] == "pad" for s in chain):
            continue
        if step[0] in ("concat", "mix") and ("noise" in names(chain) or "pad" in str(chain)):
            continue
        try:
            build([*chain, step])
        except (ValueError, TypeError, AttributeError):  # refused, or not a stream's method
            continue
        chain.append(step)
    return chain


def epoch_of(chain, epoch):
    ds = build(chain)
    ds.set_epoch(epoch)
    return plain(ds)


def members(elements):
    return Counter(str(element["x"]) for element in elements)


def check_last_step(chain, epoch):
    before, (name, *arguments) = chain[:-1], chain[-1]
    given, made = epoch_of(before, epoch), epoch_of(chain, epoch)
    steps = names(before) & {"batch", "repeat", "endless"}
    if name in ("same", "cache"):
        assert made == given
    elif name == "merge":
        # The other part is not shuffled, so the pairs of epoch 0 stay together.
        first = epoch_of(before, 0)
        assert epoch_of(chain, 0) == [{"x": e["x"], "y": e["y"]} for e in first]
        assert members(made) == members(first)
    elif name == "subset":
        first = epoch_of(before, 0)
        assert members(made) == members(first[n] for n in chosen(len(first), *arguments))
    elif name == "sample":
        weighted = [e for n, e in enumerate(epoch_of(before, 0)) if n % 3]
        assert len(made) == len(given)
        assert members(made).keys() <= members(weighted).keys()
    elif name in RANDOM:
        assert [e["x"] for e in made] == [e["x"] for e in given]
    elif name == "filter":
        assert all(element in given for element in made)
    elif name == "shuffle":
        assert sorted(map(str, made)) == sorted(map(str, given))
    elif name == "repeat_each":
        assert [e["x"] for e in made] == [e["x"] for e in given for _ in range(2)]
    elif name == "repeat":
        assert made[: len(given)] == given
        assert len(made) == len(given) * arguments[0]
    elif name == "concat":
        expected = given + epoch_of(arguments[0], epoch)
        if "draw" in names(arguments[0]):  # A later part draws other numbers than it does alone.
            for element in made[len(given) :] + expected[len(given) :]:
                del element["y"]
        assert made == expected
    elif name in ("take", "skip"):
        part = slice(*arguments) if name == "take" else slice(*arguments, None)
        if steps:
            assert made == given[part]
        else:
            assert members(made) == members(epoch_of(before, 0)[part])
    elif name == "split":
        parts = [e for i in range(3) for e in epoch_of([*before, ("split", i)], epoch)]
        assert members(parts) == members(given if steps else epoch_of(before, 0))
    elif name == "batch":
        size, drop = arguments
        groups = [given[at : at + size] for at in range(0, len(given), size)]
        groups = [group for group in groups if len(group) == size or not drop]
        assert made == [{key: [e[key] for e in group] for key in group[0]} for group in groups]
    elif name == "shard":
        _, world, even = arguments
        ranks = [epoch_of([*before, ("shard", i, world, even)], epoch) for i in range(world)]
        assert max(map(len, ranks)) - min(map(len, ranks)) <= (even is None)
        real = [e for rank in ranks for e in rank if even != "pad" or np.all(e["valid"])]
        assert not members(real) - members(given)
        assert len(given) - len(real) == (len(given) % world if even == "drop" else 0)


def check_passes(chain, r):
    ds = build(chain)
    passes = [plain(ds) for _ in range(3)]
    other = build(chain).prefetch(r.choice([0, 1, 7, None]), threads=r.choice([1, 3, 8]))
    assert plain(other) == passes[0]
    assert plain(pickle.loads(pickle.dumps(other))) == passes[1]

    drawn = [{y for e in elements for y in np.ravel(e["y"]) if y >> 40} for elements in passes]
    assert not any(a & b for a, b in itertools.combinations(drawn, 2))

    for stop in {0, 1, len(passes[1]), r.randint(0, len(passes[1]))}:
        ds = build(chain)
        list(ds)
        iterator, got = iter(ds), []
        for count in (stop, r.randrange(3)):
            got += plain(itertools.islice(iterator, count))
            state = json.loads(json.dumps(iterator.state_dict()))
            ds = r.choice([ds, build(chain)])  # a cache is warm in the one and cold in the other
            iterator = iter(ds)
            iterator.load_state_dict(state)
        assert [got + plain(iterator), plain(ds)] == passes[1:]
    return passes[0]


@pytest.mark.parametrize("seed", range(CHAINS))
def test_a_random_chain(seed, monkeypatch):
    r = random.Random(seed)
    set_limits(monkeypatch, indexed_task_seconds=r.choice([0, 100, 100]))  # how work is grouped
    chain = random_chain(r, r.randint(1, 6))
    print(chain)
    first = check_passes(chain, r)
    if is_damaged(chain):
        return
    ds = build(chain)
    if isinstance(ds, fl.Dataset):
        assert plain(ds[i] for i in range(len(ds))) == first
    check_last_step(chain, r.randrange(3))
