import gzip
import io
import os
import pickle
import random
import tarfile
import zlib

import pytest

import feedline as fl
from support.limits import set_limits
from support.processes import SIMD_LEVELS, run_python
from support.wire import COMPRESS, example, flip, framed, header, payloads_of, shard, strings

THREE = [b"first", b"second", b"third"]
# An empty record, and one that itself holds records, which a search could mistake for the next.
TRICKY = [b"first", b"", framed([b"inner", b"records"]), b"x" * 16, b"y" * 16]


def survivors(path):
    """Data in which nothing is sound raises, so a shard that may lose everything needs company."""
    (sound := path.with_name("sound")).write_bytes(framed([b"sound"]))
    return payloads_of(fl.read_records([sound, path], on_error="skip"))[1:]


@pytest.mark.parametrize("level", SIMD_LEVELS)
def test_checksums_of_every_length(tmp_path, level):
    rng = random.Random(0)
    sizes = [*range(210), 767, 768, 769, 12287, 12288, 13317, 140_000]
    path = shard(tmp_path / "a", [rng.randbytes(size) for size in sizes])
    code = """
        import sys, feedline
        print([len(example["record"]) for example in feedline.read_records(sys.argv[1])])
    """
    assert run_python(code, path, FEEDLINE_SIMD=level).strip() == str(sizes)


@pytest.mark.parametrize(
    "byte", [0, 5, 9, 13, 19], ids=["length", "high", "crc", "payload", "footer"]
)
@pytest.mark.parametrize("compression", COMPRESS)
def test_one_byte_of_the_second_record(tmp_path, byte, compression):
    path = shard(tmp_path / "a", THREE)
    flip(path, 21 + byte)
    path.write_bytes(COMPRESS[compression](path.read_bytes()))
    with pytest.raises(fl.CorruptRecordError, match="checksum") as caught:
        payloads_of(fl.read_records(path))
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.path, error.index, error.offset) == (str(path), 1, 21)
    iterator = iter(fl.read_records(path, on_error="skip"))
    assert [example["record"] for example in iterator] == [b"first", b"third"]
    assert [(error.index, error.offset) for error in iterator.skipped] == [(1, 21)]


def test_any_flipped_byte_loses_only_its_record(tmp_path):
    owners = [i for i, payload in enumerate(TRICKY) for _ in range(len(payload) + 16)]
    for offset, owner in enumerate(owners):
        for bits in (0x20, 0xFF):
            path = shard(tmp_path / f"{offset}.{bits}", TRICKY)
            flip(path, offset, bits)
            assert survivors(path) == TRICKY[:owner] + TRICKY[owner + 1 :], offset
        with pytest.raises(fl.CorruptRecordError) as caught:
            payloads_of(fl.read_records(path))
        assert caught.value.index == owner


def test_any_cut_is_found_when_indexing(tmp_path):
    whole = framed(TRICKY)
    ends = [len(framed(TRICKY[:count])) for count in range(len(TRICKY) + 1)]
    for size in range(len(whole)):
        path = tmp_path / str(size)
        path.write_bytes(whole[:size])
        assert survivors(path) == TRICKY[: sum(end <= size for end in ends[1:])]
        if size not in ends:
            with pytest.raises(fl.CorruptRecordError, match="truncated"):
                fl.read_records(path)


@pytest.mark.parametrize("compression", ["gzip", "zlib"])
def test_a_damaged_stream_never_gives_a_wrong_record(tmp_path, compression):
    records = [b"record %d" % i * 3 for i in range(5)]
    whole = COMPRESS[compression](framed(records))
    for offset in range(3, len(whole)):
        cut, flipped = tmp_path / f"cut{offset}", tmp_path / f"flipped{offset}"
        cut.write_bytes(whole[:offset])
        with pytest.raises(fl.CorruptRecordError, match="truncated"):
            fl.read_records(cut)
        kept = survivors(cut)
        assert kept == records[: len(kept)]
        flipped.write_bytes(whole)
        flip(flipped, offset, 0x10)
        iterator = iter(fl.read_records([tmp_path / "sound", flipped], on_error="skip"))
        kept = [example["record"] for example in iterator][1:]
        assert kept == [record for record in records if record in kept]
        assert kept == records or iterator.skipped
    assert kept == records and iterator.skipped  # only the stream's own checksum was wrong


def test_a_wiped_stretch_and_the_numbers_after_it(tmp_path):
    records = [b"%04d" % i for i in range(20)]
    data = bytearray(framed(records))
    data[40:100] = bytes(60)
    data[-6] ^= 1
    (tmp_path / "a").write_bytes(data)
    iterator = iter(fl.read_records(tmp_path / "a", on_error="skip"))
    assert [example["record"] for example in iterator] == records[:2] + records[5:-1]
    assert [error.offset for error in iterator.skipped] == [40, 380]


def test_a_record_past_the_limit(tmp_path):
    (tmp_path / "a").write_bytes(framed([b"a"]) + header(2**31 + 1) + framed([b"b"]))
    with pytest.raises(fl.CorruptRecordError, match="limit is 2 GiB"):
        fl.read_records(tmp_path / "a")
    assert survivors(tmp_path / "a") == [b"a", b"b"]


@pytest.mark.parametrize("size", [0x8B1F, 0x9C78])
def test_a_plain_file_that_begins_like_a_compressed_one(tmp_path, size):
    assert payloads_of(fl.read_records(shard(tmp_path / "a.gz", [bytes(size)]))) == [bytes(size)]


def test_gzip_members_and_padding(tmp_path):
    whole = framed(THREE)
    parts = [b"", whole[:5], whole[5:30], whole[30:]]
    (tmp_path / "a").write_bytes(b"".join(map(gzip.compress, parts)) + bytes(100))
    assert payloads_of(fl.read_records(tmp_path / "a")) == THREE


def tar_of_a_shard():
    out, member = io.BytesIO(), tarfile.TarInfo("a")
    member.size = len(framed(THREE))
    with tarfile.open(fileobj=out, mode="w") as archive:
        archive.addfile(member, io.BytesIO(framed(THREE)))
    return out.getvalue()


OTHER_FORMATS = {
    "CSV": b"x,y\n1,2\n",
    "CSV text, compressed": gzip.compress(b"name,label\na.jpg,2\n"),
    "HDF5": b"\x89HDF\r\n\x1a\n" + bytes(100),
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
    "web page": b"<!DOCTYPE html><title>Not found</title>",
    "tar archive": tar_of_a_shard(),
    "text": b"x^2 + y^2 begins like a zlib stream",
}


@pytest.mark.parametrize("name", OTHER_FORMATS)
@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_another_format_is_named(tmp_path, name, on_error):
    (tmp_path / "a.tfrecord").write_bytes(OTHER_FORMATS[name])
    with pytest.raises(fl.StorageError, match=f"seems to be .*{name}"):
        fl.read_tfrecord(tmp_path, on_error=on_error)


def test_noise_and_pipes(tmp_path):
    (tmp_path / "noise").write_bytes(random.Random(0).randbytes(999))
    with pytest.raises(fl.CorruptRecordError, match="may not be a TFRecord"):
        fl.read_records(tmp_path / "noise")
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(fl.StorageError, match="not a regular file"):
        fl.read_records(tmp_path / "pipe")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (framed([b"a"]) + bytes(8 << 20), "without a record"),
        (framed([b""]) * 200_000, "more than 1,000 records"),
        (header(1 << 30) + bytes(8 << 20), "no room"),
    ],
    ids=["zeros", "records", "size"],
)
def test_a_bomb_is_refused(tmp_path, cache, monkeypatch, content, message):
    set_limits(monkeypatch, gap_bytes=1 << 20, records_in_shard=1000, always_inflated_bytes=0)
    monkeypatch.setenv("FEEDLINE_CACHE_SIZE", "4MB")
    (tmp_path / "a").write_bytes(zlib.compress(content, 1))
    with pytest.raises(fl.StorageError, match=message):
        fl.read_records(tmp_path / "a", on_error="skip")
    assert os.listdir(cache) == ["locks"]


def test_an_error_gives_the_stored_file_name(tmp_path):
    path = shard(tmp_path / "a", [example({"image/filename": strings(b"cat\x1b.jpg")})])
    with pytest.raises(fl.FeatureError, match=r"record 0 at byte 0 \(cat\\x1b.jpg\)"):
        fl.read_tfrecord(path, {"label": fl.Fixed((), int)})[0]
