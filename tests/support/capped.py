"""Code run under a cap on memory and processor time, for input that could take all of both."""

import json
import textwrap

from support.processes import run_python

MEMORY = 2 << 30
SECONDS = 20
MOST_RESIDENT = 400 << 20

# Each thread's stack counts against the cap, so the number of cores is fixed too.
_RUNNER = """
import contextlib, io, json, os, re, resource, runpy, sys
memory, seconds, statements = json.loads(sys.argv[1])
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
import numpy as np
import feedline as fl

def feedline(*arguments):
    sys.argv = ["feedline", *arguments]
    runpy.run_module("feedline", run_name="__main__")

outcomes = []
for statement in statements:
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(out):
        try:
            exec(statement)
        except BaseException as error:
            print(f"{type(error).__name__}: {error}")
    outcomes.append(out.getvalue())
with open("/proc/self/status") as status:
    print(json.dumps([int(re.search(r"VmHWM:\\s*(\\d+)", status.read())[1]) << 10, outcomes]))
"""


def capped(folder, *statements):
    """What each statement printed and raised, in one process that must stay small.

    They run in `folder`, and can use `fl`, `np` and `feedline(*arguments)`.
    """
    task = json.dumps([MEMORY, SECONDS, list(map(textwrap.dedent, statements))])
    printed = run_python(_RUNNER, task, cwd=folder, FEEDLINE_CACHE=str(folder / ".cache"))
    resident, outcomes = json.loads(printed)
    assert resident < MOST_RESIDENT, outcomes
    return outcomes
