"""Local files are read a batch at a time, and each fault is still told for its own file."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import feedline as fl
from feedline._buffers import charged_to
from feedline.dataset._budget import Account, Share
from feedline.formats.images import _batch_reader, _files
from feedline.formats.images._batch_reader import BatchReader
from feedline.formats.images._names import Names
from support.image_folders import JPEG, fill, sources


def reader_of(contents):
    Path("data").mkdir()
    for number, data in enumerate(contents):
        Path(f"data/{number}").write_bytes(data)
    return BatchReader("data", Names(map(str, range(len(contents)))))


def read(reader, indices):
    column, refused = reader.read(np.array(indices, np.int64), fl.Context(len(indices)))
    return column.tolist(), refused


@pytest.mark.parametrize("seconds", [0, 1])
def test_files_are_whole_whatever_was_guessed_of_their_sizes(rng, monkeypatch, seconds):
    monkeypatch.setattr(_batch_reader, "_LONGEST_CALL_SECONDS", seconds)
    contents = [rng.bytes(size) for size in (0, 1, 10, 100, 3000, 200_000)]
    reader = reader_of(contents)
    for indices in ([1], [], [0, 0], [1, 2, 5, 0, 3, 5, 4], [2], *rng.integers(6, size=(20, 9))):
        assert read(reader, indices) == ([contents[index] for index in indices], [])


@pytest.mark.parametrize("size", [100_000, 800_000])
def test_the_task_is_charged_for_the_files(size):
    reader = reader_of([bytes(size)])
    for _ in range(2):
        account = Account(Share(1 << 30), 0, 1)
        with charged_to(account):
            assert read(reader, [0] * 64) == ([bytes(size)] * 64, [])
        assert 64 * size <= account.peak < 1.5 * 64 * size


@pytest.mark.parametrize("has_guess", [False, True])
def test_all_but_plain_files_are_refused(has_guess):
    fill("data", "a", "folder/b", "large")
    os.mkfifo("data/pipe")
    os.truncate("data/large", 2**31)
    names = ["a", os.path.abspath("data/a"), "folder", "pipe", "missing", "large", "a\0", "x" * 300]
    names += ["/proc/self/status"]  # Its size is given as 0.
    reader = BatchReader("data", Names(names))
    if has_guess:
        read(reader, [0])
    column, refused = read(reader, [*range(9), -1])
    assert column == [JPEG + b"a"] * 2 + [b""] * 8 and refused == list(range(2, 10))


def test_python_reads_no_plain_file(monkeypatch):
    names = ["a/1.jpg", "a/2 é.jpg", "b/3.jpg"]
    fill("images", *names)
    fill("masks", *names)
    os.rename("images/b", b"images/b\xff")
    os.rename("masks/b", b"masks/b\xff")
    dataset = pickle.loads(pickle.dumps(fl.read_images("images", masks="masks")))
    monkeypatch.setattr(_files, "read_image_file", None)
    assert sources(dataset) == sources(dataset, "mask/encoded") == names
    (batch,) = dataset.batch(3)
    assert batch["image/class/text"].tolist() == [b"a", b"a", b"b\xff"]
    assert batch["image/filename"].tolist() == [b"a/1.jpg", "a/2 é.jpg".encode(), b"b\xff/3.jpg"]


@pytest.mark.skipif(not os.path.exists("/proc/version"), reason="needs Linux")
def test_a_file_that_is_longer_than_it_says_is_read_to_its_end():
    fill(".", "a.jpg")
    (batch,) = fl.read_images(["a.jpg", "/proc/version", "a.jpg"]).batch(3)
    plain = JPEG + b"a.jpg"
    assert batch["image/encoded"].tolist() == [plain, Path("/proc/version").read_bytes(), plain]


@pytest.mark.parametrize(
    ("replace", "cause"),
    [(len, "No such file"), (os.mkdir, "Is a directory"), (os.mkfifo, "not a regular file")],
)
def test_a_file_that_is_replaced_later_is_an_error_at_its_place(replace, cause):
    fill("data", *(f"{number}.jpg" for number in range(30)))
    dataset, seen = fl.read_images("data", on_error="skip"), []
    os.remove("data/20.jpg")
    replace("data/20.jpg")
    with pytest.raises(fl.StorageError, match=rf"20\.jpg.*{cause}"):
        seen.extend(dataset)
    assert len(seen) == 20
