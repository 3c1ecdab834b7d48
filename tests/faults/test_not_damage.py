"""`on_error="skip"` passes over damage, and never over storage or a machine that fails."""

import contextlib
import errno
import gc
import os
import pickle
import resource
import shutil

import h5py
import numpy as np
import pytest

import feedline as fl
from feedline._threading import join_threads, running
from support import fault_jobs
from support.fault_jobs import JOBS, NUMBERS, ROWS, write_virtual
from support.images import encode, picture

pytestmark = pytest.mark.filterwarnings("ignore:.*is external:feedline.FeedlineWarning")


@contextlib.contextmanager
def descriptors_left(count):
    # The threads and the garbage of earlier tests must not free descriptors during the block.
    join_threads(running, 10)
    gc.collect()
    limits, held = resource.getrlimit(resource.RLIMIT_NOFILE), []
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        with contextlib.suppress(OSError):
            while True:
                held.append(os.open(os.devnull, os.O_RDONLY))
        for _ in range(count):
            os.close(held.pop())
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        for descriptor in held:
            os.close(descriptor)


def numbers(dataset):
    return sorted(np.asarray(example["n"]).item() for example in dataset)


@pytest.mark.parametrize("job", sorted(set(JOBS) - {"compat_imagenet"}))
def test_a_lost_mount_raises_and_is_forgotten_when_it_is_back(tmp_path, job):
    (mount := tmp_path / "mount").mkdir()
    dataset = pickle.loads(pickle.dumps(JOBS[job](mount, damaged=False)("skip")))
    mount.rename(tmp_path / "away")
    mount.mkdir()
    with pytest.raises(fl.StorageError, match="No such file"):
        numbers(dataset)
    mount.rmdir()
    (tmp_path / "away").rename(mount)
    assert numbers(dataset) == [*NUMBERS]


@pytest.mark.parametrize(
    ("job", "name"),
    [
        ("images", "photos/b/deep/7.png"),
        ("coco", "images/7.png"),
        ("hdf5_linked", "source.h5"),
        *(("hdf5_virtual", f"{name}.h5") for name in ["0", "1", "3", "inner"]),
        ("hdf5_endless", "1.h5"),
        ("hdf5_numbered", "2.h5"),
        ("hdf5_external", "2.raw"),
        ("kspace", "source.h5"),
        ("sequence", "7.png"),
        ("source", "7.png"),
    ],
)
def test_one_file_that_vanishes_after_opening_raises(tmp_path, job, name):
    dataset = JOBS[job](tmp_path, damaged=True)("skip")
    (tmp_path / name).unlink()
    with pytest.raises(fl.StorageError, match=name):
        numbers(dataset)


@pytest.mark.parametrize("job", ["coco", "hdf5_external", "sequence", "source"])
def test_a_file_that_was_absent_on_opening_is_skipped(tmp_path, job):
    read = JOBS[job](tmp_path, damaged=True)
    (tmp_path / "5.png").unlink(missing_ok=True)
    iterator = iter(read("skip"))
    assert numbers(iterator) == [n for n in NUMBERS if n != 5] and len(iterator.skipped) == 1


@pytest.mark.parametrize("job", ["images", "coco", "hdf5_virtual", "hdf5_external", "sequence"])
def test_a_lack_of_descriptors_raises(tmp_path, job):
    dataset = JOBS[job](tmp_path, damaged=False)("skip")
    dataset[0]
    with pytest.raises(fl.StorageError, match="Too many open files"), descriptors_left(0):
        numbers(dataset)
    assert numbers(dataset) == [*NUMBERS]


def many_sources(folder, count):
    rows = np.arange(1, count + 1)
    for n in range(count):
        with h5py.File(folder / f"{n}.h5", "w") as file:
            file["x"] = rows[n : n + 1]
    sources = [(f"{n}.h5", "x", rows[n : n + 1]) for n in range(count)]
    return fl.read_hdf5(write_virtual(folder / "all.h5", sources), on_error="skip"), rows.tolist()


def test_more_virtual_sources_than_descriptors_are_never_fill_values(tmp_path):
    dataset, expected = many_sources(tmp_path, 150)
    with descriptors_left(100):
        assert [dataset[n]["x"] for n in range(150)] == expected
    with pytest.raises(fl.StorageError, match="ulimit -n"), descriptors_left(20):
        dataset.batch(150)[0]
    assert dataset.batch(150)[0]["x"].tolist() == expected


def test_a_virtual_source_that_shrinks_is_not_read_as_zeros(tmp_path):
    dataset, _ = many_sources(tmp_path, 2)
    assert dataset[1]["x"] == 2
    os.truncate(tmp_path / "1.h5", 2048)
    with pytest.raises(fl.StorageError, match=r"1\.h5: something has changed"):
        dataset[1]


@pytest.mark.parametrize(
    ("source", "told"),
    [
        (("gone.h5", "x"), "the missing gone.h5."),
        (("there.h5", "y"), "the missing there.h5:y."),
        ((".", "link"), "the missing link."),
        (("cut.h5", "x"), "the damaged cut.h5."),
    ],
)
def test_a_virtual_source_that_is_absent_on_opening_draws_a_warning(tmp_path, source, told):
    with h5py.File(tmp_path / "there.h5", "w") as file:
        file["x"] = ROWS[:6]
    os.truncate(shutil.copy(tmp_path / "there.h5", tmp_path / "cut.h5"), 900)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["link"] = h5py.ExternalLink("gone.h5", "x")
    path = write_virtual(tmp_path / "a.h5", [("there.h5", "x", ROWS[:6]), (*source, ROWS[6:])])
    with pytest.warns(fl.FeedlineWarning, match=told):
        dataset = fl.read_hdf5(path, ["x"], on_error="skip")
    assert [row["x"][0] for row in dataset if row["x"].any()] == [1, 2, 3, 4, 5, 6]


def test_a_virtual_dataset_that_is_its_own_source_opens(tmp_path):
    path = write_virtual(tmp_path / "a.h5", [(".", "x", ROWS[:1])] * 12)
    assert len(fl.read_hdf5(path)) == 12


def test_a_missing_filter_behind_a_virtual_dataset_raises_on_opening(tmp_path):
    grids = ROWS.reshape(12, 1, 8, 8).astype("c8")
    with h5py.File(tmp_path / "source.h5", "w") as file:
        options = {"chunks": grids.shape, "compression": 511, "allow_unknown_filter": True}
        stored = file.create_dataset("x", grids.shape, "c8", **options)
        stored.id.write_direct_chunk((0, 0, 0, 0), grids.tobytes())
    path = write_virtual(tmp_path / "a.h5", [("source.h5", "x", grids)], "kspace")
    for read in fl.read_hdf5, fl.read_hdf5_group, fl.read_kspace:
        with pytest.raises(fl.StorageError, match=r"needs the filter .*511"):
            read(path, on_error="skip")


@pytest.mark.parametrize("read", [fl.read_tfrecord, fl.read_records, fl.read_hdf5, fl.read_kspace])
def test_files_that_are_all_damaged_raise_on_opening(tmp_path, read):
    if read in (fl.read_tfrecord, fl.read_records):
        fl.write_tfrecord([{"x": bytes(1000)}] * 2, tmp_path / "t", shards=2)
    else:
        for name in "ab":
            fl.write_hdf5([{"kspace": np.ones((4, 4), "c8")}], tmp_path / f"{name}.h5")
    for path in tmp_path.iterdir():
        os.truncate(path, 500)
    with pytest.raises(fl.FeedlineError, match="truncated") as caught:
        read(tmp_path, on_error="skip")
    assert "on_error" not in str(caught.value)


def test_a_folder_without_rights_is_never_left_out_of_a_glob_in_silence(tmp_path, monkeypatch):
    for name in "a", "private", "lost+found":
        fl.write_tfrecord([{"n": 1}], tmp_path / name / "t")

    def scandir(path, real=os.scandir):  # Rights mean nothing to root, who may run this.
        if os.path.basename(path) in ("private", "lost+found"):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    with pytest.warns(fl.FeedlineWarning, match="private: this folder is left out"):
        assert len(fl.read_tfrecord(tmp_path / "*/t*")) == 1
    with pytest.raises(fl.StorageError, match="Permission denied"):
        fl.read_tfrecord(tmp_path / "private/t*")


class Failing:
    def __init__(self, error):
        self.error = error

    def __len__(self):
        return 3

    def __getitem__(self, index):
        if index == 1:
            raise self.error
        return index


def wrapped(cause):
    error = RuntimeError("the loader failed")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize("on_error", ["raise", "skip"])
@pytest.mark.parametrize("number", [errno.EIO, errno.ESTALE, errno.EACCES, errno.ENOMEM])
def test_a_sequences_failure_keeps_its_class_and_number(on_error, number):
    error = OSError(number, os.strerror(number), "a.png")
    with pytest.raises(fl.StorageError, match=r"example 1: .*a\.png") as caught:
        list(fl.from_sequence(Failing(error), on_error=on_error))
    assert caught.value.__cause__ is error
    for raised in caught.value, pickle.loads(pickle.dumps(caught.value)):
        assert isinstance(raised, type(error)) and isinstance(raised, fl.StorageError)
        assert (raised.errno, raised.filename, raised.index) == (number, "a.png", 1)


@pytest.mark.parametrize("error", [TimeoutError("timed out"), wrapped(OSError(errno.EIO, "I/O"))])
def test_a_failure_without_a_number_or_behind_another_error_is_not_skipped(error):
    with pytest.raises(fl.StorageError):
        list(fl.from_sequence(Failing(error), on_error="skip"))


@pytest.mark.parametrize("error", [MemoryError(), OSError(errno.EIO, "I/O")])
def test_a_failure_that_a_transform_reports_is_not_skipped(error):
    class Loads(fl.Transform):
        inputs = outputs = ("n",)

        def apply(self, columns, context):
            context.fail(0, error)
            return columns

    with pytest.raises(type(error)):
        list(fl.from_sequence([{"n": 1}], on_error="skip").map(Loads()))


def test_a_decoder_that_cannot_load_its_plugin_has_found_no_damage(monkeypatch):
    def fail(*_, **__):
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))

    examples = [{"image/encoded": encode(picture(4, 4), "BMP")}]
    monkeypatch.setattr("feedline.image._pillow.open_with_pillow", fail)
    with pytest.raises(fl.StorageError, match="Too many open files"):
        list(fault_jobs.decoded(fl.from_sequence(examples, on_error="skip")))
