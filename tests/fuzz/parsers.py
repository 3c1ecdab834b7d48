"""Targets for the parsers in Python, from which only feedline's own errors may come.

The runner starts this with the sanitizers' runtime loaded, and these arguments: the folder of the
sanitized extensions, the target, and libFuzzer's own.
"""

import contextlib
import gc
import itertools
import os
import sys
import tempfile
import warnings
import zlib
from pathlib import Path

import atheris
import h5py
import numpy as np

import feedline as fl
import feedline._native
from support import wire

EXTENSIONS, TARGET, *ARGUMENTS = sys.argv[1:]
feedline._native.__path__.insert(0, EXTENSIONS)

with atheris.instrument_imports(include=["feedline"]):
    if TARGET == "hdf5":
        import feedline.formats.hdf5._table
    elif TARGET == "volume":
        from fuzz.volumes import volume  # noqa: F401
    else:
        import feedline.formats.tfrecord._reader
        import feedline.image._headers
        from feedline._native import records as native
        from feedline.formats.sharded._index import unpack
        from feedline.formats.sharded._interleave import RecordBlock
        from feedline.formats.tfrecord._index import FRAMING, HEADER
        from feedline.formats.tfrecord._stream import read_blocks
        from feedline.storage._file import LocalFile
        from fuzz.archives import tar, zip_archive  # noqa: F401
        from fuzz.producers import snappy, tensor, tfds  # noqa: F401

        assert native.__file__.startswith(EXTENSIONS)
        # The plain image extension refuses a sanitized one's objects. PNG has a target of its own.
        feedline.image._headers.libdeflate = lambda: None

from fuzz.seeds import COUNTED  # noqa: E402

_numbers = itertools.count()

FEATURES = [
    fl.Fixed((), bytes),
    fl.Fixed((), str, default=""),
    fl.Fixed(2, bytes),
    fl.Fixed(3, "int16"),
    fl.Fixed((1, 2), "float64", default=0),
    fl.Fixed(2, "float16"),
    fl.VarLen(str),
    fl.VarLen(bool),
    fl.VarLen("int64"),
    fl.VarLen("float32", shaped=True),
    fl.VarLen("uint16", shaped=True),
    fl.VarLen(None, shaped=True),
    fl.Raw((-1, 2), "uint8"),
    fl.Raw(2, ">u2"),
]


@contextlib.contextmanager
def new_path():
    """A name never used before, of which the cache can know nothing."""
    path = Path(tempfile.gettempdir(), f"input{next(_numbers)}")
    try:
        yield path
    finally:
        path.unlink()


def read(path, features=None, sequence_features=None):
    """The examples of a shard, or None if it is refused."""
    with contextlib.suppress(fl.FeedlineError):
        return list(fl.read_tfrecord(path, features, sequence_features=sequence_features).batch(64))


def description(data):
    """A byte chooses the values; then come the descriptions of up to three records."""
    choice, texts = sum(data[:1]), data[1:].split(b";")[:3]
    values = [wire.strings(bytes(8)), wire.floats(0, 0), wire.ints(0), wire.strings(b"")]
    value = values[choice % 4] if choice & 4 else wire.strings(bytes(choice >> 3))
    payloads = [wire.example({"a": value, "a/.array": wire.strings(text)}) for text in texts]
    with new_path() as path:
        wire.shard(path, payloads)
        read(path, {"a": FEATURES[choice % len(FEATURES)]})
        for batch in read(path) or []:
            for array, text in zip(batch["a"], texts, strict=True):
                shape = text[text.index(b"[") + 1 : text.index(b"]")].split(b",")
                assert array.shape == tuple(int(size) for size in shape if size)
                assert not array.any()


def columns(data):
    """A byte chooses the feature; the rest is a payload, read alone and beside a sound one."""
    choice, payload = sum(data[:1]), data[1:]
    wanted = {"abcde"[choice % 5]: FEATURES[choice % len(FEATURES)]}
    with new_path() as path:
        wire.shard(path, [payload, *[wire.example(a=wire.ints(1, 2, 3))] * (choice >> 7)])
        read(path)
        if choice & 64 and not getattr(FEATURES[choice % len(FEATURES)], "shaped", False):
            read(path, {}, wanted)
        else:
            read(path, wanted)


def index(data):
    """An entry of the cache is refused, or else fit for use."""
    if found := unpack(memoryview(data), FRAMING):
        assert found.pack() == data
        starts = found.starts(FRAMING)
        native.Shards([0, len(starts)]).set_index(0, starts, found.sizes)
        native.Extent(-1, 0, found.size)
        assert all(
            start + FRAMING + int(size) <= found.size
            for start, size in zip(starts.tolist(), found.sizes, strict=True)
        )


def counts(data):
    """Any bytes as the file that `index=` names. The records that come out must be the shard's."""
    counted = Path(tempfile.gettempdir(), "counted")
    if not counted.exists():
        wire.shard(counted, COUNTED)
    with new_path() as path, contextlib.suppress(fl.FeedlineError):
        path.write_bytes(data)
        dataset = fl.read_records(counted, index=path, on_error=["raise", "skip"][len(data) % 2])
        if len(dataset):  # an entry that is empty throughout is taken at its word
            assert wire.payloads_of(dataset) == COUNTED


def streamed(path):
    """The sound payloads that a stream finds."""
    for block in read_blocks(file := LocalFile(path), file.stream):
        if isinstance(block, RecordBlock):
            for start, end in itertools.pairwise(block.bounds):
                record = block.data[start:end].tobytes()
                if wire.framed([payload := record[HEADER : HEADER - FRAMING]]) == record:
                    yield payload


def shard(data):
    """Any bytes as a shard, plain or compressed. The index and a stream must find the same."""
    with new_path() as path, contextlib.suppress(fl.FeedlineError):
        path.write_bytes(data)
        records = wire.payloads_of(fl.read_records(path, on_error="skip"))
        assert records == list(streamed(path))
        with contextlib.suppress(zlib.error):
            inflater = zlib.decompressobj(47)
            plain = inflater.decompress(data)
            if inflater.eof and not inflater.unused_data:
                assert all(wire.framed([record]) in plain for record in records)


def hdf5(data):
    """The layout, a change to the list of chunks, whether to deflate, and one chunk's bytes."""
    # h5py 3.16 reads its own error message after freeing it, if garbage that holds an HDF5 object
    # is collected at that moment. The sanitizers report that, so collect only between inputs.
    gc.disable()
    gc.collect()
    (layout, entry, place, bits, pack), stored = data[:5].ljust(5, b"\0"), data[5:]
    deflated, shuffled = layout % 3 > 0, layout % 3 == 2
    dtype, shape = "<>"[layout // 3 % 2] + "u2", [(4, 3), (2, 6)][layout // 6 % 2]
    stored = zlib.compress(stored) if pack & 1 else stored or b"\0"
    expected = np.arange(36, dtype=dtype).reshape(6, 6)
    with new_path() as path:
        with h5py.File(path, "w") as file:
            options = {"compression": "gzip" if deflated else None, "shuffle": shuffled}
            if not deflated:
                stored = stored.ljust(24)[:24]  # HDF5 would write nothing else
            file.create_dataset("x", data=expected, chunks=shape, **options)
        with h5py.File(path, "r+") as file:
            file["x"].id.write_direct_chunk((0, 0), stored)
        if bits:
            whole = bytearray(path.read_bytes())
            whole[whole.index(b"TREE\1") + 24 + entry % 3 * 40 + place % 40] ^= bits
            path.write_bytes(whole)
        try:
            (batch,) = fl.read_hdf5(path).batch(6)
        except fl.FeedlineError:
            return
    if not bits:  # the list has no checksum, so a change to it may pass unseen
        plain = np.frombuffer(zlib.decompress(stored) if deflated else stored, np.uint8)
        plain = plain.reshape(2, -1).T.ravel() if shuffled else plain
        expected[: shape[0], : shape[1]] = plain.view(dtype).reshape(shape)
        assert np.array_equal(batch["x"], expected)


if __name__ == "__main__":
    warnings.simplefilter("error")
    warnings.simplefilter("ignore", fl.FeedlineWarning)
    os.environ["FEEDLINE_CACHE_SIZE"] = "2MB"
    gc.freeze()
    atheris.Setup([sys.argv[0], *ARGUMENTS], globals()[{"zip": "zip_archive"}.get(TARGET, TARGET)])
    atheris.Fuzz()
