"""A transform that decodes every image of an example, to find the damaged ones."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline._errors import FeedlineError, ImageError
from feedline._native import records as native
from feedline.dataset._context import Context
from feedline.dataset._dataset import Dataset
from feedline.dataset._source import Column
from feedline.dataset._transform import Transform
from feedline.formats.tfrecord._stored import BYTES, SIBLING, decode_key, malformed_error, quoted
from feedline.image._inspection import check_image
from feedline.image._signatures import as_encoded, image_format
from feedline.tools._roles import Example, entries, holds_images, sample

#: The column that the check adds: for each example, its images, and those that EXIF would turn.
COUNTS = "feedline/image counts"
_ENCODED = "image/encoded"


class ImageCheck(Transform):
    """Fails the examples in which an image cannot be decoded. Other columns pass by.

    With `payloads`, it looks into `{"record": bytes}`, so records need not share a schema.
    """

    def __init__(self, dataset: Dataset, payloads: bool) -> None:
        try:
            examples = sample(dataset)
        except FeedlineError:  # the pass itself will meet it again
            examples = []
        self._payloads = payloads
        self.inputs = tuple(dataset._info.keys or ())
        self.outputs = (*self.inputs, COUNTS)
        parsed = [native.entries(example["record"]) for example in examples] if payloads else []
        self._all_examples = 2 * sum(bool(each and any(each)) for each in parsed) > len(parsed)
        values = defaultdict(list)
        for example in examples:
            for key, value in self._strings(example):
                values[key].append(value)
        self._holds_images = {key: holds_images(found) for key, found in values.items()}

    def apply(self, columns: dict[Any, Column], context: Context) -> dict[Any, Column]:
        counts = np.zeros((context.rows, 2), np.int64)
        # Arrays of fixed shape can only matter as rows of bytes.
        searched = {
            key: column
            for key, column in columns.items()
            if not isinstance(column, np.ndarray) or self._holds_images.get(key)
        }

        def check(start: int, stop: int) -> None:
            for row in range(start, stop):
                try:
                    counts[row] = self._check({key: found[row] for key, found in searched.items()})
                except FeedlineError as error:
                    context.fail(row, error)

        context.parallel(context.rows if searched else 0, check, grain=4)
        return {**columns, COUNTS: counts}

    def _check(self, example: Example) -> tuple[int, int]:
        if self._all_examples and native.entries(example["record"]) is None:
            raise malformed_error()
        orientations = []
        for key, data in self._strings(example):
            if key == _ENCODED or self._holds_images.get(key, bool(image_format(data))):
                try:
                    orientations.append(check_image(data)[2])
                except ImageError as error:
                    where = "" if key == _ENCODED else f"in {quoted(key)}, "
                    raise ImageError(where + error.cause, error.remedy) from None
        return len(orientations), sum(orientation != 1 for orientation in orientations)

    def _strings(self, example: Example) -> Iterator[tuple[str, bytes]]:
        """Every byte string that could be an image, with its key."""
        for key, value in (_unpacked(example["record"]) if self._payloads else example).items():
            for data in map(as_encoded, entries(value)):
                # An empty string is how many writers say that there is no mask.
                if data or (data is not None and key == _ENCODED):
                    yield key, data


def _unpacked(payload: bytes) -> dict[str, list[bytes]]:
    """A record's lists of strings, without those that are known to be raw arrays."""
    if image_format(payload) or (parsed := native.entries(payload)) is None:
        return {"record": [payload]}
    features, lists = parsed
    stored = {key: [feature] for key, feature in features.items()}
    for key, steps in lists.items():
        stored[key] = stored.get(key, []) + _steps(steps)
    strings = {
        decode_key(key): [data for feature in found for data in _byte_list(feature)]
        for key, found in stored.items()
        if key + SIBLING.encode() not in features
    }
    if [name.lower() for name in strings.get("image/format", [])] == [b"raw"]:
        strings.pop(_ENCODED, None)
    return strings


def _steps(feature_list: bytes) -> list[bytes]:
    """A feature list has the wire format of a list of strings, so it is wrapped as one."""
    length = [len(feature_list) >> shift & 0x7F | 0x80 for shift in range(0, 35, 7)]
    return _byte_list(bytes([0x0A, *length, 0]) + feature_list)


def _byte_list(feature: bytes) -> list[bytes]:
    values = native.values(feature)
    return values[1] if values and values[0] == BYTES else []
