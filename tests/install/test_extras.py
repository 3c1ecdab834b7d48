"""Each extra installs alone, and then does its job.

The extra `torch` takes several GB unless pip is held to a build for the processor. To do so, name
a file of constraints in PIP_CONSTRAINT.
"""

import os
import shutil
import tomllib

import pytest

from support.installing import ROOT, pip_install, run_with_support

pytestmark = pytest.mark.timeout(1800)

PYPROJECT = ROOT / "pyproject.toml"
EXTRAS = tomllib.loads(PYPROJECT.read_text())["project"]["optional-dependencies"]


@pytest.fixture
def python(installed, tmp_path):
    """A copy of the environment without extras. Hard links save installing it for each extra."""
    copy = tmp_path / "environment"
    shutil.copytree(installed.parents[1], copy, symlinks=True, copy_function=os.link)
    yield copy / "bin/python"
    shutil.rmtree(copy)


@pytest.mark.parametrize("extra", EXTRAS)
def test_an_extra_installs_alone_and_works(wheel, python, extra, tmp_path):
    assert "does not provide the extra" not in pip_install(python, f"{wheel}[{extra}]")
    if extra == "keras":  # Keras imports only beside a back end, which is the user's to choose.
        pip_install(python, "--group", f"{PYPROJECT}:test-keras")
    code = f"from support import extra_calls; extra_calls.{extra.replace('-', '_')}()"
    run_with_support(python, code, tmp_path)
