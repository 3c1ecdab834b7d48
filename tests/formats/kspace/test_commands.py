"""`inspect` and `preview` of k-space files."""

import os

import h5py
import numpy as np
import pytest
from PIL import Image

import feedline as fl
from support.commands import command, report
from support.kspace_files import IMAGE, bart_samples, write_challenge, write_fastmri, write_hdf5
from support.sheets import MARGIN


def first_picture(capsys, path, sheet, size):
    captions = report(capsys, "preview", path, "-o", sheet, "--size", 2 * size)["captions"]
    with Image.open(sheet) as picture:
        pixels = np.asarray(picture.convert("L"))[MARGIN:, MARGIN:]
    return pixels[: 2 * size : 2, : 2 * size : 2], captions


@pytest.mark.parametrize("coils", [4, None], ids=["multi-coil", "single-coil"])
def test_preview_shows_the_images_of_a_fastmri_folder(tmp_path, capsys, coils):
    (folder := tmp_path / "train").mkdir()
    path = write_fastmri(folder / "a.h5", 2, coils, (64, 36), (32, 32))
    write_fastmri(folder / "b.h5", 1, coils, mask=np.arange(28) % 2)
    pixels, captions = first_picture(capsys, folder, tmp_path / "sheet.png", 32)
    assert captions == ["0: a.h5, slice 0", "1: a.h5, slice 1", "2: b.h5, slice 0"]
    with h5py.File(path) as file:
        target = file["reconstruction_rss"][0]
    assert pixels.max() == 255 and np.corrcoef(pixels.ravel(), target.ravel())[0, 1] > 0.99


def test_preview_grids_a_radial_scan(tmp_path, capsys):
    path = write_challenge(tmp_path / "scan.h5")
    pixels, _ = first_picture(capsys, path, tmp_path / "sheet.png", 32)
    assert np.corrcoef(pixels[::2, ::2].ravel(), IMAGE.ravel())[0, 1] > 0.95


def test_inspect_counts_slices_and_names_the_other_columns(tmp_path, capsys):
    write_fastmri(tmp_path / "a.h5")
    write_fastmri(tmp_path / "b.h5", 2, 6, (48, 20))
    found = report(capsys, "inspect", tmp_path)
    assert (found["format"], found["examples"], found["classes"]) == ("kspace", 5, None)
    assert found["features"][0]["shape"] == [None, 48, None]
    assert found["notes"][0].endswith("give target, max, crop, file, slice, mask.")
    assert len(eval(found["python"], {"fl": fl})) == 5
    write_fastmri(tmp_path / "c.h5", mask=np.arange(28) % 2)
    assert report(capsys, "inspect", tmp_path)["notes"][0].endswith("give crop, file, slice, mask.")


@pytest.mark.filterwarnings("default::feedline.FeedlineWarning")
def test_stray_and_broken_files_stop_neither_command(tmp_path, capsys):
    (folder := tmp_path / "train").mkdir()
    for name in "abcd":
        write_hdf5(folder / f"{name}.h5", reconstruction=np.zeros((3, 8, 8)))
    os.truncate(write_fastmri(folder / "e.h5"), 9000)
    write_fastmri(folder / "f.h5")
    output = command(capsys, "inspect", folder)
    assert "MRI k-space: 3 examples" in output.out and "damaged" in output.out
    assert "passed over 4 files" in output.err
    output = command(capsys, "preview", folder, "-o", tmp_path / "sheet.png")
    assert "Drew 3 of 3" in output.out and "e.h5" in output.err


def test_options_and_tables_keep_the_plain_hdf5_view(tmp_path, capsys):
    path = write_fastmri(tmp_path / "a.h5")
    assert report(capsys, "inspect", path, "--column", "reconstruction_rss")["format"] == "hdf5"
    fl.write_hdf5(fl.read_kspace(path, columns="kspace"), tmp_path / "table.h5")
    assert report(capsys, "inspect", tmp_path / "table.h5")["format"] == "hdf5"


def test_a_scan_that_needs_an_argument_says_where_to_give_it(tmp_path, capsys):
    path = write_hdf5(tmp_path / "a.h5", rawdata=bart_samples(), trajectory=np.ones((3, 5, 5)))
    found = report(capsys, "inspect", path)
    assert len(found["datasets"]) == 2 and "feedline recon" in found["notes"][0]
