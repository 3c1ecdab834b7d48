"""The first step in the `repr` of each reader's dataset. tests/peers has those that need extras."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import feedline as fl
from support import kspace_files, small_datasets, tfds_files, wire

CALLS = [
    "read_tfrecord('train@3')",
    "read_tfrecord('train@3', on_error='skip')",
    "read_records('train@3')",
    "stream_tfrecord('train@3')",
    "read_imagenet('.', 'train', 'resnet_v1')",
    "read_tar('photos-*.tar')",
    "stream_tar('photos-*.tar')",
    "read_tfds('tfds', 'train[1:]+train[:1]')",
    "read_hdf5('rows.h5')",
    "read_hdf5_group('rows.h5', '/')",
    "read_images('val')",
    "read_coco('annotations/instances_val.json')",
    "read_kspace('scan.h5')",
    "read_volumes({'image': '*.npy'})",
    "read_patches({'image': '*.npy'}, [2, 2, 2])",
]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("readers")
    small_datasets.photo_shards(folder)
    small_datasets.coco_file(folder)
    fl.write_tar([{"cls": 1}], folder / "photos", shards=1)
    described = tfds_files.features(n=tfds_files.tensor([], "int64"))
    shard = [{"n": wire.ints(n)} for n in range(2)]
    tfds_files.write_folder(folder / "tfds", described, train=[shard])
    kspace_files.write_hdf5(folder / "rows.h5", image=np.zeros((3, 4)))
    kspace_files.write_hdf5(folder / "scan.h5", kspace=np.ones((1, 2, 8, 8), np.complex64))
    np.save(folder / "case.npy", np.zeros((4, 4, 4)))
    return folder


@pytest.mark.parametrize("call", CALLS)
def test_a_reader_shows_its_call_and_no_inner_step(call, files, monkeypatch):
    monkeypatch.chdir(files)
    data = eval(f"fl.{call}").take(1)
    assert repr(data).endswith(f"\nSteps:\n  {call}\n  take(1)")
    assert repr(pickle.loads(pickle.dumps(data))) == repr(data)


def test_every_reader_is_tried():
    readers = {name for name in dir(fl) if name.startswith(("read_", "stream_"))}
    assert readers - {call.partition("(")[0] for call in CALLS} == {"read_parquet"}


def test_many_paths_are_cut_short(files, monkeypatch):
    monkeypatch.chdir(files)
    paths = sorted(Path().glob("train-*"))
    assert repr(fl.read_records(paths)).endswith(f"read_records([{paths[0].name!r}, ...])")
    assert repr(fl.read_records(iter(paths))).endswith("read_records(...)")
