"""Fresh interpreters, for what is decided once in a process."""

import os
import subprocess
import sys
import textwrap

from feedline._native import order

SIMD_LEVELS = order.simd_levels()


def run_python(code, *arguments, cwd=None, timeout=240, **environment):
    """Run `code` and return what it printed; it must succeed."""
    code = textwrap.dedent(code)
    return run_script("-c", code, *arguments, cwd=cwd, timeout=timeout, **environment)


def run_script(*arguments, cwd=None, timeout=240, **environment):
    """Run Python with these arguments and return what it printed; it must succeed."""
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, **environment},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
