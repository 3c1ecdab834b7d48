import threading
import time

import pytest

from feedline.storage import _background
from feedline.storage._background import for_each


def test_quick_items_stay_on_one_thread(monkeypatch):
    monkeypatch.setattr(_background, "_QUICK_SECONDS", 100)

    def task(item, _):
        if item == 0:
            time.sleep(0.05)  # so that the pace is judged before any item is done
        return threading.get_ident()

    threads = for_each(task, range(5000))
    assert threads == [threading.get_ident()] * 5000


def test_items_that_wait_get_threads_even_after_quick_ones():
    together = threading.Barrier(3, timeout=60)

    def task(item, _):
        if item >= 100:
            together.wait()
        return item

    assert for_each(task, range(103)) == list(range(103))


def test_the_earliest_error_is_raised():
    later_failed = threading.Event()

    def task(item, _):
        if item == 0:
            assert later_failed.wait(60)
        later_failed.set()
        raise KeyError(item)

    with pytest.raises(KeyError, match="0"):
        for_each(task, range(4))
