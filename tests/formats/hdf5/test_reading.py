"""Order, the chunk cache, many files, and what can go wrong."""

import os
import pickle
import re
import sys
import zlib

import h5py
import numpy as np
import pytest

import feedline as fl
from feedline.formats.hdf5 import _chunks
from feedline.formats.hdf5._batches import BatchDecoder
from feedline.formats.hdf5._file import Hdf5File
from support.commands import report
from support.hdf5_files import damage_chunk, make, rewrite_chunk, whole
from support.processes import run_python
from support.sources import read_at_once
from support.wire import flip

DATA = np.arange(4000, dtype=np.int32).reshape(100, 40)
LAYOUTS = [{}, {"chunks": (10, 40), "compression": "gzip"}, {"compression": "lzf"}]


@pytest.fixture
def inflated(monkeypatch):
    """The number of each chunk that is decoded."""
    numbers, read = [], BatchDecoder.read_slabs

    def counting(self, slabs, part, *rest):
        numbers.extend([slab * self.per_slab + n for slab in slabs for n in part])
        return read(self, slabs, part, *rest)

    monkeypatch.setattr(BatchDecoder, "read_slabs", counting)
    monkeypatch.delattr(_chunks, "read_chunk")
    return numbers


@pytest.fixture
def mnist(tmp_path):
    images = np.random.default_rng(0).integers(0, 4, (10_000, 1, 28, 28), np.uint8)
    options = {"chunks": (1250, 1, 4, 7), "compression": "gzip", "compression_opts": 1}
    return make(tmp_path / "mnist.h5", {"x": images}, **options), images


def test_last_batch_in_each_epoch(tmp_path):
    batches = fl.read_hdf5(make(tmp_path / "a.h5", {"x": np.arange(10_000)})).shuffle().batch(11)
    for _ in range(2):
        epoch = [batch["x"] for batch in batches]
        assert len(epoch[-1]) == 1
        assert sorted(np.concatenate(epoch)) == list(range(10_000))


@pytest.mark.parametrize("options", [{}, {"external": "rows.bin"}])
def test_many_scattered_rows(tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    path = make(tmp_path / "a.h5", {"x": np.arange(60_000)}, **options)
    batch = next(iter(fl.read_hdf5(path).with_index().shuffle().batch(20_000)))
    np.testing.assert_array_equal(batch["x"], batch["index"])


def test_a_batch_from_thousands_of_cached_chunks(tmp_path):
    path = make(tmp_path / "a.h5", {"x": np.arange(6001)}, chunks=(3,), compression="gzip")
    batches = fl.read_hdf5(path).with_index().shuffle().batch(6001)
    for _ in range(2):
        (batch,) = batches
        np.testing.assert_array_equal(batch["x"], batch["index"])


def test_each_chunk_is_inflated_once(mnist, inflated):
    path, images = mnist
    batches = fl.read_hdf5(path).with_index().shuffle().batch(250).prefetch(threads=4)
    for _ in range(2):
        for batch in batches:
            np.testing.assert_array_equal(batch["x"], images[batch["index"]])
    assert len(inflated) == len(set(inflated)) == 8 * 28


def test_advice_on_window_when_the_cache_is_small(tmp_path, inflated):
    data = np.arange(400_000).reshape(4000, 100)
    path = make(tmp_path / "a.h5", {"x": data}, chunks=(20, 50), compression="gzip")
    dataset = fl.read_hdf5(path, cache_bytes=data.nbytes // 10).with_index()
    with pytest.warns(fl.FeedlineWarning, match="window=") as caught:
        next(iter(dataset.shuffle().take(1)))
    window = int(re.search(r"window=(\d+)", str(caught[0].message))[1])
    inflated.clear()
    for batch in dataset.shuffle(window=window).batch(16).prefetch(threads=1):
        np.testing.assert_array_equal(batch["x"], data[batch["index"]])
    assert 400 <= len(inflated) <= 400 * 1.05


def test_the_cache_keeps_its_budget(tmp_path):
    dataset = fl.read_hdf5(make(tmp_path / "a.h5", {"x": DATA}, **LAYOUTS[1]), cache_bytes=7000)
    for _ in range(3):
        read_at_once(dataset, range(100))
        held = dataset._node.origin._tables[0]["x"].rows._cached.held
        assert 0 < sum(slab.nbytes for slab in held.values()) <= 7000


def test_a_chunk_larger_than_the_cache(mnist):
    path, images = mnist
    with pytest.warns(fl.FeedlineWarning, match="cache_bytes=1_960_000"):
        first = whole(fl.read_hdf5(path, cache_bytes=10_000).take(5))
    np.testing.assert_array_equal(first, images[:5])


def test_many_files(tmp_path):
    for number, part in enumerate(np.split(DATA, [0, 7, 50, 51])):
        options = LAYOUTS[number % 3] if len(part) > 10 else {}
        text = np.array([str(row[0]) for row in part], h5py.string_dtype())
        with h5py.File(make(tmp_path / f"{number * 5}.h5", {"x": part}, **options), "a") as file:
            file["text"], file["wide"] = text, np.ones((len(part), number + 1))
    (tmp_path / "README.txt").write_text("not data")
    dataset = fl.read_hdf5(tmp_path)
    np.testing.assert_array_equal(whole(dataset), DATA)
    for batch in dataset.with_index().shuffle(window=30).batch(9):
        np.testing.assert_array_equal(batch["x"], DATA[batch["index"]])
        assert list(batch["text"]) == [str(index * 40) for index in batch["index"]]
        assert isinstance(batch["wide"], fl.Ragged)
    make(tmp_path / "99.h5", {"x": DATA.astype("f4")})
    with pytest.raises(fl.FeatureError, match=r"99.h5: 'x' is float32 here, but int32 in .*0.h5"):
        fl.read_hdf5(tmp_path, ["x"])


def test_more_files_than_may_be_open(tmp_path):
    for number in range(120):
        make(tmp_path / f"{number}.h5", {"x": [number], "y": [number]}, compression="lzf")
    code = """
        import resource, sys, feedline as fl
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        print(sum(batch["x"].sum() for batch in fl.read_hdf5(sys.argv[1]).shuffle().batch(50)))
    """
    assert int(run_python(code, tmp_path)) == sum(range(120))


def test_mistakes_name_their_cause(tmp_path):
    path = make(tmp_path / "a.h5", {"g/images": DATA, "labels": np.arange(99), "count": 3})
    with pytest.raises(fl.FeatureError, match="'g/images' has 100 rows, 'labels' has 99 rows"):
        fl.read_hdf5(path)
    for name, cause in [("image", "no dataset"), ("g", "is a group"), ("count", "single value")]:
        with pytest.raises(fl.FeatureError, match=f"{cause}.*\n.*'g/images', 'labels'"):
            fl.read_hdf5(path, [name])
    with pytest.raises(fl.FeatureError, match="no group '/labels'"):
        fl.read_hdf5_group(path, "labels")
    for wrong in {"columns": 3}, {"columns": []}, {"on_error": "no"}, {"cache_bytes": -1}:
        with pytest.raises((TypeError, ValueError)):
            fl.read_hdf5(path, **wrong)


def test_files_that_are_not_whole(tmp_path):
    good = make(tmp_path / "good.h5", {"x": DATA})
    (tmp_path / "cut.h5").write_bytes(good.read_bytes()[:-100])
    with pytest.raises(fl.StorageError, match=r"cut.h5: the file is truncated"):
        fl.read_hdf5(tmp_path)
    iterator = iter(fl.read_hdf5(tmp_path, on_error="skip"))
    assert len(list(iterator)) == 100
    assert [error.path for error in iterator.skipped] == [str(tmp_path / "cut.h5")]
    (tmp_path / "lfs.h5").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(fl.StorageError, match="Git LFS"):
        fl.read_hdf5(tmp_path / "lfs.h5")


@pytest.mark.parametrize(
    ("head", "name"),
    [
        (b"CDF\x01\0\0\0\0", "classic NetCDF"),
        (b"MATLAB 5.0 MAT-file", "an older MATLAB file"),
        (b"CDF,value\n0.5,1\n", "CSV text"),
        (b"<!DOCTYPE html><html>Sign in", "a web page"),
    ],
)
def test_a_file_of_another_format_is_named(tmp_path, head, name):
    (tmp_path / "a.h5").write_bytes(head)
    with pytest.raises(fl.StorageError, match=f"a.h5: this is not an HDF5 file: .* be {name}"):
        fl.read_hdf5(tmp_path / "a.h5")


def test_a_filter_that_is_not_installed(tmp_path, monkeypatch, capsys):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", (4,), "u1", compression=305, allow_unknown_filter=True)
    monkeypatch.setitem(sys.modules, "hdf5plugin", None)
    with pytest.raises(fl.StorageError, match=r"filter lzo \(305\).*\n.*feedline\[hdf5-filters\]"):
        fl.read_hdf5(tmp_path / "a.h5", on_error="skip")
    assert "lzo" in report(capsys, "inspect", tmp_path / "a.h5")["datasets"][0]["advice"]


@pytest.mark.parametrize("options", [{"compression": "gzip"}, {"fletcher32": True}])
def test_a_damaged_chunk(tmp_path, options):
    path = make(tmp_path / "a.h5", {"x": DATA}, chunks=(10, 40), **options)
    damage_chunk(path, "x", 3)
    with pytest.raises(fl.CorruptRecordError, match="'x' is damaged") as caught:
        whole(fl.read_hdf5(path))
    assert (caught.value.path, caught.value.index) == (str(path), 30)
    iterator = iter(fl.read_hdf5(path, on_error="skip").batch(100))
    np.testing.assert_array_equal(next(iterator)["x"], np.delete(DATA, np.s_[30:40], 0))
    assert [error.index for error in iterator.skipped] == list(range(30, 40))


@pytest.mark.parametrize("size", [2, 4001])
@pytest.mark.parametrize("deflated", [True, False])
def test_a_chunk_of_the_wrong_size(tmp_path, size, deflated):
    data = np.ones((3, 4000), np.uint8)
    path = make(tmp_path / "a.h5", {"x": data}, chunks=(1, 4000), compression="gzip")
    with h5py.File(path, "r+") as file:
        chunk = zlib.compress(bytes(size)) if deflated else bytes(size)
        file["x"].id.write_direct_chunk((1, 0), chunk, filter_mask=not deflated)
    with pytest.raises(fl.CorruptRecordError, match="does not hold 4,000 bytes"):
        whole(fl.read_hdf5(path))
    np.testing.assert_array_equal(whole(fl.read_hdf5(path, on_error="skip")), data[:2])


@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}])
def test_a_damaged_node_of_the_chunk_index(tmp_path, options):
    path = make(tmp_path / "a.h5", {"x": DATA}, chunks=(1, 40), **options)
    before, _, after = path.read_bytes().rpartition(b"TREE")
    path.write_bytes(before + b"EERT" + after)
    with pytest.raises(fl.CorruptRecordError):
        whole(fl.read_hdf5(path))
    (batch,) = fl.read_hdf5(path, on_error="skip").with_index().batch(100)
    assert 0 < len(batch["x"]) < 100
    np.testing.assert_array_equal(batch["x"], DATA[batch["index"]])


def with_first_chunk_listed_as(tmp_path, at, field, **options):
    """An entry holds a size, a mask, an offset for each axis and one more, and an address."""
    path = make(tmp_path / "a.h5", {"x": DATA[:2]}, **options)
    data = bytearray(path.read_bytes())
    at += data.index(b"TREE\1") + 24
    data[at : at + len(field)] = field
    path.write_bytes(data)
    return path


def test_a_chunk_listed_at_an_absurd_address(tmp_path):
    path = with_first_chunk_listed_as(tmp_path, 39, b"\x80", chunks=(1, 40), compression="gzip")
    np.testing.assert_array_equal(whole(fl.read_hdf5(path, on_error="skip")), DATA[1:2])


@pytest.mark.parametrize("options", [{"compression": "gzip"}, {"fletcher32": True}])
def test_a_chunk_listed_as_gigabytes(tmp_path, options):
    path = with_first_chunk_listed_as(tmp_path, 3, b"\xff", chunks=(1, 40), **options)
    with pytest.raises(fl.CorruptRecordError, match="is listed as 4,278,"):
        whole(fl.read_hdf5(path))
    np.testing.assert_array_equal(whole(fl.read_hdf5(path, on_error="skip")), DATA[1:2])


@pytest.mark.parametrize("chunks", [(1, 40), (2, 20)])
def test_a_plain_chunk_listed_with_another_size(tmp_path, chunks):
    path = with_first_chunk_listed_as(tmp_path, 0, b"\1\0", chunks=chunks)
    np.testing.assert_array_equal(whole(fl.read_hdf5(path)), DATA[:2])


@pytest.mark.parametrize(("at", "field", "chunks"), [(8, b"\1", (1, 40)), (16, b"\x14", (2, 20))])
def test_a_chunk_listed_twice(tmp_path, at, field, chunks):
    path = with_first_chunk_listed_as(tmp_path, at, field, chunks=chunks)
    with h5py.File(path) as file:
        expected = file["x"][:]
    np.testing.assert_array_equal(whole(fl.read_hdf5(path)), expected)


def test_a_short_chunk_beside_a_damaged_list(tmp_path):
    path = make(tmp_path / "a.h5", {"x": DATA[:3]}, chunks=(1, 40), compression="gzip")
    with h5py.File(path, "r+") as file:
        file["x"].id.write_direct_chunk((0, 0), zlib.compress(bytes(2)))
    flip(path, path.read_bytes().index(b"TREE\1") + 24 + 2 * 40 + 15, 0xFF)
    with pytest.raises(fl.CorruptRecordError, match="does not hold"):
        fl.read_hdf5(path)[0]


def test_a_damaged_dataset_of_a_group(tmp_path):
    path = make(tmp_path / "a.h5", {"a": DATA, "b": DATA, "c": DATA}, **LAYOUTS[1])
    damage_chunk(path, "b", 2)
    with pytest.raises(fl.CorruptRecordError, match=r"dataset 1 \(b\)"):
        list(fl.read_hdf5_group(path))
    assert [each["name"] for each in fl.read_hdf5_group(path, on_error="skip")] == ["a", "c"]


@pytest.mark.parametrize("options", LAYOUTS)
@pytest.mark.parametrize("change", ["shrink", "replace", "remove"])
def test_a_file_that_changes(tmp_path, options, change):
    path = make(tmp_path / "a.h5", {"x": DATA}, **options)
    os.utime(path, (0, 0))
    dataset = fl.read_hdf5(path, on_error="skip")
    assert dataset[0]["x"][1] == 1
    if change == "shrink":
        os.truncate(path, 3000)
    elif change == "replace":
        make(tmp_path / "b.h5", {"x": DATA[::-1]}, **options).replace(path)
    else:
        path.unlink()
    with pytest.raises(fl.StorageError, match=r"changed or replaced|No such file"):
        whole(dataset)


@pytest.mark.parametrize("options", LAYOUTS)
def test_pickle_and_fork(tmp_path, options):
    path = make(tmp_path / "a.h5", {"x": DATA}, **options)
    dataset = fl.read_hdf5(path)
    whole(dataset)
    assert len(pickle.dumps(dataset)) < DATA.nbytes / 3
    np.testing.assert_array_equal(whole(pickle.loads(pickle.dumps(dataset))), DATA)
    code = """
        import os, sys, feedline as fl
        dataset = fl.read_hdf5(sys.argv[1]).with_index().shuffle().batch(3)
        running = iter(dataset)
        next(running)
        child = os.fork()
        right = all((batch["x"][:, 0] == 40 * batch["index"]).all() for batch in dataset)
        if not child:
            os._exit(not right)
        assert right and os.waitpid(child, 0)[1] == 0
    """
    run_python(code, path)


def test_the_file_stays_free_for_its_owner(tmp_path):
    path = make(tmp_path / "a.h5", {"x": DATA}, **LAYOUTS[1])
    dataset = fl.read_hdf5(path)
    whole(dataset)
    with h5py.File(path, "a") as file:
        file["x"][0] = 7
        assert fl.read_hdf5(path)[0]["x"][0] == 7


def test_inspect_chooses_the_examples_and_advises_on_chunks(tmp_path, capsys):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", (10**6, 1000), "u1", chunks=(1000, 100), compression="gzip")
        file["classes"] = [b"cat", b"dog"]
    found = report(capsys, "inspect", path)
    assert found["python"] == f'fl.read_hdf5("{path}", columns=["x"])'
    _, x = found["datasets"]
    assert x["filters"] == ["deflate"] and "window=" in x["advice"]
    path = make(tmp_path / "b.h5", {f"g/{n}": DATA for n in range(3)})
    assert report(capsys, "inspect", path)["python"] == f'fl.read_hdf5_group("{path}", group="g")'


def test_datasets_that_are_left_out_are_named(tmp_path):
    paths = [make(tmp_path / "a.h5", {"x": [1]}), make(tmp_path / "b.h5", {"x": [2], "y": [3]})]
    with pytest.warns(fl.FeedlineWarning, match=r"b.h5: left out \['y'\]"):
        assert whole(fl.read_hdf5(paths)).tolist() == [1, 2]
    latin = make(tmp_path / "c.h5", {"x": [1], b"caf\xe9": [2]})
    with pytest.warns(fl.FeedlineWarning, match="caf.* not UTF-8"):
        fl.read_hdf5(latin)
    with pytest.raises(fl.FeatureError, match=r"caf.* not UTF-8"):
        fl.read_hdf5_group(latin)


@pytest.mark.parametrize("read", [fl.read_hdf5, fl.read_hdf5_group])
def test_a_checkpoint_tells_apart_files_of_one_structure(tmp_path, read):
    for name, seed in ("a", 0), ("copy", 0), ("b", 1):
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            file["x"] = np.random.default_rng(seed).random((100, 100))
    state = iter(read([tmp_path / "a.h5", tmp_path / "b.h5"])).state_dict()
    iter(read([tmp_path / "copy.h5", tmp_path / "b.h5"])).load_state_dict(state)
    for names in ("a", "copy"), ("b", "a"):
        with pytest.raises(fl.CheckpointError, match="different dataset"):
            iter(read([tmp_path / f"{name}.h5" for name in names])).load_state_dict(state)


@pytest.mark.parametrize("chunks", [None, (70, 25)])
@pytest.mark.parametrize("fits", [True, False])
def test_small_plain_rows_are_kept_if_all_fit(tmp_path, monkeypatch, chunks, fits):
    data = np.arange(3000 * 25, dtype=">i4").reshape(3000, 25)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", data=data, chunks=chunks)
    rows = fl.read_hdf5(tmp_path / "a.h5", cache_bytes=400_000 if fits else 200_000)
    batches, reads, read = rows.with_index().shuffle().batch(64), [], Hdf5File.read
    monkeypatch.setattr(
        Hdf5File, "read", lambda *given: reads.append(given[2].size) or read(*given)
    )
    list(batches.take(2))
    assert sum(reads) == 2 * 64 * 100  # a part is read without the rest
    for _ in range(3):
        reads.clear()
        for batch in batches:
            np.testing.assert_array_equal(batch["x"], data[batch["index"]])
            batch["x"][:] = 0
    assert bool(reads) != fits
    os.truncate(tmp_path / "a.h5", 100_000)
    with pytest.raises(fl.StorageError, match="changed"):
        list(batches)


@pytest.mark.parametrize("options", [{}, {"shuffle": True}, {"fletcher32": True}])
def test_sound_lzf_chunks_pass_the_check_of_their_size(tmp_path, options):
    rng = np.random.default_rng(0)
    # Runs of every length, and noise, which LZF leaves as it is.
    data = np.repeat(rng.integers(0, 2**16, 9000, np.uint16), rng.geometric(0.05, 9000))[:80_000]
    data[:4000] = rng.integers(0, 2**16, 4000)
    data = data.reshape(-1, 100)
    path = make(tmp_path / "a.h5", {"x": data}, chunks=(30, 70), compression="lzf", **options)
    assert np.array_equal(whole(fl.read_hdf5(path)), data)


@pytest.mark.parametrize("lost", [512, 513, 514])  # LZF itself notices some, by luck
def test_an_lzf_chunk_with_a_lost_sector_is_not_padded_from_memory(tmp_path, lost):
    data = np.full((8, 1 << 16), 7, np.uint8)
    path = make(tmp_path / "a.h5", {"x": data}, chunks=(4, 1 << 16), compression="lzf")
    rewrite_chunk(path, "x", (4, 0), lambda old: old[:1000] + bytes(lost) + old[1000 + lost :])
    with pytest.raises(fl.CorruptRecordError, match=r"row 4: .* does not hold 262,144 bytes"):
        whole(fl.read_hdf5(path))
    assert np.array_equal(whole(fl.read_hdf5(path, on_error="skip")), data[:4])


@pytest.mark.parametrize("compression", [None, "gzip", "lzf"])
@pytest.mark.parametrize("data", [np.arange(4), np.array(list("abcd"), h5py.string_dtype())])
def test_reading_does_not_change_a_file_that_this_process_still_writes(tmp_path, data, compression):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        stored = file.create_dataset("x", data=data, chunks=(2,), compression=compression)
        dataset = fl.read_hdf5(path)
        # Until a coarse clock would give a write another time.
        while make(tmp_path / "clock.h5", {}).stat().st_mtime_ns <= path.stat().st_mtime_ns:
            pass
        assert whole(dataset).tolist() == data.tolist() and len(stored) == 4


def test_a_pipe_is_refused_and_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "a.h5")
    with pytest.raises(fl.StorageError, match="not a regular file"):
        fl.read_hdf5(tmp_path / "a.h5")


def test_a_report_names_the_kind_of_a_skipped_file(tmp_path):
    sound = make(tmp_path / "a.h5", {"x": DATA})
    (tmp_path / "b.h5").write_bytes(sound.read_bytes()[:-9])
    report = fl.write_hdf5(fl.read_hdf5(tmp_path, on_error="skip"), tmp_path / "out.h5")
    assert list(report.skipped) == ["DamagedFile"]


def test_a_field_of_variable_length_outlives_an_earlier_dataset_of_its_file(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        table = file.create_dataset("table", (3,), [("n", "i4"), ("v", h5py.vlen_dtype("f4"))])
        for n in range(3):
            table[n] = n, np.ones(n + 1, "f4")
    code = """
        import gc, sys, feedline as fl
        first, second = (fl.read_hdf5(sys.argv[1], {"v": "table/v"}) for _ in range(2))
        list(first), list(second)
        del first
        gc.collect()
        print([len(example["v"]) for example in second])
    """
    assert run_python(code, tmp_path / "a.h5").strip() == "[1, 2, 3]"
