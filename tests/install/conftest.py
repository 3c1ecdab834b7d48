"""The one sdist, wheel and environment that these tests share."""

import sys

import pytest

from support.installing import ROOT, new_environment, pip_install, run


@pytest.fixture(scope="session")
def sdist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    run(sys.executable, "-m", "build", "--sdist", "--outdir", folder, cwd=ROOT)
    return next(folder.iterdir())


@pytest.fixture(scope="session")
def wheel(sdist, tmp_path_factory):
    """Built from the sdist, as pip does when it is asked to install that."""
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder, sdist, cwd=folder)
    return next(folder.iterdir())


@pytest.fixture(scope="session")
def installed(wheel, tmp_path_factory):
    """The interpreter of an environment that has the wheel and no extra. No test may add to it."""
    python = new_environment(tmp_path_factory.mktemp("installed"))
    pip_install(python, wheel)
    return python
