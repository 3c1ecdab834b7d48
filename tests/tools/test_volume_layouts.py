"""Which files the commands take for which column. Each array holds its own number."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest

import feedline as fl
from support.commands import command, report
from support.small_datasets import digits_file, encoded, noise


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(*paths):
    """Give a function that tells an array's path."""
    for number, path in enumerate(paths):
        Path("d", path).parent.mkdir(parents=True, exist_ok=True)
        np.save(Path("d", path + ".npy"), np.full((5, 6, 7), number, np.uint8))
    return lambda array: "+".join(paths[n] for n in np.atleast_1d(array[0, 0, 0]))


def read(capsys, path_of, *arguments):
    """The files of each example that the printed line gives, and the notes."""
    found = report(capsys, "inspect", *arguments)
    dataset = eval(found["python"], {"fl": fl})
    assert len(dataset) == found["examples"]
    assert list(dataset[0]) == [feature["key"] for feature in found["features"]]
    cases = [{k: path_of(e[k]) for k in e if k not in ("name", "affine")} for e in dataset]
    return cases, " ".join(found["notes"])


@pytest.mark.parametrize("names", [["7"], ["1", "2", "10"], ["ann", "bob", "greg"]], ids=str)
@pytest.mark.parametrize(
    "layout",
    [
        {"image": "imagesTr/liver_@", "label": "labelsTr/liver_@"},
        {"image": "imagesTr/c_@_0000+imagesTr/c_@_0001", "label": "labelsTr/c_@"},
        {"image": "Task/raw/images/@", "label": "Task/raw/labels/@"},
        {"image": "img/img_@", "label": "label/label_@"},
        {"image": "images/@", "label": "masks/@_mask"},
        {"t1": "t1/@", "t2": "t2/@", "label": "seg/@"},
        {"image": "@", "label": "labels/@"},
        {"image": "volume-@", "label": "segmentation-@"},
        {"image": "x@", "label": "x@_seg"},
        {"image": "@", "label": "mask_@"},
        {"t1": "c_@_t1", "t2": "c_@_t2", "label": "c_@_seg"},
        {"image": "case_@/imaging", "label": "case_@/segmentation"},
        {"t1": "B_@/B_@_t1", "t1ce": "B_@/B_@_t1ce", "label": "B_@/B_@_seg"},
        {"image": "@/@", "label": "@/@_gt"},
        {"image": "sub-@/anat/sub-@_T1w", "label": "sub-@/anat/sub-@_mask"},
        {"image": "run[2]/volume-@", "label": "run[2]/segmentation-@"},
        {"image": "scan_@"},
    ],
    ids=lambda layout: " ".join(layout.values()),
)
def test_usual_layouts(capsys, layout, names):
    expected = [{key: path.replace("@", name) for key, path in layout.items()} for name in names]
    path_of = write(*(path for case in expected for c in case.values() for path in c.split("+")))
    cases, notes = read(capsys, path_of, "d")
    assert cases == expected and "out" not in notes
    assert ("going by the files' names" in notes) == (len(layout) > 1)


def test_test_images_and_cases_without_partners_are_left_out(capsys):
    path_of = write(
        *("imagesTr/a", "imagesTr/b", "imagesTr/d", "imagesTs/e", "imagesTr/._b"),
        *("labelsTr/b", "labelsTr/c", "labelsTr/d"),
    )
    cases, notes = read(capsys, path_of, "d")
    assert cases == [{"image": f"imagesTr/{n}", "label": f"labelsTr/{n}"} for n in "bd"]
    assert "1 volume: imagesTs/e.npy" in notes and "left out 2 cases" in notes


def test_files_never_pair_by_position(capsys):
    write("images/a", "images/b", "labels/1", "labels/2")
    assert "has no file for" in command(capsys, "inspect", "d", code=1).err
    assert len(report(capsys, "verify", "d", code=1)["faults"]) == 4


def test_the_training_split_is_taken_and_datasets_are_not_mixed(capsys):
    paths = [f"A/{split}/{kind}/1" for split in ("test", "train") for kind in ("images", "labels")]
    cases, notes = read(capsys, write(*paths), "d")
    assert cases == [{"image": paths[2], "label": paths[3]}] and "2 volumes" in notes
    write(*(f"B/Task0{n}/{kind}Tr/1" for n in (1, 2) for kind in ("images", "labels")))
    assert "such as d/B/Task01" in command(capsys, "inspect", "d/B", code=1).err
    write(*(f"C/only/Task0{n}/{kind}Tr/1" for n in (1, 2) for kind in ("images", "labels")))
    assert "such as d/C/only/Task01" in command(capsys, "inspect", "d/C", code=1).err


def test_numbers_are_channels_only_where_cases_share_them(capsys):
    path_of = write("a/x_0000", "a/x_0001", "a/y_0000", "a/y_0001", "b/case_0000", "b/case_0001")
    cases, notes = read(capsys, path_of, "d/a")
    assert cases[1] == {"image": "a/y_0000+a/y_0001"} and "channels" in notes
    assert len(read(capsys, path_of, "d/b")[0]) == 2


def test_globs_and_single_files(capsys):
    path_of = write("a1", "a1_seg", "a2", "a2_seg", "b1", "b1_seg")
    assert read(capsys, path_of, "d/a2.npy")[0] == [{"image": "a2"}]
    assert read(capsys, path_of, "d/*1.npy")[0] == [{"image": "a1"}, {"image": "b1"}]
    assert read(capsys, path_of, "d/*")[0][2] == {"image": "b1", "label": "b1_seg"}
    cases, notes = read(capsys, path_of, "d/a*")
    assert len(cases) == 4 and "one column" in notes


@pytest.mark.parametrize("path", ["d", "."])
def test_columns_that_the_user_names(capsys, path):
    path_of = write("p/1_a", "p/1_b", "q/1", "p/2_a", "p/2_b", "q/2")
    columns = ["x=d/p/*_b.npy", "x=d/p/*_a.npy", "truth=d/q/*.npy"]
    options = [part for column in columns for part in ("--column", column)]
    expected = [{"x": f"p/{n}_b+p/{n}_a", "truth": f"q/{n}"} for n in (1, 2)]
    assert read(capsys, path_of, path, *options)[0] == expected
    assert report(capsys, "inspect", path, *options)["classes"]["key"] == "truth"
    assert report(capsys, "verify", path, *options)["examples"] == 2
    assert read(capsys, path_of, "d", "--column", "y=q")[0] == [{"y": "q/1"}, {"y": "q/2"}]
    assert "NAME=PATTERN" in command(capsys, "inspect", "d", "--column", "q", code=2).err
    assert "is the folder" in command(capsys, "inspect", "d/q/1.npy", *options, code=2).err


def test_hdf5_is_volumes_only_when_asked(capsys):
    for n in (1, 2):
        with h5py.File(f"c{n}.h5", "w") as file:
            file["scan/raw"], file["seg"] = np.full((5, 6, 7), n), np.ones((5, 6, 7), "u1")
    options = "--column", "image=*.h5:scan/raw", "--column", "label=*.h5:seg"
    cases, _ = read(capsys, lambda array: array.sum(), ".", *options)
    assert cases == [{"image": 210, "label": 210}, {"image": 420, "label": 210}]
    assert report(capsys, "inspect", ".", "--column", "label=seg")["format"] == "hdf5"
    assert "only to name" in command(capsys, "verify", ".", "--column", "seg", code=2).err


def test_other_data_keeps_its_format_beside_volumes(capsys):
    write("depth/0", "depth/1", "depth/2", "flow/0")
    Path("d/rgb").mkdir()
    Path("d/rgb/0.png").write_bytes(encoded(noise(0, (8, 8))))
    for path in "d", "d/*/*":
        assert report(capsys, "inspect", path)["format"] == "images"
    digits_file("d/depth/a.h5")
    for path in "d/depth", "d/depth/*":
        assert report(capsys, "inspect", path)["format"] == "hdf5"
    fl.write_tar([{"depth": np.ones((5, 6, 7))}], "d/flow/a")
    assert report(capsys, "inspect", "d/flow", "--column", "x=depth.npy")["format"] == "tar"


@pytest.mark.parametrize(
    ("labels", "name"),
    [
        ({"0": "background", "1": "liver\x1b[2J"}, "liver\x1b[2J"),
        ({"background": 0, "both": [1, 2], "liver": 1}, "liver"),
        (["background", "liver"], None),
    ],
)
def test_the_names_of_labels(capsys, labels, name):
    write("Task/imagesTr/a\x1b[1m", "Task/labelsTr/a\x1b[1m")
    Path("d/Task/dataset.json").write_text(json.dumps({"labels": labels}))
    for path in "d", "d/Task":
        (entry,) = report(capsys, "inspect", path)["classes"]["counts"]
        assert entry == {"label": 1, "name": name, "count": 210, "cases": 1}
    assert "\x1b" not in command(capsys, "inspect", "d", "--all").out
