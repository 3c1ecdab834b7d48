"""The inputs that each target starts from, by its name."""

import itertools
import random
import struct
import tempfile
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from feedline.formats.sharded._index import Damage, ShardIndex
from feedline.formats.sharded._index_file import write_index
from feedline.formats.tfrecord._index import TFRECORD
from feedline.storage._file import LocalFile
from fuzz.archive_seeds import tar_shards, zip_archives
from fuzz.producer_seeds import snappy_streams, tensors, tfds_inputs
from support import wire
from support.images import encode, picture
from support.pngs import every_kind
from support.producers import SNAPPY
from support.tar_files import npy

COUNTED = [b"", b"a", bytes(99)]


def with_choices(inputs, copies, choices=32):
    """Each input with several sets of the choices that end it: see input.h."""
    rng = random.Random(0)
    return [data + rng.randbytes(choices) for data in inputs for _ in range(copies)]


def examples():
    unpacked = wire.field(3, b"\x08\x01\x08\xff\x01") + wire.field(3, b"\x78\x00\x0a\x01\x07")
    values = [wire.ints(1, -2, 300), wire.floats(0.5, -1), wire.strings("é€".encode()), unpacked]
    values += [wire.strings(b"", b"12345678"), wire.field(2, b"\x0d\0\0\x80\x3f"), wire.ints(), b""]
    described = {
        "a": wire.strings(bytes(range(4))),
        "a/.array": wire.strings(b"<u2[1,2]"),
        "b": wire.floats(1, 2),
        "b/.array": wire.strings(b"<f4[2]"),
    }
    return [
        wire.example(zip("abcde", values, strict=False)),
        wire.example(zip("edcba", values[3:], strict=True)),
        wire.example(described),
        wire.example(a=values[1], lists={"b": [values[0]] * 2, "c": values[2:], "d": []}),
    ]


def shards():
    sound = wire.framed([b"", b"a", bytes(range(200)), wire.framed([b"inner"]), bytes(800)])
    gap = sound[:33] + bytes(40) + sound[33:]
    return [sound, sound[:-7], gap, wire.header(1 << 40) + sound, b"\1" + sound[1:]]


def photos():
    """Sound JPEGs of every kind that takes its own route."""
    colour, exif = Image.fromarray(picture(41, 59)), Image.Exif()
    exif[274] = 6
    kinds = [{"subsampling": n, "progressive": p} for n in range(3) for p in (False, True)]
    kinds += [{"quality": 100}, {"quality": 3}, {"optimize": True, "quality": 97}, {"exif": exif}]
    kinds += [{"restart_marker_blocks": 2}, {"restart_marker_rows": 1}, {"keep_rgb": True}]
    found = [encode(colour, **options) for options in kinds]
    found += [encode(colour.convert(mode), subsampling=2) for mode in ("L", "CMYK")]
    # Pillow cannot write these subsamplings, but their units hold as many blocks as its own.
    for subsampling, across, down in [(1, 1, 2), (2, 4, 1), (2, 1, 4)]:
        data = bytearray(encode(picture(24 * subsampling, 48), subsampling=subsampling))
        frame = data.index(b"\xff\xc0")
        data[frame + 5 : frame + 9] = struct.pack(">HH", 24 * down - 3, 24 * across - 3)
        data[frame + 11] = across << 4 | down
        found.append(bytes(data))
    return found


def descriptions():
    texts = [b"|u1[8]", b"<f4[1,2]", b"<c8[]", b"|b1[2,0,3]", b"<i8[1]", b"<f2[2,2]", b"<i4[9999]"]
    texts += [b"|u1[8%s]" % (b",1" * 40), b"<f8[0,99999999999]", b"|u1[9999999999]"]
    return [
        bytes([kind]) + text + second
        for kind in (0, 4, 5, 6)
        for text in texts
        for second in (b"", b";<u2[4]")
    ]


def indexes():
    sizes = np.array([0, 5, 700], np.uint32)
    damage = (Damage(0, 0, 9, "a cause."), Damage(3, 762, 0, "é"))
    return [ShardIndex(sizes, (), 1, 753).pack(), ShardIndex(sizes, damage, 2, 762, "gzip").pack()]


def index_files():
    with tempfile.TemporaryDirectory() as folder:
        path, index = wire.shard(Path(folder, "counted"), COUNTED), Path(folder, "index")
        for _ in range(2):
            write_index(
                TFRECORD, [LocalFile(path)], str(index), {}, skips_errors=True, overwrite=False
            )
            yield from [index.read_bytes(), index.read_bytes() + b" "]
            wire.flip(path, 17)


def chunks():
    chunk = bytes(range(24))
    stored = [b"\0" + chunk, b"\0" + zlib.compress(chunk), b"\1" + chunk, b"\1" + chunk[:-2]]
    listed = [bytes([layout, 0, 0, 0]) + data for layout in range(12) for data in stored]
    # A short chunk, in a list with one end of a field changed.
    ends = itertools.product((0, 1, 6), range(3), (0, 3, 4, 8, 15, 16, 24, 32, 39))
    return listed + [bytes([*change, 8]) + stored[3] for change in ends]


def arrays():
    forms = itertools.product([(3, 4), (2, 3, 4), (2, 3, 4, 2)], ["u1", ">i2", "f4"], "CF")
    for shape, dtype, order in forms:
        yield npy(np.array(np.indices(shape).sum(0), dtype, order=order))


SEEDS = {
    "framing": lambda: with_choices(shards(), 8),
    "example": lambda: with_choices(examples(), 40),
    "headers": lambda: with_choices([data[1:] for data in tar_shards()], 2),
    "jpeg": lambda: with_choices(photos(), 6),
    "png": lambda: with_choices([one.data for one in every_kind(5, 7)], 8),
    "files": lambda: with_choices([b""], 40, 96),
    "resize": lambda: with_choices([b""], 300),
    "augment": lambda: with_choices([b""], 1500, 96),
    "chunks": lambda: with_choices([bytes(range(256)), zlib.compress(bytes(24))], 100),
    "mix": lambda: with_choices([bytes(range(256))], 60),
    "boxes": lambda: with_choices([b""], 200),
    "strided": lambda: with_choices([b""], 200),
    "gather": lambda: with_choices([bytes(range(256))], 100),
    "description": descriptions,
    "columns": lambda: [bytes([n]) + data for n in range(0, 256, 9) for data in examples()],
    "index": indexes,
    "counts": index_files,
    "shard": lambda: [
        pack(data) for pack in (*wire.COMPRESS.values(), *SNAPPY.values()) for data in shards()
    ],
    "tensor": tensors,
    "snappy": snappy_streams,
    "tfds": tfds_inputs,
    "tar": tar_shards,
    "zip": zip_archives,
    "hdf5": chunks,
    "volume": arrays,
}
