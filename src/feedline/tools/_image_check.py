"""A transform that decodes every image of an example, to find the damaged ones."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from feedline._errors import FeedlineError, ImageError
from feedline.dataset._context import Context
from feedline.dataset._source import Column
from feedline.dataset._transform import Transform
from feedline.formats._format import Example, OpenedDataset, literal
from feedline.image._decode import check_image
from feedline.image._signatures import as_encoded, image_format
from feedline.tools._keys import entries, holds_images, sample

#: The column that the check adds: for each example, its images, and those that EXIF would turn.
COUNTS = "feedline/image counts"
_ENCODED = "image/encoded"


class ImageCheck(Transform):
    """Fails the examples in which an image cannot be decoded. Other columns pass by."""

    def __init__(self, opened: OpenedDataset) -> None:
        try:
            examples = sample(opened.dataset)
        except FeedlineError:  # The pass itself will meet it again.
            examples = []
        self._unpack = opened.unpacker(examples) if opened.unpacker else dict
        self.inputs = tuple(opened.dataset._info.keys or ())
        self.outputs = (*self.inputs, COUNTS)
        values = defaultdict(list)
        for example in examples:
            with suppress(FeedlineError):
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

        def check(row: int) -> None:
            counts[row] = self._check({key: column[row] for key, column in searched.items()})

        if searched:
            context._each_row(check, grain=4)
        return {**columns, COUNTS: counts}

    def _check(self, example: Example) -> tuple[int, int]:
        orientations = []
        for key, data in self._strings(example):
            if key == _ENCODED or self._holds_images.get(key, bool(image_format(data))):
                try:
                    orientations.append(check_image(data)[2])
                except ImageError as error:
                    where = "" if key == _ENCODED else f"in {literal(key)}, "
                    raise ImageError(where + error.cause, error.remedy) from None
        return len(orientations), sum(orientation != 1 for orientation in orientations)

    def _strings(self, example: Example) -> Iterator[tuple[str, bytes]]:
        """Every byte string that could be an image, with its key."""
        for key, value in self._unpack(example).items():
            for data in map(as_encoded, entries(value)):
                # An empty string is how many writers say that there is no mask.
                if data or (data is not None and key == _ENCODED):
                    yield key, data
