"""Scans that others made."""

import h5py
import numpy as np
from scipy.ndimage import gaussian_filter

import feedline as fl
from feedline import mri
from support.direct_sum import relative_error
from support.ismrmrd_files import encoding, ismrmrd, readout, write
from support.peers import corpus, peer


def test_the_simulated_brain_is_the_inverse_fft_of_its_lines():
    path = corpus("kspace", "acqDataBrainSim100.h5")
    with h5py.File(path) as file:
        lines = np.stack([row["data"].view(np.complex64) for row in file["dataset/data"][()]])
    expected = np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(lines.T)))
    (example,) = fl.read_kspace(path).map(mri.Reconstruct(magnitude=False))
    assert relative_error(example["image"], expected) < 1e-3


def test_a_measured_brain_with_a_separate_calibration_scan_is_unfolded(tmp_path):
    (scan,) = fl.read_kspace(corpus("kspace", "brain_full.cfl"), "cartesian")
    grid, (height, width) = scan["kspace"], scan["shape"].tolist()

    def lines(numbers, factor, flag=None):
        for y in numbers:
            counters = {"kspace_encode_step_1": y}
            yield readout(factor * grid[..., y], None, flag, counters, center_sample=height // 2)

    centre = range(width // 2 - 12, width // 2 + 12)
    readouts = [
        *lines(centre, 3j, ismrmrd.ACQ_IS_PARALLEL_CALIBRATION),
        *lines(range(0, width, 2), 1),
    ]
    space = encoding((height, width), "cartesian", calibration="separate")
    dataset = fl.read_kspace(write(tmp_path / "scan.h5", readouts, space))
    (example,) = dataset.map(mri.Reconstruct("cg", norm="ortho"))
    coils = np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(grid, (1, 2)), norm="ortho"), (1, 2))
    assert relative_error(example["image"], np.linalg.norm(coils, axis=0)) < 0.06


def test_the_measured_radial_scan_looks_as_it_does_by_finufft():
    finufft = peer("finufft")
    angle = 2 * np.pi * np.arange(69)[:, None] / 69
    sin, cos = np.sin(angle), np.cos(angle)
    radius = np.arange(384) - 191.5 - 0.614225 * cos**2 - 0.651670 * sin**2 - 0.001762 * sin * cos
    cycles = np.stack([radius * sin, radius * cos], axis=-1)
    path = corpus("kspace", "kMB1_top_SP69.cfl")

    samples = np.fromfile(path, np.complex64).reshape(16, -1) * np.abs(radius).ravel()
    x, y = np.ascontiguousarray(cycles.reshape(-1, 2).T) * (2 * np.pi / 384)
    expected = mri.rss(finufft.nufft2d1(x, y, samples, (192, 192), eps=1e-4, nthreads=1))

    scan = fl.read_kspace(path, cycles, "cycles/fov")
    assert scan[0]["shape"].tolist() == [384, 384]
    image = scan.map(mri.Reconstruct("cg", crop=(192, 192), coils=8))[0]["image"]
    # Blurred a little, since noise and the streaks of 69 spokes differ between the methods.
    image, expected = (gaussian_filter(picture, 1).ravel() for picture in (image, expected))
    assert np.corrcoef(image, expected)[0, 1] > 0.97
