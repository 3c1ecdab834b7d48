import shutil

import pytest

import feedline as fl
from support.numbered import numbered_shards, numbers
from support.peers import peer


@pytest.mark.parametrize("read", [fl.read_tfrecord, fl.stream_tfrecord])
def test_memory_archives_and_local_files(tmp_path, read):
    memory, folder = peer("fsspec").filesystem("memory"), tmp_path / "d"
    for path in numbered_shards(folder, [30] * 12, "gzip", 999):
        memory.pipe_file(f"/{tmp_path.name}/{path.name}", path.read_bytes())
    archive = shutil.make_archive(tmp_path / "a", "zip", folder)
    tar = shutil.make_archive(tmp_path / "a", "tar", tmp_path, "d")
    for url in [
        f"memory://{tmp_path.name}",
        f"zip://train-*::{archive}",
        f"tar://d/train@12::file://{tar}",
        f"file://{folder}",
    ]:
        assert numbers(read(url)) == list(range(360)), url
