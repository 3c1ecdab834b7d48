import contextvars
import threading
import warnings

import numpy as np

from feedline._threading import cached_property, start_thread
from support.processes import run_python
from support.races import together


def test_a_new_thread_takes_no_context_from_the_one_that_starts_it():
    variable, found = contextvars.ContextVar("variable", default="unset"), []
    variable.set("set")
    with np.errstate(over="raise"):
        start_thread(lambda: found.extend([variable.get(), np.geterr()["over"]]), "test").join()
    assert found == ["unset", "warn"]


def test_the_warnings_of_a_new_thread_can_be_caught():
    with warnings.catch_warnings(record=True, action="always") as given:
        start_thread(lambda: warnings.warn("from a thread", stacklevel=1), "test").join()
    assert [str(each.message) for each in given] == ["from a thread"]


def test_threads_that_compute_a_property_at_once_get_the_same_value():
    both_inside = threading.Barrier(2, timeout=10)

    class Lazy:
        @cached_property
        def value(self):
            both_inside.wait()
            return object()

    lazy = Lazy()
    first, second = together(lambda: lazy.value, lambda: lazy.value)
    assert first is second is lazy.value


def test_a_child_computes_a_property_that_a_thread_was_computing_at_the_fork():
    run_python(
        """
        import os, signal, threading
        from feedline._threading import cached_property, start_thread

        parent, inside = os.getpid(), threading.Event()

        class Lazy:
            @cached_property
            def value(self):
                inside.set()
                if os.getpid() == parent:
                    threading.Event().wait()
                return 0

        start_thread(lambda: Lazy().value, "stuck")
        inside.wait()
        if not os.fork():
            signal.alarm(20)
            os._exit(Lazy().value)
        os._exit(os.wait()[1] != 0)
        """
    )
