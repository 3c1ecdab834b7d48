"""ESPIRiT and wavelets beside BART, on scans of Uecker et al. (Magn Reson Med 71:990, 2014)."""

import numpy as np
import pytest

import feedline as fl
from feedline import mri
from support.bart import bart
from support.commands import command
from support.direct_sum import relative_error
from support.peers import corpus


def scan(name):
    return fl.read_kspace(corpus("kspace", f"{name}.cfl"), "cartesian")[0]["kspace"]


def for_bart(coils):
    return np.moveaxis(coils, 0, -1)[None]


def correlation(ours, theirs):
    return abs(np.sum(ours.conj() * np.moveaxis(theirs, -1, 0), axis=0))


def error(image, reference):
    """That of the magnitudes in the head, at the scale that fits best."""
    head = reference > 0.1 * reference.max()
    size = abs(image)[head]
    return relative_error(size * (size @ reference[head]) / (size @ size), reference[head])


def test_the_maps_are_those_of_ecalib(tmp_path):
    y = scan("brain_full")
    ours = mri.estimate_maps(mri.Cartesian(y.shape[1:]), y, method="espirit")
    image = mri.rss(mri.ifft(y))
    agreement = correlation(ours, bart(tmp_path, "ecalib -m1", for_bart(y)))
    assert np.mean(agreement[image > 0.1 * image.max()] > 0.99) > 0.98


def test_the_maps_of_a_volume_are_those_of_ecalib(tmp_path):
    shape = (28, 26, 24)
    image = mri.phantom(shape)
    y = mri.fft(mri.simulate_maps(shape, 4) * image, ndim=3)
    ours = mri.estimate_maps(mri.Cartesian(shape), y, method="espirit")
    agreement = correlation(ours, bart(tmp_path, "ecalib -m1", np.moveaxis(y, 0, -1)))
    assert np.mean(agreement[image > 0.05] > 0.99) > 0.98


def test_wavelets_do_as_well_as_pics(tmp_path):
    full = scan("brain_full")
    shape, reference = full.shape[1:], mri.rss(mri.ifft(full))
    down, across = np.indices(shape) - np.array(shape)[:, None, None] // 2
    chance = 0.04 / (0.04 + np.hypot(down / shape[0], across / shape[1]) ** 1.9)
    centre = (abs(down + 0.5) < 12) & (abs(across + 0.5) < 12)
    mask = centre | (np.random.default_rng(0).random(shape) < 0.78 * chance)
    assert 0.18 < mask.mean() < 0.22
    y = full * mask
    (ours,) = fl.from_arrays({"kspace": y[None]}).map(mri.Reconstruct("wavelet", norm="ortho"))
    maps = bart(tmp_path, "ecalib -m1", for_bart(y))[None]
    theirs = min(
        error(bart(tmp_path, f"pics -i50 -R W:6:0:{strength}", for_bart(y), maps), reference)
        for strength in (0.001, 0.002, 0.004, 0.008)
    )
    assert error(ours["image"], reference) < 1.05 * theirs
    assert relative_error(ours["image"], reference) < 0.15


@pytest.mark.parametrize("method", ["espirit", "wavelet"])
def test_two_sets_unfold_a_head_that_wraps_around(tmp_path, capsys, method):
    path, y = corpus("kspace", "brain_wrapped.cfl"), for_bart(scan("brain_wrapped"))
    maps = bart(tmp_path, "ecalib -m2", y)[None]
    reference = mri.rss(bart(tmp_path, "pics -i30 -l2 -r0.001", y, maps), axis=-1)
    errors = []
    for sets in (1, 2):
        options = "-m", method, "--sets", sets, "-o", tmp_path / "image.npy"
        command(capsys, "recon", path, "-t", "cartesian", *options)
        errors.append(error(np.load(tmp_path / "image.npy"), reference))
    assert errors[1] < 0.05 and errors[0] > 0.09
