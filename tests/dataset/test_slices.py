"""How loops and tasks are cut, alone and where threads wait long for the GIL."""

import threading
from itertools import pairwise

import numpy as np
import pytest

import feedline as fl
from feedline._native.runtime import gil_wait
from feedline.dataset import _parallel_loop, _task_queue
from feedline.dataset._parallel_loop import ParallelLoop
from feedline.dataset._random import permute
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
    assert rows[0] == 1 and max(rows) * 3e-3 < 0.13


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


@pytest.mark.parametrize(("wait", "parts", "rows"), [(0, 1, 50), (0.005, 1, 250), (0, 101, 100)])
def test_tasks_grow_with_waits_for_the_gil_and_with_parts(monkeypatch, wait, parts, rows):
    """Each row is said to take a millisecond."""

    def attempt(make, account, real=_task_queue.attempt):
        outcome = real(make, account)
        counts.append(len(outcome.made))
        return outcome._replace(seconds=counts[-1] * 0.999e-3)

    counts = []
    monkeypatch.setattr(_task_queue, "gil_wait", lambda: wait)
    monkeypatch.setattr(_task_queue, "attempt", attempt)
    data = fl.concat([fl.from_arrays({"n": n}) for n in np.split(np.arange(2020), parts)])
    assert [example["n"] for example in data.prefetch(threads=1)] == list(range(2020))
    assert max(counts) == rows


@pytest.mark.parametrize(
    ("threads", "step_seconds", "megabytes"), [(2, 5e-4, 16), (32, 5e-4, 8), (32, 5e-5, 16)]
)
def test_on_many_threads_only_quick_tasks_are_large(monkeypatch, threads, step_seconds, megabytes):
    def attempt(make, account, real=_task_queue.attempt):
        outcome = real(make, account)
        counts.append(len(outcome.made or ()))
        return outcome._replace(seconds=counts[-1] * step_seconds)

    counts, rows = [], np.broadcast_to(np.uint8(1), (4000, 1 << 16))
    monkeypatch.setattr(_task_queue, "gil_wait", lambda: 0)
    monkeypatch.setattr(_task_queue, "attempt", attempt)
    batches = fl.from_arrays({"row": rows}).batch(4).prefetch(threads=threads)
    assert sum(len(batch["row"]) for batch in batches) == 4000
    assert megabytes - 1 < max(counts) * 4 / 16 <= megabytes
