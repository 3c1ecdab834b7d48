"""ESPIRiT's maps, against those that the data was simulated with."""

import numpy as np
import pytest

import feedline as fl
from feedline import mri
from support.direct_sum import noise, relative_error

SHAPE, COILS = (48, 40), 6
IMAGE, MAPS = mri.phantom(SHAPE), mri.simulate_maps(SHAPE, COILS)
FULL = mri.Cartesian(SHAPE)


def espirit(operator, y, **options):
    return mri.estimate_maps(operator, y, method="espirit", **options)


def assert_maps(found, true, image):
    """They agree inside the object, apart from a phase at each pixel."""
    correlation = abs(np.sum(found.conj() * true, axis=0)) / mri.rss(true)
    assert np.mean(correlation[image > 0.05] > 0.99) > 0.98
    sizes = mri.rss(found)
    np.testing.assert_allclose(sizes[sizes > 0], 1, atol=1e-4)


def lines(centre, width=SHAPE[1]):
    """Exactly `centre` neighbouring lines, and every second one around them."""
    places = np.arange(width) - (width - centre + 1) // 2
    return np.where(places < 0, places % 2 == 0, (places < centre) | ((places - centre) % 2 == 1))


def users_operator():
    class Scaled(mri.Operator):
        shape = SHAPE

        def forward(self, x):
            return 3j * FULL.forward(x).ravel()

        def adjoint(self, y):
            return -3j * FULL.adjoint(y.reshape(SHAPE))

    return Scaled()


OPERATORS = {
    "a full grid": lambda: FULL,
    "24 centre lines": lambda: mri.Cartesian(SHAPE, lines(24)),
    "14 centre lines": lambda: mri.Cartesian(SHAPE, lines(14)),
    "double precision": lambda: mri.Cartesian(SHAPE, lines(16), dtype="complex128"),
    "spokes": lambda: mri.NUFFT(mri.golden_angle(48, 96), SHAPE),
    "a spiral": lambda: mri.NUFFT(mri.spiral(8, 600, 4), SHAPE),
    "a volume": lambda: mri.Cartesian((18, 24, 22), lines(14, 22)),
    "spokes in a volume": lambda: mri.NUFFT(mri.radial(1000, 48, ndim=3), (24, 24, 24)),
    "a user's": users_operator,
}


@pytest.mark.parametrize("name", OPERATORS)
def test_the_true_maps_are_found(name):
    operator = OPERATORS[name]()
    image, maps = mri.phantom(operator.shape), mri.simulate_maps(operator.shape, COILS)
    found = espirit(operator, mri.Sense(operator, maps).forward(image))
    assert found.shape == maps.shape and found.dtype == operator.dtype
    assert_maps(found, maps, image)


@pytest.mark.parametrize("method", ["espirit", "lowpass"])
def test_frames_are_pooled(method):
    frames = mri.Frames(mri.Cartesian(SHAPE, np.arange(40) % 4 == k) for k in range(4))
    y = mri.Sense(frames, MAPS).forward(np.stack([IMAGE] * 4))
    expected = mri.estimate_maps(FULL, FULL.forward(MAPS * IMAGE), method=method)
    assert relative_error(mri.estimate_maps(frames, y, method=method), expected) < 1e-3


def test_the_phase_of_the_maps_is_smooth():
    found = espirit(FULL, FULL.forward(MAPS * IMAGE))
    for axis in (1, 2):
        turns = np.angle(np.sum(found * np.roll(found, 1, axis).conj(), axis=0))
        assert abs(turns[IMAGE > 0.05]).max() < 0.3


def test_two_sets_unfold_an_object_that_is_wider_than_the_view():
    wide = (48, 56)
    coils = mri.simulate_maps(wide, 8) * mri.phantom(wide)
    folded = coils[..., 12:44].copy()
    folded[..., :12] += coils[..., 44:]
    folded[..., -12:] += coils[..., :12]
    fourier = mri.Cartesian((48, 32), lines(16, 32))
    y, errors = fourier.forward(folded), []
    for sets in (1, 2):
        maps = espirit(fourier, y, sets=sets)
        assert maps.shape == ((8, 48, 32), (2, 8, 48, 32))[sets - 1]
        sense = mri.Sense(fourier, maps)
        whole = mri.Sense(mri.Cartesian((48, 32)), maps).forward(mri.cg(sense, y, 30, l2=1e-4))
        errors.append(relative_error(whole, mri.Cartesian((48, 32)).forward(folded)))
    assert errors[1] < 0.04 and errors[0] > 3 * errors[1]


@pytest.mark.parametrize("scale", [1e-5, 1e-20, 1e15])
def test_the_scale_of_the_data_does_not_matter(scale):
    y = FULL.forward(MAPS * IMAGE)
    inside = IMAGE > 0.05
    found, expected = (espirit(FULL, each)[:, inside] for each in (y * np.float32(scale), y))
    assert relative_error(found, expected) < 1e-3


def test_a_dead_first_coil_does_no_harm():
    maps = MAPS * (np.arange(COILS) > 0)[:, None, None]
    found = espirit(FULL, FULL.forward(maps * IMAGE))
    assert abs(found[0]).max() < 1e-6
    assert_maps(found, maps, IMAGE)


def test_an_empty_slice_gives_zeros_and_a_warning():
    with pytest.warns(fl.FeedlineWarning, match="all zero.*empty"):
        maps = espirit(FULL, np.zeros((COILS, *SHAPE)), sets=2)
    assert maps.shape == (2, COILS, *SHAPE) and not maps.any()


def test_noise_gives_finite_maps_and_a_high_threshold_a_warning(rng):
    assert np.isfinite(espirit(FULL, noise(rng, (COILS, *SHAPE)))).all()
    with pytest.warns(fl.FeedlineWarning, match="no eigenvalue is above the threshold, 0.9999"):
        assert not espirit(FULL, noise(rng, (32, *SHAPE)), eigenvalue=0.9999).any()


def test_too_few_centre_lines_are_counted_and_the_other_method_works():
    fourier = mri.Cartesian(SHAPE, lines(9))
    y = fourier.forward(MAPS * IMAGE)
    for operator in (fourier, FULL):  # Zeros in all coils count as not measured.
        with pytest.raises(ValueError, match=r"only 9 fully sampled lines.*lowpass"):
            espirit(operator, y)
    sense = mri.Sense(fourier, mri.estimate_maps(fourier, y))
    assert relative_error(abs(mri.cg(sense, y, 10)), IMAGE) < 0.3


def test_lowpass_maps_from_a_centre_with_gaps_draw_a_warning():
    fourier = mri.Cartesian(SHAPE, np.arange(40) % 2 == 0)
    with pytest.warns(fl.FeedlineWarning, match="only 1 fully sampled line along axis 1"):
        mri.estimate_maps(fourier, fourier.forward(MAPS * IMAGE))


@pytest.mark.parametrize(
    ("coils", "options", "message"),
    [
        (1, {"method": "espirit", "sets": 2}, "2 sets of maps need at least 2 coils"),
        (4, {"sets": 2}, 'needs method="espirit"'),
        (4, {"method": "sense"}, "method"),
        (4, {"method": "espirit", "calibration": 8}, "at least 12"),
        (4, {"method": "espirit", "eigenvalue": 1}, "below 1"),
        (4, {"method": "espirit", "threshold": 0.9}, "called eigenvalue"),
    ],
)
def test_wrong_arguments_are_explained(coils, options, message):
    with pytest.raises(ValueError, match=message):
        mri.estimate_maps(FULL, FULL.forward(MAPS[:coils] * IMAGE), **options)
