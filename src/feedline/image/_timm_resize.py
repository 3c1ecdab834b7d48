"""The resize that timm uses for borders and for crops that are not square."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from feedline.dataset._ragged import Indices
from feedline.image._sizes import Fit


@dataclass(frozen=True)
class TimmResize(Fit):
    """Keeps the aspect ratio, and fits within `size` or, with `cover`, just covers it."""

    cover: bool = False

    def resized(self, sizes: Indices) -> Indices:
        # `Fit` multiplies by the inverse, which rounds some halves the other way.
        ratios = sizes / np.array(self.size)
        ratio = ratios.min(axis=1) if self.cover else ratios.max(axis=1)
        resized: Indices = np.rint(sizes / ratio[:, None]).astype(np.int64)
        return resized
