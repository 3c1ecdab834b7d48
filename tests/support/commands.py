"""The command line, run as a user runs it."""

import subprocess
import sys


def feedline(*arguments, code=0, cwd=None, env=None):
    """Run a command, which must end with `code` and without a traceback."""
    result = subprocess.run(
        [sys.executable, "-m", "feedline", *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env=env,
        timeout=240,
    )
    assert result.returncode == code, result.stdout + result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result
