"""Other people's libraries and files, which the tests in tests/peers compare against."""

import importlib
import os
import warnings
from pathlib import Path

import pytest


def missing(reason):
    """Skip, unless FEEDLINE_STRICT says that everything must be here."""
    if os.environ.get("FEEDLINE_STRICT"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason, allow_module_level=True)


def peer(name):
    """Import a peer. Its own warnings at import are not ours to fix."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return importlib.import_module(name)
    except ModuleNotFoundError as error:
        missing(f"the peer {name} is not installed: {error}")


def corpus(*parts):
    """A path in the folder of real files that FEEDLINE_CORPUS names."""
    root = os.environ.get("FEEDLINE_CORPUS")
    if not root or not Path(root).is_dir():
        missing("FEEDLINE_CORPUS does not name a folder")
    return Path(root).resolve().joinpath(*parts)


def plain_gcsfs():
    """gcsfs, once it is sure not to ask Google itself what kind of bucket it has."""
    gcsfs = peer("gcsfs")
    assert gcsfs.GCSFileSystem is peer("gcsfs.core").GCSFileSystem
    return gcsfs
