"""Ctrl-C at a chosen place."""

import itertools


def interrupting(step):
    """A profiler that raises at the `step`th of the places where Python looks for signals."""
    steps = itertools.count()

    def profile(frame, event, function):
        has_returned = event == "c_return" and function.__name__ != "__enter__"
        if (event == "call" or has_returned) and next(steps) == step:
            raise KeyboardInterrupt

    return profile
