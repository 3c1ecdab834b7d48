"""Fresh interpreters, for what is decided once in a process."""

import os
import subprocess
import sys
import textwrap

from feedline._native import order

SIMD_LEVELS = order.simd_levels()


def run_python(code, *arguments, cwd=None, timeout=240, **environment):
    """Run `code` and return what it printed; it must succeed."""
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        env={**os.environ, **environment},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
