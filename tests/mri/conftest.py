import pytest

from support.limits import set_limits


@pytest.fixture
def eager_threads(monkeypatch):
    """Start threads even for problems as small as these."""
    set_limits(monkeypatch, nufft_cycles_per_thread=1)
