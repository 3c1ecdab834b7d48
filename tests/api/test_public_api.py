"""The public API is the recorded one. tests/peers checks the module that needs PyTorch."""

import importlib
import inspect

import pytest

import feedline
from support import api_files
from support.public_api import NEEDS_TORCH, module_names


@pytest.mark.parametrize("title", [title for title in api_files.titles() if title != NEEDS_TORCH])
def test_the_snapshot_and_the_reference_are_up_to_date(title):
    api_files.check(title)


@pytest.mark.parametrize("path", api_files.FILES, ids=lambda path: path.name)
def test_no_recorded_module_is_gone(path):
    assert set(api_files.read(path)[1]) <= set(api_files.titles())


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
def test_only_additions_can_be_recorded(after, breaks):
    assert bool(api_files.broken_promises("f(a, b=1, *, c=2)", after)) == breaks


def test_dir_lists_the_public_names_and_the_version():
    assert {"__version__", "image", "read_tfrecord"} <= set(dir(feedline))
