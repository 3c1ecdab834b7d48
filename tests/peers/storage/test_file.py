"""A `File` behaves the same on a disk and behind a URL."""

import io
import os
import pickle

import numpy as np
import pytest

import feedline as fl
from feedline.storage._listing import find_files, joined

DATA = np.random.default_rng(0).bytes(3 << 20)


@pytest.fixture(params=["disk", "web"])
def folder(request, tmp_path):
    (tmp_path / "a").write_bytes(DATA)
    (tmp_path / "b").write_bytes(b"beside")
    return str(tmp_path) if request.param == "disk" else request.getfixturevalue("web").url


def test_every_way_to_read(folder):
    (file,) = pickle.loads(pickle.dumps(find_files(joined(folder, "a"))))
    assert (file.name, file.size) == (f"{folder}/a", len(DATA))
    assert file.read(5, 9) == file.peek(5, 9) == DATA[5:9]
    assert file.read(len(DATA) - 2, 1 << 40) == DATA[-2:] and not file.read(1 << 40, 1 << 41)
    assert b"".join(file.stream(7)) == DATA[7:] and b"".join(file.shared_stream(1)) == DATA
    assert file.sibling("b").read(0, 99) == b"beside"
    rows, across = np.zeros((2, 4), np.uint8), (2 << 20) - 2
    assert file.read_rows(np.array([across, 1]), rows)
    assert rows.tobytes() == DATA[across : across + 4] + DATA[1:5]
    assert not file.read_rows(np.array([0, len(DATA) - 3]), rows)
    source = file.path_or_object()
    with io.FileIO(source) if isinstance(source, str) else source as reader:
        assert reader.seek(-3, os.SEEK_END) == reader.tell() and reader.read(9) == DATA[-3:]


def test_a_change_is_an_error(folder, tmp_path):
    file = find_files(f"{folder}/")[0]
    version = file.version
    os.utime(tmp_path / "a", (0, 0))
    for use in file.require_unchanged, lambda: next(file.stream(strict=True)):
        with pytest.raises(fl.StorageError, match="has changed"):
            use()
    assert find_files(f"{folder}/")[0].version != version


def test_gaps_may_be_allowed(folder, tmp_path):
    (tmp_path / "s-00001-of-00002").touch()
    with pytest.raises(fl.StorageError, match="missing: s-00000-of-00002"):
        find_files(joined(folder, "s@2"))
    (file,) = find_files(joined(folder, "s@2"), gaps=True)
    assert file.name == f"{folder}/s-00001-of-00002"
