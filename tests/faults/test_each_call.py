"""A job sees every sound example exactly once an epoch, or stops with the cause.

Each reader meets each kind of failure at one system call after another, with and without
`on_error="skip"`. FEEDLINE_FAULT_STRIDE=1 tries every call, which takes some minutes.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.fault_jobs import JOBS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs LD_PRELOAD and /proc")


@pytest.fixture(scope="module")
def shim(tmp_path_factory):
    built = tmp_path_factory.mktemp("shim") / "failing_calls.so"
    source = Path(__file__).with_name("failing_calls.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", built, source, "-ldl"], check=True)
    return built


@pytest.mark.parametrize("job", JOBS)
def test_a_failure_at_any_call_loses_and_repeats_nothing(shim, tmp_path, job):
    stride = os.environ.get("FEEDLINE_FAULT_STRIDE", "7")
    preloaded = f"{os.environ.get('LD_PRELOAD', '')} {shim}"  # A sanitizer must come first.
    result = subprocess.run(
        [sys.executable, "-m", "support.fault_sweep", tmp_path.resolve(), job, stride],
        env={**os.environ, "LD_PRELOAD": preloaded},
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    *breaches, counts = result.stdout.splitlines()
    assert breaches == []
    tried, raised = map(int, counts.split())
    assert tried >= raised >= 5  # How many calls the shim sees depends on the build of Python.
