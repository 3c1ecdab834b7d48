"""Counting warnings."""

import warnings

import feedline as fl


def warnings_of(action):
    """The text of every warning that `action()` gives, with no repeats held back."""
    with warnings.catch_warnings(record=True, action="always") as given:
        action()
    assert all(each.category is fl.FeedlineWarning for each in given), list(map(str, given))
    return [str(each.message) for each in given]
