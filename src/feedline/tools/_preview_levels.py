"""Turning normalised images back into levels, for `fl.preview`."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from feedline.image._normalize import Normalize, as_normalize
from feedline.tools._keys import as_pixels

#: How sure it is that the values are still those of the stated normalisation.
Trust = Literal["exact", "likely", "doubtful"]
_Images = list[NDArray[Any]]
# The noise of `RandomErasing` puts up to this share of the values past each end of the levels.
_MOST_OUTSIDE = 0.08


def undo_normalisation(
    examples: list[dict[str, Any]], key: str, stated: Normalize | None, trust: Trust
) -> None:
    """Turn floats back into levels, if they fit the `stated` normalisation or a usual one.

    An exact statement is not checked. The usual ones are tried before a doubtful one.
    """
    images = [pixels for each in examples if (pixels := as_pixels(each, key)) is not None]
    kinds = {(image.dtype.kind, image.shape[-1]) for image in images}
    if len(images) < len(examples) or kinds not in ({("f", 1)}, {("f", 3)}):
        return
    if trust == "exact":
        levels = list(map((stated or Normalize())._undo, images))
    else:
        levels = _by_guess(images) if trust == "doubtful" else []
        levels = levels or (stated and _as_stated(images, stated)) or _by_guess(images)
    for example, image in zip(examples, levels, strict=False):
        example[key] = np.rint(image).clip(0, 255).astype(np.uint8)


def _as_stated(images: _Images, normalize: Normalize) -> _Images:
    """The levels, or none if they are not from 0 to 255 or to 1, as after a later change."""
    if max(np.size(normalize.mean), np.size(normalize.std)) > images[0].shape[-1]:
        return []
    levels = [normalize._undo(image).astype(np.float32) for image in images]
    size, top = sum(each.size for each in levels), np.max([each.max() for each in levels])
    for white in (255, 1):
        below = sum(np.count_nonzero(each < -white / 255) for each in levels)
        above = sum(np.count_nonzero(each > white + white / 255) for each in levels)
        if white / 10 < top < 4 * white and max(below, above) <= _MOST_OUTSIDE * size:
            return [each * (255 / white) for each in levels]
    return []


def _by_guess(images: _Images) -> _Images:
    low = np.min([image.min(axis=(0, 1)) for image in images], axis=0)
    high = np.max([image.max(axis=(0, 1)) for image in images], axis=0)
    for name in ("unit", "tf", None, *(("torch", "caffe") if len(low) == 3 else ())):
        normalize = as_normalize(name) or Normalize()
        extremes = normalize._undo(np.stack([low, high]))
        # Levels that span little of their range more likely come from another scale.
        if -1 < extremes.min() < extremes.max() - 100 and extremes.max() < 256:
            return list(map(normalize._undo, images))
    return []
