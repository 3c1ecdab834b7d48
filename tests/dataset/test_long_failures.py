"""Failures of the storage that pass, and data in which nothing is sound."""

import errno

import numpy as np
import pytest

import feedline as fl
from support.sources import Noise, Numbers, column, numbers, plain

CHAINS = {
    "examples": lambda ds: ds.shuffle(),
    "batches": lambda ds: ds.shuffle(window=30).shard(1, 2).map(Noise()).repeat(2).batch(7),
    "stream": lambda ds: ds.shuffle().filter(lambda e: e["x"] % 3).shuffle(window=9).batch(4),
}
FAILURES = [fl.StorageError("is gone."), OSError(errno.EIO, "I/O error"), MemoryError()]


class Flaky(Numbers):
    """It cannot read the examples in `away`, until that is emptied."""

    def __init__(self, away, error):
        super().__init__(200, damaged=[7, 120], skip=True)
        self.away, self.error = away, error

    def read(self, indices, keys, context):
        if np.isin(indices, self.away).any():
            raise self.error
        return super().read(indices, keys, context)


@pytest.mark.parametrize("error", FAILURES, ids=repr)
@pytest.mark.parametrize("chain", CHAINS)
def test_the_step_that_met_a_passing_failure_is_made_again(chain, error):
    source = Flaky(list(range(50, 150, 3)), error)
    iterator, seen, errors = iter(CHAINS[chain](fl.from_source(source))), [], 0
    while True:
        try:
            for element in iterator:
                seen += plain([element])
            break
        except type(error):
            errors += 1
            if errors % 2 == 0:
                source.away = source.away[8:]
    assert errors > 2
    assert seen == plain(CHAINS[chain](fl.from_source(Flaky([], error))))


def test_a_generator_is_not_run_again_unasked():
    def generate():
        yield {"x": 1}
        raise fl.StorageError("is gone.")

    iterator = iter(fl.from_generator(generate))
    with pytest.raises(fl.StorageError):
        list(iterator)
    with pytest.raises(RuntimeError, match="state_dict"):
        next(iterator)


ALL = list(range(20))
ENDINGS = {
    "examples": lambda ds: ds,
    "a share": lambda ds: ds.shard(1, 3),
    "batches": lambda ds: ds.batch(4),
    "endless": lambda ds: ds.repeat(),
    "endless batches": lambda ds: ds.repeat().batch(4),
    "many steps": lambda ds: ds.repeat().take(10**9),
    "many repeats": lambda ds: ds.repeat(10**7),
    "a few steps": lambda ds: ds.repeat().take(70),
    "filtered": lambda ds: ds.filter(bool).repeat(),
}
NOTHING_SOUND = {
    "read": lambda: numbers(20, damaged=ALL, skip=True).shuffle(),
    "transform": lambda: numbers(20, skip=True).shuffle().map(Noise(ALL)),
    "after batch": lambda: numbers(20, skip=True).batch(3).map(dict).map(Noise(ALL)),
    "stream": lambda: numbers(20, skip=True).filter(bool).map(Noise(ALL)),
}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("data", NOTHING_SOUND)
def test_data_in_which_nothing_is_sound_raises(data, ending):
    ds = NOTHING_SOUND[data]()
    if data == "after batch" and "batches" in ending:
        ds = ds.unbatch()
    with pytest.raises((fl.CorruptRecordError, fl.ImageError), match="No sound example") as caught:
        for _ in ENDINGS[ending](ds):
            pass
    assert caught.value.path == "numbers" and "on_error" not in str(caught.value)


@pytest.mark.parametrize(
    "chain",
    [
        lambda stream: stream.repeat().map(Noise(ALL)),
        lambda stream: stream.batch(4).map(Noise(ALL)).take(3).repeat(),
        lambda stream: stream.repeat().batch(4).map(Noise(ALL)).take(30),
    ],
)
def test_a_transform_that_loses_all_of_a_stream_raises(chain):
    with pytest.raises(fl.ImageError, match="No sound example"):
        list(chain(numbers(20, skip=True).filter(bool)))


def test_a_rank_whose_shard_is_all_damage_goes_on_to_its_next_epoch(tmp_path):
    paths = fl.write_tfrecord(({"x": x} for x in range(20)), tmp_path / "a", shards=4).paths
    paths[1].write_bytes(paths[1].read_bytes()[:14])
    stream = fl.stream_tfrecord(paths, on_error="skip")
    assert list(stream.shard(1, 4, even=None)) == []
    ranks = [stream.shuffle(window=4).shard(rank, 4, even=None) for rank in range(4)]
    assert sum(len(list(rank.repeat(8))) for rank in ranks) == 8 * 15
    assert [len(list(rank.repeat().take(99))) for rank in ranks] == [99] * 4
    with pytest.raises(fl.CorruptRecordError, match="No sound example"):
        list(stream.shard(1, 4, even=None).repeat())


def test_streamed_shards_in_which_nothing_is_sound_raise(tmp_path):
    (path,) = fl.write_tfrecord([{"x": 1}], tmp_path / "a", shards=1).paths
    record = bytearray(path.read_bytes())
    record[-1] ^= 1
    path.write_bytes(record * 5)
    stream = fl.stream_tfrecord(path, {"x": fl.Fixed((), "int64")}, on_error="skip")
    with pytest.raises(fl.CorruptRecordError, match="No sound example"):
        list(stream.repeat())


def test_a_stretch_of_damage_in_sound_data_does_not_raise():
    ds = numbers(3000, damaged=np.arange(1, 3000), skip=True)
    iterator = iter(ds)
    next(iterator)
    again = iter(ds)
    again.load_state_dict(iterator.state_dict())
    assert list(again) == []
    assert column(ds.repeat().take(6001)) == [0, 0, 0]
    endless = iter(ds.shuffle().repeat())
    assert column(next(endless) for _ in range(4)) == [0] * 4


@pytest.mark.parametrize("even", ["drop", "pad", None])
def test_a_small_share_that_is_all_damage_does_not_raise(even):
    ranks = [numbers(8, skip=True).shard(rank, 8, even=even).map(Noise([5])) for rank in range(8)]
    assert [len(list(rank)) for rank in ranks] == [1, 1, 1, 1, 1, 0, 1, 1]
