"""Volumes on a web server and in a bucket, both on loopback."""

import uuid

import pytest

import feedline as fl
from support.faulty_s3 import running_s3
from support.limits import set_limits
from support.peers import peer
from support.volume_files import (
    SHAPE,
    assert_patches_match,
    assert_reads,
    assert_same,
    save_cases,
    save_hdf5,
    save_nifti,
    save_npy,
    voxels,
)
from support.web_server import WebServer


@pytest.fixture
def web(tmp_path, cache, monkeypatch):
    peer("aiohttp")
    set_limits(monkeypatch, retry_pauses=(0.001,) * 3)
    with WebServer(tmp_path) as server:
        yield server
        server.shutdown()


def served(web, name, array, query=""):
    path, url = web.folder / name, f"{web.url}/{name.replace(' ', '%20')}{query}"
    if name.endswith(".h5"):
        chunks = tuple(min(n, 16) for n in array.shape) if "chunked" in name else None
        save_hdf5(path, array, chunks=chunks, compression=chunks and "gzip")
        return url, "x"
    if name.endswith(".npy"):
        save_npy(path, array)
    else:
        save_nifti(path, array, kind="Nifti1Image" if ".nii" in name else "Nifti1Pair")
    return url


@pytest.mark.parametrize("query", ["", "?token=a.b/c"])
@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".hdr", ".img.gz", ".npy", ".h5"])
def test_each_format(web, suffix, query):
    column = served(web, f"a b{suffix}", voxels(), query)
    assert_reads(column, voxels())
    assert fl.read_volumes({"x": column})[0]["name"] == "a b"


@pytest.mark.parametrize("name", ["a.nii", "a.npy", "a.h5", "chunked.h5"])
def test_a_patch_fetches_only_part_of_a_file(web, monkeypatch, name):
    set_limits(monkeypatch, copied_block_bytes=1 << 15)
    array = voxels((128, 128, 128))
    patches = fl.read_patches({"x": served(web, name, array)}, 8)
    assert_patches_match(patches, {name.partition(".")[0]: {"x": array}})
    assert 0 < sum(web.fetches().values()) < 0.3


def test_a_compressed_file_is_fetched_once(web):
    array = voxels((64, 64, 64))
    url = served(web, "a.nii.gz", array)
    for _ in range(2):
        patches = fl.read_patches({"x": url}, 8, per_volume=6, foreground="x", statistics="x")
        assert_patches_match(patches.shuffle().repeat(2), {"a": {"x": array}})
    assert 1 <= sum(web.fetches().values()) < 1.2


def test_a_server_that_fails_is_not_damage(web):
    patches = fl.read_patches({"x": served(web, "a.nii.gz", voxels((64,) * 3))}, 4, on_error="skip")
    web.fault = lambda *_: 403
    with pytest.raises(fl.StorageError, match="403"):
        list(patches)
    web.fault = lambda *_: None
    assert len(list(patches)) == 1


def assert_cases(columns, arrays, **options):
    cases = list(fl.read_volumes(columns, **options))
    assert [case["name"] for case in cases] == list(arrays)
    for case in cases:
        assert_same(case["image"], arrays[case["name"]]["image"])
    patches = fl.read_patches(columns, 4, per_volume=2, foreground="label", **options)
    assert_patches_match(patches.shuffle(), arrays)


@pytest.mark.parametrize("pattern", ["*.nii.gz", "", "case_{0..2}.nii.gz"])
def test_cases_on_the_web(web, pattern):
    columns, arrays = save_cases(web.folder, [SHAPE] * 3, save_nifti, ".nii.gz")
    assert_cases({key: f"{web.url}/{key}sTr/{pattern}" for key in columns}, arrays)


@pytest.mark.parametrize("pattern", ["*.nii", "**/*.nii"])
def test_cases_in_memory(tmp_path, cache, pattern):
    columns, arrays = save_cases(tmp_path, [SHAPE] * 2, save_nifti, ".nii")
    memory, root = peer("fsspec").filesystem("memory"), f"memory://{uuid.uuid4().hex}"
    memory.put(str(tmp_path), root, recursive=True)
    assert_cases({key: f"{root}/{key}sTr/{pattern}" for key in columns}, arrays)
    memory.rm(root, recursive=True)


def test_cases_in_a_bucket(tmp_path, cache):
    peer("s3fs")
    _, arrays = save_cases(tmp_path, [SHAPE] * 2, save_nifti, ".nii.gz")
    with running_s3() as s3:
        s3.client.create_bucket(Bucket="scans")
        for path in tmp_path.glob("*/*"):
            key = str(path.relative_to(tmp_path))
            s3.client.put_object(Bucket="scans", Key=key, Body=path.read_bytes())
        urls = {"image": "s3://scans/imagesTr/**/*.nii.gz", "label": "s3://scans/labelsTr"}
        assert_cases(urls, arrays, storage_options=s3.options)
