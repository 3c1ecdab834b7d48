import os
import pickle
import tracemalloc

import h5py
import numpy as np
import pytest

import feedline as fl
from feedline import mri
from feedline.formats.hdf5._file import Hdf5File
from feedline.formats.kspace import _fastmri
from support.kspace_files import header_xml, write_cfl, write_fastmri, write_hdf5
from support.warned import warnings_of

ALL = ("kspace", "om", "shape", "target", "max", "crop", "file", "slice", "mask")
MEASURED = [False] * 2 + [True] * 23 + [False] * 3


def replace(path, name, value):
    with h5py.File(path, "r+") as file:
        del file[name]
        if value is not None:
            file[name] = value
    return path


@pytest.mark.parametrize("coils", [4, None], ids=["multi-coil", "single-coil"])
@pytest.mark.parametrize(
    "storage",
    [{}, {"chunks": True}, {"compression": "gzip"}, {"compression": "lzf"}, {"dtype": ">c16"}],
    ids=str,
)
def test_the_columns_of_a_training_file(tmp_path, coils, storage):
    path = write_fastmri(tmp_path / "file1.h5", coils=coils, crop=(24, 20), **storage)
    dataset = pickle.loads(pickle.dumps(fl.read_kspace(path, columns=ALL)))
    (batch,) = dataset.batch(3)
    assert tuple(batch) == ALL
    with h5py.File(path) as file:
        kspace = file["kspace"][()].reshape(3, coils or 1, 48, 28).astype(np.complex64)
        target = file["reconstruction_rss" if coils else "reconstruction_esc"][()]
        assert batch["max"].tolist() == [file.attrs["max"]] * 3
    np.testing.assert_array_equal(batch["kspace"], kspace, strict=True)
    np.testing.assert_array_equal(batch["target"], target, strict=True)
    np.testing.assert_array_equal(batch["mask"], [MEASURED] * 3, strict=True)
    assert (batch["crop"].tolist(), batch["slice"].tolist()) == ([[24, 20]] * 3, [0, 1, 2])
    assert batch["file"].tolist() == ["file1.h5"] * 3
    assert list(fl.read_kspace(path)[0]) == ["kspace", "om", "shape"]


def test_padding_is_zero_whatever_the_file_holds_there(tmp_path):
    for name, padding in {"a": 1e-8, "b": 0.01, "c": 0.01}.items():
        kspace = np.broadcast_to(np.where(MEASURED, 1, padding).astype("c8"), (3, 4, 48, 28))
        replace(write_fastmri(tmp_path / f"{name}.h5"), "kspace", kspace)
    dataset, examples = fl.read_kspace(tmp_path), []
    # What rounding leaves is not worth a warning.
    (warning,) = warnings_of(lambda: examples.extend(dataset[n]["kspace"] for n in range(9)))
    assert "b.h5: its header says that only columns 2 to 24 were measured" in warning
    assert (np.array(examples) == MEASURED).all()


@pytest.mark.parametrize(("encoded", "first"), [(28, 2), (26, 1), (40, 2)])
def test_padding_is_counted_in_the_encoded_matrix_if_that_fits(tmp_path, encoded, first):
    header = header_xml((48, encoded), lines=(12, 22))
    path = write_hdf5(tmp_path / "a.h5", kspace=np.ones((1, 48, 28), "c8"), ismrmrd_header=header)
    mask = fl.read_kspace(path, columns="mask")[0]["mask"]
    assert np.flatnonzero(mask).tolist() == list(range(first, first + 23))


@pytest.mark.parametrize("lines", [(0, 0), (0, 5), (14, 3), (20, 99)])
def test_limits_that_leave_no_padding_or_were_never_set_remove_nothing(tmp_path, lines):
    kspace, header = np.ones((1, 2, 48, 28), "c8"), header_xml((48, 28), lines=lines)
    path = write_hdf5(tmp_path / "a.h5", kspace=kspace, ismrmrd_header=header)
    example = fl.read_kspace(path, columns=["kspace", "mask"])[0]
    assert example["kspace"].all() and example["mask"].all()


def test_a_faulty_header_costs_only_the_padding(tmp_path):
    for name in "ab":
        replace(write_fastmri(tmp_path / f"{name}.h5"), "ismrmrd_header", "<cut")
    with pytest.warns(fl.FeedlineWarning, match=r"a\.h5: its XML header.*1 other file") as caught:
        dataset = fl.read_kspace(tmp_path, columns=["mask", "crop"])
    assert len(caught) == 1 and dataset[0]["mask"].all() and dataset[0]["crop"].tolist() == [24, 24]


def test_a_test_file_has_its_own_mask_and_no_target(tmp_path):
    mask = np.arange(28) % 3 == 0
    write_fastmri(tmp_path / "a.h5")
    path = write_fastmri(tmp_path / "b.h5", mask=mask, crop=(20, 22))
    example = fl.read_kspace(path, columns=("mask", "crop"))[0]
    assert example["mask"].tolist() == (mask & MEASURED).tolist()
    assert example["crop"].tolist() == [20, 22]
    for column in ("target", "max"):
        with pytest.raises(fl.FeatureError, match=rf"b\.h5: .* no column '{column}'.*test file"):
            fl.read_kspace(tmp_path, columns=["kspace", column], on_error="skip")
    replace(path, "mask", mask.reshape(1, 1, 28, 1))
    assert fl.read_kspace(path, columns="mask")[0]["mask"].tolist() == example["mask"].tolist()
    with pytest.raises(fl.CorruptRecordError, match=r"'mask' must be .*\(28,\), not \(27,\)"):
        fl.read_kspace(replace(path, "mask", mask[1:]), columns="mask")


def test_files_may_differ_in_width_coils_and_target(tmp_path):
    write_fastmri(tmp_path / "a.h5", 2)
    write_fastmri(tmp_path / "b.h5", 1, coils=6, shape=(48, 20), crop=(26, 26), padding=(0, 0))
    (batch,) = fl.read_kspace(tmp_path, columns=ALL).skip(1).batch(2)
    assert {key for key in ALL if not isinstance(batch[key], fl.Ragged)} == {"max", "slice"}
    assert [each.shape for each in batch["kspace"]] == [(4, 48, 28), (6, 48, 20)]
    assert [each.shape for each in batch["target"]] == [(24, 24), (26, 26)]
    assert [each.tolist() for each in batch["crop"]] == [[24, 24], [26, 26]]
    assert [each.tolist() for each in batch["mask"]] == [MEASURED, [True] * 20]
    assert (batch["file"].tolist(), batch["slice"].tolist()) == (["a.h5", "b.h5"], [1, 0])


def test_columns_that_nothing_uses_are_not_made(tmp_path, monkeypatch):
    dataset = fl.read_kspace(write_fastmri(tmp_path / "a.h5"), columns=ALL)
    read, sizes = Hdf5File.read, []

    def counting(file, offsets, out):
        sizes.append(out.size)
        return read(file, offsets, out)

    monkeypatch.setattr(Hdf5File, "read", counting)
    monkeypatch.setattr(_fastmri, "grid_frequencies", None)
    assert len(list(dataset.shuffle().select("target", "slice").batch(2))) == 2
    assert sizes == [24 * 24 * 4] * 3


def test_a_grid_is_reconstructed_without_om(tmp_path, monkeypatch):
    dataset = fl.read_kspace(write_fastmri(tmp_path / "a.h5"))
    monkeypatch.setattr(_fastmri, "grid_frequencies", None)
    (batch,) = dataset.shuffle().map(mri.Undersample(2)).map(mri.Reconstruct()).batch(3)
    assert batch["image"].shape == (3, 48, 28)


def test_a_slice_is_read_without_a_copy(tmp_path):
    dataset = fl.read_kspace(write_fastmri(tmp_path / "a.h5", 1, 8, (256, 128)), columns="kspace")
    with iter(dataset.batch(1)) as batches:
        tracemalloc.start()
        try:
            size = next(batches)["kspace"].nbytes
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert peak < size / 2  # The batch's own memory does not come from NumPy.


def test_columns_that_cannot_be_had_are_explained(tmp_path):
    path = write_hdf5(tmp_path / "a.h5", kspace=np.ones((1, 2, 4, 4), "c8"))
    with pytest.raises(ValueError, match=r"columns.*target.*'reconstruction_rss'"):
        fl.read_kspace(path, columns=["kspace", "reconstruction_rss"])
    with pytest.raises(ValueError, match="columns is empty"):
        fl.read_kspace(path, columns=[])
    with pytest.raises(TypeError, match="a list of names"):
        fl.read_kspace(path, columns={"k": "kspace"})
    bart = write_cfl(tmp_path / "b", np.ones((4, 4, 1, 2)))
    for column in ("target", "max", "crop", "noise", "calibration"):
        for file in (path, bart):
            with pytest.raises(
                fl.FeatureError, match=f"{file.name}: there is no column '{column}'"
            ):
                fl.read_kspace(file, "cartesian", columns=[column])


def test_stray_files_are_passed_over(tmp_path):
    write_fastmri(tmp_path / "a.h5")
    for name in ("SHA256", "notes.txt", "._a.h5", "b.h5.part"):
        (tmp_path / name).write_text("clutter")
    assert len(fl.read_kspace(tmp_path)) == 3
    maps = write_cfl(tmp_path / "maps", np.ones((48, 28, 1, 4)))
    with pytest.warns(fl.FeedlineWarning, match=r"passed over 1 file of BART's.*maps\.cfl"):
        assert len(fl.read_kspace(tmp_path)) == 3
    maps.unlink()
    other = write_hdf5(tmp_path / "result.h5", reconstruction=np.zeros((3, 8, 8)))
    with pytest.warns(fl.FeedlineWarning, match=r"passed over 1 file .*result\.h5"):
        assert len(fl.read_kspace(tmp_path)) == 3
    for paths in ([tmp_path / "a.h5", other], tmp_path / "r*"):
        with pytest.raises(fl.StorageError, match=r"result\.h5: .*holds reconstruction"):
            fl.read_kspace(paths)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: os.truncate(path, 9000), "truncated"),
        (lambda path: os.truncate(path, 0), "empty"),
        (lambda path: path.write_text("<html>Link expired</html>"), "web page"),
        (lambda path: replace(path, "reconstruction_rss", np.ones((2, 4, 4))), "3 real images"),
        (lambda path: replace(path, "kspace", np.ones((0, 4, 4), "c8")), "empty"),
        (lambda path: replace(path, "kspace", np.ones((3, 4, 4, 2))), "must be complex"),
        (lambda path: replace(path, "kspace", np.ones((4, 4), "c8")), "is not fastMRI's"),
        (lambda path: replace(path, "reconstruction_rss", None), "no reconstruction_rss"),
        (lambda path: replace(path, "kspace", h5py.SoftLink("/gone")), "link to nothing"),
    ],
)
def test_broken_files_are_named_and_follow_on_error(tmp_path, spoil, cause):
    spoil(write_fastmri(tmp_path / "a.h5"))
    write_fastmri(tmp_path / "b.h5")
    with pytest.raises(fl.FeedlineError, match=rf"a\.h5: .*{cause}"):
        fl.read_kspace(tmp_path, columns=ALL)
    examples = iter(fl.read_kspace(tmp_path, columns=ALL, on_error="skip"))
    assert [example["file"] for example in examples] == ["b.h5"] * 3
    assert [error.path for error in examples.skipped] == [str(tmp_path / "a.h5")]


@pytest.mark.parametrize("order", [(0, 2, 3, 1), (0, 1, 3, 2), (1, 0, 2, 3), (3, 2, 1, 0)])
def test_axes_that_contradict_the_rest_of_the_file_draw_a_warning(tmp_path, order):
    kspace = np.ones((3, 4, 48, 28), "c8").transpose(order)
    path = replace(write_fastmri(tmp_path / "a.h5"), "kspace", kspace)
    with pytest.warns(fl.FeedlineWarning, match="slices, coils, height, width.*another order"):
        assert fl.read_kspace(path)[0]["kspace"].all()


@pytest.mark.parametrize(
    ("write", "sizes"),
    [
        *(("fastMRI", sizes) for sizes in [(2, 32, 24, 4), (32, 24, 4, 2), (32, 24, 3)]),
        *(("BART", sizes) for sizes in [(32, 24, 4), (4, 32, 24), (1, 4, 32, 24)]),
    ],
)
def test_axes_of_unlikely_sizes_draw_a_warning(tmp_path, write, sizes):
    kspace = np.ones(sizes, "c8")
    if write == "BART":
        write_cfl(tmp_path / "a", kspace)
    else:
        write_hdf5(tmp_path / "a.h5", kspace=kspace)
    with pytest.warns(fl.FeedlineWarning, match="another order"):
        fl.read_kspace(tmp_path, "cartesian")


def test_many_coils_and_thin_volumes_draw_no_warning(tmp_path):
    write_hdf5(tmp_path / "a.h5", kspace=np.ones((1, 64, 96, 48), "c8"))
    write_hdf5(tmp_path / "b.h5", kspace=np.ones((90, 32, 16), "c8"))
    write_cfl(tmp_path / "c", np.ones((32, 32, 4, 16)))
    header = header_xml((24, 24), lines=(0, 0))
    write_hdf5(tmp_path / "d.h5", kspace=np.ones((1, 2, 48, 24), "c8"), ismrmrd_header=header)
    assert len(fl.read_kspace(tmp_path, "cartesian")) == 93


def test_the_mask_of_a_bart_grid_is_its_measured_cells(tmp_path):
    mask = np.random.default_rng(0).random((6, 5)) < 0.5
    path = write_cfl(tmp_path / "a", mask[..., None, None] * np.array([0, 1, 2]))
    np.testing.assert_array_equal(
        fl.read_kspace(path, "cartesian", columns="mask")[0]["mask"], mask
    )
