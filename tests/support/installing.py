"""Commands that build and install the package."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run(*command, cwd, **variables):
    """Run a command with this environment's tools, and return what it printed; it must succeed."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    environment.update((name, str(value)) for name, value in variables.items())
    result = subprocess.run(
        list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def new_environment(folder):
    """Make an empty environment in `folder`, and return its interpreter."""
    run(sys.executable, "-m", "venv", "--without-pip", folder, cwd=folder.parent)
    return folder / "bin/python"


def pip_install(python, *arguments):
    """Install into that interpreter's environment, and return what pip printed."""
    pip = [sys.executable, "-m", "pip", "--python", python]
    return run(*pip, "install", "--no-compile", *arguments, cwd=python.parents[1])


def run_with_support(python, code, cwd):
    """Run code that may import `support`. Its feedline is still the one that was installed."""
    path = f"import sys; sys.path.append({str(ROOT / 'tests')!r})"
    return run(python, "-c", f"{path}\n{code}", cwd=cwd)
