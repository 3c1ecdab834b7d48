"""The public API is the recorded one, and keeps the promises of every release.

tests/peers checks the module that needs PyTorch.
"""

import importlib
import inspect

import pytest

import feedline
from support import api_files
from support.public_api import NEEDS_TORCH, module_names


@pytest.mark.parametrize("title", [title for title in api_files.titles() if title != NEEDS_TORCH])
def test_the_promises_are_kept_and_the_snapshot_is_up_to_date(title):
    api_files.check(title)


def test_no_module_that_was_recorded_or_released_is_gone():
    known = {*api_files.read(api_files.SNAPSHOT)[1], *api_files.released_titles()}
    assert known <= set(api_files.titles())


def test_this_version_has_a_frozen_snapshot():
    assert api_files.THIS_RELEASE.exists(), "Run tests/api/record.py --freeze for each release."


def test_a_name_that_a_release_had_cannot_be_dropped():
    today = api_files.snapshot("feedline")
    broken = api_files.broken_since_releases("feedline", today.replace("\nconcat(", "\njoin("))
    assert "feedline 0.1.0: concat(datasets)" in broken


@pytest.mark.parametrize("name", [name for name in module_names() if name != NEEDS_TORCH])
def test_a_module_defines_no_public_name_outside_its_all(name):
    module = importlib.import_module(name)
    defined = {
        key
        for key, value in vars(module).items()
        if (inspect.isfunction(value) or inspect.isclass(value)) and value.__module__ == name
    }
    assert {key for key in defined if key[0] != "_"} <= set(getattr(module, "__all__", ()))


@pytest.mark.parametrize(
    ("after", "breaks"),
    [
        ("f(a, b=1, *, c=2)\ng()", False),
        ("f(a, b=1, *, new=None, c=2)", False),
        ("f(a=0, b=1, c=2)", False),
        ("g(a, b=1, *, c=2)", True),
        ("f", True),
        ("f(a, b=1)", True),
        ("f(a, b=1, *, c=3)", True),
        ("f(a, b, *, c=2)", True),
        ("f(a, *, b=1, c=2)", True),
        ("f(a, new=0, b=1, *, c=2)", True),
        ("f(a, b=1, *, c=2, new)", True),
    ],
)
def test_only_additions_keep_a_promise(after, breaks):
    assert bool(api_files.broken_promises("f(a, b=1, *, c=2)", after)) == breaks


def test_dir_lists_the_public_names_and_the_version():
    assert {"__version__", "image", "read_tfrecord"} <= set(dir(feedline))
