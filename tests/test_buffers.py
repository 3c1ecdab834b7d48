"""The recycled memory of large arrays."""

import numpy as np
import pytest

from feedline._buffers import _BufferPool, allocate
from support.processes import run_python


def test_a_buffer_is_recycled_only_once_its_last_view_is_gone():
    first = allocate((777, 1000), np.float32)
    address, view = first.ctypes.data, first[5:].T
    del first
    second = allocate((777, 1000), np.float32)
    assert second.ctypes.data != address
    del view
    assert allocate((777, 1000), np.float32).ctypes.data == address


@pytest.mark.parametrize("size", [200_001, 5_000_001])
def test_a_buffer_is_aligned_and_not_shared_with_a_forked_child(size):
    code = f"""
        import os
        from feedline._buffers import allocate
        array = allocate(({size},), "uint8")
        array[:] = 1
        if os.fork() == 0:
            array[:] = 2
            os._exit(0)
        os.wait()
        print(array.ctypes.data % 64, array.max())
    """
    assert run_python(code).split() == ["0", "1"]


def test_an_array_that_outlives_the_modules_at_exit_is_freed_in_silence():
    code = """
        import sys
        import feedline._buffers as buffers
        sys.unraisablehook = lambda failure: print(failure.exc_value)
        array = buffers.allocate((1 << 20,), "uint8")
        vars(buffers).update(dict.fromkeys(vars(buffers)))  # Python does this as it shuts down.
        del array
    """
    assert not run_python(code).strip()


def test_freed_memory_is_kept_until_new_memory_is_needed():
    pool = _BufferPool()
    given = [np.empty(40 << 20, np.uint8) for _ in range(6)]
    for buffer in given:
        pool.give(buffer)
    taken = [pool.take(40 << 20) for _ in range(5)]
    assert [any(one is buffer for one in taken) for buffer in given] == [False] * 2 + [True] * 4
    for buffer in given[:4]:
        pool.give(buffer)
    pool.take(1 << 20)
    taken = [pool.take(40 << 20) for _ in range(3)]
    assert [any(one is buffer for one in taken) for buffer in given[:4]] == [False] * 2 + [True] * 2
