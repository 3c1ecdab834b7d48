"""A radial scan of a phantom with 16 coils (Rosenzweig et al., Magn Reson Med 79:2057, 2018)."""

import functools

import numpy as np
import pytest

from feedline import mri
from support.bart import pics
from support.commands import feedline
from support.direct_sum import relative_error
from support.peers import corpus, missing

SHAPE, ITERATIONS = (384, 384), 12


@functools.cache
def scan(device):
    if device != "cpu" and not mri.devices():
        missing(feedline("devices").stdout)
    y = np.fromfile(corpus("kspace", "kMB1_top_SP69.cfl"), np.complex64).reshape(16, -1)
    angle = 2 * np.pi * np.arange(69)[:, None] / 69
    sin, cos = np.sin(angle), np.cos(angle)
    radius = np.arange(384) - 191.5 - 0.614225 * cos**2 - 0.651670 * sin**2 - 0.001762 * sin * cos
    cycles = np.stack([radius * sin, radius * cos], axis=-1).reshape(-1, 2)
    nufft = mri.NUFFT(cycles, SHAPE, units="cycles/fov", device=device)
    sense = mri.Sense(nufft, mri.estimate_maps(nufft, y))
    images = {
        "gridding": mri.gridding(sense, y),
        "cg": mri.cg(sense, y, ITERATIONS),
        "tv": mri.tv(sense, y, 0.01, iterations=ITERATIONS),
    }
    return sense, y, images


@pytest.mark.parametrize("method", ["gridding", "cg", "tv"])
def test_the_back_ends_agree(method):
    assert relative_error(scan("opencl")[2][method], scan("cpu")[2][method]) < 2e-3


def test_cg_sense_equals_barts(tmp_path):
    sense, y, images = scan("cpu")
    assert relative_error(images["cg"] * 384, pics(tmp_path, sense, y, ITERATIONS)) < 0.01


@pytest.mark.parametrize("method", ["gridding", "cg", "tv"])
def test_the_image_is_a_disc_that_explains_the_data(method):
    sense, y, images = scan("cpu")
    # The spokes disagree with each other at the centre of k-space, which no image can explain.
    assert relative_error(sense.forward(images[method]), y) < 0.2
    size, distance = abs(images[method]), np.hypot(*np.ogrid[-192:192, -192:192])
    assert size[distance < 75].mean() > 10 * size[distance > 100].mean()
