"""Files that the `ismrmrd` package wrote."""

import pickle

import h5py
import numpy as np
import pytest

import feedline as fl
from feedline import mri
from support.direct_sum import noise, relative_error
from support.kspace_files import COILS, KSPACE, OM, READ, SHAPE, SPOKES
from support.peers import peer

ismrmrd = peer("ismrmrd")
xsd = ismrmrd.xsd


def write(path, readouts, matrix=(*SHAPE, 1), trajectory="radial", centre=None, calibration=None):
    space = xsd.encodingSpaceType(
        matrixSize=xsd.matrixSizeType(x=matrix[0], y=matrix[1], z=matrix[2]),
        fieldOfView_mm=xsd.fieldOfViewMm(x=200, y=200, z=5),
    )
    limit = None if centre is None else xsd.limitType(minimum=0, maximum=99, center=centre)
    encoding = xsd.encodingType(
        encodedSpace=space,
        reconSpace=space,
        encodingLimits=xsd.encodingLimitsType(kspace_encoding_step_1=limit),
        trajectory=xsd.trajectoryType(trajectory),
        parallelImaging=calibration
        and xsd.parallelImagingType(
            accelerationFactor=xsd.accelerationFactorType(
                kspace_encoding_step_1=1, kspace_encoding_step_2=1
            ),
            calibrationMode=xsd.calibrationModeType(calibration),
        ),
    )
    conditions = xsd.experimentalConditionsType(H1resonanceFrequency_Hz=64_000_000)
    header = xsd.ismrmrdHeader(experimentalConditions=conditions, encoding=[encoding])
    with ismrmrd.Dataset(path) as dataset:
        dataset.write_xml_header(xsd.ToXML(header))
        for line in readouts:
            dataset.append_acquisition(line)
    return path


def readout(samples, points=None, flag=None, counters=(), **fields):
    points = None if points is None else points.astype(np.float32)
    line = ismrmrd.Acquisition.from_array(samples.astype(np.complex64), points, **fields)
    if flag:
        line.set_flag(flag)
    for name, value in dict(counters).items():
        setattr(line.idx, name, value)
    return line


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
    path = write(tmp_path / "scan.h5", lines, calibration="separate")
    with pytest.warns(fl.FeedlineWarning):
        (batch,) = fl.read_kspace(path, units="radians/pixel").batch(2)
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
    dataset = fl.read_kspace(write(tmp_path / "scan.h5", lines, matrix, "cartesian", centre=5))
    found = dataset.map(mri.Reconstruct("cg", magnitude=False))[0]["image"]
    assert relative_error(found, image.squeeze()) < 1e-3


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
