"""Patches that are centred on labelled voxels."""

from collections import Counter

import numpy as np
import pytest

import feedline as fl
from feedline.formats.volumes import _labels, _patches, _volume
from feedline.formats.volumes._cases import Cases
from support.volume_files import aged, places, save_hdf5, save_npy, voxels
from support.warned import warnings_of


def centres(column, count, share=1, **options):
    """The values of patches of one voxel."""
    options |= {"per_volume": count, "foreground": "x", "share": share}
    (batch,) = fl.read_patches({"x": column}, (1, 1, 1), **options).batch(count)
    return batch["x"][:, 0, 0, 0]


def sparse(dtype="u1"):
    labels = np.zeros((40, 30, 20), dtype)
    labels[5:10, 5:10, 5:10], labels[30, 20, 10] = 1, 7
    return labels


@pytest.mark.parametrize("share", [0, 1 / 3, 1])
def test_the_share_is_kept_and_a_rare_class_is_as_likely_as_any(tmp_path, share):
    counts = Counter(centres(save_npy(tmp_path / "a.npy", sparse()), 900, share).tolist())
    expected = {0: 900 * (1 - share), 1: 450 * share, 7: 450 * share}
    assert all(abs(counts[n] - mean) <= 10 + 2 * mean**0.5 for n, mean in expected.items()), counts
    assert share < 1 or not counts[0]


def test_the_voxel_is_the_centre_or_lies_in_a_whole_patch_at_the_edge(tmp_path):
    labels = np.zeros((20, 20, 20), "u1")
    labels[10, 9, 8], labels[0, 19, 1] = 1, 2
    columns = {"x": save_npy(tmp_path / "a.npy", labels)}
    patches = fl.read_patches(columns, (4, 5, 6), per_volume=20, foreground="x", share=1)
    assert set(places(patches)) == {("a", 8, 7, 5), ("a", 0, 15, 0)}


def test_labels_are_rounded_to_find_classes_and_delivered_as_stored(tmp_path):
    labels = np.full((10, 10, 10), 0.004, "f4")
    labels[0], labels[1], labels[2], labels[9, 9, 9] = 0.9882, 1.01, np.nan, -2
    column = save_npy(tmp_path / "a.npy", labels)
    found = centres(column, 400)
    assert set(found) == set(np.float32([0.9882, 1.01, -2]))
    assert 170 < (found == -2).sum() < 230
    volume = Cases({"x": column}).cases[0].volumes["x"]
    assert _labels.count_labels(volume) == {-2: 1, 0: 799, 1: 200}


def test_each_channel_of_a_label_is_a_class(tmp_path):
    masks = np.stack([sparse() == 1, sparse() == 7], -1)
    found = centres(save_npy(tmp_path / "a.npy", masks), 400)
    assert found.any(axis=1).all() and 170 < found[:, 1].sum() < 230


def test_thousands_of_instances_are_one_class(tmp_path):
    labels = np.arange(8000).reshape(20, 20, 20) * (voxels((20, 20, 20)) > 50)
    found = centres(column := save_npy(tmp_path / "a.npy", labels), 200)
    assert found.all() and found.min() < 1000 and found.max() > 7000
    assert _labels.count_labels(Cases({"x": column}).cases[0].volumes["x"]) is None


def test_no_foreground_gives_random_patches_and_one_warning(tmp_path):
    for name in "ab":
        save_npy(tmp_path / f"{name}.npy", np.zeros((9, 9, 9), "u1"))
    patches = fl.read_patches({"x": tmp_path}, 2, per_volume=9, foreground="x", share=1)
    found = []
    (warning,) = warnings_of(lambda: found.extend(places(patches.repeat(2))))
    assert "has no foreground" in warning and str(tmp_path) in warning
    assert found == places(fl.read_patches({"x": tmp_path}, 2, per_volume=9).repeat(2))


def test_the_draws_do_not_depend_on_how_the_labels_are_stored(tmp_path, monkeypatch):
    monkeypatch.setattr(_labels, "_MOST_PER_CLASS", 40)
    monkeypatch.setattr(_labels, "_MOST_IN_ALL", 100)
    labels = voxels((12, 11, 10)) // 30
    labels[-1, -1] = 9
    found = []
    for block, column in [
        (10_000, save_npy(tmp_path / "1/a.npy", labels)),
        (7, save_npy(tmp_path / "2/a.npy", np.asfortranarray(labels, ">f4"))),
        (50, save_hdf5(tmp_path / "a.h5", labels, chunks=(5, 4, 3))),
    ]:
        monkeypatch.setattr(_volume, "_BLOCK_VOXELS", block)
        options = {"per_volume": 300, "foreground": "x", "share": 1}
        found.append(places(fl.read_patches({"x": column}, 1, **options)))
    assert found[0] == found[1] == found[2]
    assert 60 < len(set(found[0])) <= 3 * 25 + 10


def test_the_sample_is_bounded_and_spans_its_class(tmp_path, cache):
    depth = np.broadcast_to(np.linspace(0.6, 1.4, 100, dtype="f4")[:, None, None], (100, 80, 80))
    found = centres(save_npy(tmp_path / "a.npy", depth), 400)
    assert np.histogram(found, 4, (0.6, 1.4))[0].min() > 70
    assert 0 < sum(entry.stat().st_size for entry in cache.glob("*.index")) < 100_000


def test_the_foreground_is_found_once_for_each_version_of_a_file(tmp_path, cache, monkeypatch):
    searches = []
    monkeypatch.setattr(
        _patches,
        "sample_foreground",
        lambda *arguments: searches.append(1) or _labels.sample_foreground(*arguments),
    )
    path = aged(save_npy(tmp_path / "a.npy", sparse()))
    patches = fl.read_patches({"x": path}, 2, per_volume=16, foreground="x", share=1)
    assert len(list(patches.repeat(2).prefetch(threads=4))) == 32
    assert set(centres(path, 30)) == {1, 7} and len(searches) == 1
    (entry,) = cache.glob("*.index")
    entry.write_bytes(entry.read_bytes()[:-8])
    assert set(centres(path, 30)) == {1, 7} and len(searches) == 2
    save_npy(path, sparse()[::-1])
    assert set(centres(path, 30)) == {1, 7} and len(searches) == 3
