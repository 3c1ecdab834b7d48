"""Files from other people's tools give h5py's values."""

import h5py
import numpy as np
import pytest

import feedline as fl
from support.commands import command, report
from support.hdf5_files import make, rewrite_chunk
from support.peers import corpus, peer
from support.processes import run_python

hdf5plugin = peer("hdf5plugin")


def assert_same(ours, theirs):
    if isinstance(ours, str):
        ours = ours.encode()
    if isinstance(ours, fl.Ragged) or getattr(ours, "dtype", None) == "O":
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif hasattr(ours, "dtype") and ours.dtype.names:
        for name in ours.dtype.names:
            assert_same(ours[name], theirs[name])
    else:
        np.testing.assert_array_equal(ours, theirs)
        if hasattr(ours, "dtype"):
            assert ours.dtype == theirs.dtype.newbyteorder("=")


@pytest.mark.parametrize("path", sorted(corpus("hdf5").iterdir()), ids=lambda path: path.name)
def test_every_dataset(path, capsys):
    try:
        file = h5py.File(path)
    except OSError:
        with pytest.raises(fl.StorageError, match="h5clear"):
            fl.read_hdf5(path)
        return
    with file:
        names = []
        file.visit(names.append)
        datasets = [file[name] for name in names if isinstance(file[name], h5py.Dataset)]
        assert datasets
        if path.name == "matlab73_cell.mat":  # It holds only references and their hidden targets.
            assert "no dataset with rows" in command(capsys, "inspect", path, code=1).err
        else:
            listed = report(capsys, "inspect", path)["datasets"]
            assert {each["name"] for each in listed} <= set(names)
        for dataset in datasets:
            if h5py.check_ref_dtype(dataset.dtype):
                with pytest.raises(fl.FeatureError, match="references"):
                    fl.read_hdf5(path, [dataset.name])
                continue
            try:
                expected = dataset[()]
            except OSError:
                with pytest.raises(fl.StorageError, match="filter lzo"):
                    fl.read_hdf5(path, [dataset.name])
                continue
            ours = fl.read_hdf5(path, {"x": dataset.name})
            assert len(ours) == len(expected)
            for batch in ours.with_index().shuffle().batch(500):
                assert_same(batch["x"], expected[batch["index"]])


def test_one_dataset_an_example(capsys):
    path = corpus("hdf5", "dncnn_style_val.h5")
    (batch,) = fl.read_hdf5_group(path).batch(12)
    with h5py.File(path) as file:
        np.testing.assert_array_equal(batch["image"], [file[str(n)][()] for n in range(12)])
    assert report(capsys, "inspect", path)["python"] == f'fl.read_hdf5_group("{path}")'


def test_the_extra_is_loaded_when_a_file_needs_it():
    code = "import sys, feedline as fl; print(fl.read_hdf5(sys.argv[1])[1]['dset'][0, 1])"
    assert float(run_python(code, corpus("hdf5", "hdf5plugin_blosc.h5"))) == 10_001


def test_a_short_blosc_chunk_is_not_padded_from_memory(tmp_path):
    full, short = (
        make(tmp_path / str(n), {"x": np.ones((8, n), "u1")}, chunks=(4, n), **hdf5plugin.Blosc())
        for n in (4096, 256)
    )
    with h5py.File(short) as file:
        rewrite_chunk(full, "x", (4, 0), lambda _: file["x"].id.read_direct_chunk((0, 0))[1])
    dataset = fl.read_hdf5(full)
    assert dataset[3]["x"].all()
    with pytest.raises(fl.CorruptRecordError, match="does not hold 16,384 bytes"):
        dataset[4]
