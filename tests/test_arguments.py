import pytest

import feedline as fl


@pytest.mark.parametrize(
    ("call", "meant"),
    [
        (lambda: fl.image.Decode(interpolation="bicubc"), "bicubic"),
        (lambda: fl.image.Decode(layout="chw"), "CHW"),
        (lambda: fl.image.Decode(normalize="pytorch"), "torch"),
        (lambda: fl.mri.Undersample(4, kind="equi-spaced"), "equispaced"),
        (lambda: fl.from_sequence([1], on_error="skipp"), "skip"),
        (lambda: fl.from_sequence([1]).shard(0, 2, even="padd"), "pad"),
    ],
)
def test_a_misspelt_option_gets_the_nearest_name(call, meant):
    with pytest.raises(ValueError, match=rf"Did you mean '{meant}'\?$"):
        call()


@pytest.mark.parametrize("value", ["zebra", "", 3, None])
def test_nothing_is_suggested_for_a_value_that_is_like_no_option(value):
    with pytest.raises(ValueError, match=f"must be one of 'raise', 'skip', not {value!r}$"):
        fl.from_sequence([1], on_error=value)


@pytest.mark.parametrize(
    ("call", "meant"),
    [
        (lambda: fl.image.Decode(dtype="flaot32"), "float32"),
        (lambda: fl.transforms.Cast("x", "flaot16"), "float16"),
        (lambda: fl.volume.Round("x", "itn64"), "int64"),
        (lambda: fl.mri.Cartesian((4, 4), dtype="complx64"), "complex64"),
    ],
)
def test_a_misspelt_dtype_gets_the_nearest_name(call, meant):
    with pytest.raises(TypeError, match=rf"^dtype must be .* Did you mean '{meant}'\?$"):
        call()


@pytest.mark.parametrize("call", [fl.from_source, fl.from_sequence([1]).map])
def test_a_dataset_in_the_wrong_place_is_quoted_in_one_line(call):
    with pytest.raises(TypeError, match="not Dataset of 2 examples") as caught:
        call(fl.from_sequence([1, 2]))
    assert "\n" not in str(caught.value)
