"""What holds for every step, wherever it stands in a pipeline."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import feedline as fl
from feedline.volume import Flip, Gain, Gamma, Noise, Rotate90, Round, Window, ZScore

MOVES = [Flip("image"), Rotate90("image", (0, 1, 2))]
INTENSITIES = [
    Window("image", -50, 80),
    ZScore("image", nonzero=True),
    Gain("image", (0.5, 2), p=0.7),
    Gamma("image", (0.5, 2), p=0.7),
    Noise("image", (1, 2), p=0.7),
]
STEPS = [*MOVES, *INTENSITIES, Round("image")]


def each(steps):
    return pytest.mark.parametrize("step", steps, ids=lambda step: type(step).__name__)


def columns(shape=(5, 5, 5), rows=7):
    rng = np.random.default_rng(0)
    return {
        "image": rng.normal(0, 100, (rows, *shape)).astype(np.float32),
        "image/statistics": rng.uniform(1, 9, (rows, 4, *shape[3:])),
        "affine": np.tile(np.eye(4), (rows, 1, 1)),
    }


def same(element):
    return element


def images(batches):
    return np.array([image for batch in batches for image in batch["image"]])


@each(STEPS)
@pytest.mark.parametrize("shape", [(5, 5, 5), (5, 5, 5, 2)])
def test_results_do_not_depend_on_the_place_in_the_pipeline(step, shape):
    data = columns(shape)
    ragged = data | {"image": fl.Ragged(data["image"])}
    alone = [step({k: v[row] for k, v in data.items()}, index=row) for row in range(7)]
    for pipeline in [
        fl.from_arrays(data).map(step).batch(3),
        fl.from_arrays(data).batch(2).map(pickle.loads(pickle.dumps(step))),
        fl.from_arrays(data).map(same).map(step).batch(7),
        fl.from_arrays(data).batch(4).map(same).map(step),
        fl.from_arrays(ragged).map(step).batch(3),
    ]:
        batches = list(pipeline)
        assert_array_equal(images(batches), [one["image"] for one in alone])
        assert batches[0].keys() == alone[0].keys()
    assert_array_equal(data["image"], columns(shape)["image"])


@each(STEPS)
def test_results_do_not_depend_on_threads(step):
    data = columns((66, 66, 66), rows=5)
    one, many = (fl.from_arrays(data).batch(5).map(step).prefetch(threads=n) for n in (1, 3))
    assert_array_equal(images(one), images(many))


@each(STEPS)
def test_any_layout_of_the_input_is_taken_and_left_alone(step):
    data = columns((5, 5, 5, 2))
    odd = np.asfortranarray(data["image"].astype(">f4"))
    odd.flags.writeable = False
    made, expected = (
        step.apply(given, fl.Context(7))["image"] for given in (data | {"image": odd}, data)
    )
    assert_array_equal(made, expected)
    assert made.flags.c_contiguous


@each(INTENSITIES)
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "int64", "float16", "float64"])
def test_intensities_become_float32(step, dtype):
    example = {
        "image": np.arange(24).reshape(2, 3, 4).astype(dtype),
        "image/statistics": np.ones(4),
    }
    made = step(example, index=1)["image"]
    expected = step(example | {"image": example["image"].astype(np.float32)}, index=1)["image"]
    assert made.dtype == np.float32
    np.testing.assert_allclose(made, expected, rtol=1e-6)


@each(STEPS)
def test_stale_columns_are_dropped(step):
    pipeline = fl.from_arrays(columns()).map(step)
    kept = {"image", "image/statistics" if step in MOVES else "affine"}
    assert pipeline[0].keys() == kept
    with pytest.raises(fl.FeatureError, match="select needs the key"):
        pipeline.select(*columns())


@each(STEPS)
def test_text_is_refused(step):
    with pytest.raises(fl.FeatureError, match="'image' holds <U4, not real numbers"):
        step({"image": "text", "image/statistics": np.ones(4)})


@pytest.mark.parametrize("make", [Flip, Rotate90, lambda key, seed: Noise(key, 1, seed=seed)])
def test_draws_change_with_the_seed_and_the_epoch(make):
    first, second = (fl.from_arrays(columns()).map(make("image", seed=n)).batch(7) for n in (0, 1))
    results = images(first), images(first), images(second)
    assert len({result.tobytes() for result in results}) == 3


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Flip([]), "at least one key"),
        (lambda: Flip("image", "label"), "an axis must be an integer"),
        (lambda: Flip("image", (1, 2, 3)), "among 0, 1 and 2"),
        (lambda: Flip("image", -1), "at least 0"),
        (lambda: Flip("image", (0, 0)), "only once"),
        (lambda: Flip("image", p=2), "p must be from 0 to 1"),
        (lambda: Rotate90("image", (0,)), "two or three axes"),
        (lambda: Rotate90("image", turns=90), "turns must be from -3 to 3"),
        (lambda: Rotate90("image", turns=0.5), "turns must be an integer"),
        (lambda: Window("image", 400, 40), "low must be below high"),
        (lambda: Window("image", 0, 1, to=255), "what low and high become"),
        (lambda: ZScore(["a", "b"]), "one column"),
        (lambda: Gain("image", (2, 1)), "reversed"),
        (lambda: Gamma("image", (0, 2)), "above 0"),
        (lambda: Noise("image", -1), "at least 0"),
        (lambda: Noise("image", 1, seed=0.5), "seed must be an integer"),
        (lambda: Round("label", "float32"), "an integer type"),
    ],
)
def test_wrong_arguments(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
