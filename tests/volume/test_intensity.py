import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import feedline as fl
from feedline.volume import Gain, Gamma, Noise, Round, Window, ZScore


def z_scores(image, statistics, **options):
    example = {"image": np.array(image), "image/statistics": np.array(statistics, float)}
    return ZScore("image", **options)(example)["image"]


@pytest.mark.parametrize("to", [(0, 1), (-1, 1), (255, 0)])
def test_a_window_is_linear_between_its_ends(to):
    image = np.array([-32768, -176, -175, 0, 100, 250, 251, 32767], np.int16)
    made = Window("image", -175, 250, to=to)(image)
    assert_allclose(made, np.interp(image, (-175, 250), to), rtol=1e-6)
    assert (made.min(), made.max()) == (min(to), max(to))


def test_wide_types_keep_small_differences_of_large_values():
    image = 2**30 + np.arange(5, dtype=np.int32)
    assert_array_equal(Window("image", 2**30, 2**30 + 4)(image), np.arange(5) / 4)
    assert_array_equal(z_scores(image, [2**30 + 2, 2, 0, 0]), [-1, -0.5, 0, 0.5, 1])


def test_z_scores_use_the_figures_of_each_channel():
    image, statistics = [[[0, 3], [5, 0], [9, 7]]], [[1, 3], [2, 0], [7, 5], [4, 2]]
    assert_array_equal(z_scores(image, statistics), [[[-0.5, 0], [2, -3], [4, 4]]])
    assert_array_equal(z_scores(image, statistics, nonzero=True), [[[0, -1], [-0.5, 0], [0.5, 1]]])


def test_an_empty_volume_has_z_scores_of_zero():
    assert_array_equal(z_scores(np.zeros((2, 2)), [0, 0, 0, 0], nonzero=True), np.zeros((2, 2)))


def test_statistics_must_fit_the_channels():
    with pytest.raises(fl.FeatureError, match="channels must still be last"):
        z_scores(np.ones((2, 3, 3, 3)), np.ones((4, 2)))


def test_missing_or_stale_statistics_are_explained():
    remedy = 'Pass statistics="image" to read_volumes .* before other intensity steps'
    patches = fl.from_arrays({"image": np.ones((2, 3, 3)), "image/statistics": np.ones((2, 4))})
    for before in patches.select("image"), patches.map(Gain("image", 2)):
        with pytest.raises(fl.FeatureError, match=remedy):
            before.map(ZScore("image"))
    for unknown in patches.map(dict), patches.batch(2).map(dict):
        with pytest.raises(fl.FeatureError, match=remedy):
            list(unknown.map(Window("image", 0, 1)).map(ZScore("image")))


def test_a_gain_is_drawn_from_its_range_for_all_keys_alike():
    ones = np.ones((2000, 2, 2), np.int16)
    (batch,) = (
        fl.from_arrays({"a": ones, "b": ones}).map(Gain(["a", "b"], (2, 4), p=0.25)).batch(2000)
    )
    factors = batch["a"][:, 0, 0]
    assert_array_equal(batch["b"], factors[:, None, None] * ones)
    assert np.mean(factors != 1) == pytest.approx(0.25, abs=0.03)
    assert stats.kstest(factors[factors != 1], stats.uniform(2, 2).cdf).pvalue > 0.01


def test_gamma_works_on_the_range_of_the_finite_voxels():
    image = np.array([-4, -2, 0, 4, np.nan, np.inf, -np.inf])
    expected = [-4, -3.5, -2, 4, np.nan, np.inf, -np.inf]
    assert_allclose(Gamma("image", 2)(image), expected, rtol=1e-6)
    for flat in np.full(3, 7.0), np.full(3, np.nan):
        assert_array_equal(Gamma("image", 2)(flat), flat)


def test_noise_is_normal_and_independent():
    image = np.full((2, 51, 51, 51), 10, np.int16)
    (batch,) = fl.from_arrays({"a": image, "b": image}).map(Noise(["a", "b"], 3)).batch(2)
    noises = np.concatenate([batch["a"], batch["b"]]).reshape(4, -1)
    assert stats.kstest(noises.ravel(), stats.norm(10, 3).cdf).pvalue > 0.01
    assert_allclose(np.corrcoef(noises), np.eye(4), atol=0.015)
    spectrum = np.abs(np.fft.rfft(noises[0] - 10)) ** 2
    autocorrelation = np.fft.irfft(spectrum)
    assert np.abs(autocorrelation[1:] / autocorrelation[0]).max() < 0.02


def test_labels_are_rounded():
    made = Round("label")(np.array([-0.3, 0.9882, 2.004, 254.6], np.float32))
    assert_array_equal(made, np.array([0, 1, 2, 255]), strict=True)
    assert_array_equal(Round("label", "uint8")(np.array([-0.3, 255.4])), [0, 255])
    assert Round("label")(np.array([2**62 + 1], np.uint64))[0] == 2**62 + 1


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(np.nan, "int64"), (np.inf, "int64"), (2.0**63, "int64"), (255.6, "uint8"), (-1, "uint8")],
)
def test_a_label_that_does_not_fit_fails_its_own_example(value, dtype):
    labels = fl.from_arrays({"label": np.array([[0, 1], [1, value]])}).map(Round("label", dtype))
    examples = iter(labels)
    assert next(examples)["label"].tolist() == [0, 1]
    with pytest.raises(fl.FeatureError, match=f"'label' holds .*, which does not fit {dtype}"):
        next(examples)
