"""How loops and tasks are cut, alone and where threads wait long for the GIL."""

import threading
from itertools import pairwise

import numpy as np
import pytest

import feedline as fl
from feedline._native.runtime import gil_wait
from feedline.dataset import _parallel_loop
from feedline.dataset._parallel_loop import ParallelLoop
from feedline.dataset._random import permute
from feedline.dataset.indexed import _prefetch
from support.threads import needs_the_gil


def sizes(monkeypatch, count, row_seconds, wait, free, sharers, known=True):
    """The slices of a loop, when one thread takes them all."""
    monkeypatch.setattr(_parallel_loop, "gil_wait", lambda: wait)
    loop, bounds = ParallelLoop(count, print, 1, row_seconds * known, free), [0]
    while claimed := loop.claim(sharers, stop=False):
        assert claimed[0] == bounds[-1] and not loop.wait(0)
        bounds.append(claimed[1])
        loop.end_slice(claimed[1] - claimed[0], (claimed[1] - claimed[0]) * row_seconds)
    assert loop.wait(0) and bounds[-1] == count
    return [stop - start for start, stop in pairwise(bounds)]


def test_slices_shrink_while_the_gil_is_easy_to_get(monkeypatch):
    assert sizes(monkeypatch, 64, 5e-4, wait=0, free=1, sharers=2) == [32, 16, 8, 4, 2, 1, 1]


def test_beside_a_busy_thread_each_free_thread_gets_one_slice(monkeypatch):
    assert sizes(monkeypatch, 64, 5e-4, wait=0.005, free=1, sharers=2) == [64]
    assert sizes(monkeypatch, 96, 5e-4, wait=0.005, free=3, sharers=8) == [32, 32, 32]


def test_brief_work_is_not_shared_beside_a_busy_thread(monkeypatch):
    assert sizes(monkeypatch, 64, 1e-4, wait=0.005, free=64, sharers=64) == [64]


def test_no_wait_makes_a_slice_too_long_to_stop(monkeypatch):
    rows = sizes(monkeypatch, 1000, 3e-3, wait=0.02, free=1, sharers=1, known=False)
    assert rows[0] == 1 and max(rows) * 3e-3 < 0.07


@needs_the_gil
def test_one_extension_learns_of_the_waits_that_another_meets():
    def after_native_work(reached):
        for _ in range(2000):
            permute(np.arange(200_000), 200_000, 0)
            if reached(gil_wait()):
                return True
        return False

    def spin():
        while not done.is_set():
            pass

    done, thread = threading.Event(), threading.Thread(target=spin)
    thread.start()
    try:
        assert after_native_work(lambda wait: wait > 0.002)
    finally:
        done.set()
        thread.join()
    assert after_native_work(lambda wait: wait < 0.0005)


@pytest.mark.parametrize(("wait", "most"), [(0, 8 << 20), (0.005, (128 << 20) // 5)])
def test_tasks_grow_with_the_wait_for_the_gil(monkeypatch, wait, most):
    class Wide(fl.Transform):
        inputs, outputs = ("n",), ("n", "wide")

        def apply(self, columns, context):
            return {**columns, "wide": np.zeros((context.rows, 1 << 14), np.uint8)}

    def fetch(node, epoch, execution, span, real=_prefetch._fetch):
        spans.append(len(span) * 16 << 14)
        return real(node, epoch, execution, span)

    spans = []
    monkeypatch.setattr(_prefetch, "gil_wait", lambda: wait)
    monkeypatch.setattr(_prefetch, "_fetch", fetch)
    monkeypatch.setattr(_prefetch, "_TASK_SECONDS", 100)
    monkeypatch.setattr(_prefetch, "_LONGEST_SECONDS", 100)
    batches = fl.from_arrays({"n": np.arange(10_000)}).map(Wide()).batch(16).prefetch(threads=2)
    assert np.concatenate([batch["n"] for batch in batches]).tolist() == list(range(10_000))
    assert most / 2 < max(spans) <= most
