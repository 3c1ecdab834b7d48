"""Small shuffled members come from mapped shards. No checksum would show a wrong copy."""

import io
import os
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest

import feedline as fl

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux maps shards")

COUNT, SIZE = 3000, 512
MEMBERS = {str(n): np.random.default_rng(n).bytes(SIZE) for n in range(COUNT)}


def read_all(batches):
    found = (batches[number] for number in range(len(batches)))
    return {key: data for b in found for key, data in zip(b["__key__"], b["bin"], strict=True)}


@pytest.fixture
def path(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
        for key, data in MEMBERS.items():
            member = tarfile.TarInfo(f"{key}.bin")
            member.size = SIZE
            archive.addfile(member, io.BytesIO(data))
    return (tmp_path / "a.tar").resolve()


@pytest.fixture
def batches(path):
    """Shuffled batches, whose shard has been mapped."""
    batches = fl.read_tar(path).shuffle().batch(100)
    for _ in range(20):  # On a busy machine, some reads look as if they came from a disk.
        read_all(batches)
        if str(path) in Path("/proc/self/maps").read_text():
            return batches
    pytest.fail("the shard was never mapped")


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_child_reads_for_itself(batches):
    if not (child := os.fork()):
        try:
            os._exit(read_all(batches) != MEMBERS)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert read_all(batches) == MEMBERS


def test_a_cut_inside_the_last_member_is_an_error(path, batches):
    last = next(n for n in range(len(batches)) if str(COUNT - 1) in list(batches[n]["__key__"]))
    # The page stays mapped, and has zeros in place of the lost bytes.
    os.truncate(path, COUNT * (tarfile.BLOCKSIZE + SIZE) - 100)
    with pytest.raises(fl.StorageError, match="changed or replaced"):
        batches[last]
