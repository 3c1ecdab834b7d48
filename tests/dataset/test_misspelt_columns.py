"""A misspelt column gets the nearest name, whether the columns are known in advance or not."""

import numpy as np
import pytest

import feedline as fl

EXAMPLES = [{"image": np.zeros(n + 1), "label": n} for n in range(4)]
MISTAKES = {
    "select": lambda data: data.select("imgae"),
    "column": lambda data: data.column("Image"),
    "transform": lambda data: data.map(fl.transforms.Cast("images", np.float32)),
    "ragged": lambda data: data.batch(2, ragged=["imag"]),
}


def with_known_columns():
    return fl.from_arrays({key: [each[key] for each in EXAMPLES] for key in EXAMPLES[0]})


@pytest.mark.parametrize("mistake", MISTAKES)
@pytest.mark.parametrize("make", [with_known_columns, lambda: fl.from_sequence(EXAMPLES)])
def test_the_nearest_name_is_offered(make, mistake):
    with pytest.raises(fl.FeatureError, match=r"\. Did you mean 'image'\?"):
        list(MISTAKES[mistake](make()))


def test_a_name_like_no_other_gets_only_the_list():
    with pytest.raises(fl.FeatureError) as caught:
        with_known_columns().select("weights")
    assert caught.value.remedy == "The keys present: 'image', 'label'."
