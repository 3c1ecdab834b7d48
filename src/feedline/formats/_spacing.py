"""The size of a volume's voxels, for its reader and for the commands."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray


def spacing_of(affine: NDArray[Any]) -> NDArray[np.float64]:
    """The size of a voxel along each of three axes."""
    with np.errstate(all="ignore"):
        return np.asarray(np.linalg.norm(affine[:3, :3].astype(np.float64), axis=0))
