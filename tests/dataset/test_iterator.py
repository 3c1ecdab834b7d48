"""Threads, processes and signals."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import feedline as fl
from feedline.dataset._chunk import Chunk
from support.processes import run_python
from support.sources import column, numbers, plain


def test_a_thousand_peeks_leave_nothing_behind():
    process = psutil.Process()
    ds = fl.from_arrays({"x": np.ones((64, 20_000))}).shuffle().batch(4)
    stream = ds.filter(len)
    for peek in range(1100):
        if peek == 100:
            before = threading.active_count(), process.num_fds(), process.memory_info().rss
        next(iter(stream if peek % 10 == 0 else ds))
    assert threading.active_count() <= before[0] + 2
    assert process.num_fds() <= before[1]
    assert process.memory_info().rss < before[2] + (150 << 20)  # a leak would be 640 MB


def test_threads_share_one_batch():
    meeting = threading.Barrier(4, timeout=20)
    ds = numbers(4).map(lambda e: meeting.wait()).batch(4).prefetch(threads=4)
    assert sorted(next(iter(ds))) == [0, 1, 2, 3]


@pytest.mark.parametrize(("steps", "threads", "most"), [(0, 2, 3), (2, 8, 5), (None, 64, 7)])
def test_work_in_flight_is_bounded(steps, threads, most):
    made = []
    ds = numbers(100).map(lambda e: made.append(1) or np.empty(32 << 20, np.uint8))
    with iter(ds.prefetch(steps, threads=threads)) as iterator:
        for _ in range(3):
            next(iterator)
        time.sleep(0.2)
        assert 3 <= len(made) <= most


def test_an_iterator_goes_on_in_both_parent_and_child():
    output = run_python("""
        import os, warnings, numpy as np, feedline as fl
        warnings.simplefilter("ignore", DeprecationWarning)
        iterator = iter(fl.from_arrays({"x": np.arange(100_000)}).batch(10))
        head = [next(iterator) for _ in range(30)]
        child = os.fork()
        right = np.array_equal(np.concatenate([b["x"] for b in [*head, *iterator]]), range(100_000))
        if not child:
            os._exit(not right)
        print(right, os.waitpid(child, 0)[1])
    """)
    assert output == "True 0\n"


@pytest.mark.parametrize("processes", [None, 2])
def test_ctrl_c_ends_a_program_whose_function_is_stuck(processes):
    code = f"""
import signal, time, feedline as fl
signal.signal(signal.SIGINT, signal.default_int_handler)
def stuck(example):
    print("running", flush=True)
    time.sleep(3600)
list(fl.from_arrays({{"x": range(9)}}).map(stuck, processes={processes}))
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()


@pytest.mark.parametrize(
    "job",
    [
        "list(rows.map(stuck))",
        "list(rows.filter(stuck))",
        "list(rows.filter(stuck).prefetch(0))",
        "list(fl.from_generator(lambda: map(stuck, rows)))",
        "fl.write_tfrecord(rows, sys.argv[1], process=stuck)",
    ],
)
def test_ctrl_c_that_does_not_wake_the_main_thread_is_still_raised(tmp_path, job):
    # A signal that comes just before the main thread begins to wait has the same effect.
    code = f"""
        import os, signal, sys, threading, time, feedline as fl

        def interrupt(*_):
            print("interrupted", flush=True)
            os._exit(0)

        def stuck(example):
            time.sleep(0.3)
            signal.pthread_kill(threading.get_ident(), signal.SIGINT)
            time.sleep(3600)

        signal.signal(signal.SIGINT, interrupt)
        rows = fl.from_arrays({{"x": range(9)}})
        {job}
    """
    assert run_python(code, tmp_path / "out", timeout=60) == "interrupted\n"


def test_a_program_may_exit_in_mid_pass():
    code = """
        import numpy as np, feedline as fl
        iterator = iter(fl.from_arrays({"x": np.arange(10**6)}).shuffle().repeat().batch(10**5))
        print(len(next(iterator)["x"]))
    """
    assert run_python(code) == "100000\n"


def test_processes_give_the_same_order_and_draws():
    def draw(example, rng):
        return {**example, "r": rng.random(), "pid": os.getpid()}

    here, there = (numbers(40).shuffle().map(draw, processes=n).batch(8) for n in (None, 2))
    for _ in range(2):
        assert plain(there.select("x", "r")) == plain(here.select("x", "r"))
    assert os.getpid() not in np.ravel(column(there, "pid"))


def test_a_worker_process_that_dies_is_an_error():
    with pytest.raises(RuntimeError, match="died"):
        list(numbers(4).map(lambda _: os._exit(1), processes=1))


def test_stats_name_each_stage():
    def slow(example):
        time.sleep(0.005)
        return example

    iterator = iter(numbers(20).map(slow).batch(5).prefetch(threads=4))
    list(iterator)
    stats = iterator.stats()
    assert (stats["elements"], set(stats["stages"])) == (4, {"read", "map slow", "batch"})
    assert stats["stages"]["map slow"] >= 0.1
    assert 0 < stats["first_wait"] + stats["wait"] <= stats["elapsed"]


def test_an_interrupt_while_a_chunk_is_unpacked_loses_nothing(monkeypatch):
    def interrupted(_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    iterator = iter(numbers(50))
    monkeypatch.setattr(Chunk, "items", interrupted)
    with pytest.raises(KeyboardInterrupt):
        next(iterator)
    assert column(iterator) == list(range(50))


def test_threads_may_share_an_iterator():
    iterator = iter(numbers(200).map(lambda e: time.sleep(0.001) or e))
    with ThreadPoolExecutor(3) as threads:
        parts = list(threads.map(column, [iterator] * 3))
    assert sorted(x for part in parts for x in part) == list(range(200))
