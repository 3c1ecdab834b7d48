"""Small shuffled records come from mapped shards, with the errors of plain reads."""

import ctypes
import gc
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import feedline as fl
from feedline.formats.sharded import _source
from support.numbered import numbered_shards
from support.processes import run_python
from support.wire import flip

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux maps shards")

MADV_PAGEOUT = 21
COUNTS, PADDING = [3000, 3000], 500
# Each batch is one call of the source, and has a small part of the records.
READ = """
    import ctypes, sys, zlib, feedline as fl
    dataset = fl.read_tfrecord(sys.argv[1]).shuffle().batch(100)
    for _ in range(3):
        print(sum(zlib.crc32(b"".join(dataset[n]["padding"])) for n in range(len(dataset))))
"""
REFUSING = """
    #include <errno.h>
    int refused;
    long process_vm_writev(void) { ++refused; errno = EPERM; return -1; }
"""
# With a parent's id, the kernel may refuse the call, and the plain reads would hide the fault.
CHECKING = """
    #include <sys/syscall.h>
    #include <unistd.h>
    int own, foreign;
    long process_vm_writev(int pid, void* from, long pieces, void* to, long count, long flags) {
      if (pid != syscall(SYS_getpid)) { ++foreign; return 0; }
      ++own;
      return syscall(SYS_process_vm_writev, pid, from, pieces, to, count, flags);
    }
"""
FORKING = """
    import ctypes, os, sys, feedline as fl
    dataset = fl.read_tfrecord(sys.argv[1]).shuffle().batch(100)
    own, foreign = (ctypes.c_int.in_dll(ctypes.CDLL(sys.argv[2]), n) for n in ("own", "foreign"))
    def report():
        own.value = 0
        for n in range(20 * len(dataset)):
            if dataset[n % len(dataset)] and own.value + foreign.value:
                break
        print(own.value > 0, foreign.value, flush=True)
    report()
    if not os.fork():
        report()
        os._exit(0)
    os.wait()
"""


def preloadable(code, folder):
    shim = folder / "shim.so"
    command = ["cc", "-w", "-shared", "-fPIC", "-o", shim, "-xc", "-"]
    subprocess.run(command, input=code, text=True, check=True)
    return shim


def mapped(folder):
    lines = Path("/proc/self/maps").read_text().splitlines()
    return sum(str(folder.resolve()) in line for line in lines)


def read_all(batches):
    found = (batches[number] for number in range(len(batches)))
    return {n: data for b in found for n, data in zip(b["n"].tolist(), b["padding"], strict=True)}


@pytest.fixture
def folder(tmp_path):
    numbered_shards(tmp_path / "shards", COUNTS, padding=PADDING)
    return tmp_path / "shards"


@pytest.fixture
def batches(folder):
    """Shuffled batches, whose shards have been mapped."""
    batches = fl.read_tfrecord(folder).shuffle().batch(100)
    for _ in range(20):  # On a busy machine, some reads look as if they came from a disk.
        read_all(batches)
        if mapped(folder) == len(COUNTS):
            return batches
    pytest.fail("the shards were never mapped")


def expected():
    rng = np.random.default_rng(0)
    return {n: rng.bytes(PADDING) for n in range(sum(COUNTS))}


def test_mapped_shards_give_their_records(batches):
    assert read_all(batches) == expected()


def test_a_mapping_ends_with_its_dataset(folder):
    batches = fl.read_tfrecord(folder).shuffle().batch(100)
    assert any(read_all(batches) and mapped(folder) for _ in range(20))
    del batches
    gc.collect()
    assert not mapped(folder)


@pytest.mark.parametrize("left", [0, 100_001, -1])
def test_a_mapped_shard_that_shrinks_is_an_error(folder, batches, left):
    path = min(folder.iterdir())
    os.truncate(path, left % path.stat().st_size)
    with pytest.raises(fl.StorageError, match="changed or replaced") as caught:
        batches[0]
    assert caught.value.path == str(path)


def test_a_mapped_shard_that_is_replaced_is_an_error(folder, batches):
    first, second = sorted(folder.iterdir())
    os.replace(shutil.copy(second, folder / "other"), first)
    with pytest.raises(fl.StorageError, match="changed or replaced"):
        batches[0]


def test_damage_in_a_mapped_shard_costs_one_record(folder):
    flip(min(folder.iterdir()), 100)
    batches = fl.read_tfrecord(folder, on_error="skip").shuffle().batch(100)
    for _ in range(20):
        was_mapped = mapped(folder) == len(COUNTS)
        passed = [n for batch in batches.prefetch(2) for n in batch["n"].tolist()]
        assert sorted(passed) == list(range(1, sum(COUNTS)))
        if was_mapped:
            return
    pytest.fail("the shards were never mapped")


def test_shards_that_have_left_memory_are_read_and_not_faulted_in(folder, batches):
    for path in folder.iterdir():
        with open(path, "rb") as file:
            os.fsync(file.fileno())
            for line in Path("/proc/self/maps").read_text().splitlines():
                if line.endswith(str(path.resolve())):
                    start, end = (int(text, 16) for text in line.split()[0].split("-"))
                    span = ctypes.c_void_p(start), ctypes.c_size_t(end - start)
                    ctypes.CDLL(None).madvise(*span, MADV_PAGEOUT)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    before = resource.getrusage(resource.RUSAGE_SELF)
    batch = batches[0]
    after, right = resource.getrusage(resource.RUSAGE_SELF), expected()
    assert batch["padding"].tolist() == [right[n] for n in batch["n"].tolist()]
    if after.ru_inblock == before.ru_inblock:
        pytest.skip("this file system keeps its pages")
    assert after.ru_majflt - before.ru_majflt < 30  # A fault for each record would make 100.


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_child_reads_for_itself(batches):
    right = expected()
    if not (child := os.fork()):
        try:
            os._exit(read_all(batches) != right)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.skipif(not shutil.which("cc"), reason="needs LD_PRELOAD")
def test_a_forked_child_copies_into_its_own_memory(folder, tmp_path):
    shim = preloadable(CHECKING, tmp_path)
    assert run_python(FORKING, folder, shim, LD_PRELOAD=str(shim)).split() == ["True", "0"] * 2


def test_reading_in_order_maps_nothing(folder):
    batches = fl.read_tfrecord(folder).batch(10)
    assert read_all(batches) == read_all(batches) and not mapped(folder)


@pytest.mark.parametrize("cause", ["little memory", "ulimit -v"])
def test_nothing_is_mapped_without_room(folder, monkeypatch, cause):
    if cause == "little memory":
        monkeypatch.setattr(_source, "memory_limit", lambda: 15 * PADDING * sum(COUNTS))
    else:
        monkeypatch.setattr(resource, "getrlimit", lambda _: (1 << 40, 1 << 40))
    batches = fl.read_tfrecord(folder).shuffle().batch(100)
    assert read_all(batches) == read_all(batches) == expected() and not mapped(folder)


def test_all_datasets_share_one_limit(folder, batches, monkeypatch):
    monkeypatch.setattr(_source, "memory_limit", lambda: 20 * PADDING * sum(COUNTS))
    others = fl.read_tfrecord(folder).shuffle().batch(100)
    assert read_all(others) == read_all(others) == expected() and mapped(folder) == len(COUNTS)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs LD_PRELOAD")
def test_a_system_that_refuses_the_copies_gets_plain_reads(folder, tmp_path):
    shim = preloadable(REFUSING, tmp_path)
    script = READ + '    print(ctypes.c_int.in_dll(ctypes.CDLL(sys.argv[2]), "refused").value)'
    *sums, refused = run_python(script, folder, shim, LD_PRELOAD=str(shim)).split()
    assert sums == run_python(READ, folder).split() and refused == "1"
