"""Every layout and type gives the values that went in."""

import io

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import feedline as fl
from feedline.formats.hdf5 import _chunks
from feedline.formats.hdf5._file import Hdf5File
from support.hdf5_files import make, whole
from support.sources import read_at_once

DIRECT = {
    "contiguous": {},
    "plain rows": {"chunks": (4, 5, 3)},
    "plain tiles": {"chunks": (4, 2, 2)},
    "deflate": {"chunks": (4, 5, 3), "compression": "gzip"},
    "shuffled tiles": {"chunks": (7, 2, 2), "compression": "gzip", "shuffle": True},
    "checksum": {"chunks": (4, 5, 3), "compression": "gzip", "fletcher32": True},
}
OTHER = {
    "lzf": {"chunks": (4, 2, 3), "compression": "lzf"},
    "shuffle only": {"chunks": (4, 5, 3), "shuffle": True},
    "growing": {"chunks": (4, 2, 2), "compression": "gzip", "maxshape": (23, None, 3)},
}
DTYPES = ["u1", "<i2", ">i4", ">f8", "<f2", "<c8", ">c16", "?", [("a", ">i2"), ("b", "<f4", 2)]]
ROWS = np.array([2, 0, 2, 22, 21, 7, 8, 9])


def values(dtype, shape=(23, 5, 3)):
    return np.random.default_rng(0).integers(0, 100, shape).astype(dtype)


def rows_of(path, rows, cache_bytes=1 << 20):
    return read_at_once(fl.read_hdf5(path, ["x"], cache_bytes=cache_bytes), rows)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("layout", DIRECT | OTHER)
def test_rows_in_any_order(tmp_path, monkeypatch, layout, dtype):
    data = values(dtype)
    path = make(tmp_path / "a.h5", {"x": data}, **(DIRECT | OTHER)[layout])
    if layout in DIRECT:
        monkeypatch.delattr(Hdf5File, "dataset")  # the only way to h5py's data
        monkeypatch.delattr(_chunks, "read_chunk")  # which takes what native code refuses
    for cache_bytes in 0, 2000, 1 << 20:
        result = rows_of(path, ROWS, cache_bytes=cache_bytes)
        assert result.dtype == data.dtype.newbyteorder("=") and result.flags.writeable
        np.testing.assert_array_equal(result, data[ROWS])


@given(st.data())
def test_any_chunk_shape(tmp_path, draws):
    shape = draws.draw(st.lists(st.integers(1, 7), min_size=1, max_size=4))
    chunks = tuple(draws.draw(st.integers(1, size)) for size in shape)
    rows = draws.draw(st.lists(st.integers(0, shape[0] - 1), max_size=12))
    options = draws.draw(st.sampled_from([{}, {"compression": "gzip", "shuffle": True}]))
    version = {"libver": draws.draw(st.sampled_from(["earliest", "latest"]))}
    data = values(">i4", shape)
    path = make(tmp_path / "a.h5", {"x": data}, version, chunks=chunks, **options)
    np.testing.assert_array_equal(rows_of(path, rows), data[rows])


@pytest.mark.parametrize("layout", DIRECT)
def test_user_block(tmp_path, layout):
    data = values("f4")
    path = make(tmp_path / "a.mat", {"x": data}, {"userblock_size": 1024}, **DIRECT[layout])
    np.testing.assert_array_equal(whole(fl.read_hdf5(path.parent)), data)


@pytest.mark.parametrize("layout", DIRECT)
def test_rows_never_written_hold_the_fill_value(tmp_path, layout):
    with h5py.File(tmp_path / "a.h5", "w", userblock_size=512) as file:
        file.create_dataset("y", (23, 5, 3), "i2", fillvalue=7, **DIRECT[layout])
        x = file.create_dataset("x", (23, 5, 3), "i2", fillvalue=7, **DIRECT[layout])
        x[9, 1, 1], x[16:] = 1, 2
        expected = x[()]
    dataset = fl.read_hdf5(tmp_path / "a.h5")
    np.testing.assert_array_equal(whole(dataset), expected)
    assert (whole(dataset, "y") == 7).all()


def test_data_in_other_files(tmp_path):
    data = values("i4")
    other = make(tmp_path / "other.h5", {"padding": np.zeros(999), "x": data})
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["linked"] = h5py.ExternalLink(other, "x")
        file["group"] = h5py.ExternalLink(other, "/")
        file["soft"] = h5py.SoftLink("/linked")
        virtual = h5py.VirtualLayout(data.shape, "i4")
        virtual[:] = h5py.VirtualSource(other, "x", data.shape)
        file.create_virtual_dataset("virtual", virtual)
        file.create_dataset("raw", data=data, external=str(tmp_path / "raw.bin"))
    names = ["linked", "group/x", "soft", "virtual", "raw"]
    for name in names:
        np.testing.assert_array_equal(whole(fl.read_hdf5(tmp_path / "a.h5", names), name), data)


def test_types_that_hdf5_converts(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        twelve_bits = h5py.h5t.STD_I16LE.copy()
        twelve_bits.set_precision(12)
        twelve_bits.set_offset(2)
        h5py.h5d.create(file.id, b"x", twelve_bits, h5py.h5s.create_simple((3,)))
        file["x"][:] = [-5, 0, 9]
        file.create_dataset("pairs", (3,), np.dtype((">i4", 2)))[...] = [[1, 2], [3, 4], [5, 6]]
    dataset = fl.read_hdf5(tmp_path / "a.h5")
    assert whole(dataset).tolist() == [-5, 0, 9]
    assert whole(dataset, "pairs").tolist() == [[1, 2], [3, 4], [5, 6]]


def test_strings_and_variable_lengths(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["text"] = np.array(["é", "", "c"], h5py.string_dtype())
        file["fixed"] = np.array([b"a", b"bc", b""])
        file["words"] = np.array([[b"a", b"b"]] * 3)
        encoded = file.create_dataset("encoded", (3,), h5py.vlen_dtype("u1"))
        encoded[0], encoded[2] = [1, 0], [3, 4]
    dataset = fl.read_hdf5(tmp_path / "a.h5")
    assert whole(dataset, "text").tolist() == ["é", "", "c"]
    assert whole(dataset, "fixed").tolist() == [b"a", b"bc", b""]
    assert list(dataset[1]["words"]) == [b"a", b"b"]
    assert [row.tolist() for row in whole(dataset, "encoded")] == [[1, 0], [], [3, 4]]


def test_encoded_images_in_variable_length_rows(tmp_path):
    pixels = values("u1", (2, 5, 4, 3))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        rows = file.create_dataset("png", (2,), h5py.vlen_dtype("u1"))
        for row, image in enumerate(pixels):
            Image.fromarray(image).save(encoded := io.BytesIO(), "PNG")
            rows[row] = np.frombuffer(encoded.getvalue(), np.uint8)
    decoded = fl.read_hdf5(tmp_path / "a.h5").map(fl.image.Decode("png", "x"))
    np.testing.assert_array_equal(list(whole(decoded)), pixels)


def test_compound_fields(tmp_path):
    kind = [("id", ">i4"), ("at", [("xy", "f4", 2)]), ("tag", "S3")]
    table = np.array([(1, ([1, 2],), b"a"), (2, ([3, 4],), b"bc")], kind)
    path = make(tmp_path / "a.h5", {"t": table}, compression="gzip")
    dataset = fl.read_hdf5(path, {"id": "t/id", "xy": "/t/at/xy", "tag": "t/tag"})
    assert whole(dataset, "id").tolist() == [1, 2]
    assert whole(dataset, "xy").tolist() == [[1, 2], [3, 4]]
    assert whole(dataset, "tag").tolist() == [b"a", b"bc"]
    with pytest.raises(fl.FeatureError, match=r"no field 'z'.*\n.*'id', 'at', 'tag'"):
        fl.read_hdf5(path, ["t/z"])


def test_group_in_natural_order(tmp_path):
    images = {f"g/{n}": np.full((3, 2), n, ">f4") for n in (10, 2, 1)}
    make(tmp_path / "a.h5", images)
    make(tmp_path / "b.h5", {"g/0": np.zeros((3, 2), "f4")}, compression="gzip", chunks=(2, 1))
    dataset = fl.read_hdf5_group(tmp_path, "g", "x")
    assert whole(dataset, "name").tolist() == ["1", "2", "10", "0"]
    assert whole(dataset).dtype == np.float32 and whole(dataset)[:, 2, 1].tolist() == [1, 2, 10, 0]


def test_group_of_unlike_datasets(tmp_path):
    items = {"a": np.ones((2, 3)), "b": np.ones((0, 1)), "c": 5, "d": np.void(b"x\0"), "e": "é"}
    dataset = fl.read_hdf5_group(make(tmp_path / "a.h5", items))
    a, b, *rest = whole(dataset, "image")
    assert (a.shape, b.shape, rest) == ((2, 3), (0, 1), [5, b"x\0", "é"])
    assert isinstance(next(iter(dataset.batch(1)))["image"], fl.Ragged)


@pytest.mark.parametrize("dtype", [">i4", ">f8", ">c8", "<u2"])
def test_variable_length_rows_in_either_byte_order(tmp_path, dtype):
    row, kind = np.array([0x1122, 0x3344], dtype), h5py.vlen_dtype(np.dtype(dtype))
    table = np.empty(1, [("v", kind)])
    table["v"][0] = row
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", (1,), kind)[0] = row
        file["t"] = table
    assert (tmp_path / "a.h5").read_bytes().count(row.tobytes()) == 2  # h5py stored it rightly
    found = fl.read_hdf5(tmp_path / "a.h5", ["x", "t/v", "t"])[0]
    for value in found["x"], found["t/v"], found["t"]["v"]:
        assert value.tolist() == row.tolist()


@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}, {"compression": "lzf"}])
def test_a_big_endian_field_that_is_an_array(tmp_path, options):
    data = values([("a", ">i4", (2,))], (5,))
    found = whole(fl.read_hdf5(make(tmp_path / "a.h5", {"t": data}, **options), {"x": "t/a"}))
    np.testing.assert_array_equal(found, data["a"].astype("=i4"), strict=True)
