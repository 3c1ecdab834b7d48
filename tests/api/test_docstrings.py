"""The docstrings of public names. tests/peers checks those that need an extra."""

import doctest

import pytest

import feedline
from support import docstrings

NAMES = [name for name in docstrings.public_names() if not docstrings.needs_an_extra(name)]


@pytest.mark.parametrize("name", NAMES)
def test_a_name_is_described_and_its_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert not docstrings.gaps(name)
    assert not docstrings.untyped_options(name)
    assert not (report := docstrings.run_examples(name)), report


def test_the_example_of_the_package_runs():
    test = doctest.DocTestParser().get_doctest(feedline.__doc__, {}, "feedline", None, 0)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(test)
    assert attempted and not failed
