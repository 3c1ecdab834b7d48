"""The first step in a dataset's `repr`, for Parquet and for URLs."""

import pytest

import feedline as fl
from support.peers import peer
from support.web_server import WebServer


def test_parquet(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    peer("pyarrow.parquet").write_table(peer("pyarrow").table({"n": [1, 2]}), "rows.parquet")
    assert repr(fl.read_parquet("rows.parquet")).endswith("\n  read_parquet('rows.parquet')")


@pytest.mark.parametrize("reader", [fl.read_tfrecord, fl.stream_tfrecord])
def test_a_url_is_shown_without_secrets_and_without_a_request(reader, tmp_path):
    with fl.TFRecordWriter(tmp_path / "rows") as writer:
        writer.write({"n": 1})
    peer("aiohttp")
    requests = []
    with WebServer(tmp_path) as web:
        web.fault = lambda *request: requests.append(request)
        url = f"{web.url}/rows"
        signed = url.replace("://", "://name:secret@") + "?signature=secret"
        data = reader(signed, storage_options={"headers": {"X-Token": "secret"}})
        assert requests
        requests.clear()
        assert repr(data).endswith(f"\n  {reader.__name__}({url!r})")
        assert "secret" not in repr(data)
        assert not requests
        web.shutdown()
