"""Files that the `ismrmrd` package wrote."""

import itertools
import pickle
import re

import h5py
import numpy as np
import pytest

import feedline as fl
from feedline import mri
from support import direct_sum
from support.commands import command
from support.direct_sum import noise, relative_error
from support.ismrmrd_files import encoding, header, readout, write
from support.kspace_files import COILS, KSPACE, OM, READ, SHAPE, SPOKES
from support.peers import peer
from support.warned import warnings_of

ismrmrd = peer("ismrmrd")


def spokes(scale=1.0):
    parts = zip(np.split(KSPACE, SPOKES, axis=1), np.split(OM * scale, SPOKES), strict=True)
    return [readout(samples, points) for samples, points in parts]


@pytest.mark.parametrize(
    ("units", "scale"),
    [("radians/pixel", 1), ("cycles/pixel", 0.5 / np.pi), ("cycles/fov", 8 / np.pi)],
)
def test_units_are_given_or_announced(tmp_path, units, scale):
    path = write(tmp_path / "scan.h5", spokes(scale))
    with pytest.warns(fl.FeedlineWarning, match=f'read as "{units}"'):
        announced = fl.read_kspace(path)
    for (example,) in (announced, pickle.loads(pickle.dumps(fl.read_kspace(path, units=units)))):
        np.testing.assert_array_equal(example["kspace"], KSPACE)
        np.testing.assert_allclose(example["om"], OM, atol=1e-6)
        assert tuple(example["shape"]) == SHAPE


def test_units_that_fit_nothing_are_refused(tmp_path):
    with pytest.raises(ValueError, match=r"reaches 314\.2 .* Give units"):
        fl.read_kspace(write(tmp_path / "scan.h5", spokes(100)))


def test_only_imaging_samples_are_kept_and_slices_are_examples(tmp_path):
    junk = np.full((COILS, 5), 1e6)
    flags = ismrmrd.ACQ_IS_NOISE_MEASUREMENT, ismrmrd.ACQ_IS_NAVIGATION_DATA
    lines = [readout(junk, flag=flag) for flag in (*flags, ismrmrd.ACQ_IS_PARALLEL_CALIBRATION)]
    for spoke in spokes():
        for number in (1, 0):
            samples = np.pad(spoke.data * (number + 1), ((0, 0), (2, 3)), constant_values=1e6)
            # The third column stands for the density weights that some writers add.
            points = np.pad(spoke.traj, ((2, 3), (0, 1)), constant_values=77)
            lines.append(readout(samples, points, None, {"slice": number}))
            lines[-1].discard_pre, lines[-1].discard_post = 2, 3
    path = write(tmp_path / "scan.h5", lines, encoding(calibration="separate"))
    with pytest.warns(fl.FeedlineWarning) as caught:
        (batch,) = fl.read_kspace(path, units="radians/pixel").batch(2)
    weights, calibration, unread = (str(each.message) for each in caught)
    assert "not read from the third column on" in weights
    assert "calibration scan is not read, since it is not Cartesian" in calibration
    assert unread.endswith("are not read: readouts for navigators.")
    np.testing.assert_array_equal(batch["kspace"], [KSPACE, 2 * KSPACE])
    np.testing.assert_allclose(batch["om"], [OM, OM], atol=1e-6)


@pytest.mark.parametrize("matrix", [(8, 7, 1), (8, 7, 4)])
def test_cartesian_lines_are_placed_by_their_counters(tmp_path, matrix):
    rng = np.random.default_rng(0)
    image = noise(rng, matrix)
    grid = mri.fft(image, ndim=3) * image.size**0.5
    lines = []
    for y, z in rng.permutation(list(np.ndindex(matrix[1:]))).tolist():
        counters = {"kspace_encode_step_1": y + 2, "kspace_encode_step_2": z}
        samples = grid[None, ::-1, y, z] if y % 2 else grid[None, :, y, z]
        flag = ismrmrd.ACQ_IS_REVERSE if y % 2 else None
        lines.append(readout(samples, None, flag, counters, center_sample=3 if y % 2 else 4))
    dataset = fl.read_kspace(write(tmp_path / "scan.h5", lines, encoding(matrix, "cartesian", 5)))
    found = dataset.map(mri.Reconstruct("cg", magnitude=False))[0]["image"]
    assert relative_error(found, image.squeeze()) < 1e-3


@pytest.mark.parametrize("step", [1, -1], ids=["forward", "reversed"])
@pytest.mark.parametrize(
    ("first", "last", "discarded", "names_centre"),
    [(-3, 7, (0, 0), True), (-8, 2, (2, 1), True), (-8, 7, (0, 0), False)],
)
def test_the_centre_sample_is_at_zero(tmp_path, step, first, last, discarded, names_centre):
    kx = np.arange(first, last + 1)[::step]
    line = readout(kx[None], flag=ismrmrd.ACQ_IS_REVERSE * (step < 0))
    line.center_sample = kx.tolist().index(0) if names_centre else 0
    line.discard_pre, line.discard_post = discarded
    path = write(tmp_path / "scan.h5", [line], encoding(trajectory="cartesian"))
    example = fl.read_kspace(path, columns=["kspace", "om", "mask"])[0]
    kept = kx[discarded[0] : len(kx) - discarded[1]]
    assert example["kspace"][0].tolist() == kept.tolist()
    np.testing.assert_allclose(example["om"] * 8 / np.pi, [(k, -8) for k in kept], atol=1e-12)
    assert np.argwhere(example["mask"]).tolist() == [[k + 8, 0] for k in sorted(kept)]


@pytest.mark.parametrize(
    ("samples", "counter", "warning"),
    [
        (32, "kspace_encode_step_1", r"span \(32, 4\) cells, and fold over"),
        (16, "kspace_encode_step_2", "count several partitions, but its header's matrix has one"),
    ],
)
def test_lines_that_the_matrix_cannot_hold_draw_a_warning(tmp_path, samples, counter, warning):
    lines = [readout(np.ones((1, samples)), counters={counter: n}) for n in range(4)]
    with pytest.warns(fl.FeedlineWarning, match=warning):
        fl.read_kspace(write(tmp_path / "scan.h5", lines, encoding(trajectory="cartesian")))


@pytest.mark.parametrize("stored", ["kx, ky", "kz", "zeros", "weights", "nothing"])
def test_a_stack_of_stars_is_a_volume(tmp_path, stored):
    shape, spokes = (8, 8, 5), mri.radial(6, 16).reshape(6, 16, 2)
    volume, lines, om = noise(np.random.default_rng(0), shape), [], []
    for spoke, z in itertools.product(spokes, range(5)):
        om.append(np.c_[spoke, np.full(16, (z - 2) * 2 * np.pi / 5)])
        points = {
            "kx, ky": spoke,
            "kz": om[-1],
            "zeros": om[-1] * (1, 1, 0),
            "weights": np.c_[spoke, np.hypot(*spoke.T)],
        }.get(stored)
        samples = direct_sum.forward(om[-1], shape, volume[None])
        lines.append(readout(samples, points, counters={"kspace_encode_step_2": z}))
    path, found = write(tmp_path / "scan.h5", lines, encoding(shape)), []
    given = spokes.repeat(5, axis=0) if stored == "nothing" else None
    warnings = warnings_of(lambda: found.extend(fl.read_kspace(path, given, "radians/pixel")))
    assert ["partition counter gives kz" in text for text in warnings] == [True] * (
        stored == "weights"
    )
    (example,) = found
    np.testing.assert_allclose(example["om"], np.concatenate(om), atol=1e-6)
    samples = mri.NUFFT(example["om"], example["shape"]).forward(volume)
    assert relative_error(samples, example["kspace"][0]) < 1e-4


def test_a_third_column_that_may_be_weights_or_kz_draws_a_warning(tmp_path):
    lines = [readout(each.data, np.c_[each.traj, np.hypot(*each.traj.T)]) for each in spokes()]
    path = write(tmp_path / "scan.h5", lines, encoding((16, 16, 16)))
    with pytest.warns(fl.FeedlineWarning, match="read as kz, but it is never negative"):
        fl.read_kspace(path, units="radians/pixel")


def test_measurements_are_read_under_any_name(tmp_path):
    path = tmp_path / "scan.mrd"
    for group, factor in {"meas_10": 3, "meas_9": 2, "dataset": 1}.items():
        write(path, [readout(each.data * factor, each.traj) for each in spokes()], group=group)
    with h5py.File(path, "r+") as file:
        file.move("meas_9", "meas_2/in/a/study")
    (batch,) = fl.read_kspace(path, units="radians/pixel", columns=["kspace", "slice"]).batch(3)
    np.testing.assert_array_equal(batch["kspace"], [KSPACE, 2 * KSPACE, 3 * KSPACE])
    assert batch["slice"].tolist() == [0, 1, 2]


def test_what_is_not_read_is_named(tmp_path):
    phase = readout(KSPACE, flag=ismrmrd.ACQ_IS_PHASECORR_DATA)
    path = write(tmp_path / "scan.h5", [phase, *spokes()])
    write(path, [readout(KSPACE)], group="without_trajectory")
    with ismrmrd.Dataset(path) as dataset:
        dataset.append_waveform(ismrmrd.Waveform.from_array(np.ones((1, 8), np.uint32)))
        dataset.append_image("image_0", ismrmrd.Image.from_array(np.ones((4, 4), np.float32)))
        dataset.append_array("csm", np.ones((4, 4), np.complex64))
    (warning,) = warnings_of(lambda: fl.read_kspace(path, units="radians/pixel"))
    assert warning.endswith(
        "not read: dataset/csm, dataset/image_0, dataset/waveforms, readouts for phase correction, "
        "the measurement without_trajectory."
    )


@pytest.mark.parametrize("name", ["scan.mrd", "scan.h5", "scan.bin"])
@pytest.mark.parametrize("before", [None, "ConfigFile", "ConfigText"])
def test_the_stream_format_is_refused_with_the_way_to_convert_it(tmp_path, capsys, name, before):
    streams, path = peer("ismrmrd.serialization"), tmp_path / name
    config = [getattr(streams, before)("<configuration/>")] if before else []
    with streams.ProtocolSerializer(str(path)) as stream:
        for message in (*config, header(), *spokes()):
            stream.serialize(message)
    advice = r"(?s)in ISMRMRD's stream format.*ismrmrd_stream_to_hdf5"
    with pytest.raises(fl.StorageError, match=advice):
        fl.read_kspace(path)
    assert re.search(advice, command(capsys, "inspect", path, code=None).err)


def test_a_trajectory_that_is_not_stored_must_be_given(tmp_path):
    path = write(tmp_path / "scan.h5", [readout(spoke.data) for spoke in spokes()])
    with pytest.raises(ValueError, match="does not store where its samples lie"):
        fl.read_kspace(path)
    np.testing.assert_array_equal(fl.read_kspace(path, OM.reshape(SPOKES, READ, 2))[0]["om"], OM)


def test_faulty_files_are_explained(tmp_path):
    noise_scan = [readout(KSPACE, flag=ismrmrd.ACQ_IS_NOISE_MEASUREMENT)]
    with pytest.raises(fl.StorageError, match="noise scan"):
        fl.read_kspace(write(tmp_path / "noise.h5", noise_scan))
    path = write(tmp_path / "scan.h5", spokes())
    with h5py.File(path, "r+") as file:
        row = file["dataset/data"][4]
        row["data"] = row["data"][:-2]
        file["dataset/data"][4] = row
    with pytest.raises(fl.CorruptRecordError, match=r"scan\.h5: image 0: readout 4"):
        fl.read_kspace(path)[0]
    path = write(tmp_path / "header.h5", spokes())
    with h5py.File(path, "r+") as file:
        file["dataset/xml"][0] = b"<ismrmrdHeader>"
    with pytest.raises(fl.CorruptRecordError, match="XML header"):
        fl.read_kspace(path)
