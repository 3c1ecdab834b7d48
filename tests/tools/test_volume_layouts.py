"""Which files the commands take for which column. Each array holds its own number."""

import json
import os
import re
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
        {"image": "s@/t1", "label": "s@/seg", "brain_mask": "s@/brain_mask"},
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
    said = command(capsys, "inspect", "d", code=1).err
    assert "has no file for" in said and "label is labels/*.npy. --column" in said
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
    for path in "d", "d/Task", "d/Task/dataset.json":
        (entry,) = report(capsys, "inspect", path)["classes"]["counts"]
        assert entry == {"label": 1, "name": name, "count": 210, "cases": 1}
    assert "\x1b" not in command(capsys, "inspect", "d", "--all").out


def faults(capsys, *arguments):
    """The number of sound cases, and each fault's path within the folder."""
    found = report(capsys, "verify", "d", *arguments, code=1)
    return found["examples"], [os.path.relpath(fault["path"], "d") for fault in found["faults"]]


@pytest.mark.parametrize(
    "left_out", ["imagesTs/a", "imagesVa/b", "masksTr/1", "imagesTr/b/c/d/e/f/g/1"]
)
def test_verify_reads_the_volumes_that_are_left_out(capsys, left_out):
    write("imagesTr/1", "imagesTr/2", "labelsTr/1", "labelsTr/2", left_out)
    np.save("d/classes.npy", ["liver"])
    assert report(capsys, "verify", "d")["examples"] == 2
    os.truncate(f"d/{left_out}.npy", 200)
    assert faults(capsys) == (2, [f"{left_out}.npy"])


def test_verify_pairs_the_other_splits(capsys):
    write("imagesTr/1", "labelsTr/1", "imagesTs/2", "imagesVa/3", "labelsVa/3", "imagesVa/4")
    assert faults(capsys) == (2, ["imagesVa/4.npy"])
    os.truncate("d/labelsVa/3.npy", 200)
    assert faults(capsys) == (1, ["imagesVa/4.npy", "labelsVa/3.npy"])


@pytest.mark.parametrize("present", [3, 6])
@pytest.mark.parametrize(
    "layout",
    [
        ["c@/c@_t2", "c@/c@_t1", "c@/c@_seg"],
        ["c@_t2", "c@_t1", "c@_seg"],
        ["imagesTr/c@__PT", "imagesTr/c@__CT", "labelsTr/c@"],
        ["case_@/imaging", "case_@/segmentation"],
        ["case_@/segmentation", "case_@/imaging"],
    ],
    ids=" ".join,
)
def test_a_download_that_stopped_halfway(capsys, layout, present):
    counts = [present, 12, 12]
    write(*(p.replace("@", str(n)) for p, c in zip(layout, counts, strict=False) for n in range(c)))
    sound, paths = faults(capsys)
    assert (sound, len(paths)) == (present, 12 - present)
    assert report(capsys, "inspect", "d")["examples"] == present


def test_what_few_cases_have_is_an_extra_unless_it_is_their_image(capsys):
    write(*(f"c{n}/seg" for n in range(12)), "c0/ct")
    assert faults(capsys)[0] == 1
    write(*(f"c{n}/ct" for n in range(12)), "c0/pet", "c1/pet")
    found = report(capsys, "verify", "d")
    assert found["examples"] == 12 and "only 2 cases have it" in " ".join(found["notes"])


@pytest.mark.parametrize(
    ("paths", "empty", "place"),
    [
        (["case_1/segmentation", "case_2/segmentation"], "case_3", "."),
        (["imagesTr/1", "imagesTs/1"], "labelsTr", "labelsTr"),
        (["labelsTr/1", "imagesTs/1"], "imagesTr", "imagesTr"),
        (["labelsTr/1", "imagesTs/1"], "labelsTs", "."),
        (["labelsVa/1", "imagesTs/1"], "other", "."),
        (["labelsTr/1"], "other", "."),
    ],
)
def test_a_whole_column_is_missing(capsys, paths, empty, place):
    path_of = write(*paths)
    Path("d", empty).mkdir()
    assert faults(capsys) == (0, [place])
    cases, notes = read(capsys, path_of, "d")
    assert list(cases[0].values()) == paths[:1] and re.search("is empty|no images", notes)


def test_folders_with_several_cases_each(capsys):
    images = [f"p{n}/p{n}_frame{frame:02}" for n in (1, 2, 3) for frame in (1, 7 + n)]
    path_of = write(*images, *(f"{each}_gt" for each in images), "p1/p1_4d", "p2/p2_4d")
    assert read(capsys, path_of, "d")[0] == [{"image": p, "label": f"{p}_gt"} for p in images]
    Path("d/p2/p2_frame09_gt.npy").unlink()
    assert faults(capsys) == (5, ["p2/p2_frame09.npy"])


def test_images_that_are_spread_over_folders(capsys):
    cases = [{"image": f"pt{n // 2}/volume-{n}", "label": f"segs/seg-{n}"} for n in range(5)]
    path_of = write(*(path for case in cases for path in case.values()))
    assert read(capsys, path_of, "d")[0] == cases


def test_bids_with_more_folders_than_a_first_look_takes_in(capsys):
    cases = [{key: f"sub-{n}/anat/sub-{n}_{key}" for key in ("T1w", "T2w")} for n in range(70)]
    others = [f"sub-{n}/func/sub-{n}_bold" for n in range(70)]
    path_of = write(*(path for case in cases for path in case.values()), *others)
    assert read(capsys, path_of, "d")[0] == cases


def test_a_named_column_stacks_numbered_channels(capsys):
    path_of = write("a/x_0000", "a/x_0001", "a/y_0000", "a/y_0001")
    cases, _ = read(capsys, path_of, "d", "--column", "image=a/*.npy")
    assert cases == [{"image": f"a/{n}_0000+a/{n}_0001"} for n in "xy"]
    found = report(capsys, "inspect", "d", "--column", "image=a/*_0000.npy")
    assert found["features"][0]["shape"] == [5, 6, 7]


@pytest.mark.parametrize("stray", ["mean.npy", "template.nii"])
def test_images_that_a_first_look_does_not_reach(capsys, stray):
    for n in range(70):
        Path(f"d/c{n}/images").mkdir(parents=True)
        Path(f"d/c{n}/images/0.png").write_bytes(encoded(noise(0, (8, 8))))
    write("mean")
    Path("d/mean.npy").rename(Path("d", stray))
    found = report(capsys, "inspect", "d")
    assert (found["format"], found["examples"]) == ("images", 70)


def test_no_number_of_arrays_outweighs_an_image(capsys):
    write(*(f"embeddings/{n}" for n in range(30)))
    Path("d/images").mkdir()
    Path("d/images/0.png").write_bytes(encoded(noise(0, (8, 8))))
    for path in "d", "d/*/*":
        assert report(capsys, "inspect", path)["format"] == "images"
    assert report(capsys, "inspect", "d", "--column", "x=embeddings")["examples"] == 30


@pytest.mark.parametrize("other", ["a.zip", "k.cfl"])
def test_an_array_beside_other_data_is_no_dataset(capsys, other):
    write("mask")
    Path("d", other).write_bytes(bytes(64))
    assert "no images" in command(capsys, "inspect", "d", code=1).err


def test_hdf5_datasets_that_are_named_like_files(capsys):
    write("mean")
    with h5py.File("d/a.h5", "w") as file:
        file["x/depth.npy"] = np.zeros((4, 3))
    for path in "d", "d/a.h5":
        found = report(capsys, "inspect", path, "--column", "d=x/depth.npy")
        assert (found["format"], found["examples"]) == ("hdf5", 4)


def test_one_hdf5_file_with_datasets_as_channels(capsys):
    Path("d").mkdir()
    with h5py.File("d/a.h5", "w") as file:
        file["t1"], file["t2"] = np.full((5, 6, 7), 1), np.full((5, 6, 7), 2)
    for path, pattern in ("d/a.h5", "d/a.h5"), ("d/a.h5", "a.h5"), ("d", "*.h5"):
        options = "--column", f"x={pattern}:t2", "--column", f"x={pattern}:t1"
        assert read(capsys, lambda x: x[0, 0, 0].tolist(), path, *options)[0] == [{"x": [2, 1]}]
        assert report(capsys, "verify", path, *options)["examples"] == 1
    assert "one HDF5" in command(capsys, "inspect", "d/a.h5", "--column", "x=*.h5:t1", code=2).err


def test_hdf5_volumes_without_their_values(capsys):
    Path("d").mkdir()
    with h5py.File("d/a.h5", "w") as file:
        layout = h5py.VirtualLayout((8, 8, 8), "i2")
        layout[:] = h5py.VirtualSource("gone.h5", "x", (8, 8, 8))
        file.create_virtual_dataset("virtual", layout)
        file.create_dataset("part", (8, 8, 8), "i2", chunks=(4, 4, 4))[:4] = 1
        file.create_dataset("none", (8, 8, 8), "i2")
    assert faults(capsys, "--column", "x=*.h5:virtual") == (0, ["a.h5"])
    for name, words in ("part", "4 of its 8 chunks were never"), ("none", "was never written"):
        (note,) = report(capsys, "verify", "d", "--column", f"x=*.h5:{name}")["notes"]
        assert words in note
