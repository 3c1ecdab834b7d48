"""Threads that run at the same time, to bring out races."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor


def together(*bodies):
    """Start each body on a thread of its own at the same moment, and return their results."""
    ready = threading.Barrier(len(bodies), timeout=60)

    def run(body):
        ready.wait()
        return body()

    with ThreadPoolExecutor(len(bodies)) as pool:
        return list(pool.map(run, bodies))


def again_and_again(*bodies, seconds=0.4):
    """Repeat each body on two threads, so that some overlap even on a busy machine."""

    def repeated(body):
        def run():
            end = time.monotonic() + seconds
            body()
            while time.monotonic() < end:
                body()

        return run

    together(*map(repeated, 2 * bodies))
