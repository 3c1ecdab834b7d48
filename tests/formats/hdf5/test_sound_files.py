"""Mishaps around a sound file, which must not be called damage."""

import os

import h5py
import numpy as np
import pytest

import feedline as fl
from support.commands import command


def test_a_virtual_dataset_needs_no_working_folder(tmp_path, monkeypatch):
    fl.write_hdf5([{"n": 3}, {"n": 4}], tmp_path / "source.h5")
    layout = h5py.VirtualLayout((2,), np.int64)
    layout[:] = h5py.VirtualSource("source.h5", "n", (2,))
    with h5py.File(tmp_path / "virtual.h5", "w") as file:
        file.create_virtual_dataset("n", layout)
    (gone := tmp_path / "gone").mkdir()
    monkeypatch.chdir(gone)
    gone.rmdir()
    assert [example["n"] for example in fl.read_hdf5(tmp_path / "virtual.h5")] == [3, 4]


@pytest.mark.parametrize(("option", "noun"), [("--column", "dataset"), ("--group", "group")])
def test_a_name_that_is_not_utf8_is_not_found(tmp_path, capsys, option, noun):
    fl.write_hdf5([{"n": 3}], path := tmp_path / "a.h5")
    shown = command(capsys, "inspect", path, option, os.fsdecode(b"n\xff"), code=1).err
    assert f"there is no {noun}" in shown and "damaged" not in shown
