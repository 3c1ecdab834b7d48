"""gcsfs against an emulator of Google Cloud Storage on loopback."""

import socket

import pytest

import feedline as fl
from support.limits import set_limits
from support.numbered import numbers
from support.peers import peer, plain_gcsfs


@pytest.fixture
def options():
    plain_gcsfs()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        host, port = probe.getsockname()
    emulator = peer("gcp_storage_emulator.server")
    server = emulator.create_server(host, port, in_memory=True, default_bucket="data")
    server.start()
    yield {"token": "anon", "project": "test", "endpoint_url": f"http://{host}:{port}"}
    server.stop()


@pytest.mark.filterwarnings("ignore:Sending a large body")  # aiohttp to gcsfs
def test_shards_are_written_replaced_and_read(options, monkeypatch):
    set_limits(monkeypatch, spool_bytes=1 << 20, upload_piece_bytes=1 << 20)
    # The second set has the sizes of the first, and the third goes up in pieces.
    for first, padding in (0, 1), (50, 1), (100, 300_000):
        expected = list(range(first, first + 20))
        examples = ({"n": n, "padding": bytes(padding)} for n in expected)
        fl.write_tfrecord(
            examples, "gs://data/d/train", shards=2, overwrite=True, storage_options=options
        )
        for read, path in (fl.read_tfrecord, "d"), (fl.stream_tfrecord, "d/train-*"):
            assert sorted(numbers(read(f"gs://data/{path}", storage_options=options))) == expected
    assert len(peer("gcsfs").GCSFileSystem(**options).find("data")) == 2
    with pytest.raises(fl.StorageError, match=r"gs://absent/train: .* no such file or bucket"):
        fl.write_tfrecord([b""], "gs://absent/train", storage_options=options)


def test_hdf5(options, tmp_path):
    fl.write_hdf5(({"n": n} for n in range(9)), tmp_path / "a.h5")
    peer("gcsfs").GCSFileSystem(**options).put_file(str(tmp_path / "a.h5"), "data/a.h5")
    assert numbers(fl.read_hdf5("gs://data/a.h5", storage_options=options)) == list(range(9))
