import pickle

import numpy as np
import pytest

from feedline import mri
from feedline.mri.backends.opencl import _runtime, _transform
from feedline.mri.backends.opencl._devices import why_no_devices
from support.direct_sum import noise, relative_error
from support.peers import missing, peer

peer("pyopencl")
if not mri.devices():
    missing(why_no_devices())

SHAPES = [
    (1,),
    (1, 1, 1),
    (40, 368),
    (230, 168),
    (109, 5),
    (3, 1, 67),
    (7, 11, 13),
    (2, 134, 9),
    (7 * 7 * 11,),
    (37 * 41,),
    (200_003,),
]


def centred(transform, values, ndim, norm="backward"):
    axes = tuple(range(-ndim, 0))
    shifted = np.fft.ifftshift(values.astype(complex), axes)
    return np.fft.fftshift(transform(shifted, axes=axes, norm=norm), axes)


def assert_matches_numpy(rng, shape, mask, coils=3, dtype="complex64", limit=2e-6):
    def forward(x):
        return mask * centred(np.fft.fftn, x, len(shape))

    def adjoint(y):
        return centred(np.fft.ifftn, mask * y, len(shape), "forward")

    plan = mri.Cartesian(shape, mask, dtype=dtype, device="opencl")
    maps, y = noise(rng, (2, coils, *shape), dtype)
    assert relative_error(plan.forward(y), forward(y)) < limit
    assert relative_error(plan.adjoint(y), adjoint(y)) < limit
    sense, x = mri.Sense(plan, maps), noise(rng, shape, dtype)
    samples = forward(maps * x)
    assert relative_error(sense.forward(x), samples) < limit
    assert relative_error(sense.adjoint(y), (maps.conj() * adjoint(y)).sum(0)) < limit
    for weights in (None, rng.random(shape)):
        back = adjoint(samples * (1 if weights is None else weights))
        assert relative_error(sense.normal(x, weights=weights), (maps.conj() * back).sum(0)) < limit


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_any_size_matches_numpy(rng, shape):
    mask = rng.random(shape) < 0.6
    mask.flat[0] = True
    assert_matches_numpy(rng, shape, mask)


def test_every_short_length_matches_numpy(rng):
    for length in range(1, 140):
        x = noise(rng, (3, length))
        found = mri.Cartesian(length, device="opencl").forward(x)
        assert relative_error(found, centred(np.fft.fftn, x, 1)) < 1e-6, length


def test_double_precision(rng):
    assert_matches_numpy(rng, (46, 109), np.arange(109) % 3 > 0, dtype="complex128", limit=1e-14)


@pytest.mark.parametrize("lines", [(), (9, 1, 1), (14, 1), (5,), (9, 1, 5)], ids=str)
def test_masks_of_whole_lines(rng, lines):
    mask = np.arange(np.prod(lines, dtype=int)).reshape(lines) % 3 != 1
    assert_matches_numpy(rng, (9, 14, 5), mask)


def test_coils_in_several_groups(rng, monkeypatch):
    monkeypatch.setattr(_transform, "WORKSPACE_BYTES", 200_000)
    assert_matches_numpy(rng, (14, 67), rng.random((14, 67)) < 0.5, coils=11)


def test_the_work_for_a_huge_prime_is_not_quadratic(monkeypatch):
    run, terms = _runtime.Runtime.run, []

    def counting(self, name, count, *arguments, **options):
        terms.append(count * (arguments[4] if name.endswith("_pass") else 1))
        run(self, name, count, *arguments, **options)

    monkeypatch.setattr(_runtime.Runtime, "run", counting)
    mri.Cartesian(10_007, device="opencl").forward(np.ones((3, 10_007)))
    assert 10_007 < sum(terms) < 200 * 10_007


def test_an_empty_mask_and_an_empty_stack():
    plan = mri.Cartesian((6, 7), False, device="opencl")
    ones = np.ones((3, 6, 7))
    for found in (plan.forward(ones), plan.adjoint(ones), mri.cg(plan, ones)):
        np.testing.assert_array_equal(found, 0 * ones)
    assert mri.Cartesian((6, 7), device="opencl").forward(ones[:0]).shape == (0, 6, 7)


def test_a_pickled_plan_gives_the_same_bits_and_a_released_one_says_so(rng):
    x = noise(rng, (3, 6, 7))
    with mri.Cartesian((6, 7), device="opencl:local") as plan:
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(plan)).forward(x), plan.forward(x))
    with pytest.raises(ValueError, match="released"):
        plan.forward(x)
