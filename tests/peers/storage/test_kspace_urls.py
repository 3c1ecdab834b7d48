"""K-space files at URLs."""

import pickle

import numpy as np
import pytest

import feedline as fl
from support.commands import report
from support.ismrmrd_files import readout, write
from support.kspace_files import KSPACE, OM, bart_samples, write_cfl, write_fastmri

COLUMNS = ("kspace", "target", "max", "crop", "file", "slice", "mask")


@pytest.mark.parametrize("storage", [{}, {"compression": "gzip"}], ids=str)
def test_a_fastmri_folder_reads_as_it_does_locally(web, tmp_path, capsys, storage):
    (folder := tmp_path / "train").mkdir()
    for seed in range(3):
        write_fastmri(folder / f"file{seed}.h5", seed=seed, **storage)
    (folder / "SHA256").write_text("clutter")
    local, remote = (
        fl.read_kspace(path, columns=COLUMNS) for path in (folder, f"{web.url}/train/")
    )
    (expected,), (found,) = (
        pickle.loads(pickle.dumps(dataset.shuffle(seed=1).batch(9))) for dataset in (local, remote)
    )
    for key in COLUMNS:
        np.testing.assert_array_equal(list(found[key]), list(expected[key]))
    assert report(capsys, "inspect", f"{web.url}/train/")["format"] == "kspace"


def test_kspace_is_not_fetched_for_the_targets(web, tmp_path):
    write_fastmri(tmp_path / "a.h5", 2, 16, (512, 256))
    dataset = fl.read_kspace(f"{web.url}/a.h5", columns=COLUMNS)
    assert len(list(dataset.select("target"))) == 2
    assert web.fetches()["a.h5"] < 0.4


def test_storage_options_reach_the_file_system(web, tmp_path):
    write_fastmri(tmp_path / "a.h5")
    web.query = "key=1"
    with pytest.raises(fl.StorageError):
        fl.read_kspace(f"{web.url}/a.h5")
    dataset = fl.read_kspace(f"{web.url}/a.h5", storage_options={"params": {"key": "1"}})
    assert dataset[2]["kspace"].shape == (4, 48, 28)
    assert fl.read_kspace(f"{web.url}/a.h5?key=1", columns="file")[0]["file"] == "a.h5"


@pytest.mark.parametrize("name", ["scan.mrd", "scan.cfl", "scan.hdr"])
def test_the_other_formats(web, tmp_path, name):
    write(tmp_path / "scan.mrd", [readout(KSPACE)])
    write_cfl(tmp_path / "scan", bart_samples())
    (example,) = fl.read_kspace(f"{web.url}/{name}", OM, shape=(16, 16))
    np.testing.assert_array_equal(example["kspace"], KSPACE)
