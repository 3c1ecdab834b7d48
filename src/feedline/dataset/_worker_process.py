"""What runs inside every worker process, whether it serves `map` or a writer.

The two keep separate pools. `map` starts clean processes, which is safe beside threads. A writer
may fork, which lets it take a function that cannot be pickled.
"""

import multiprocessing
import os
import pickle
import signal
import threading
import time
import traceback
from collections.abc import Callable

from feedline._machine import mark_pipeline_thread


def prepare_worker(parent: int) -> None:
    """Leave Ctrl-C to the parent, keep to one core, and exit if the parent is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    mark_pipeline_thread()
    threading.Thread(target=_exit_with_parent, args=(parent,), daemon=True).start()


def _exit_with_parent(parent: int) -> None:
    owner = multiprocessing.parent_process()
    if owner is not None and owner.pid != parent:
        # The parent is a fork server, as is usual from Python 3.14. It outlives its workers.
        owner.join()
    else:
        while os.getppid() == parent:
            time.sleep(1)
    os._exit(1)


def portable_error(error: Exception, dumps: Callable[[object], bytes] = pickle.dumps) -> Exception:
    """The error with its traceback as a note, in a form that the parent can unpickle."""
    text = "".join(traceback.format_exception(error))
    try:
        pickle.loads(dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(f"In the worker process:\n{text}")
    return error
