"""The command line, run as a user runs it."""

import json
import runpy
import subprocess
import sys
import warnings
from unittest import mock

import pytest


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


def command(capsys, *arguments, code=0):
    """The same in this process, which is quicker. Gives the captured `out` and `err`.

    With `code=None`, any exit code will do.
    """
    capsys.readouterr()
    with (
        mock.patch.object(sys, "argv", ["feedline", *map(str, arguments)]),
        warnings.catch_warnings(),
        pytest.raises(SystemExit) as ended,
    ):
        runpy.run_module("feedline", run_name="__main__")
    output = capsys.readouterr()
    assert code in (None, ended.value.code), output.out + output.err
    return output


def report(capsys, *arguments, code=0):
    """What a command prints with `--json`."""
    return json.loads(command(capsys, *arguments, "--json", code=code).out)
