"""The HDF5 writer, and a reader that fills the cache, killed or out of room at each step."""

import errno
import itertools
import os

import h5py
import pytest

import feedline as fl
from support.interruptions import interrupt_at, killed_at
from support.wire import payloads_of, shard

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")

CALLS = ("pwrite", "replace", "unlink", "fsync", "rmdir")
OLD, NEW = [1, 2], [3, 4, 5]


def write(folder, values):
    fl.write_hdf5([{"x": x} for x in values], folder / "a.h5", overwrite=True)


def stored(folder):
    assert [name for name in os.listdir(folder) if not name.startswith(".")] == ["a.h5"]
    with h5py.File(folder / "a.h5") as file:
        return file["x"][:].tolist()


def full():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_the_hdf5_writer_killed_at_each_step(tmp_path):
    outcomes = []
    for step in itertools.count():
        write(tmp_path, OLD)
        assert os.listdir(tmp_path) == ["a.h5"]  # what the last one left has been cleared
        if not killed_at(step, lambda: write(tmp_path, NEW), CALLS):
            break
        outcomes.append([OLD, NEW].index(stored(tmp_path)))
    assert outcomes == sorted(outcomes) and outcomes.count(0) > 4 and 1 in outcomes
    assert stored(tmp_path) == NEW


def test_the_hdf5_writer_out_of_room_at_each_step(tmp_path, monkeypatch):
    refused = 0
    for step in itertools.count():
        write(tmp_path, OLD)
        with monkeypatch.context() as patcher:
            calls = interrupt_at(step, patcher.setattr, full, CALLS)
            try:
                write(tmp_path, NEW)
            except fl.StorageError as error:
                assert "Free some space" in str(error) and stored(tmp_path) in (OLD, NEW)
                refused += stored(tmp_path) == OLD
            else:
                assert stored(tmp_path) == NEW
        if next(calls) <= step:
            break
    assert refused > 4


@pytest.mark.parametrize("fault", ["kill", "full"])
def test_a_fault_at_each_step_of_filling_the_cache(tmp_path, monkeypatch, fault):
    records = [b"%d" % n * 9 for n in range(9)]
    path = shard(tmp_path / "a", records, "gzip")
    for step in itertools.count():
        monkeypatch.setenv("FEEDLINE_CACHE", str(tmp_path / str(step)))
        if fault == "kill":
            met = killed_at(step, lambda: fl.read_records(path), CALLS)
        else:
            with monkeypatch.context() as patcher:
                calls = interrupt_at(step, patcher.setattr, full, CALLS)
                assert payloads_of(fl.read_records(path)) == records
            met = next(calls) > step
        assert payloads_of(fl.read_records(path)) == records
        if not met:
            break
    assert step >= 4
