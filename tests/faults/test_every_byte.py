"""Each byte of a small shard flipped, and each cut, through every reader and state of the cache."""

import mmap
from functools import partial

import pytest

import feedline as fl
from support.wire import COMPRESS, example, framed, ints, strings

VALUES = [(7, b"cat"), (300, b""), (0, b"dog\0")]
PAYLOADS = [example(n=ints(n), s=strings(s)) for n, s in VALUES]
ENDS = [len(framed(PAYLOADS[: count + 1])) for count in range(len(PAYLOADS))]
FEATURES = {"n": fl.Fixed((), "int64"), "s": fl.Fixed((), bytes)}
READERS = {
    "records": fl.read_records,
    "inferred": fl.read_tfrecord,
    "stream": lambda path, **options: fl.stream_tfrecord(path, FEATURES, **options),
}
EVERY = list(range(len(VALUES)))


def number_of(found):
    """Which of the stored examples this is. A wrong value fails here."""
    if "record" in found:
        return PAYLOADS.index(found["record"])
    return VALUES.index((found["n"], found["s"]))


def read(make):
    """The examples delivered, and the errors that were skipped or raised."""
    numbers = []
    try:
        with iter(make().prefetch(threads=1)) as iterator:
            numbers.extend(map(number_of, iterator))
    except (fl.CorruptRecordError, fl.StorageError) as error:
        return numbers, [error], True
    return numbers, iterator.skipped, False


def outcomes(reader, path):
    """Under "raise" and under "skip". One makes the index, and the other finds it in the cache.

    Which is which goes by the last digit of the file's name.
    """
    modes = ["raise", "skip"][:: 1 if int(path.name[-1]) % 2 else -1]
    found = {mode: read(partial(READERS[reader], path, on_error=mode)) for mode in modes}
    raising, skipping = found["raise"], found["skip"]
    assert all(error.path == str(path) for error in raising[1] + skipping[1])
    return raising, skipping


def flips(data):
    for offset in range(len(data)):
        yield offset, data[:offset] + bytes([data[offset] ^ 1 << offset % 8]) + data[offset + 1 :]


def owner(offset):
    return sum(end <= offset for end in ENDS)


def saved(path, data):
    path.write_bytes(data)
    return path


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("compression", ["plain", "gzip"])
def test_a_flip_among_the_records_loses_only_its_own(tmp_path, reader, compression):
    for offset, data in flips(framed(PAYLOADS)):
        path, lost = saved(tmp_path / str(offset), COMPRESS[compression](data)), owner(offset)
        (before, (error,), raised), (kept, skipped, stopped) = outcomes(reader, path)
        assert raised and isinstance(error, fl.CorruptRecordError), offset
        assert (error.index, error.offset) == (lost, [0, *ENDS][lost]), offset
        assert before in ([], EVERY[:lost]), offset
        assert not stopped and kept == EVERY[:lost] + EVERY[lost + 1 :], offset
        assert [error.index for error in skipped] == [lost], offset


@pytest.mark.parametrize("reader", READERS)
def test_a_cut_keeps_the_whole_records(tmp_path, reader):
    for size in range(1, ENDS[-1]):
        path, whole = saved(tmp_path / str(size), framed(PAYLOADS)[:size]), owner(size)
        (before, errors, raised), (kept, skipped, stopped) = outcomes(reader, path)
        assert stopped == (not whole) and kept == EVERY[:whole], size  # Nothing sound raises.
        # The format has no count, so a cut between two records leaves a sound shard.
        assert raised == bool(skipped) == (size not in ENDS), size
        assert before in ([], kept) and all("truncated" in str(e) for e in errors + skipped), size


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("compression", ["gzip", "zlib"])
def test_a_flip_or_a_cut_in_the_stream_is_never_silent(tmp_path, reader, compression):
    whole = COMPRESS[compression](framed(PAYLOADS))
    cuts = [(f"cut{size}", whole[:size]) for size in range(1, len(whole))]
    for name, data in [*flips(whole), *cuts]:
        path = saved(tmp_path / str(name), data)
        for numbers, errors, _ in outcomes(reader, path):
            assert numbers == sorted(set(numbers)), name
            assert errors or (numbers == EVERY and len(data) == len(whole)), name


@pytest.mark.parametrize("compression", ["plain", "gzip"])
def test_rot_under_an_index_that_was_cached_before(tmp_path, cache, compression):
    """Writing to a mapped page that is dirty already changes none of a file's times."""
    whole, unnoticed = COMPRESS[compression](framed(PAYLOADS)), 0
    for offset, data in flips(whole):
        path = saved(tmp_path / str(offset), whole)
        with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
            mapped[:] = whole
            before = path.stat().st_ctime_ns
            assert len(fl.read_records(path)) == len(VALUES)
            mapped[:] = data
        unnoticed += path.stat().st_ctime_ns == before
        for copy in cache.glob("*.plain"):
            copy.unlink()
        (_, errors, _), (kept, skipped, stopped) = outcomes("records", path)
        assert kept == EVERY or (errors and skipped), offset
        if compression == "plain":
            assert not stopped and kept == [n for n in EVERY if n != owner(offset)], offset
    assert unnoticed > len(whole) // 2
