"""The scripts in examples/."""

import runpy
import sys
from pathlib import Path
from unittest import mock

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(name, *arguments):
    """Run a script in the current folder, and give its variables."""
    with mock.patch.object(sys, "argv", [name, *map(str, arguments)]):
        return runpy.run_path(str(EXAMPLES / name), run_name="__main__")
