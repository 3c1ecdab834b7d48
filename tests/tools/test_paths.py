"""What the commands make of a path, and the line of Python that `inspect` prints for it."""

import contextlib
import gzip
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

import feedline as fl
from support.commands import command, report
from support.image_folders import JPEG, fill, labels, sources, zipped
from support.small_datasets import digits_file, photo_shards


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def inspect(capsys):
    """Gives the line, its dataset and the notes."""

    def inspect(*arguments):
        found = report(capsys, "inspect", *arguments)
        dataset = eval(found["python"], {"fl": fl})
        assert len(dataset) == found["examples"]
        return found["python"], dataset, " ".join(found["notes"])

    return inspect


@pytest.fixture(params=["folder", "zip"])
def images(request):
    def images(names):
        if request.param == "zip":
            return zipped("d[1].zip", *names.split())
        fill("d[1]", *names.split())
        return "d[1]"

    return images


def test_splits(images, inspect, capsys):
    path = images("train/ant/0.jpg train/bee/0.jpg train/cat/0.jpg val/cat/0.jpg")
    _, train, notes = inspect(path)
    assert labels(train) == [0, 1, 2] and "--split: val" in notes
    _, val, notes = inspect(path, "--split", "val")
    assert labels(val) == [2] and "differ in their classes" in notes
    assert "train, val" in command(capsys, "inspect", path, "--split", "x", code=1).err
    for arguments in ["verify", path], ["convert", path, "out"]:
        found = report(capsys, *arguments)
        assert found["examples"] == 4 and "seem to be splits" in found["notes"][0]
    assert report(capsys, "convert", path, "val", "--split", "val")["examples"] == 1


@pytest.mark.parametrize(
    "names",
    [
        "images/a.jpg masks/a.png",
        "set/img/a.jpg set/gt/a.png",
        "train/images/a.jpg train/masks/a.png val/images/a.jpg val/masks/a.png",
        "images/training/a.jpg annotations/training/a.png images/val/a.jpg annotations/val/a.png",
        "train_images/a.jpg train_masks/a.png test_images/a.jpg test_masks/a.png",
    ],
)
def test_images_and_masks(images, inspect, names):
    _, dataset, notes = inspect(images(names))
    assert sources(dataset) + sources(dataset, "mask/encoded") == names.split()[:2]
    assert "image/class/label" not in dataset[0] and "paired by stem" in notes


def test_masks_that_are_missing_or_do_not_pair(images, inspect, capsys):
    path = images("images/a.jpg images/b.jpg masks/a_mask.png")
    line, dataset, notes = inspect(path)
    assert "classes=False" in line and len(dataset) == 3 and "do not pair" in notes
    shutil.rmtree(path, ignore_errors=True)
    _, dataset, notes = inspect(images("images/a.jpg images/b.jpg masks/b.png"))
    assert sources(dataset) == ["images/b.jpg"] and "no mask for 1 image" in notes
    checked = report(capsys, "verify", path)
    assert checked["images"] == 3 and "no mask for 1 image" in checked["notes"][0]


@pytest.mark.parametrize(
    "arguments",
    [["inspect"], ["verify"], ["preview"], ["convert", "out"], ["bench", "--seconds", "0.01"]],
)
def test_every_command_says_what_it_left_out(images, capsys, arguments):
    path = images("cat/0.jpg dog/0.jpg dog/1.jxl labels.csv")
    notes = " ".join(report(capsys, arguments[0], path, *arguments[1:])["notes"])
    assert "labels.csv" in notes and "dog/1.jxl" in notes


def test_labels_beside_the_folder_of_images(images, inspect):
    _, dataset, notes = inspect(images("images/0.jpg labels/0.txt"))
    assert "image/class/label" not in dataset[0] and "labels/0.txt" in notes


def test_images_beside_subfolders(images, inspect):
    _, dataset, notes = inspect(images("cover.png cat/0.jpg dog/0.jpg"))
    assert len(dataset) == 3 and "cover.png" in notes


def test_files_of_images(inspect, capsys):
    fill(".", "0.jpg", "1.jpg", "photo")
    assert inspect("0.jpg")[0] == 'fl.read_images(["0.jpg"])'
    assert sources(inspect("photo")[1]) == ["photo"]
    assert sources(inspect("*.jpg")[1]) == ["0.jpg", "1.jpg"]
    assert report(capsys, "verify", "*.jpg")["images"] == 2


@pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")
def test_a_folder_is_read_as_what_most_of_it_is(inspect, capsys):
    for folder in "flat", "classes/a", "classes/b":
        fill(folder, *(f"{n}.jpg" for n in range(20)))
    for folder in "flat", "classes":
        fl.write_hdf5([{"n": 0}], f"{folder}/stray.h5")
        line, _, notes = inspect(folder)
        assert line == f'fl.read_images("{folder}")' and "stray.h5" in notes
    assert inspect("flat", "--column", "n")[0].startswith("fl.read_hdf5")
    photo_shards(Path("shards"))
    fill("shards", "preview.png"), digits_file("shards/stray.h5")
    for path in "shards", "shards/*":
        line, _, notes = inspect(path)
        assert line == f'fl.read_tfrecord("{path}")' and "preview.png" in notes and "stray" in notes
    fl.write_tfrecord([{"x": JPEG * 99}], "large/t")
    fill("large", "0.png", "1.png", "2.png")
    assert inspect("large")[0] == 'fl.read_tfrecord("large")'


def test_data_in_subfolders(inspect, capsys):
    photo_shards(Path("repo/data/1.0"))
    fill("repo", "banner.png", "assets/logo.png")
    line, _, notes = inspect("repo")
    assert line == 'fl.read_tfrecord("repo/data/1.0")' and "banner" in notes and "assets" in notes
    photo_shards(Path("repo/data/2.0"))
    assert "data/1.0, data/2.0" in command(capsys, "inspect", "repo", code=1).err


def test_missing_shards_under_brackets_and_in_braces(inspect, capsys):
    for folder in "run[2]", "run2":
        fl.write_tfrecord(({"x": folder} for _ in range(5)), f"{folder}/t", shards=5)
    gone = Path("run[2]/t-00002-of-00005.tfrecord").resolve()
    gone.unlink()
    for path in "run[2]", "run[2]/t@5", "run[2]/t-*", "run[2]/t-{00000..00004}-of-00005.tfrecord":
        assert [fault["path"] for fault in report(capsys, "verify", path, code=1)["faults"]] == [
            str(gone)
        ]
        line = report(capsys, "inspect", path)["python"]
        with pytest.warns(fl.FeedlineWarning) if "{" not in path else contextlib.nullcontext():
            assert [e["x"] for e in eval(line, {"fl": fl})] == [b"run[2]"] * 4
    assert "missing shards (1)" in command(capsys, "convert", path, "out", code=1).err


def test_files_that_no_command_reads(capsys):
    digits_file("a.h5")
    nifti = struct.pack("<i", 348).ljust(344, b"\0") + b"n+1\0" + bytes(99)
    np.savez("a.npz", x=[1])
    Path("a.vol").write_bytes(nifti)
    Path("a.gz").write_bytes(gzip.compress(nifti))
    Path("a.h5.gz").write_bytes(gzip.compress(Path("a.h5").read_bytes()))
    words = {
        "a.vol": "end in .nii",
        "a.gz": "NIfTI",
        "a.h5.gz": "Decompress",
        "a.npz": "from_arrays",
    }
    for name, word in words.items():
        said = command(capsys, "inspect", name, code=1).err
        assert word in said and "damaged" not in said and "TFRecord" not in said
    Path("packed").mkdir(), shutil.move("a.h5.gz", "packed")
    assert "Decompress" in command(capsys, "inspect", "packed", code=1).err


def test_arrays_of_barts(inspect):
    def write(name, values):
        Path(f"{name}.hdr").write_text(f"# Dimensions\n{' '.join(map(str, values.shape))}\n")
        values.astype(np.complex64).ravel("F").tofile(f"{name}.cfl")

    write("scan", np.ones((1, 16, 12, 2)))
    line, dataset, notes = inspect("scan.hdr")
    assert line == 'fl.read_kspace("scan.hdr", trajectory="cartesian")' and "radial" in notes
    assert dataset[0]["kspace"].shape == (2, 16, 12)
    spokes = np.arange(-8, 8)[:, None] * np.exp(1j * np.linspace(0, 3, 12))
    write("traj", np.stack([spokes.real, spokes.imag, 0 * spokes.real]))
    line, dataset, _ = inspect("scan.cfl")
    assert 'trajectory="traj.cfl"' in line and dataset[0]["kspace"].shape == (2, 192)
