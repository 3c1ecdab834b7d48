"""Files and links that the user may not read."""

import json
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

import feedline as fl
from support.commands import command
from support.images import encode, picture
from support.numbered import numbered_shards, numbers


@pytest.fixture(autouse=True)
def _here(monkeypatch):
    """A folder that any user can reach, unlike pytest's. Nobody may enter its `private`."""
    with tempfile.TemporaryDirectory() as folder, monkeypatch.context() as patch:
        os.chmod(folder, 0o777)
        patch.chdir(folder)
        patch.setenv("FEEDLINE_CACHE", f"{folder}/cache")
        os.mkdir("private", 0)
        yield


@contextmanager
def ordinary_user():
    """Run the code once before, since this user may be unable to import what it needs."""
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


def photos(count):
    os.makedirs("data/a")
    paths = [Path(f"data/a/{n}.jpg") for n in range(count)]
    for path in paths:
        path.write_bytes(encode(picture(8, 8, 0)))
    return paths


@pytest.mark.parametrize("pattern", ["data", "data/*"])
@pytest.mark.parametrize("name", ["b.tfrecord", "b.h5"])
def test_a_denied_link_counts_only_with_a_name_of_the_data(pattern, name):
    if name == "b.h5":
        read = fl.read_hdf5
        fl.write_hdf5([{"n": 0}, {"n": 1}], "data/a.h5")
    else:
        read = fl.read_tfrecord
        numbered_shards(Path("data"), [2])
    assert numbers(read(pattern)) == [0, 1]
    os.symlink("../private/x", "data/notes.txt")
    with ordinary_user():
        assert numbers(read(pattern)) == [0, 1]
    os.symlink("../private/x", f"data/{name}")
    with ordinary_user(), pytest.raises(fl.StorageError, match=f"{name}: .*Permission denied"):
        read(pattern)


def test_denied_links_among_images():
    photos(2)
    assert len(list(fl.read_images("data"))) == 2
    os.symlink("../../private/x", "data/a/notes.txt")
    with ordinary_user():
        assert len(list(fl.read_images("data"))) == 2
    os.symlink("../../private/x", "data/a/b.jpg")
    os.symlink("../private/x", "data/emu")
    with ordinary_user():
        with pytest.warns(fl.FeedlineWarning, match="emu: this link is left out"):
            images = fl.read_images("data", on_error="skip")
        with pytest.raises(fl.StorageError, match=r"b\.jpg: .*Permission denied"):
            list(images)


@pytest.mark.parametrize("kind", ["images", "coco", "shards", "hdf5", "hdf5 beside notes"])
def test_verify_lists_an_unreadable_file_and_goes_on(capsys, kind):
    arguments = ["data"]
    if kind == "shards":
        first = numbered_shards(Path("data"), [1, 1, 1])[0]
    elif kind.startswith("hdf5"):
        for name in "ab":
            fl.write_hdf5([{"n": 0}], f"data/{name}.h5")
        first = Path("data/NOTES" if "notes" in kind else "data/0.h5")
        first.write_bytes(b"x" if "notes" in kind else Path("data/a.h5").read_bytes())
    else:
        first = photos(3)[0]
    if kind == "coco":
        images = [{"id": n, "file_name": f"{n}.jpg", "height": 8, "width": 8} for n in range(3)]
        document = {"images": images, "annotations": [], "categories": []}
        Path("a.json").write_text(json.dumps(document))
        arguments = ["a.json", "--images", "data/a"]
    command(capsys, "verify", *arguments)
    first.chmod(0)
    with ordinary_user():
        shown = command(capsys, "verify", *arguments, code=1).out
    assert first.name in shown and "Permission denied" in shown
    assert "1 fault. Sound: 2 examples" in shown
