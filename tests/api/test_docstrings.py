"""The docstrings of public names. tests/peers checks those that need an extra."""

import pytest

from support import docstrings

NAMES = [name for name in docstrings.public_names() if not docstrings.needs_an_extra(name)]


@pytest.mark.parametrize("name", NAMES)
def test_a_name_is_described_and_its_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert not docstrings.gaps(name)
    assert not docstrings.untyped_options(name)
    assert not (report := docstrings.run_examples(name)), report
