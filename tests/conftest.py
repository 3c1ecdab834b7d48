import os

import pytest
from hypothesis import HealthCheck, settings

# No test may ask a cloud about the machine or a bucket. Libraries read these when first imported,
# which any test may cause.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true", GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false", NO_GCE_CHECK="true"
)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """Keep the user's own cache out of every test, and out of fixtures of any scope."""
    os.environ["FEEDLINE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def cache(tmp_path_factory, monkeypatch):
    """An empty cache folder for this test alone."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("FEEDLINE_CACHE", str(folder))
    return folder


@pytest.fixture
def rng():
    import numpy as np  # The tests of installing run without it.

    return np.random.default_rng(0)


def pytest_collection_modifyitems(items):
    """Run the peers' tests last, since a process that has started JAX should not fork."""
    items.sort(key=lambda item: item.nodeid.startswith("tests/peers/"))
