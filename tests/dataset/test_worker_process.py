"""What the worker processes of `map` and of the writer have in common."""

import subprocess
import sys

import psutil
import pytest


@pytest.mark.parametrize(
    "call",
    [
        "fl.write_tfrecord([0], sys.argv[1], process=stuck, processes=1)",
        "import multiprocessing; multiprocessing.set_start_method('forkserver'); "
        "fl.write_tfrecord([0], sys.argv[1], process=stuck, processes=1)",
        "list(fl.from_arrays({'n': [0]}).map(stuck, processes=1))",
    ],
    ids=["writer", "writer with a fork server", "map"],
)
def test_a_busy_worker_ends_when_its_parent_is_killed(tmp_path, call):
    code = f"""
import os, sys, time, feedline as fl
def stuck(_):
    print(os.getpid(), flush=True)
    time.sleep(3600)
{call}
"""
    command = [sys.executable, "-c", code, tmp_path / "t"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
        try:
            parent.communicate(timeout=60)  # the pipe ends only when the worker has gone too
        except subprocess.TimeoutExpired:
            worker.kill()
            raise
