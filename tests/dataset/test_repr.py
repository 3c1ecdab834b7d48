"""What `repr` shows of a dataset and of a stream."""

import functools
import pickle

import numpy as np
import pytest

import feedline as fl


def numbers(count=12):
    return fl.from_arrays({"n": np.arange(count)})


def rows():
    yield {"n": np.arange(3)}


def keep(example, token=None):
    return example


def steps(pipeline):
    return [line[2:] for line in repr(pipeline).partition("\nSteps:\n")[2].splitlines()]


class Untouchable(fl.Source):
    keys = ("n",)

    def __len__(self):
        return 1200

    def read(self, *_):
        pytest.fail("repr went to the data")

    fingerprint = locate = __repr__ = read


def test_it_has_the_length_the_columns_and_the_steps_as_they_were_written():
    # The engine moves the transform in front of the batch.
    data = fl.from_source(Untouchable()).shuffle(3).with_index().batch(500)
    assert repr(data.map(fl.transforms.Cast("n", np.float32))) == (
        "Dataset of 3 batches\n"
        "Columns: 'n', 'index'\n"
        "Steps:\n"
        "  from_source(Untouchable)\n"
        "  shuffle(seed=3)\n"
        "  with_index()\n"
        "  batch(500)\n"
        "  map(Cast)"
    )


@pytest.mark.parametrize(
    ("pipeline", "start"),
    [
        (numbers(1), "Dataset of 1 example\nColumns: 'n'\n"),
        (numbers(0), "Dataset of 0 examples\n"),
        (numbers(2000).map(keep), "Dataset of 2,000 examples\nColumns: not known"),
        (numbers().repeat().batch(2), "Dataset of batches without end\n"),
        (numbers().batch(2).unbatch(), "Stream of examples, of unknown length\nColumns: 'n'\n"),
        (fl.from_generator(rows).batch(2), "Stream of batches, of unknown length\nColumns: not"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_first_lines(pipeline, start):
    assert repr(pipeline).startswith(start)


SHARED = {
    "map(keep)": lambda data: data.map(keep),
    "map(<lambda>, seed=2)": lambda data: data.map(lambda each: each, seed=2),
    "map(keep, processes=2)": lambda data: data.map(keep, processes=2),
    "filter(keep)": lambda data: data.filter(keep),
    "select('n')": lambda data: data.select("n"),
    "with_index()": lambda data: data.with_index(),
    "shuffle(seed=1, window=4)": lambda data: data.shuffle(1, window=4),
    "shard(no ranks yet)": lambda data: data.shard(),
    "shard(0, 2)": lambda data: data.shard(0, 2),
    "shard(1, 2, even=None)": lambda data: data.shard(1, 2, even=None),
    "batch(2, drop_remainder=True)": lambda data: data.batch(2, drop_remainder=True),
    "batch(2, ragged=['n'])": lambda data: data.batch(2, ragged=iter(["n"])),
    "unbatch()": lambda data: data.unbatch(),
    "repeat()": lambda data: data.repeat(),
    "repeat(count=0)": lambda data: data.repeat(0),
    "take(3)": lambda data: data.take(np.int64(3)),
    "skip(3)": lambda data: data.skip(3),
    "prefetch(steps=0, threads=2)": lambda data: data.prefetch(0, threads=2),
}
INDEXED = {
    "shuffle(seed=0)": lambda data: data.shuffle(),
    "repeat_each(2)": lambda data: data.repeat_each(2),
    "split(0.75, 0.25, part=1)": lambda data: data.split(0.75, 0.25)[1],
    "subset(2 examples)": lambda data: data.subset([4, 1]),
    "sample(weights, count=5, seed=0)": lambda data: data.sample(np.ones(12), 5),
    "cache(cache_bytes=1_000_000)": lambda data: data.cache(cache_bytes=10**6),
}


@pytest.mark.parametrize("shown", SHARED | INDEXED)
def test_a_method_adds_its_step_and_leaves_its_input_alone(shown):
    data, stream = numbers(), fl.from_generator(rows)
    assert steps((SHARED | INDEXED)[shown](data)) == ["from_arrays()", shown]
    if shown in SHARED:
        assert steps(SHARED[shown](stream)) == ["from_generator(rows)", shown]
    assert (steps(data), steps(stream)) == (["from_arrays()"], ["from_generator(rows)"])


def test_every_method_is_tried():
    methods = {name for cls in (fl.Dataset, fl.Stream) for name in dir(cls) if name[0] != "_"}
    tried = {shown.partition("(")[0] for shown in SHARED | INDEXED}
    assert methods - tried == {"class_names", "column", "set_epoch"}


def test_a_join_shows_its_parts():
    both = fl.concat([numbers(), numbers().take(2)])
    assert steps(fl.mix([both.shuffle(), numbers()], [3, 0.5], seed=1).batch(2)) == [
        "mix(2 datasets, weights=[3, 0.5], seed=1)",
        "  concat(2 datasets).shuffle(seed=0)",
        "  from_arrays()",
        "batch(2)",
    ]
    merged = fl.merge([numbers(), fl.from_arrays({"m": np.zeros(12)})])
    assert steps(merged) == ["merge(2 datasets)", "  from_arrays()", "  from_arrays()"]
    assert steps(fl.from_sequence([1, 2])) == ["from_sequence(list)"]


def test_it_stays_short():
    wide = fl.from_arrays({f"column {n}": [n] for n in range(500)})
    long = functools.reduce(lambda data, _: data.take(9), range(100), numbers())
    nested = functools.reduce(lambda data, _: fl.concat([data, numbers()]), range(50), numbers())
    odd = fl.from_arrays({"\x1b[2J\n" * 500: [0]})
    many = [numbers()] * 1000
    joins = fl.concat(many), fl.mix(many, [1] * 1000), fl.concat([long]), nested
    for data in wide, wide.select(*wide[0]), long, odd, *joins:
        lines = repr(data).split("\n")
        assert len(lines) < 30
        assert all(len(line) <= 100 and line.isprintable() for line in lines)
    assert steps(joins[0])[-1] == "  ... and 996 more"
    assert f"... and {500 - repr(wide).count('column ')} more" in repr(wide)


def test_a_function_shows_only_its_name():
    class Client:
        def __call__(self, example):
            return example

        def __repr__(self):
            return "Client(token='secret')"

    data = numbers().map(functools.partial(keep, token="secret")).map(Client())
    assert steps(data)[1:] == ["map(keep)", "map(Client)"]


def test_it_survives_pickling():
    data = fl.concat([numbers(), numbers()]).shuffle().map(keep).batch(2)
    for pipeline in data, data.unbatch():
        assert repr(pickle.loads(pickle.dumps(pipeline))) == repr(pipeline)


def test_it_follows_ranks_that_come_later_and_never_raises(monkeypatch):
    data = numbers().shard()
    too_far = data.subset([11])
    monkeypatch.setenv("WORLD_SIZE", "4")
    monkeypatch.setenv("RANK", "no number")
    assert repr(data).startswith("Dataset of 12 examples")
    monkeypatch.setenv("RANK", "1")
    assert repr(data).startswith("Dataset of 3 examples")
    assert steps(data) == steps(numbers().shard()) == ["from_arrays()", "shard(1, 4)"]
    assert steps(too_far) == ["from_arrays()", "shard(no ranks yet)", "subset(1 example)"]
    with pytest.raises(IndexError):
        len(too_far)
