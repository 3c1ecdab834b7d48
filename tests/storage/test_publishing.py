"""A writer that is cut off at any step never leaves old and new shards mixed."""

import errno
import itertools
import os
import shutil
import subprocess
import sys
import textwrap
import threading

import psutil
import pytest

import feedline as fl
from support.interruptions import interrupt_at, killed_at
from support.processes import run_python
from support.written import visible

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")


def write(folder, payload, shards, overwrite=True):
    fl.write_tfrecord([payload] * shards, folder / "t", shards=shards, overwrite=overwrite)


def complete(payload, shards):
    return {f"t-{n:05}-of-{shards:05}.tfrecord": [payload] for n in range(shards)}


def check_what_readers_see(folder, old, new):
    found = visible(folder)
    assert found.items() <= old.items() or found.items() <= new.items()
    if found not in (old, new):
        with pytest.raises(fl.StorageError):
            fl.read_records(folder / "t-*")


@pytest.mark.parametrize("shards", [2, 3])
def test_a_kill_at_each_step(tmp_path, shards):
    old, new, outcomes = complete(b"old", 3), complete(b"new", shards), []
    for step in itertools.count():
        write(tmp_path, b"old", 3)
        if not killed_at(step, lambda: write(tmp_path, b"new", shards)):
            break
        check_what_readers_see(tmp_path, old, new)
        with pytest.raises(fl.StorageError, match="already"):
            write(tmp_path, b"next", 1, overwrite=False)
        outcomes.append([old, new].index(visible(tmp_path)))
        assert len(os.listdir(tmp_path)) == len(fl.read_records(tmp_path))  # one record a shard
    assert outcomes == sorted(outcomes) and outcomes.count(0) > 3 + shards and 1 in outcomes


def cut_off_with_one_new_shard(folder):
    write(folder, b"old", 2)
    for step in itertools.count():
        assert killed_at(step, lambda: write(folder, b"new", 2))
        if [b"new"] in visible(folder).values():
            return
        write(folder, b"old", 2)


def test_a_kill_at_each_step_of_restoring(tmp_path):
    cut_off_with_one_new_shard(tmp_path / "start")
    for step in itertools.count():
        folder = shutil.copytree(tmp_path / "start", tmp_path / str(step))
        killed = killed_at(step, lambda folder=folder: write(folder, b"next", 1, overwrite=False))
        check_what_readers_see(folder, complete(b"old", 2), complete(b"new", 2))
        with pytest.raises(fl.StorageError, match="already"):
            write(folder, b"next", 1, overwrite=False)
        assert visible(folder) == complete(b"old", 2) and len(os.listdir(folder)) == 2
        if not killed:
            break
    assert step > 4


def test_a_marker_without_its_journal_stays_until_a_write_succeeds(tmp_path):
    cut_off_with_one_new_shard(tmp_path)
    shutil.rmtree(next(tmp_path.glob(".*.tmp")))
    with pytest.raises(fl.StorageError, match="already"):
        write(tmp_path, b"next", 1, overwrite=False)
    with pytest.raises(fl.StorageError, match="interrupted"):
        fl.read_records(tmp_path)
    write(tmp_path, b"next", 1)
    assert os.listdir(tmp_path) == list(complete(b"next", 1))


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "full"), KeyboardInterrupt()], ids=repr)
def test_an_error_at_each_step(tmp_path, monkeypatch, error):
    def fail():
        raise error

    restored = 0
    for step in itertools.count():
        write(tmp_path, b"old", 3)
        with monkeypatch.context() as patcher:
            calls = interrupt_at(step, patcher.setattr, fail)
            try:
                write(tmp_path, b"new", 2)
            except (fl.StorageError, KeyboardInterrupt):
                restored += visible(tmp_path) == complete(b"old", 3)
        assert visible(tmp_path) in (complete(b"old", 3), complete(b"new", 2))
        assert len(fl.read_records(tmp_path))
        if next(calls) <= step:
            break
    assert restored > 5


@pytest.mark.parametrize("writer", ["shards", "one file"])
def test_a_full_disk(tmp_path, writer):
    write(tmp_path, b"old", 1)
    code = """
        import itertools, resource, sys, feedline as fl
        endless = itertools.repeat(bytes(100_000))
        fl.write_tfrecord, fl.TFRecordWriter
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_500_000,) * 2)
        try:
            if sys.argv[2] == "shards":
                fl.write_tfrecord(endless, sys.argv[1], shards=2, overwrite=True)
            with fl.TFRecordWriter(sys.argv[1] + "-00000-of-00001.tfrecord") as writer:
                list(map(writer.write, endless))
        except fl.StorageError as error:
            print(error)
    """
    assert "Free some space" in run_python(code, tmp_path / "t", writer)
    assert visible(tmp_path) == complete(b"old", 1) and len(os.listdir(tmp_path)) == 1


def test_a_lost_write_that_only_an_early_sync_hears_of(tmp_path, monkeypatch):
    heard, fsync = threading.Event(), os.fsync

    def failing_once(descriptor):
        if heard.is_set():
            return fsync(descriptor)
        heard.set()
        raise OSError(errno.EIO, "lost")

    monkeypatch.setattr(os, "fsync", failing_once)
    writer = fl.TFRecordWriter(tmp_path / "a")
    writer.write(bytes(5 << 20))
    assert heard.wait(30)
    with pytest.raises(fl.StorageError, match="Input/output error"):
        writer.close()
    assert not os.listdir(tmp_path)


def test_a_second_writer_is_refused_while_the_first_lives(tmp_path):
    code = """
        import sys, feedline as fl
        def items():
            yield from range(100)
            print(flush=True)
            sys.stdin.read()
        fl.write_tfrecord(items(), sys.argv[1], process=bytes, processes=True, workers=2)
    """
    command = [sys.executable, "-c", textwrap.dedent(code), tmp_path / "t"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        assert len(psutil.Process(first.pid).children(recursive=True)) >= 2
        with pytest.raises(fl.StorageError, match="another writer"):
            write(tmp_path, b"new", 1)
        first.kill()
        first.communicate(timeout=30)  # the pipe ends only when the workers have gone too
    assert visible(tmp_path) == {}
    write(tmp_path, b"new", 1, overwrite=False)
    assert os.listdir(tmp_path) == list(complete(b"new", 1))


def test_two_writers_in_one_process(tmp_path):
    with fl.TFRecordWriter(tmp_path / "a") as writer:
        with pytest.raises(fl.StorageError, match="another writer"):
            fl.TFRecordWriter(tmp_path / "a")
        writer.write(b"first")
    assert visible(tmp_path) == {"a": [b"first"]}
