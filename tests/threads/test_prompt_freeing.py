"""Memory must not wait for the collector or for a sleeping thread.

A free-threaded Python collects rarely, and leaves an object to the thread that made it.
"""

import gc
import threading
import time
import weakref

import numpy as np
import pytest

from feedline.dataset._threads import ThreadPool
from support.sources import numbers


@pytest.fixture(autouse=True)
def _no_collector():
    gc.disable()
    yield
    gc.enable()


def _soon_gone(references):
    deadline = time.monotonic() + 20
    while any(each() is not None for each in references) and time.monotonic() < deadline:
        time.sleep(0.005)
    return all(each() is None for each in references)


def test_the_result_of_an_idle_thread_is_freed():
    pool, freed = ThreadPool(1), threading.Event()
    made = pool.submit(lambda: np.ones(3)).result()
    weakref.finalize(made, freed.set)
    time.sleep(0.1)
    del made
    assert freed.wait(20)
    pool.close()


@pytest.mark.parametrize("kind", [lambda data: data, lambda data: data.filter(len)])
def test_a_pass_that_is_left_early_frees_its_arrays(kind):
    made = []

    def make(example):
        time.sleep(0.001)
        made.append(weakref.ref(array := np.ones(3)))
        return {"data": array}

    dataset = kind(numbers(10_000).map(make)).batch(4).prefetch(threads=4)
    for _ in range(10):
        with iter(dataset) as iterator:
            for _ in range(5):
                next(iterator)
        del iterator
    assert _soon_gone(made)
