"""Redirects, content encodings, proxies and versions."""

import gzip
import json
import urllib.parse
import uuid
import zipfile

import pytest

import feedline as fl
from feedline.storage._attempt import Attempt
from feedline.storage._connection import Connection
from feedline.storage._listing import find_files
from support.commands import command
from support.faulty_s3 import running_s3
from support.limits import set_limits
from support.numbered import FEATURES, numbered_shards, numbers
from support.peers import peer, plain_gcsfs
from support.web_server import WebServer

NAME = "train-00000-of-00001"
READERS = [fl.read_tfrecord, fl.stream_tfrecord]


@pytest.fixture(scope="module")
def s3():
    peer("s3fs")
    with running_s3() as server:
        yield server


@pytest.fixture
def bucket(s3):
    s3.client.create_bucket(Bucket=(name := uuid.uuid4().hex))
    return name


@pytest.fixture
def packed(tmp_path, monkeypatch):
    """A gzip shard that takes several ranges."""
    set_limits(monkeypatch, first_remote_piece_bytes=4000, remote_piece_bytes=7000)
    return numbered_shards(tmp_path, [20], "gzip", 1000)[0]


@pytest.fixture
def google(web, packed, monkeypatch):
    """Options for gcsfs, to which the web server is a bucket with one object, and its metadata."""
    plain_gcsfs()
    item = {"name": NAME, "size": packed.stat().st_size, "generation": "1", "etag": "a"}
    handler = web.RequestHandlerClass.func
    get = handler.do_GET

    def answer(self):
        path, _, query = self.path.partition("?")
        if self.server is not web or not path.endswith((NAME, "/o")):
            return get(self)
        download, encoding = path.startswith("/download"), item.get("contentEncoding")
        if download and (not encoding or "gzip" in self.headers.get("Accept-Encoding", "")):
            self.path, send = f"/{NAME}", self.send_response
            self.send_response = lambda status: (
                send(status),
                self.send_header("Content-Encoding", encoding or "identity"),
            )
            return get(self)
        prefix = dict(urllib.parse.parse_qsl(query)).get("prefix", "")
        listing = {"items": [item] * NAME.startswith(prefix)}
        body = json.dumps(item if path.endswith(NAME) else listing).encode()
        if download:  # Google inflates for a client that takes no gzip, and ignores its range.
            body = gzip.decompress(packed.read_bytes())
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        return self.wfile.write(body)

    monkeypatch.setattr(handler, "do_GET", answer)
    return {"token": "anon", "project": "test", "endpoint_url": web.url}, item


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ("a?sig=x%2Fy%3D%7Ez%2a&to=%3A%40", "a?sig=x%2Fy%3D%7Ez%2a&to=%3A%40"),
        ("a?name=two words&sig=%2F", "a?name=two%20words&sig=%2F"),
    ],
)
@pytest.mark.parametrize("relative", [False, True])
def test_a_signed_redirect_is_followed_unchanged(web, packed, given, sent, relative):
    def redirect(_, target):
        if target == "/latest":
            return 302, {"Location": f"{'' if relative else web.url}/{given}"}
        return None if target == f"/{sent}" else 403

    packed.rename(packed.with_name("a"))
    web.fault = redirect
    assert numbers(fl.read_tfrecord(f"{web.url}/latest")) == list(range(20))


def assert_read_as_stored(url, packed, options=None):
    (file,) = find_files(url, options)
    assert b"".join(file.stream()) == packed.read_bytes()
    for read in READERS:
        assert numbers(read(url, storage_options=options)) == list(range(20))


def test_content_encoding_on_a_web_server(web, packed, capsys):
    command(capsys, "index", packed, "-o", index := packed.with_name("index.json"))
    index.write_bytes(gzip.compress(index.read_bytes()))
    web.headers["Content-Encoding"] = "gzip"
    assert len(fl.read_records(f"{web.url}/{NAME}", index=f"{web.url}/index.json")) == 20
    assert_read_as_stored(f"{web.url}/{NAME}", packed)


@pytest.mark.parametrize("ranges", [False, True])
def test_hdf5_that_is_compressed_on_the_way(web, tmp_path, ranges):
    fl.write_hdf5([{"n": n} for n in range(20)], path := tmp_path / "a.h5")
    path.write_bytes(gzip.compress(path.read_bytes()))
    web.ranges, web.headers["Content-Encoding"] = ranges, "gzip"
    assert numbers(fl.read_hdf5(f"{web.url}/a.h5")) == list(range(20))


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize(
    ("ranges", "compression"), [(False, "plain"), (False, "gzip"), (True, "plain")]
)
def test_compressing_on_the_way_keeps_checkpoints_and_indexes(
    web, tmp_path, capsys, monkeypatch, read, ranges, compression
):
    if not ranges:
        set_limits(monkeypatch, first_remote_piece_bytes=100)
    (path,) = numbered_shards(tmp_path, [20], compression, 100)
    command(capsys, "index", path, "-o", index := tmp_path / "plain.json")
    with iter(read(path, index=index)) as iterator:
        next(iterator)
        state = iterator.state_dict()
    path.write_bytes(gzip.compress(path.read_bytes()))
    web.ranges, web.headers["Content-Encoding"] = ranges, "gzip"
    with iter(read(f"{web.url}/{path.name}", index=index)) as iterator:
        iterator.load_state_dict(state)
        assert [example["n"] for example in iterator] == list(range(1, 20))
    if compression == "plain":
        command(capsys, "index", path, "-o", index := tmp_path / "stored.json")
        assert numbers(read(f"{web.url}/{path.name}", index=index)) == list(range(20))


def test_content_encoding_on_s3(s3, bucket, packed):
    s3.client.put_object(Bucket=bucket, Key=NAME, Body=packed.read_bytes(), ContentEncoding="gzip")
    assert_read_as_stored(f"s3://{bucket}", packed, s3.options)


@pytest.mark.parametrize("pattern", [NAME, "train-*"])
def test_content_encoding_on_google(google, packed, pattern):
    options, item = google
    item["contentEncoding"] = "gzip"
    assert_read_as_stored(f"gs://data/{pattern}", packed, options)


@pytest.fixture
def proxy(tmp_path, monkeypatch):
    """A proxy that refuses everything, and the list of what it was asked for."""
    for name in "http_proxy", "https_proxy", "no_proxy":
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    with WebServer(tmp_path) as server:
        asked, handler = [], server.RequestHandlerClass.func
        server.fault = lambda _, target: asked.append(target) or 403
        monkeypatch.setattr(handler, "do_CONNECT", handler.do_HEAD, raising=False)
        yield server.url, asked
        server.shutdown()


@pytest.mark.parametrize("scheme", ["http", "https", "zip", "s3", "gs"])
def test_proxy_variables(request, web, packed, proxy, monkeypatch, scheme):
    url, options, origin = f"{web.url}/{NAME}", {}, web.url
    if scheme == "https":
        url, origin = url.replace("http", "https"), web.url.removeprefix("http://")
    elif scheme == "zip":
        with zipfile.ZipFile(packed.with_name("a.zip"), "w") as archive:
            archive.write(packed, NAME)
        url = f"zip://{NAME}::{web.url}/a.zip"
    elif scheme == "gs":
        url, options = f"gs://data/{NAME}", request.getfixturevalue("google")[0]
    elif scheme == "s3":
        s3, bucket = map(request.getfixturevalue, ["s3", "bucket"])
        s3.client.put_object(Bucket=bucket, Key=NAME, Body=packed.read_bytes())
        url, origin = f"s3://{bucket}/{NAME}", s3.endpoint
        options = {**s3.options, "skip_instance_cache": True}  # botocore reads them once
    monkeypatch.setenv("https_proxy" if scheme == "https" else "http_proxy", proxy[0])
    with pytest.raises(fl.StorageError):
        fl.read_records(url, storage_options=options)
    assert proxy[1] and all(target.startswith(origin) for target in proxy[1])
    if scheme != "https":
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert len(fl.read_records(url, storage_options=options)) == 20


@pytest.mark.parametrize("token", [None, "Bearer t"])
@pytest.mark.parametrize("store", ["web", "google"])
def test_a_proxy_changes_no_credentials(request, web, packed, proxy, monkeypatch, store, token):
    (netrc := packed.with_name("netrc")).write_text("machine 127.0.0.1 login u password p\n")
    monkeypatch.setenv("NETRC", str(netrc))
    monkeypatch.setenv("https_proxy", proxy[0])
    headers = {"headers": {"Authorization": token} if token else {}}
    url, options, sent = f"{web.url}/{NAME}", headers, set()
    if store == "google":
        url = f"gs://data/{NAME}"
        options = {**request.getfixturevalue("google")[0], "session_kwargs": headers}
    handler = web.RequestHandlerClass.func
    end = handler.end_headers
    monkeypatch.setattr(
        handler, "end_headers", lambda self: sent.add(self.headers["Authorization"]) or end(self)
    )
    assert len(fl.read_records(url, storage_options=options)) == 20
    assert sent == {token}


@pytest.mark.parametrize("way", ["hooks", "passes on", "ignores", "clashes"])
def test_the_users_session_tells_of_its_progress(web, packed, monkeypatch, way):
    aiohttp, theirs, ours = peer("aiohttp"), [], []

    async def note(*_):
        theirs.append(1)

    async def follow(_, response):
        ours.append(response)

    async def get_client(**given):
        if way == "passes on":
            given["trace_configs"] = [hooks, *given.get("trace_configs", ())]
            return aiohttp.ClientSession(**given)
        return aiohttp.ClientSession(trace_configs=[hooks], **given if way == "clashes" else {})

    (hooks := aiohttp.TraceConfig()).on_request_end.append(note)
    monkeypatch.setattr(Attempt, "on_response", follow)
    options = {"client_kwargs": {"trace_configs": [hooks]}}
    options = options if way == "hooks" else {"get_client": get_client}
    assert len(fl.read_records(f"{web.url}/{NAME}", storage_options=options)) == 20
    assert len(ours) == len(theirs) > 0


def test_fsspecs_configuration_lies_under_the_options(s3, bucket, monkeypatch):
    configured = {"user_agent": "configured", "user_agent_extra": "replaced"}
    monkeypatch.setitem(peer("fsspec").config.conf, "s3", {"config_kwargs": configured})
    options, agents = {**s3.options, "config_kwargs": {"user_agent_extra": "given"}}, set()
    monkeypatch.setattr(s3, "fault", lambda *_: agents.add(s3.request["HTTP_USER_AGENT"]))
    fl.write_tfrecord([{"n": 1}], f"s3://{bucket}/train", storage_options=options)
    assert numbers(fl.read_tfrecord(f"s3://{bucket}", storage_options=options)) == [1]
    assert agents and all("configured" in agent and "given" in agent for agent in agents)


def test_the_version_on_s3_is_its_id_however_the_file_is_found(s3, bucket, packed):
    def put():
        return s3.client.put_object(Bucket=bucket, Key=NAME, Body=packed.read_bytes())

    def versions():
        urls = [f"s3://{bucket}/{pattern}" for pattern in ("", NAME, "train@1", "t*")]
        return {file.version for file in find_files(urls, s3.options)}

    tag = put()["ETag"]
    assert versions() == {("ETag", tag)}
    s3.client.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    assert versions() == {("ETag", tag)}
    first = put()["VersionId"]
    assert versions() == {("VersionId", first)}
    data = fl.stream_tfrecord(f"s3://{bucket}", FEATURES, storage_options=s3.options)
    state = iter(data).state_dict()
    put()
    with pytest.raises(fl.StorageError, match="has changed"):
        list(data)
    resumed = iter(fl.stream_tfrecord(f"s3://{bucket}", FEATURES, storage_options=s3.options))
    resumed.load_state_dict(state)
    assert len(list(resumed)) == 20


def list_after_each_invalidation(monkeypatch, system, folder, then=lambda: None):
    """Do what another thread may do just before a request: finish a listing of `folder`."""
    invalidate = system.invalidate_cache

    def invalidate_and_list(path=None):
        invalidate(path)
        system.ls(folder)
        then()

    monkeypatch.setattr(system, "invalidate_cache", invalidate_and_list)


def test_another_threads_listing_does_not_hide_the_version_on_s3(s3, bucket, packed, monkeypatch):
    s3.client.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    put = s3.client.put_object(Bucket=bucket, Key=NAME, Body=packed.read_bytes())
    url = f"s3://{bucket}/{NAME}"
    list_after_each_invalidation(monkeypatch, Connection(url, s3.options).system, bucket)
    assert [file.version for file in find_files(url, s3.options)] == [
        ("VersionId", put["VersionId"])
    ]


def test_another_threads_listing_does_not_hide_a_change_on_google(google, monkeypatch):
    options, item = google
    (file,) = find_files(f"gs://data/{NAME}", options)
    system = file._connection.system  # A new connection may get another instance from fsspec.
    list_after_each_invalidation(monkeypatch, system, "data", lambda: item.update(generation="2"))
    with pytest.raises(fl.StorageError, match="has changed"):
        file.require_unchanged()


@pytest.mark.parametrize("pattern", [NAME, "train-*"])
def test_the_version_on_google_follows_the_data_and_not_the_metadata(google, monkeypatch, pattern):
    monkeypatch.setenv("FEEDLINE_CACHE_SIZE", "0")
    options, item = google
    data = fl.stream_tfrecord(f"gs://data/{pattern}", FEATURES, storage_options=options)
    item["etag"] = "b"
    assert numbers(data) == list(range(20))
    item["generation"] = "2"
    with pytest.raises(fl.StorageError, match="has changed"):
        numbers(data)
