"""Cutting a writer off at each of its system calls in turn."""

import itertools
import os
import signal

CHANGES = ("replace", "unlink", "fsync", "rmdir")


def interrupt_at(step, patch, interruption, names=CHANGES):
    """Interrupt the `step`-th call that changes or syncs the file system."""
    calls = itertools.count()

    def guard(call):
        def guarded(*arguments, **options):
            if next(calls) == step:
                interruption()
            return call(*arguments, **options)

        return guarded

    for name in names:
        patch(os, name, guard(getattr(os, name)))
    return calls


def killed_at(step, action, names=CHANGES):
    """Run `action` in a child; whether it was killed before it could finish."""
    if not (child := os.fork()):
        try:
            interrupt_at(step, setattr, lambda: os.kill(os.getpid(), signal.SIGKILL), names)
            action()
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])
