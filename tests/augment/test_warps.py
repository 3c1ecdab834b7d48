"""Rotations, affine maps, flips and quarter turns, against Pillow, SciPy and NumPy."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import feedline as fl
from feedline import augment as aug
from feedline.augment._operation import Operation
from feedline.augment._steps import RESAMPLINGS, warp_step
from feedline.image import Process
from support.images import apply, picture
from support.processes import SIMD_LEVELS, run_python

FILL = (124, 116, 104)


@dataclass(frozen=True, repr=False)
class Matrix(Operation):
    """Any warp that a step can hold."""

    matrix: tuple
    size: tuple
    resampling: str

    def _choose(self, sizes, setting, draws):
        sizes = np.tile(self.size, (len(sizes), 1))
        return warp_step(self.matrix, sizes, setting.channels, self.resampling, FILL)

    def _sizes_after(self, size):
        return {self.size}


def changed(image, *operations, **options):
    return apply(Process(augment=operations, **options), {"image": image[None]})["image"][0]


def many(image, operation, count=200):
    images = fl.from_arrays({"image": np.repeat(image[None], count, axis=0)})
    return next(iter(images.map(Process(augment=[operation])).batch(count)))["image"]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def by_pillow(image, matrix, size, resampling, fill=FILL):
    source, method = Image.fromarray(image), Image.Resampling[resampling.upper()]
    made = source.transform(size[::-1], Image.Transform.AFFINE, matrix, method, fillcolor=fill)
    return np.asarray(made)


def random_warps(count):
    """Yield the sizes of a source and a result, and a matrix of one of the usual kinds."""
    rng = np.random.default_rng(0)
    for number in range(count):
        before, after = rng.integers(1, rng.choice([5, 40, 110]), (2, 2))
        angle, scale = rng.uniform(0, 7), np.exp(rng.uniform(-1, 2.5))
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        kinds = [turn, turn * scale, np.eye(2), np.diag([scale, -1.0]), turn.round()]
        kinds += [[[1, turn[0, 1]], [0, 1]], [[1, 0], [turn[0, 1], 1]]]
        linear = np.array(kinds[number % len(kinds)])
        shift = before[::-1] * rng.uniform(0.2, 0.8, 2) - linear @ after[::-1] / 2
        matrix = np.column_stack([linear, shift.round() if number % 5 == 0 else shift])
        yield tuple(before), tuple(after.tolist()), tuple(matrix.ravel().tolist())


@pytest.mark.parametrize("resampling", RESAMPLINGS)
def test_any_matrix_gives_pillows_pixels_even_on_noise(resampling):
    errors = []
    for before, after, matrix in random_warps(210):
        image = noise(*before, 3)
        made = changed(image, Matrix(matrix, after, resampling))
        errors.append(abs(made - by_pillow(image, matrix, after, resampling).astype(int)).ravel())
    errors = np.concatenate(errors)
    assert errors.max() <= {"nearest": 0, "bilinear": 2, "bicubic": 3}[resampling]
    assert (errors <= 1).mean() > 0.998


@pytest.mark.parametrize("resampling", RESAMPLINGS)
@pytest.mark.parametrize("degrees", [0, 9, -27.5, 45, 90, 180, 270, 400])
@pytest.mark.parametrize("size", [(224, 224), (37, 50), (1, 1)])
def test_rotate_is_pillows(size, degrees, resampling):
    image = picture(*size)
    made = changed(image, aug.Rotate(degrees, interpolation=resampling, fill=FILL))
    method = Image.Resampling[resampling.upper()]
    expected = np.asarray(Image.fromarray(image).rotate(degrees, method, fillcolor=FILL), int)
    assert (abs(made - expected) <= (resampling != "nearest")).mean() > 0.999
    assert abs((made - expected).mean()) < 0.02


@pytest.mark.parametrize("resampling", RESAMPLINGS)
@pytest.mark.parametrize("operation", [{"degrees": 17}, {"shear": 11}])
def test_flat_channels_stay_flat(operation, resampling):
    levels = (0, 1, 77, 254, 255)
    image = np.full((41, 67, 5), levels, np.uint8)
    made = changed(image, aug.Affine(**operation, interpolation=resampling, fill=levels))
    assert np.array_equal(made, image)


@pytest.mark.parametrize("resampling", RESAMPLINGS)
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_extreme_matrices_are_safe(dtype, resampling):
    image = noise(9, 20, 3).astype(dtype)
    for far in [(1e308, -1e308, 1e308, 0, 1, 0), (1, 0, 2.0**53, 0, 1, 0), (1e9,) * 6]:
        assert (changed(image, Matrix(far, (5, 33), resampling))[..., 0] == FILL[0]).mean() > 0.9
    singular = Matrix((0, 1e-300, 3.5, 0, 0, 2.5), (5, 33), resampling)
    assert (changed(image, singular) == image[2, 3]).all()


@pytest.mark.parametrize("resampling", ["bilinear", "bicubic"])
def test_floats_are_not_clipped_and_16_bits_are_rounded(resampling):
    deep = np.random.default_rng(0).integers(0, 65536, (30, 41), np.uint16)
    floats = deep.astype(np.float32)
    method = Image.Resampling[resampling.upper()]
    expected = np.asarray(Image.fromarray(floats).rotate(20, method, fillcolor=300))
    operation = aug.Rotate(20, interpolation=resampling, fill=300)
    np.testing.assert_allclose(changed(floats, operation), expected, atol=0.01)
    np.testing.assert_allclose(changed(deep, operation), expected.clip(0, 65535), atol=0.51)


@pytest.mark.parametrize("dtype", ["?", "i1", "f2", "i4", "i8", "c16", np.clongdouble])
def test_nearest_keeps_the_bits_of_any_type(dtype):
    size = np.dtype(dtype).itemsize
    raw = noise(21, 34, size) % 2 if dtype == "?" else noise(21, 34, size)
    made = changed(raw.view(dtype)[..., 0], aug.Rotate(33, interpolation="nearest"))
    expected = [Image.fromarray(raw[..., byte]).rotate(33) for byte in range(size)]
    inside = np.asarray(Image.new("L", (34, 21), 1).rotate(33)) == 1
    assert np.array_equal(made[..., None].view(np.uint8)[inside], np.stack(expected, 2)[inside])
    assert not made[~inside].any()


@pytest.mark.parametrize("shape", [(1, 1, 3), (16, 16, 1), (35, 17, 4), (3, 70, 3)])
@pytest.mark.parametrize("dtype", ["uint8", "float64"])
def test_flips_and_quarter_turns_are_numpys(shape, dtype):
    image = noise(*shape).astype(dtype)
    assert np.array_equal(changed(image, aug.VerticalFlip()), image[::-1])
    assert np.array_equal(changed(image, aug.Rotate90()), np.rot90(image))
    for turns in range(-2, 6):
        assert np.array_equal(changed(image, aug.Rotate90(turns)), np.rot90(image, turns))


def test_a_range_of_turns_includes_both_ends():
    image = noise(4, 6)
    made = many(image, aug.Rotate90((0, 3)))
    counts = [sum(np.array_equal(each, np.rot90(image, k)) for each in made) for k in range(4)]
    assert sum(counts) == 200 and min(counts) > 30
    assert many(image, aug.Rotate90(2, p=0.5)).shape == (200, 4, 6)
    assert many(image, aug.Rotate90()).shape == (200, 6, 4)
    assert isinstance(many(image, aug.Rotate90(p=0.5)), fl.Ragged)


def test_affine_shears_scales_turns_and_then_shifts():
    image = picture(40, 60)[..., 0].astype(np.float32)
    operation = aug.Affine(25, {"x": 0.1, "y": -0.05}, {"x": 1.5, "y": 1.2}, {"x": 10, "y": -20})
    (cos, sin), tan = (
        (np.cos(np.radians(25)), np.sin(np.radians(25))),
        np.tan(np.radians([10, -20])),
    )
    forward = np.array([[cos, sin], [-sin, cos]]) @ np.diag([1.5, 1.2])
    forward = forward @ [[1, 0], [-tan[1], 1]] @ [[1, -tan[0]], [0, 1]]
    back, centre = np.linalg.inv(forward)[::-1, ::-1], np.array([19.5, 29.5])
    offset = centre - back @ (centre + np.array([-2, 6]))
    expected = ndimage.affine_transform(image, back, offset, order=1, cval=np.nan)
    inside = ~np.isnan(expected)
    assert inside.mean() > 0.8
    np.testing.assert_allclose(changed(image, operation)[inside], expected[inside], atol=1e-3)


def test_one_range_shifts_each_axis_by_itself_and_scales_both_alike():
    image = np.zeros((60, 60), np.uint8)
    image[20:40, 20:40] = 1

    def spans(**amounts):
        made = many(image, aug.Affine(**amounts, interpolation="nearest"))
        lines = np.stack([made.any(axis=2), made.any(axis=1)])
        return lines.argmax(axis=2) - 20, lines.sum(axis=2)

    (down, right), _ = spans(translate=(-0.1, 0.1))
    assert {*down} == {*right} == {*range(-6, 7)} and abs(np.corrcoef(down, right)[0, 1]) < 0.2
    _, (height, width) = spans(scale=(0.5, 2))
    assert np.array_equal(height, width) and height.min() < 14 and height.max() > 36
    _, (height, width) = spans(scale={"x": (0.5, 2), "y": (0.5, 2)})
    assert (height != width).mean() > 0.8
    _, (height, width) = spans(shear=(20, 30))
    assert (height == 20).all() and (width > 24).all()


def test_a_fixed_shift_is_exact():
    ramp = np.tile(np.arange(10, dtype=np.float32), (3, 1))
    made = changed(ramp, aug.Affine(translate={"x": 0.125}))
    np.testing.assert_allclose(made[:, 2:], ramp[:, 2:] - 1.25)


def test_torchvisions_pair_of_largest_shifts_draws_a_warning():
    with pytest.warns(fl.FeedlineWarning, match=r"Write \(-0.1, 0.1\)"):
        aug.Affine(translate=(0.1, 0.1))


def test_interpolation_is_inherited_with_bicubic_for_lanczos():
    image = noise(20, 20, 3)
    for outer, inner in [("nearest", "nearest"), ("bilinear", "bilinear"), ("lanczos", "bicubic")]:
        made = changed(image, aug.Rotate(10), interpolation=outer)
        assert np.array_equal(made, changed(image, aug.Rotate(10, interpolation=inner)))


def test_every_vector_level_gives_the_same_bits():
    code = """
        import zlib
        import numpy as np
        from feedline import augment as aug, from_arrays
        from feedline.image import Process

        rng = np.random.default_rng(0)
        sizes = [*rng.integers(1, 90, (40, 2)), (1, 1), (1, 40), (40, 1)]
        images = from_arrays({"image": [rng.integers(0, 256, (*s, 4), np.uint8) for s in sizes]})
        for name in ("nearest", "bilinear", "bicubic"):
            for operation in (
                aug.Rotate((0, 360)),
                aug.Affine((0, 360), (-0.5, 0.5), (0.1, 2)),
                aug.Affine(shear=(-40, 40), translate=(-0.5, 0.5)),
                aug.Rotate90((0, 3)),
            ):
                made = images.map(Process(augment=[operation], interpolation=name))
                print(zlib.crc32(b"".join(each["image"].tobytes() for each in made)))
    """
    assert len({run_python(code, FEEDLINE_SIMD=level) for level in SIMD_LEVELS}) == 1


def test_operations_print_pickle_and_know_whether_they_draw():
    affine = aug.Affine(5, shear={"y": [-3, 3]}, fill=FILL, p=0.5)
    assert repr(affine) == "Affine(degrees=5, shear={'y': (-3, 3)}, p=0.5, fill=(124, 116, 104))"
    assert len({affine, pickle.loads(pickle.dumps(affine))}) == 1
    fixed = [aug.Rotate(5), aug.Affine(scale={"x": 2}), aug.VerticalFlip(), aug.Rotate90()]
    assert not Process(augment=fixed).random
    for drawn in [aug.Rotate((0, 5)), aug.Affine(scale={"x": (1, 2)}), aug.Rotate90((0, 1))]:
        assert Process(augment=[drawn]).random


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: aug.Rotate((10, -10)), "reversed"),
        (lambda: aug.Rotate(float("nan")), "finite"),
        (lambda: aug.Rotate(5, interpolation="lanczos"), "interpolation"),
        (lambda: aug.Affine(translate=10), "a share of the side"),
        (lambda: aug.Affine(scale=0), "scale must be"),
        (lambda: aug.Affine(shear=90), "shear must be"),
        (lambda: aug.Affine(shear=(-5, 5, -5, 5)), '"x"'),
        (lambda: aug.Affine(scale=((1, 2), (1, 2))), '"x"'),
        (lambda: aug.Affine(scale={"z": 2}), "'z'"),
        (lambda: aug.Rotate90(1.5), "turns"),
        (lambda: aug.Rotate90(90), "quarter turns"),
        (lambda: changed(noise(4, 4, 3), aug.Rotate(5, fill=300)), "Rotate.*not a value of uint8"),
        (lambda: changed(noise(4, 4), aug.Affine(5, fill=FILL)), "Affine.*3 values"),
    ],
)
def test_mistakes_are_named(make, words):
    with pytest.raises((TypeError, ValueError), match=words):
        make()
