"""The docstrings of the public names that need an extra."""

import re

import pytest

from support import docstrings
from support.pages import ROOT
from support.peers import missing, peer
from support.processes import run_python

NAMES = [name for name in docstrings.public_names() if docstrings.needs_an_extra(name)]


def run_with_keras(name, folder):
    """Keras fixes its back end when it is imported, so its examples get a process of their own."""
    code = """
        import os, sys
        from support import docstrings

        os.chdir(sys.argv[2])
        print(docstrings.run_examples(sys.argv[1]), end="")
    """
    return run_python(code, name, folder, cwd=ROOT / "tests", KERAS_BACKEND="jax")


@pytest.mark.parametrize("name", NAMES)
def test_a_name_is_described_and_its_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    peer(name.rpartition(".")[0])
    assert not docstrings.gaps(name)
    assert not docstrings.untyped_options(name)
    if ".ray." in name:
        return  # Ray would start by its defaults here. test_ray.py runs these on its cluster.
    report = run_with_keras(name, tmp_path) if ".keras." in name else docstrings.run_examples(name)
    if absent := re.search(r"No module named '([\w.]+)'", report):
        missing(f"the example of {name} needs {absent[1]}, which is not installed")
    assert not report, report
