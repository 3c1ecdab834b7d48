import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from feedline.storage._cache import DiskCache, entry_name, user_cache


def test_the_least_used_go_first_and_indexes_last(tmp_path):
    cache = DiskCache(str(tmp_path), 3500)
    (tmp_path / "thesis.txt").write_bytes(bytes(9000))
    index, *copies = names = [entry_name("plain" if i else "index", i) for i in range(4)]
    for age, name in enumerate(names[:3]):
        cache.store(name, bytes(1000))
        os.utime(tmp_path / name, (age, age))
    assert cache.load(copies[0]) == bytes(1000)
    cache.store(copies[2], bytes(1000))
    assert set(os.listdir(tmp_path)) == {"thesis.txt", "locks", index, copies[0], copies[2]}


def test_an_entry_over_the_budget_leaves_nothing(tmp_path):
    with pytest.raises(OSError, match="more than 10 bytes"):
        DiskCache(str(tmp_path), 10).create(entry_name("plain"), lambda out: out.write(bytes(11)))
    assert not os.listdir(tmp_path)


def test_what_a_killed_process_left_is_removed(tmp_path):
    old, recent = (tmp_path / f"{entry_name('plain')}.{c * 12}.partial" for c in "ab")
    old.touch()
    recent.touch()
    os.utime(old, (0, 0))
    DiskCache(str(tmp_path), 100).store(entry_name("index"), b"")
    assert recent.exists() and not old.exists()


def test_a_lock_keeps_others_out(tmp_path):
    cache, name, entered = DiskCache(str(tmp_path), 100), entry_name("index"), threading.Event()

    def enter():
        with cache.lock(name):
            entered.set()

    with cache.lock(name):
        thread = threading.Thread(target=enter)
        thread.start()
        assert not entered.wait(0.1)
    thread.join()
    assert entered.is_set()


def test_the_budget_comes_from_the_environment(monkeypatch):
    for text, size in [("1500", 1500), ("2.5GB", 2_500_000_000), ("1 MiB", 1 << 20), ("0", 0)]:
        monkeypatch.setenv("FEEDLINE_CACHE_SIZE", text)
        assert user_cache().budget == size
    monkeypatch.setenv("FEEDLINE_CACHE_SIZE", "plenty")
    with pytest.raises(ValueError, match="FEEDLINE_CACHE_SIZE"):
        user_cache()


def test_entries_that_finish_together_stay_within_the_budget(tmp_path, monkeypatch):
    cache, replace = DiskCache(str(tmp_path), 3500), os.replace
    monkeypatch.setattr(os, "replace", lambda *paths: time.sleep(0.02) or replace(*paths))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: cache.store(entry_name("plain", n), bytes(1000)), range(8)))
    assert len(list(tmp_path.glob("*.plain"))) == 3
