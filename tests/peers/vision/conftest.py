"""Tests against torchvision, timm, transformers and Albumentations: `make test-vision`."""

import os

import pytest

from support.peers import corpus

# Albumentations otherwise asks PyPI for its newest release when it is imported.
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"


@pytest.fixture(scope="session")
def photos():
    """The paths of the corpus's photos, sorted by name."""
    return sorted(corpus("photos").glob("*.JPEG"))
