"""One extension that does not declare itself free of the GIL would switch it on for good."""

import pytest

from support.hdf5_files import make
from support.processes import run_python
from support.small_datasets import encoded, noise, photo_shards
from support.tar_files import make_tar
from support.threads import FREE_THREADED
from support.volume_files import save_npy, voxels

pytestmark = pytest.mark.skipif(not FREE_THREADED, reason="this Python always has a GIL")


@pytest.fixture(autouse=True)
def _not_forced_off(monkeypatch):
    monkeypatch.delenv("PYTHON_GIL", raising=False)


def test_after_importing_every_extension():
    run_python(
        """
        import importlib, pkgutil, sys
        from feedline import _native

        names = [module.name for module in pkgutil.iter_modules(_native.__path__)]
        assert "records" in names
        for name in names:
            importlib.import_module(f"feedline._native.{name}")
            assert not sys._is_gil_enabled(), name
        """
    )


def test_after_a_pipeline_of_each_format(tmp_path):
    photo_shards(tmp_path, compression="gzip")
    (tmp_path / "images/class").mkdir(parents=True)
    for format in "JPEG", "PNG", "WEBP":
        (tmp_path / f"images/class/a.{format.lower()}").write_bytes(encoded(noise(0), format))
    make_tar(tmp_path / "photos.tar.gz", [("a.jpg", encoded(noise(0), "JPEG"))], mode="w:gz")
    for compression in "gzip", "lzf":
        make(tmp_path / f"{compression}.h5", {"x": noise(0)}, compression=compression)
    save_npy(tmp_path / "volumes/a.npy", voxels())
    run_python(
        """
        import sys
        import numpy as np
        import feedline as fl

        decode = fl.image.Decode(crop=16, augment=fl.augment.RandAugment())
        for dataset in (
            fl.read_tfrecord("train@3").shuffle().map(decode),
            fl.stream_tfrecord("train@3").shuffle(window=4).map(decode),
            fl.read_images("images").map(decode),
            fl.read_tar("photos.tar.gz"),
            fl.read_hdf5("gzip.h5").map(dict, processes=1),
            fl.read_hdf5("lzf.h5"),
            fl.read_patches({"image": "volumes/*.npy"}, (2, 2, 2)),
        ):
            assert list(dataset.batch(2))
            assert not sys._is_gil_enabled(), dataset
        fl.mri.NUFFT(np.zeros((3, 2)), (8, 8)).forward(np.ones((8, 8), np.complex64))
        assert not sys._is_gil_enabled()
        """,
        cwd=tmp_path,
    )
