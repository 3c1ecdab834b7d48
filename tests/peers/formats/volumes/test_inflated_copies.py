"""A `.nii.gz` is inflated once into the cache, and patches are right whatever befalls the cache."""

import multiprocessing
import os
import pickle
import shutil
from functools import partial

import pytest

import feedline as fl
from feedline.formats.volumes import _gzip
from feedline.storage._background import start
from support.limits import set_limits
from support.volume_files import (
    aged,
    assert_patches_match,
    assert_reads,
    assert_same,
    save_cases,
    save_nifti,
    voxels,
    whole,
)
from support.warned import warnings_of

SHAPE = (30, 20, 10)


@pytest.fixture
def cases(tmp_path, cache):
    return save_cases(tmp_path, [SHAPE] * 3, save_nifti, ".nii.gz")


@pytest.fixture
def inflations(tmp_path, monkeypatch):
    """A function that counts the inflations so far, in this process and those forked from it."""
    (log := tmp_path / "inflations").touch()
    inflated = _gzip.inflated

    def logged(*arguments):
        with open(log, "ab") as file:
            file.write(b".")
        return inflated(*arguments)

    monkeypatch.setattr(_gzip, "inflated", logged)
    return lambda: log.stat().st_size


patches = partial(fl.read_patches, size=8, per_volume=4, foreground="label", statistics="image")


def test_each_file_is_inflated_once(cases, inflations):
    columns, arrays = cases
    dataset = patches(columns)
    assert inflations() == 0
    for each in dataset.repeat(2), patches(columns), pickle.loads(pickle.dumps(dataset)):
        assert_patches_match(each.prefetch(threads=4), arrays)
    assert inflations() == 6


def test_a_damaged_file_is_not_inflated_again_for_each_patch(cases, inflations):
    columns, _ = cases
    path = columns["image"].with_name("case_0.nii.gz")
    os.truncate(path, path.stat().st_size - 100)
    dataset = patches(columns, on_error="skip")
    assert len(list(dataset.repeat(2).prefetch(0))) == 16
    assert len(list(pickle.loads(pickle.dumps(dataset)))) == 8
    assert inflations() <= 6


def test_whole_volumes_leave_no_copy(cases, cache):
    assert len(list(fl.read_volumes(cases[0], statistics="image"))) == 3
    assert not list(cache.glob("*.voxels"))


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_eight_ranks_that_start_together_inflate_once(tmp_path, cache, inflations):
    array = voxels((128, 128, 64))
    path = save_nifti(tmp_path / "a.nii.gz", array)
    context = multiprocessing.get_context("fork")
    barrier = context.Barrier(8)

    def rank(number):
        dataset = fl.read_patches({"x": path}, 16, per_volume=16).shard(number, 8)
        barrier.wait(60)
        assert_patches_match(dataset, {"a": {"x": array}})

    ranks = [context.Process(target=rank, args=[number]) for number in range(8)]
    for each in ranks:
        each.start()
    for each in ranks:
        each.join()
    assert [each.exitcode for each in ranks] == [0] * 8 and inflations() == 1
    assert [each.stat().st_size for each in cache.glob("*.voxels*")] == [array.nbytes]


@pytest.mark.parametrize("harm", ["evict", "delete", "truncate"])
def test_the_cache_is_spoilt_between_patches(cases, cache, harm):
    columns, arrays = cases
    dataset = patches(columns)
    for index in range(len(dataset)):
        assert_patches_match([dataset[index]], arrays)
        copies = list(cache.glob("*.voxels"))
        assert copies
        for copy in copies:
            os.truncate(copy, 100) if harm == "truncate" else copy.unlink()
        if harm == "delete":
            shutil.rmtree(cache)


@pytest.mark.parametrize("budget", [0, 20_000])
def test_a_small_cache_warns_and_keeps_its_budget(cases, cache, monkeypatch, budget):
    monkeypatch.setenv("FEEDLINE_CACHE_SIZE", str(budget))
    columns, arrays = cases
    (warning,) = warnings_of(lambda: assert_patches_match(patches(columns).shuffle(), arrays))
    assert "take 54 kB" in warning and "FEEDLINE_CACHE_SIZE" in warning
    assert_patches_match(patches(columns).shuffle(window=4), arrays)
    assert sum(each.stat().st_size for each in cache.glob("*.voxels")) <= budget


@pytest.mark.filterwarnings("ignore:the copies of these volumes")
def test_threads_evict_each_others_copies(cases, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE_SIZE", "13kB")
    columns, arrays = cases
    assert_patches_match(patches(columns).shuffle().repeat(5).prefetch(threads=6), arrays)


def test_a_cache_that_cannot_be_written_still_inflates_once(cases, monkeypatch, inflations):
    monkeypatch.setenv("FEEDLINE_CACHE", os.path.join(os.devnull, "cache"))
    columns, arrays = cases
    assert_patches_match(patches(columns).repeat(2).prefetch(threads=4), arrays)
    assert inflations() == 6


@pytest.mark.filterwarnings("ignore:the copies of these volumes")
def test_a_copy_with_no_room_anywhere_is_not_damage(cases, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE_SIZE", "1kB")
    set_limits(monkeypatch, always_inflated_bytes=1000)
    with pytest.raises(fl.StorageError, match=r"(?s)cannot be written.*FEEDLINE_CACHE_SIZE"):
        list(patches(cases[0], on_error="skip"))


@pytest.mark.parametrize("has_copy", [False, True])
@pytest.mark.parametrize("change", ["cut", "rewrite"])
def test_a_changed_file_is_never_served_from_its_old_copy(tmp_path, cache, has_copy, change):
    path = aged(save_nifti(tmp_path / "a.nii.gz", voxels()))
    dataset = fl.read_patches({"x": path}, 4, on_error="skip")
    volumes = fl.read_volumes({"x": path}, on_error="skip")
    if has_copy:
        list(dataset)
    os.truncate(path, 300) if change == "cut" else save_nifti(path, voxels(seed=1))
    for each in dataset, volumes:
        with pytest.raises(fl.StorageError, match="changed"):
            list(each)
    save_nifti(path, voxels(seed=2))
    assert_patches_match(fl.read_patches({"x": path}, 4), {"a": {"x": whole(path)}})


@pytest.mark.parametrize("shape", [(50, 37, 41), (35, 20, 33, 3)])
@pytest.mark.parametrize("order", "<>")
def test_patches_of_a_copy_in_bricks_equal_slices(tmp_path, shape, order):
    array = voxels(shape)
    assert_reads(save_nifti(tmp_path / "a.nii.gz", array, order=order), array, (34, 21, 36))


def test_naming_one_copy_holds_no_lock_that_others_need(tmp_path, monkeypatch):
    """A worker that is forked meanwhile would inherit such a lock, and hang."""
    paths = [save_nifti(tmp_path / f"{name}.nii.gz", voxels()) for name in "ab"]
    first, second = (fl.read_patches({"x": path}, 2) for path in paths)
    identity = _gzip.GzipArray.identity

    def reading_the_second(array):
        if array.path == str(paths[0]):
            start(lambda: second[0]).result(timeout=30)
        return identity(array)

    monkeypatch.setattr(_gzip.GzipArray, "identity", reading_the_second)
    assert_same(first[0]["x"], second[0]["x"])
