import pytest

from feedline.storage import _outage, _remote
from support.peers import peer
from support.web_server import WebServer


@pytest.fixture(autouse=True)
def _quick_retries(monkeypatch, cache):
    peer("fsspec")
    monkeypatch.setattr(_remote, "PAUSES", (0.001,) * len(_remote.PAUSES))
    _outage._outages.clear()  # A port may be used again.


@pytest.fixture
def web(tmp_path):
    peer("aiohttp")
    with WebServer(tmp_path) as server:
        yield server
        server.shutdown()
