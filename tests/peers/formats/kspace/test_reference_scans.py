"""ISMRMRD's separate calibration scan and noise scan."""

import pickle

import numpy as np
import pytest

import feedline as fl
from feedline import mri
from support import direct_sum
from support.commands import report
from support.direct_sum import noise, relative_error
from support.ismrmrd_files import encoding, ismrmrd, readout, write
from support.kspace_files import IMAGE, MAPS, SHAPE, write_fastmri

CALIBRATION, NOISE = ismrmrd.ACQ_IS_PARALLEL_CALIBRATION, ismrmrd.ACQ_IS_NOISE_MEASUREMENT
SHARED = ismrmrd.ACQ_IS_PARALLEL_CALIBRATION_AND_IMAGING
SEPARATE = encoding(trajectory="cartesian", calibration="separate")
GRID = mri.fft(MAPS * IMAGE).astype(np.complex64)
EVEN, CENTRE = range(0, 16, 2), range(5, 12)


def lines(grid, numbers, flag=None, first=0, space=0, dwell=0, **counters):
    """The line of `grid` with the number `first` is counted as 0."""
    fields = {"center_sample": grid.shape[1] // 2, "encoding_space_ref": space}
    return [
        readout(
            grid[:, :, y],
            None,
            flag,
            {"kspace_encode_step_1": y - first, **counters},
            sample_time_us=dwell,
            **fields,
        )
        for y in numbers
    ]


@pytest.mark.parametrize("first", [0, 5], ids=["counted as the image", "counted from 0"])
def test_a_separate_scan_is_a_column_and_stays_out_of_the_image(tmp_path, first):
    reference = 3 * GRID[:, 4:13]  # Its readouts are shorter.
    readouts = lines(reference, CENTRE, CALIBRATION, first) + lines(GRID, EVEN)
    dataset = fl.read_kspace(write(tmp_path / "scan.h5", readouts, SEPARATE))
    (example,) = pickle.loads(pickle.dumps(dataset))
    assert list(example) == ["kspace", "om", "shape", "calibration"]
    np.testing.assert_array_equal(example["calibration"], reference[..., 5:12], strict=True)
    np.testing.assert_array_equal(example["kspace"], GRID[..., ::2].swapaxes(1, 2).reshape(3, -1))


def test_embedded_lines_belong_to_the_image(tmp_path):
    readouts = lines(GRID, [5, 7, 9], CALIBRATION) + lines(GRID, EVEN)
    embedded = encoding(trajectory="cartesian", calibration="embedded")
    path = write(tmp_path / "scan.h5", readouts, embedded)
    assert list(fl.read_kspace(path)[0]) == ["kspace", "om", "shape"]
    mask = fl.read_kspace(path, columns="mask")[0]["mask"]
    assert (mask == np.isin(range(16), [5, 7, 9, *EVEN])).all()


def test_averages_are_joined_and_shared_lines_fill_the_gaps(tmp_path):
    readouts = [
        *lines(2 * GRID, [5, 7, 8, 9, 11], CALIBRATION),
        *lines(0 * GRID, [5, 7, 8, 9, 11], CALIBRATION, average=1),
        *lines(GRID, [6, 10], SHARED),
        *lines(5 * GRID, [8], SHARED),
        *lines(GRID, [0, 2, 4, 12, 14]),
    ]
    example = fl.read_kspace(write(tmp_path / "scan.h5", readouts, SEPARATE))[0]
    np.testing.assert_array_equal(example["calibration"], GRID[..., 5:12])
    assert example["kspace"].shape == (3, 8 * 16)


def test_each_image_gets_the_latest_scan_of_its_slice(tmp_path):
    readouts = []
    for repetition, place in np.ndindex(4, 2):
        counters = {"repetition": repetition, "slice": place}
        if repetition in (0, 3):
            readouts += lines(GRID * (10 * repetition + place + 1), CENTRE, CALIBRATION, **counters)
        readouts += lines(GRID, [0, 8], **counters)
    (batch,) = fl.read_kspace(write(tmp_path / "scan.h5", readouts, SEPARATE)).batch(8)
    factors = batch["calibration"][:, 0, 8, 3] / GRID[0, 8, 8]
    np.testing.assert_allclose(factors, [1, 2, 1, 2, 1, 2, 31, 32], rtol=1e-6)


@pytest.mark.parametrize("width", [1, 2], ids=["same view", "wider view"])
def test_a_scan_with_an_encoding_of_its_own_is_put_on_the_grid_of_the_image(tmp_path, width):
    cells = np.mgrid[-6 * width : 6 * width, -4:5].reshape(2, -1).T / (width, 1)
    reference = direct_sum.forward(cells * 2 * np.pi / 16, SHAPE, MAPS * IMAGE) / 16
    readouts = lines(reference.reshape(3, -1, 9), range(9), CALIBRATION, space=1)
    own = encoding((12 * width, 9), "cartesian", view=(200 * width, 200))
    image = encoding(trajectory="cartesian")
    path = write(tmp_path / "scan.h5", readouts + lines(GRID, EVEN), image, own)
    (example,) = fl.read_kspace(path)
    assert relative_error(example["calibration"], GRID[:, 2:14, 4:13]) < 0.01


def test_the_scan_of_a_volume_is_a_block(tmp_path):
    grid, readouts = noise(np.random.default_rng(0), (2, 8, 6, 5)).astype(np.complex64), []
    for z in range(5):
        readouts += lines(grid[..., z], [0, 2, 4], kspace_encode_step_2=z)
        readouts += lines(
            grid[..., z], [2, 3, 4] * (0 < z < 4), CALIBRATION, kspace_encode_step_2=z
        )
    path = write(tmp_path / "scan.h5", readouts, encoding((8, 6, 5), "cartesian", None, "separate"))
    np.testing.assert_array_equal(fl.read_kspace(path)[0]["calibration"], grid[:, :, 2:5, 1:4])


def test_examples_without_a_scan_give_an_empty_array(tmp_path):
    readouts = lines(GRID, CENTRE, CALIBRATION) + lines(GRID, EVEN) + lines(GRID, EVEN, slice=1)
    write(tmp_path / "a.h5", readouts, SEPARATE)
    write_fastmri(tmp_path / "b.h5", 1)
    with pytest.warns(fl.FeedlineWarning, match="covers only some of the images"):
        (batch,) = fl.read_kspace(tmp_path).batch(3)
    assert [each.shape for each in batch["calibration"]] == [(3, 16, 7), (3, 0, 0), (4, 0, 0)]


def test_a_separate_scan_unfolds_the_image_as_embedded_lines_do(tmp_path):
    image, maps = mri.phantom((64, 64)), mri.simulate_maps((64, 64), 8)
    grid, other_contrast = (64 * mri.fft(maps * each) for each in (image, abs(image) ** 0.5))
    readouts = lines(other_contrast, range(20, 44), CALIBRATION) + lines(grid, range(0, 64, 2))
    path = write(tmp_path / "scan.h5", readouts, encoding((64, 64), "cartesian", None, "separate"))
    found = fl.read_kspace(path).map(mri.Reconstruct("cg", iterations=20))[0]["image"]
    assert relative_error(found, mri.rss(maps * image)) < 0.06


@pytest.mark.parametrize("group", ["dataset", "adjustment"])
def test_noise_is_scaled_to_the_bandwidth_of_the_image(tmp_path, group):
    samples, path = noise(np.random.default_rng(0), (3, 40)), tmp_path / "scan.h5"
    scan = [readout(part, flag=NOISE, sample_time_us=8) for part in np.split(samples, 2, axis=1)]
    scan.append(readout(np.ones((2, 9)), flag=NOISE))  # This is of the body coil.
    if group != "dataset":
        write(path, scan, group=group)
    write(path, scan * (group == "dataset") + lines(GRID, EVEN, dwell=2), SEPARATE)
    assert "noise" not in fl.read_kspace(path)[0]
    (example,) = fl.read_kspace(path, columns=["noise", "crop"])
    assert example["noise"].dtype == np.complex64 and example["crop"].tolist() == [16, 16]
    assert relative_error(example["noise"], 2 * samples) < 1e-6


def test_a_noise_file_in_a_folder_is_passed_over_and_a_lacking_scan_is_named(tmp_path):
    write(tmp_path / "noise.h5", [readout(np.ones((3, 9)), flag=NOISE)])
    path = write(tmp_path / "scan.h5", lines(GRID, EVEN), SEPARATE)
    with pytest.warns(fl.FeedlineWarning, match=r"passed over 1 file .*noise\.h5"):
        assert len(fl.read_kspace(tmp_path)) == 1
    for column, cause in [("noise", "no noise scan of 3 coils"), ("calibration", "no separate")]:
        with pytest.raises(fl.FeatureError, match=rf"scan\.h5: .*{cause}"):
            fl.read_kspace(path, columns=["kspace", column])


def test_recon_uses_both_scans_and_says_so(tmp_path, capsys):
    image, maps = mri.phantom((64, 64)), mri.simulate_maps((64, 64), 8)
    rng, levels = np.random.default_rng(0), np.array([2.0, *[0.01] * 7])[:, None]
    grid = 64 * mri.fft(maps * image) + 4 * levels[..., None] * noise(rng, maps.shape)
    readouts = [readout(4 * levels * noise(rng, (8, 512)), flag=NOISE)]
    readouts += lines(64 * mri.fft(maps * image), range(20, 44), CALIBRATION)
    readouts += lines(grid, range(0, 64, 2))
    path = write(tmp_path / "scan.h5", readouts, encoding((64, 64), "cartesian", None, "separate"))

    def recon(*options):
        output = tmp_path / "image.npy"
        notes = report(capsys, "recon", path, "-m", "espirit", "-o", output, *options)["notes"]
        return np.corrcoef(np.load(output).ravel(), image.ravel())[0, 1], " ".join(notes)

    (whitened, notes), (plain, fewer) = recon(), recon("--no-whiten")
    assert "noise scan" in notes and "calibration scan" in notes and "noise" not in fewer
    assert whitened > 0.99 > plain


def test_the_crop_of_a_scan_with_fewer_lines_than_its_image_keeps_the_whole_view(tmp_path):
    space = encoding((32, 12), "cartesian", view=(400, 200))
    space.reconSpace = encoding((16, 16)).reconSpace
    path = write(tmp_path / "scan.h5", lines(np.ones((2, 32, 12)), range(12)), space)
    scans = fl.read_kspace(path, columns=["kspace", "om", "shape", "crop"])
    assert scans.map(mri.Reconstruct(crop="header"))[0]["image"].shape == (16, 12)
