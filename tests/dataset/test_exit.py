"""A program that ends in mid-pass exits with 0, in silence."""

import subprocess
import sys
import textwrap

import pytest

# A `Teardown` makes Python's shutdown last long enough for threads to come back from their calls.
PRELUDE = """
import io, os, sys, threading, time
import numpy as np
import feedline as fl

begun = threading.Event()

class Teardown:
    def __del__(self, sleep=time.sleep):
        sleep(0.5)
"""
# Some libraries keep every module alive, so that Python clears their globals one after another.
MODULES_KEPT_ALIVE = """
sys.kept = list(sys.modules.values())
"""


def assert_silent(*parts):
    code = "\n".join(map(textwrap.dedent, (PRELUDE, *parts)))
    ended = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=120
    )
    assert (ended.returncode, ended.stderr) == (0, "")


def test_a_thread_of_the_users_may_be_in_our_native_code():
    assert_silent("""
        from PIL import Image
        photo = io.BytesIO()
        Image.new("RGB", (2000, 2000)).save(photo, "JPEG", progressive=True)

        def decode():
            while True:
                fl.image.decode(photo.getvalue())
                begun.set()

        for _ in range(4):
            threading.Thread(target=decode, daemon=True).start()
        begun.wait()
        teardown = Teardown()
    """)


def test_our_threads_may_be_in_the_native_code_of_a_library_in_cpp():
    assert_silent("""
        import scipy.fft

        def stuck(example):
            while example["x"]:
                scipy.fft.fft2(np.ones((1000, 1000)))
                begun.set()
            return example

        iterator = iter(fl.from_arrays({"x": range(9)}).map(stuck).prefetch(threads=4))
        next(iterator), begun.wait()
        teardown = Teardown()
    """)


def test_a_thread_that_is_in_h5py_is_not_left_behind_with_its_lock(tmp_path):
    assert_silent(f"""
        import h5py

        with h5py.File({str(tmp_path / "x.h5")!r}, "w") as file:
            file["x"] = [1]
        mine = h5py.File({str(tmp_path / "x.h5")!r})

        def slow(example):
            while example["x"]:
                # As a slow read does. A callback from HDF5 would meet a deadlock of h5py's own.
                with h5py._objects.phil:
                    begun.set(), time.sleep(0.3), mine["x"][0]
                time.sleep(0.02)  # The lock is not fair.
            return example

        iterator = iter(fl.from_arrays({{"x": range(2)}}).map(slow))
        next(iterator), begun.wait()
        also_open = h5py.File({str(tmp_path / "x.h5")!r})

        class Closing:
            def __del__(self, file=also_open, sleep=time.sleep):
                sleep(0.5)
                file.close()

        sys.modules["held"] = Closing()
    """)


@pytest.mark.parametrize("processes", [None, 2])
@pytest.mark.parametrize("seconds", [0.001, 3600])
def test_a_function_may_be_busy_or_stuck(seconds, processes):
    assert_silent(f"""
        def wait(example):
            time.sleep({seconds} * int(example["x"] > 0))
            return example

        data = fl.from_arrays({{"x": range(10**5)}}).map(wait, processes={processes})
        iterator = iter(data.prefetch(threads=16))
        next(iterator)
        teardown = Teardown()
    """)


def test_a_pass_may_be_closed_while_its_worker_processes_are_stuck():
    assert_silent("""
        def wait(example):
            time.sleep(3600 * int(example["x"] > 0))
            return example

        data = fl.from_arrays({"x": range(999)}).map(wait, processes=1).prefetch(threads=16)
        with iter(data) as iterator:
            next(iterator)
            time.sleep(0.3)
    """)


def test_finalisers_need_no_globals(tmp_path):
    assert_silent(
        f"""
        from PIL import Image
        os.chdir({str(tmp_path)!r})
        photo = io.BytesIO()
        Image.new("RGB", (300, 300)).save(photo, "JPEG")
        examples = [{{"image/encoded": photo.getvalue(), "n": n}} for n in range(2000)]
        fl.write_tfrecord(examples, "plain", shards=2)
        fl.write_tfrecord(examples, "packed", shards=2, compression="gzip")
        fl.write_hdf5(examples[:99], "rows.h5")
        sources = [
            fl.read_tfrecord("plain@2").shuffle(),
            fl.read_tfrecord("packed@2").filter(lambda example: True).shard(0, 2),
            fl.read_hdf5("rows.h5").map(lambda example: example, processes=1),
            fl.stream_tfrecord("packed@2").shuffle(window=8).skip(1),
            fl.from_generator(lambda: iter(examples)).batch(2).unbatch().take(500),
        ]
        passes = [
            iter(source.repeat().map(fl.image.Decode(resize=(300, 300))).batch(2).prefetch(steps))
            for source in sources
            for steps in (None, 0)
        ]
        batches = list(map(next, passes))
        """,
        MODULES_KEPT_ALIVE,
    )


def test_an_earlier_exit_hook_may_wait_for_a_thread_that_uses_h5py(tmp_path):
    hook = f"""
        import atexit, threading, h5py
        go = threading.Event()

        def write():
            go.wait()
            h5py.File({str(tmp_path / "log.h5")!r}, "w").close()

        writer = threading.Thread(target=write, daemon=True)
        writer.start()
        atexit.register(lambda: (go.set(), writer.join()))
    """
    job = """
        def stuck(example):
            if example["n"]:
                begun.set()
                time.sleep(60)
            return example

        examples = iter(fl.from_arrays({"n": np.arange(4)}).map(stuck))
        next(examples), begun.wait()
    """
    assert_silent(hook, job)
    assert (tmp_path / "log.h5").exists()
