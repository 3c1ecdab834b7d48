"""Small inputs that ask for gigabytes are refused, with little memory and little time."""

import json
import os
import re
import zlib

import h5py
import numpy as np
import pytest

import feedline as fl
from support.bombs import SIDE, huge_images, repeated, tiff, zlib_zeros
from support.capped import capped
from support.hdf5_files import make, rewrite_chunk
from support.images import encode, picture
from support.wire import example, framed, header, ints

RECORD = framed([example(n=ints(1))])
DAMAGED = RECORD[:9] + b"?" + RECORD[10:]
TEN_GB = 10 << 30


def assert_each(outcomes, pattern):
    assert outcomes
    for outcome in outcomes:
        assert re.search(pattern, outcome, re.S), outcome


@pytest.mark.parametrize(
    ("head", "unit", "cause", "streamed"),
    [
        (b"", b"\0", "64 MiB in a row without a record", "CorruptRecordError: .* rest of the"),
        (RECORD, DAMAGED + RECORD, "1,000 damaged stretches", "CorruptRecordError: .* record 1 "),
    ],
    ids=["zeros", "damage"],
)
def test_a_gzip_bomb(tmp_path, head, unit, cause, streamed):
    (tmp_path / "a.tfrecord").write_bytes(repeated(head, unit, TEN_GB))
    *refusals, raised, skipped = capped(
        tmp_path,
        "fl.read_records('a.tfrecord')",
        "fl.read_tfrecord('a.tfrecord', on_error='skip')",
        "feedline('verify', 'a.tfrecord')",
        "feedline('inspect', 'a.tfrecord')",
        "list(fl.stream_tfrecord('a.tfrecord', {'n': fl.Fixed((), int)}))",
        "print(list(fl.stream_tfrecord('a.tfrecord', {'n': fl.Fixed((), int)}, on_error='skip')))",
    )
    assert_each(refusals, f"a.tfrecord: it inflates to more than {cause}")
    assert_each([raised], streamed)
    assert_each([skipped], f"StorageError: .*{cause}" if head else "No sound example")
    assert os.listdir(tmp_path / ".cache") == ["locks"]


def test_much_damage_in_a_small_shard_counts_only_if_it_is_compressed(tmp_path):
    (tmp_path / "plain").write_bytes(data := (DAMAGED + RECORD) * 1001)
    assert len(fl.read_records(tmp_path / "plain", on_error="skip")) == 1001
    (tmp_path / "zlib").write_bytes(zlib.compress(data))
    with pytest.raises(fl.StorageError, match=r"(?s)1,000 damaged stretches.*decompress"):
        fl.read_records(tmp_path / "zlib", on_error="skip")


def test_a_streamed_record_that_memory_cannot_hold(tmp_path):
    (tmp_path / "a").write_bytes(repeated(RECORD + header(2**31 - 1), b"\0", TEN_GB))
    outcomes = capped(tmp_path, "list(fl.stream_tfrecord('a', on_error='skip'))")
    assert_each(outcomes, r"StorageError: .*record 1 .* 2,147,483,647 bytes needs .* 4.0 GiB")


def test_images_of_60_000_by_60_000(tmp_path):
    images = huge_images()
    for folder in "photos", "out":
        (tmp_path / folder).mkdir()
    for name, data in images.items():
        (tmp_path / "photos" / name).write_bytes(data)
    sound = encode(picture(64, 64)[..., 0])
    records = [{"image/encoded": data, "mask": data} for data in [*images.values(), sound]]
    fl.write_tfrecord(records, tmp_path / "t", shards=1)
    transforms = [
        "Decode()",
        "Decode(crop=8)",
        "Decode(resize=8, fast=True)",
        "Decode(channels='mask')",
        "Decode(crop=8, masks=['mask'])",
        "preset('resnet_v1', augment=True)",
    ]
    decoding = """
        iterator = iter(fl.read_tfrecord('t@1', on_error='skip').map(fl.image.{}).batch(8))
        print([len(batch['image']) for batch in iterator], len(iterator.skipped))
    """
    *decoded, shards, folder, preview, nothing = capped(
        tmp_path,
        *map(decoding.format, transforms),
        "feedline('verify', 't@1')",
        "feedline('verify', 'photos')",
        "feedline('preview', 't@1', '-o', 'out/a.png')",
        "feedline('preview', 'photos', '-o', 'out/b.png')",
    )
    refusal = rf"{SIDE} x {SIDE} x \d, past the limit of 536,870,912 samples"
    for outcome in *decoded, shards, folder, preview:
        assert len(re.findall(refusal, outcome)) == len(images), outcome
    assert_each(decoded, rf"\[1\] {len(images)}\n")
    assert_each([shards, folder, nothing], f"{refusal}.*SystemExit: 1")
    assert os.listdir(tmp_path / "out") == ["a.png"]


def test_a_small_tiff_with_a_huge_tile(tmp_path):
    tile = zlib_zeros(1850 << 20)
    tags = {256: 16, 257: 16, 259: 8, 322: 44_000, 323: 44_000, 324: 8, 325: len(tile)}
    (tmp_path / "a").write_bytes(tiff(tags, tile + bytes(len(tile) % 2)))
    outcomes = capped(tmp_path, "fl.image.decode(open('a', 'rb').read())")
    assert_each(outcomes, "ImageError: the image has tiles of 44000 x 44000 x 1, past the limit")


def test_a_coco_mask_of_60_000_by_60_000(tmp_path):
    (tmp_path / "a.png").write_bytes(huge_images()["a.png"])
    runs = {"counts": [5, SIDE**2 - 5], "size": [SIDE, SIDE]}
    annotation = {"id": 1, "image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9], "area": 81}
    content = {
        "images": [{"id": 1, "file_name": "a.png", "height": SIDE, "width": SIDE}],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [annotation | {"segmentation": runs}],
    }
    (tmp_path / "a.json").write_text(json.dumps(content))
    outcomes = capped(tmp_path, "fl.read_coco('a.json', '.', masks=True)[0]")
    assert_each(outcomes, "CorruptRecordError: .* annotation 1 .* past the limit")


def declare(path, shape, chunk=None, **options):
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("x", shape, "u1", **options)
        if chunk is not None:
            dataset.id.write_direct_chunk((0,) * len(shape), chunk)


def test_hdf5_that_declares_a_huge_size(tmp_path):
    declare(tmp_path / "row.h5", (4, SIDE, SIDE), chunks=(1, 100, 100), compression="gzip")
    declare(tmp_path / "contiguous.h5", (4, SIDE, SIDE))
    declare(tmp_path / "rows.h5", (2**50, 4), chunks=(2, 4), compression="gzip")
    options = {"maxshape": (None, 1024), "chunks": (4000 << 10, 1024), "compression": "gzip"}
    declare(tmp_path / "chunk.h5", (4, 1024), zlib_zeros(4000 << 20), **options)
    names = sorted(os.listdir(tmp_path))
    calls = [
        "fl.read_hdf5({!r}, on_error='skip')[0]",
        "fl.read_hdf5_group({!r})[0]",
        "feedline('inspect', {!r})",
        "feedline('preview', {!r}, '-o', 'a.png')",
        "feedline('convert', {!r}, 'out/t')",
    ]
    verifying = [f"feedline('verify', {name!r})" for name in names]
    outcomes = capped(tmp_path, *verifying, *(c.format(name) for c in calls for name in names))
    assert_each(outcomes[1:4], "not checked: .* nearly all fill values")
    assert_each(outcomes[:1] + outcomes[4:], r"'x' declares the shape .* needs at least .* GiB")
    assert_each(outcomes[4:12], "^StorageError")


def test_hdf5_chunks_that_inflate_to_far_more_or_less(tmp_path):
    """Where HDF5 decodes them, it would fill the memory with one and read past the other."""
    routes = {"ours": {}, "growing": {"maxshape": (None, None)}, "shuffled": {"shuffle": True}}
    routes["shuffled"] |= routes["growing"]
    shape = 4, 1 << 20
    for size, chunk in {"long": zlib_zeros(4000 << 20), "short": zlib.compress(b"abc")}.items():
        for route, options in routes.items():
            path = tmp_path / f"{size}-{route}.h5"
            declare(path, shape, chunk, chunks=shape, compression="gzip", **options)
    outcomes = capped(tmp_path, *(f"fl.read_hdf5({n!r})[3]" for n in os.listdir(tmp_path)))
    assert_each(outcomes, "CorruptRecordError: .* row 3: .* does not hold 4,194,304 bytes")


def test_a_variable_length_row_with_a_damaged_length(tmp_path):
    """HDF5 would fill 1 GiB before it found that the row is shorter."""

    def longer(data):
        return data[:19] + b"\x40" + data[20:]  # the high byte of the second row's length

    rows = np.array([b"a", b"bb", b"ccc"] * 20, h5py.string_dtype("ascii"))
    rewrite_chunk(make(tmp_path / "chunked.h5", {"x": rows}, chunks=(30,)), "x", (0,), longer)
    path = make(tmp_path / "deflated.h5", {"x": rows}, chunks=(30,), compression="gzip")
    rewrite_chunk(path, "x", (0,), lambda data: zlib.compress(longer(zlib.decompress(data))))
    with h5py.File(path := make(tmp_path / "contiguous.h5", {"x": rows})) as file:
        start = file["x"].id.get_offset()
    path.write_bytes((data := path.read_bytes())[:start] + longer(data[start:]))
    names = os.listdir(tmp_path)
    outcomes = capped(
        tmp_path,
        *(f"list(fl.read_hdf5({name!r}))" for name in names),
        *(f"print(len(list(fl.read_hdf5({name!r}, on_error='skip'))))" for name in names),
    )
    assert_each(outcomes[:3], "CorruptRecordError: .* row 1: .* longer than the file")
    assert_each(outcomes[3:], r"\b59\n")


def test_a_nufft_too_large_for_memory(tmp_path):
    outcomes = capped(
        tmp_path,
        f"fl.mri.NUFFT(np.zeros((1, 2)), ({SIDE}, {SIDE}))",
        "fl.mri.NUFFT(np.zeros((1, 3)), (600, 600, 600))",
        "fl.mri.NUFFT([0.0], 10**8)",
        "fl.mri.NUFFT([0.0], 10**30)",
        "fl.mri.NUFFT(np.broadcast_to(0.0, (10**10, 2)), (8, 8))",
        "fl.mri.NUFFT(np.zeros((1, 2)), (2048, 2048)).adjoint(np.ones((1000, 1)))",
        "fl.mri.NUFFT(np.zeros((10**5, 2)), (8, 8)).forward(np.ones((10**4, 8, 8)))",
        "nufft = fl.mri.NUFFT(np.zeros((1, 2)), (2048, 2048))\n"
        "nufft.forward(np.broadcast_to(1.0, (1000, 2048, 2048)))",
    )
    assert_each(outcomes, "^MemoryError: .* needs at least .* may have 2.0 GiB")


def test_a_solve_too_large_for_memory_though_its_transforms_fit(tmp_path):
    wide, dense = "fl.mri.NUFFT([[0, 0]], (1024, 1024))", "fl.mri.NUFFT(np.zeros(10**5), 8)"
    outcomes = capped(
        tmp_path,
        f"fl.mri.cg({wide}, np.ones((40, 1)))",
        f"fl.mri.tv({wide}, np.ones((40, 1)), 0.01)",
        f"fl.mri.gridding({wide}, np.ones((100, 1)))",
        f"fl.mri.cg(fl.mri.Sense({wide}, np.ones((1, 1024, 1024))), np.ones((40, 1, 1)))",
        f"fl.mri.tv({dense}, np.zeros((500, 10**5), 'complex64'), 0.01)",
    )
    assert_each(outcomes, r"^MemoryError: reconstructing \d+ images .* 2.0 GiB. Pass fewer")
