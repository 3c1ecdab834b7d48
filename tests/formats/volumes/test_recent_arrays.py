"""Threads that want the same table: one makes it, and the others wait."""

import itertools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

from feedline.formats.volumes import _recent
from feedline.formats.volumes._recent import RecentArrays
from support.interrupting import interrupting

PATIENCE = 20


@pytest.mark.parametrize("fails", [False, True])
def test_a_second_thread_waits_for_the_first(monkeypatch, fails):
    arrays = RecentArrays(1 << 20)
    making, waiting, wait = threading.Event(), threading.Event(), _recent.wait_in_steps
    monkeypatch.setattr(_recent, "wait_in_steps", lambda step: (waiting.set(), wait(step)))

    def make_once_awaited():
        making.set()
        assert waiting.wait(PATIENCE)
        if fails:
            raise OSError("the disk has gone")
        return np.array("first")

    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(arrays.fetch, "table", make_once_awaited)
        assert making.wait(PATIENCE)
        assert arrays.fetch("table", lambda: np.array("second")) == ("second" if fails else "first")
    assert isinstance(first.exception(), OSError if fails else type(None))


def test_ctrl_c_at_any_step_leaves_no_thread_waiting(monkeypatch):
    monkeypatch.setattr(_recent, "wait_in_steps", lambda _: pytest.fail("it would wait for ever"))
    for step in itertools.count():
        arrays, result = RecentArrays(0), None  # It keeps nothing, so each call needs the claim.
        with suppress(KeyboardInterrupt):
            try:
                sys.setprofile(interrupting(step))
                result = arrays.fetch("table", lambda: np.array("first"))
            finally:
                sys.setprofile(None)
        assert arrays.fetch("table", lambda: np.array("second")) == "second"
        if result is not None:
            break
    assert step > 10
