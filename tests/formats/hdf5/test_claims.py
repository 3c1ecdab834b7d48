"""Threads that want the same slab: one claims and decodes it, and the others wait."""

import itertools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from feedline.formats.hdf5 import _cache
from feedline.formats.hdf5._cache import CachedSlabs, ChunkCache
from support.interrupting import interrupting

PATIENCE = 20


def decode(slabs):
    return {slab: memoryview(bytes([slab])) for slab in slabs}


@pytest.mark.parametrize("fails", [False, True])
def test_a_second_thread_waits_for_the_first(monkeypatch, fails):
    cache, cached = ChunkCache(1 << 20), CachedSlabs(3)
    decoding, waiting, wait = threading.Event(), threading.Event(), _cache.wait_in_steps
    monkeypatch.setattr(_cache, "wait_in_steps", lambda step: (waiting.set(), wait(step)))

    def decode_once_awaited(slabs):
        decoding.set()
        assert waiting.wait(PATIENCE)
        if fails:
            raise OSError("the disk has gone")
        return decode(slabs)

    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(cache.fetch, cached, [0, 1], decode_once_awaited)
        assert decoding.wait(PATIENCE)
        assert cache.fetch(cached, [1, 2], decode) == ({}, [1])
        assert list(cached.held) == [2]
        assert cache.wait_for(cached, 1) == (None if fails else b"\1")
    assert isinstance(first.exception(), OSError if fails else type(None))
    # After a failure, the slabs are free for another attempt.
    assert cache.fetch(cached, [0, 1], decode) == ({} if fails else decode([0, 1]), [])
    assert cached.held == decode([0, 1, 2])


@pytest.mark.parametrize("decoder", [decode, lambda slabs: {}], ids=["sound", "damaged"])
def test_ctrl_c_at_any_step_leaves_no_claim(decoder):
    for step in itertools.count():
        cache, cached, result = ChunkCache(1 << 20), CachedSlabs(3), None
        with suppress(KeyboardInterrupt):
            try:
                sys.setprofile(interrupting(step))
                result = cache.fetch(cached, [0, 1, 2], decoder)
            finally:
                sys.setprofile(None)
        assert cache.fetch(cached, [0, 1, 2], decode)[1] == []
        assert cached.held == decode([0, 1, 2])
        if result:
            break
    assert step > 10
