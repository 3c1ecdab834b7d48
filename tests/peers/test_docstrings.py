"""The docstrings of the public names that need an extra."""

import re

import pytest

from support import docstrings
from support.peers import missing, peer

NAMES = [name for name in docstrings.public_names() if docstrings.needs_an_extra(name)]


@pytest.mark.parametrize("name", NAMES)
def test_a_name_is_described_and_its_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    peer(name.rpartition(".")[0])
    assert not docstrings.gaps(name)
    assert not docstrings.untyped_options(name)
    report = docstrings.run_examples(name)
    if absent := re.search(r"No module named '([\w.]+)'", report):
        missing(f"the example of {name} needs {absent[1]}, which is not installed")
    assert not report, report
