"""Sentences on affines and spacings that do not agree."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from feedline._errors import printable
from feedline.formats._spacing import spacing_of
from feedline.formats.volumes._volume import FileVolume

# These shares of a voxel are taken for rounding: in the step along an axis, and in the origin.
_STEP_ROUNDING, _ORIGIN_ROUNDING = 0.002, 0.05
_WIDELY = 1.5


def affine_gap(volumes: Sequence[FileVolume]) -> str:
    """A sentence on the first two files of a case that lie differently in space, or ""."""
    placed = [(volume.path, volume.affine) for volume in volumes if volume.affine is not None]
    for path, affine in placed[1:]:
        first_path, first = placed[0]
        with np.errstate(all="ignore"):
            gap, voxel = np.abs(affine - first)[:3], spacing_of(first)
        steps, origin = gap[:, :3].max(), gap[:, 3].max()
        if steps > _STEP_ROUNDING * voxel.max() or origin > _ORIGIN_ROUNDING * voxel.min():
            return printable(
                f"the affines of {first_path} and {path} differ by up to {gap.max():.3g} mm, so "
                "their voxels may not lie on each other."
            )
    return ""


def spacing_gap(affines: Mapping[str, NDArray[np.float64]], spatial: int) -> str:
    """A sentence on the two cases whose spacings differ most, if they do so widely; or ""."""
    spacings = {name: spacing_of(affine)[:spatial] for name, affine in affines.items()}
    names = [name for name, each in spacings.items() if (np.isfinite(each) & (each > 0)).all()]
    if not names:
        return ""
    table = np.array([spacings[name] for name in names])
    ratios = table.max(axis=0) / table.min(axis=0)
    if ratios.max() <= _WIDELY:
        return ""
    along = table[:, ratios.argmax()]
    fine, coarse = (
        f"{names[row]!r} has {' x '.join(f'{size:.3g}' for size in table[row])} mm"
        for row in (along.argmin(), along.argmax())
    )
    return printable(
        f"the cases' spacings differ widely: {fine}, and {coarse}. feedline does not resample, so "
        "bring them to one spacing first if the model needs that."
    )
