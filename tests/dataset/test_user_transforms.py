"""A user's own `Transform`, any transform on one example, and transforms after a Python map."""

import gc
import itertools
import weakref

import numpy as np
import pytest
from PIL import Image
from scipy import stats

import feedline as fl
from feedline.image import Decode, Process, RandomCrop
from feedline.transforms import Cast, OneHot, Rename, Scale
from support.images import encode
from support.sources import Numbers, column, flat, numbers, plain

IMAGES = np.random.default_rng(0).integers(0, 256, (12, 10, 10, 3), np.uint8)


def made_of(function, **attributes):
    """A transform of the class `Mine`, by default from "x" to "x"."""
    members = {"inputs": ("x",), "outputs": ("x",), "apply": staticmethod(function), **attributes}
    return type("Mine", (fl.Transform,), {"__module__": __name__, **members})()


def drawing(draw, **attributes):
    return made_of(
        lambda columns, context: {"z": draw(context)},
        inputs=(),
        outputs=("z",),
        random=True,
        **attributes,
    )


DRAWS = {
    "uniform": lambda context: context.uniform("level"),
    "rng": lambda context: context.rng().random(context.rows),
}


def test_inputs_are_consumed_and_other_columns_pass_by():
    ds = numbers(3).map(made_of(lambda c, _: {"z": c["x"] + 1}, outputs=("z",)))
    assert plain(ds) == [{"y": 0, "z": 1}, {"y": 2, "z": 2}, {"y": 4, "z": 3}]


@pytest.mark.parametrize("draw", DRAWS)
def test_draws_depend_only_on_the_example_and_the_epoch(draw):
    noise = drawing(DRAWS[draw])
    ds = numbers(50).map(noise)
    first, second = column(ds, "z"), column(ds, "z")
    assert len(set(first + second)) == 100
    for batches in (
        numbers(50).batch(7).map(noise),
        numbers(50).map(dict).map(noise).batch(7).prefetch(threads=3),
        numbers(50).batch(7).map(dict).map(noise),
        numbers(50).filter(lambda _: True).map(noise).batch(7),
    ):
        assert flat(batches, "z") == first
    shuffled = numbers(50).shuffle().shard(1, 2).map(noise)
    assert all(example["z"] == first[example["x"]] for example in shuffled)
    assert [noise({}, index=n, epoch=1)["z"] for n in range(50)] == second
    assert not set(first) & set(column(numbers(50).map(drawing(DRAWS[draw], seed=1)), "z"))


def test_uniform_is_uniform_and_independent_across_names_and_places():
    def draw(context):
        assert np.array_equal(context.uniform("a", 2), context.uniform("a", (2,)))
        return np.concatenate([context.uniform(name, (2, 3)) for name in "ab"], axis=1)

    values = numbers(4000).map(drawing(draw)).column("z").reshape(4000, 12)
    assert stats.kstest(values.ravel(), "uniform").pvalue > 0.01
    assert np.abs(np.corrcoef(values.T) - np.eye(12)).max() < 0.07


def test_uniform_keeps_its_values():
    # Programs and checkpoints rely on these bits in every later release.
    noise = drawing(lambda context: context.uniform("level", 2), seed=3)
    assert noise({}, index=5, epoch=2)["z"].tolist() == [0.5170357049446734, 0.08806403402325635]


@pytest.mark.parametrize("draw", DRAWS)
def test_a_draw_needs_random_to_be_declared(draw):
    with pytest.raises(ValueError, match=r"(?s)random = True.*Raised in Mine"):
        list(numbers(2).map(made_of(lambda _, context: {"x": DRAWS[draw](context)})))


def test_a_transform_of_batches_gets_exactly_one_and_resumes():
    def permute(columns, context):
        return {"x": context.rng().permutation(columns["x"])}

    def pipeline():
        ds = numbers(998).batch(4).map(made_of(permute, scope="batch", random=True))
        return ds.map(Cast("x", "int32"))

    ds = pipeline()
    first = column(ds)
    assert list(map(sorted, first)) == column(numbers(998).batch(4))
    assert len({tuple(np.argsort(batch)) for batch in first[:-1]}) == 24
    assert column(ds) != first
    iterator, resumed = iter(pipeline()), iter(pipeline().prefetch(threads=1))
    head = column(itertools.islice(iterator, 9))
    resumed.load_state_dict(iterator.state_dict())
    assert head + column(resumed) == first
    with pytest.raises(ValueError, match=r"Mine has scope.*after batch"):
        numbers(4).map(made_of(permute, scope="batch"))


def test_parallel_covers_every_row_once():
    def count(columns, context):
        visits = np.zeros(context.rows, int)
        context.parallel(context.rows, lambda a, b: np.add.at(visits, slice(a, b), 1))
        return {"x": visits}

    assert flat(numbers(500).map(made_of(count)).batch(100).prefetch(threads=4)) == [1] * 500


PLACES = {
    "columns": lambda ds, transform: ds.map(transform).batch(3),
    "examples": lambda ds, transform: ds.map(dict).map(transform).batch(3),
    "batches": lambda ds, transform: ds.batch(3).map(dict).map(transform),
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("uses_rng", [False, True])
def test_a_reported_row_follows_the_sources_policy(place, uses_rng):
    def refuse_four(columns, context):
        if uses_rng:
            context.rng()
        for row in np.flatnonzero(columns["x"] == 4):
            context.fail(row, ValueError("is four"))
        return columns

    transform = made_of(refuse_four, random=True)
    iterator = iter(PLACES[place](numbers(6, skip=True), transform))
    assert column(iterator) == [[0, 1, 2], [3, 5]]
    assert list(map(str, iterator.skipped)) == ["numbers: record 4: ValueError: is four"]
    with pytest.raises(ValueError, match=r"(?s)is four.*record 4"):
        list(PLACES[place](numbers(6), transform))


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda c, _: {"x": c["x"][1:]}, r"\d rows of 'x'"),
        (lambda c, _: {}, "no 'x'"),
        (lambda c, _: {**c, "z": c["x"]}, "'z', which its class does not declare"),
        (lambda c, _: {"x": c["x"].sum()}, "int64 for 'x'"),
        (lambda c, _: {"x": {"a": c["x"]}}, "dict for 'x'"),
        (lambda c, _: None, r"(?s:NoneType, not a dict.*'x')"),
    ],
)
def test_a_wrong_result_names_the_class_and_the_key(place, function, message):
    with pytest.raises(fl.FeatureError, match=rf"Mine\.apply returned {message}"):
        list(PLACES[place](numbers(6, skip=True), made_of(function)))


@pytest.mark.parametrize(
    "attribute", [{"inputs": "x"}, {"outputs": None}, {"scope": "all"}, {"seed": -1}]
)
def test_a_wrong_class_is_refused_at_the_call(attribute):
    with pytest.raises((TypeError, ValueError), match=rf"Mine\.{next(iter(attribute))}"):
        numbers(2).map(made_of(dict, random=True, **attribute))


def test_a_constant_result_is_the_users_to_write_to():
    constant = made_of(lambda _, context: {"x": np.broadcast_to(7, context.rows)})
    assert numbers(4).map(constant).batch(2)[0]["x"].flags.writeable


def test_one_example_gets_the_draws_of_the_pipeline():
    crop = Process(crop=RandomCrop(4), mirror=True, seed=2)
    ds = fl.from_arrays({"image": IMAGES}).map(crop)
    ds.set_epoch(3)
    for index, example in enumerate(ds):
        alone = crop({"image": IMAGES[index], "name": "a"}, index=index, epoch=3)
        assert np.array_equal(alone["image"], example["image"])
        assert alone["name"] == "a"
    assert len({crop({"image": IMAGES[0]})["image"].tobytes() for _ in range(30)}) > 10


def test_one_example_may_be_a_tuple_or_the_only_input():
    middle = IMAGES[0, 3:7, 3:7]
    assert np.array_equal(Process(crop=4)(Image.fromarray(IMAGES[0])), middle)
    assert np.array_equal(Decode(crop=4)(encode(IMAGES[0], "PNG")), middle)
    image, label = OneHot(1, 3)(Process(0, crop=4)((IMAGES[0], 2)))
    assert (image.tolist(), label.tolist()) == (middle.tolist(), [0, 0, 1])
    assert made_of(lambda c, _: {"x": c["x"] * 2}, scope="batch")({"x": 4}) == {"x": 8}


def test_one_example_stays_as_it_was_and_its_errors_raise():
    example = {"image": IMAGES[0].copy()}
    Rename({"image": "copy"})(example)["copy"][:] = 0
    assert np.array_equal(example["image"], IMAGES[0])
    with pytest.raises(fl.ImageError, match="too small"):
        Process(crop=11)(example)
    with pytest.raises(fl.FeatureError, match="needs the key 'image'"):
        Process(crop=4)({"photo": IMAGES[0]})


def test_examples_of_a_python_map_share_calls_only_when_they_stack():
    calls = []

    def watch(columns, context):
        calls.append(context.rows)
        return columns

    def varied(example):
        n = int(example["x"])
        return {"x": np.full(n % 3 + 1, n, [np.uint8, np.float32][n % 2])}

    ds = numbers(60).map(varied).map(made_of(watch)).map(Scale("x", 2))
    values = ds.batch(60, ragged=["x"])[0]["x"]
    assert [value.tolist() for value in values] == [[2 * n] * (n % 3 + 1) for n in range(60)]
    assert calls == [10] * 6


def test_results_of_different_sizes_after_a_python_map_do_not_have_to_stack():
    om = fl.mri.radial(4, 8)
    sizes = [(8, 8), (6, 6)] * 4
    scans = [{"kspace": np.ones((1, len(om)), "complex64"), "shape": np.array(s)} for s in sizes]
    ds = fl.from_sequence(scans).map(fl.mri.Reconstruct(trajectory=om))
    assert [image.shape for image in ds.batch(8, ragged=["image"])[0]["image"]] == sizes


def test_nothing_waits_for_the_garbage_collector():
    made = []

    def fresh(example):
        made.append(weakref.ref(other := np.zeros(3)))
        return {**example, "other": other}

    source = Numbers(50)
    gc.disable()
    try:
        ds = fl.concat([fl.from_source(source)] * 2).map(fresh).map(Cast("x", "int32"))
        assert len(ds.batch(100)[0]["x"]) == 100
        made.append(weakref.ref(source))
        del ds, source
        assert [reference() for reference in made] == [None] * 101
    finally:
        gc.enable()


def test_a_built_in_inside_a_transform_needs_random_to_be_declared():
    def flipping(**attributes):
        keys = {"inputs": ("image",), "outputs": ("image",)}
        return made_of(Process(mirror=True).apply, **keys, **attributes)

    ds = fl.from_arrays({"image": IMAGES})
    with pytest.raises(ValueError, match="random = True"):
        list(ds.map(flipping()))
    assert plain(ds.map(flipping(random=True))) == plain(ds.map(Process(mirror=True)))


def test_padding_needs_the_scope_of_a_batch():
    def pad(columns, _):
        return {"x": columns["x"].padded()}

    ds = fl.from_arrays({"x": [np.ones(n + 1) for n in range(6)]}).batch(2)
    with pytest.raises(fl.FeatureError, match=r"""(?s)Mine.apply returned 'x'.*scope = "batch"""):
        list(ds.map(made_of(pad)))
    assert [b["x"].shape[1] for b in ds.map(made_of(pad, scope="batch"))] == [2, 4, 6]


def test_the_first_of_several_faulty_examples_is_named():
    ds = numbers(8).map(lambda e: {"x": np.zeros(e["x"])}).map(Process("x")).batch(8)
    for _ in range(20):
        with pytest.raises(fl.FeatureError) as caught:
            list(ds.prefetch(threads=4))
        assert caught.value.index == 0


def test_a_tuple_of_numbers_and_a_cmyk_image_are_arrays():
    ds = numbers(2).map(lambda _: {"size": (3, 4)}).map(Cast("size", "float32"))
    assert ds.batch(2)[0]["size"].shape == (2, 2)
    assert np.array_equal(Process(crop=10)(Image.fromarray(IMAGES[0]).convert("CMYK")), IMAGES[0])


@pytest.mark.parametrize("size", [1, 2, 3])
@pytest.mark.parametrize(
    ("make", "first"),
    [
        (lambda n: (n, 10.5), lambda x: x[:, 0]),
        (lambda n: (np.full(2, n), np.zeros(2)), lambda x: [pair[0][1] for pair in x]),
        (lambda n: (n, "name"), lambda x: [pair[0] for pair in x]),
        (lambda n: {"a": {"b": n}}, lambda x: [table["a"]["b"] for table in x]),
    ],
)
def test_tuples_and_dicts_are_rows_on_either_side_of_batch(make, first, size):
    ds = fl.from_sequence([{"x": make(n)} for n in range(6)])
    transform = made_of(lambda columns, _: {"x": first(columns["x"])})
    assert flat(ds.map(transform).batch(size)) == list(range(6))
    assert flat(ds.batch(size).map(transform)) == list(range(6))
    assert flat(ds.batch(size).filter(bool).map(transform)) == list(range(6))


def test_a_tuple_that_a_function_gives_for_a_batch():
    cast = Cast("x", "float32")
    sizes = fl.from_sequence([{"x": (n, 9)} for n in range(3)])
    assert sizes.batch(3).map(dict).map(cast)[0]["x"].tolist() == [[0, 9], [1, 9], [2, 9]]
    rows = numbers(2).batch(2).map(lambda batch: {"x": tuple([n, 9, 9] for n in batch["x"])})
    assert rows.map(cast)[0]["x"].tolist() == [[0, 9, 9], [1, 9, 9]]
    square = numbers(2).batch(2).map(lambda batch: {"x": tuple([n, 9] for n in batch["x"])})
    with pytest.warns(fl.FeedlineWarning, match="Cast takes the tuple under 'x' for one entry"):
        assert square.map(cast)[0]["x"].tolist() == [[0, 9], [1, 9]]


@pytest.mark.parametrize("other", [lambda x: x, lambda x: x[:, ::-1], list, fl.Ragged])
def test_outputs_share_no_memory(other):
    pair = made_of(lambda c, _: {"x": c["x"], "z": other(c["x"])}, outputs=("x", "z"))
    (batch,) = fl.from_arrays({"x": np.zeros((2, 3))}).map(pair).batch(2)
    batch["x"] += 1
    assert [row.tolist() for row in batch["z"]] == [[0, 0, 0]] * 2


def test_a_transform_without_inputs_may_make_the_only_selected_column():
    ds = numbers(5).batch(2).map(drawing(DRAWS["uniform"], scope="batch"))
    expected = [z for n in range(3) for z in ds[n]["z"]]
    assert flat(ds.select("z"), "z") == expected


def test_a_full_batch_with_nothing_sound_says_why_it_cannot_skip():
    photos = [encode(IMAGES[0], "PNG")] * 2 + [b"torn"] * 2
    ds = fl.from_sequence([{"image/encoded": photo} for photo in photos], on_error="skip")
    with pytest.raises(fl.ImageError, match=r"Map Decode before batch\(\)"):
        list(ds.batch(2, drop_remainder=True).map(Decode(crop=8)))
    batches = ds.map(Decode(crop=8)).batch(2, drop_remainder=True)
    assert [len(batch["image"]) for batch in batches] == [2, 2]


def test_an_error_on_one_example_names_no_random_index():
    with pytest.raises(ZeroDivisionError, match=r"for the examples \[0\]"):
        made_of(lambda *_: 1 / 0)({"x": 1})
