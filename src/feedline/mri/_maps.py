"""Coil maps from the centre of k-space."""

from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from feedline._arguments import integer, one_of
from feedline._errors import counted, warn
from feedline.mri._arrays import Array
from feedline.mri._calibration import Centre, Fourier, as_fourier, checked_data
from feedline.mri._checks import non_negative
from feedline.mri._coils import rss
from feedline.mri._density import density
from feedline.mri._espirit import espirit
from feedline.mri._frequencies import centred_indices
from feedline.mri.operators._calls import adjoint_each, is_unchanged
from feedline.mri.operators._cartesian import Cartesian
from feedline.mri.operators._frames import Frames
from feedline.mri.operators._nufft import NUFFT
from feedline.mri.operators._operator import Operator

Estimator = Literal["lowpass", "espirit"]

LOWPASS_ADVICE = 'method="lowpass"'
_CALIBRATION = 24
_FEWEST_ESPIRIT_LINES = 12
# Lowpass maps are sound while this share of their width is fully sampled.
_LEAST_LOWPASS_SHARE = 1 / 3


def estimate_maps(
    nufft: Operator,
    y: ArrayLike,
    *,
    method: Estimator = "lowpass",
    sets: int = 1,
    calibration: int = _CALIBRATION,
    threshold: float = 0.0,
    eigenvalue: float = 0.8,
) -> Array:
    """Estimate the coils' sensitivity maps from the centre of k-space.

    The scale of the data does not matter. A sample that is zero in all coils counts as not
    measured. If the maps come out all zero, as for an empty slice, a warning says so.

    Args:
        nufft: The operator of one coil, such as a `NUFFT` or a `Cartesian`.
        y: K-space, `(coils, M)`, or `(coils, *shape)` for a `Cartesian`. With `Frames` it is
            `(frames, coils, M)`, and all frames are pooled.
        method: "lowpass" divides blurred coil images by their root sum of squares, so the maps
            take up the image's smooth phase. "espirit" is slower and more exact.
        sets: How many sets of maps "espirit" finds, up to the number of coils. Two sets unfold an
            object that is larger than the field of view.
        calibration: The width of the centre that is used, in cycles per field of view, which on a
            grid are lines. "lowpass" warns if less than a third of it is fully sampled. "espirit"
            shrinks it to the block that is fully sampled, and needs at least 12 lines.
        threshold: With "lowpass", the maps are zero where the blurred image is below this
            fraction of its peak.
        eigenvalue: With "espirit", the maps are zero where their eigenvalue is below this. The
            default is BART's, and SigPy uses 0.95.

    Returns:
        Complex maps `(coils, *shape)`, or `(sets, coils, *shape)` for more than one set. Their
        root sum of squares over the coils is 1 wherever they are not zero.

    Example:
        >>> grid = fl.mri.Cartesian((32, 32))
        >>> y = grid.forward(fl.mri.simulate_maps((32, 32), coils=4) * fl.mri.phantom((32, 32)))
        >>> maps = fl.mri.estimate_maps(grid, y, method="espirit")
        >>> maps.shape, round(float(fl.mri.rss(maps)[16, 16]), 3)
        ((4, 32, 32), 1.0)
    """
    data = checked_data(nufft, y)
    one_of("method", method, get_args(Estimator))
    calibration = integer("calibration", calibration, 2)
    threshold, eigenvalue = _fraction("threshold", threshold), _fraction("eigenvalue", eigenvalue)
    coils = data.shape[isinstance(nufft, Frames)]
    if (sets := integer("sets", sets, 1)) > coils:
        raise ValueError(f"{sets} sets of maps need at least {sets} coils, but y has {coils}")
    if method == "espirit":
        if threshold:
            raise ValueError('threshold is for "lowpass". ESPIRiT\'s limit is called eigenvalue')
        maps = _espirit(*as_fourier(nufft, data, calibration), sets, calibration, eigenvalue)
        return maps if sets > 1 else maps[0]
    if sets > 1:
        raise ValueError(f'sets={sets} needs method="espirit", since "lowpass" gives one set')
    # A subclass of `Cartesian` may keep its samples elsewhere on the grid.
    if isinstance(nufft, NUFFT) or is_unchanged(nufft, Cartesian):
        return _lowpass(nufft, data, calibration, threshold)
    return _lowpass(*as_fourier(nufft, data, calibration), calibration, threshold)


def _fraction(name: str, value: float) -> float:
    if (number := non_negative(name, value)) >= 1:
        raise ValueError(f"{name} must be a fraction below 1, not {number}")
    return number


def _lowpass(fourier: Fourier, data: Array, calibration: int, threshold: float) -> Array:
    distance = _cycles_from_centre(fourier) / (calibration / 2)
    weights = density(fourier) * np.where(distance < 1, np.cos(np.pi / 2 * distance), 0)
    if not weights.any():
        raise ValueError(
            f"no sample lies in the central {calibration} cycles of k-space. "
            "Check the trajectory's units, or pass a larger calibration"
        )
    if len(data) > 1 and (shortage := _lowpass_shortage(fourier, data, calibration)):
        warn(
            f"the centre of k-space has {shortage}, so the coil maps may be folded. "
            "Take them from a calibration scan, or give estimate_maps a smaller calibration",
            stacklevel=3,
        )
    images = adjoint_each(fourier, data * weights.astype(data.real.dtype))
    size = rss(images)
    # Where no coil has any signal, all get an equal share.
    maps = np.full_like(images, len(images) ** -0.5)
    np.divide(images, size, out=maps, where=size > np.finfo(size.dtype).tiny)
    maps *= size >= threshold * size.max()
    return maps


def _espirit(fourier: Fourier, data: Array, sets: int, calibration: int, threshold: float) -> Array:
    needed = [min(_FEWEST_ESPIRIT_LINES, size) for size in fourier.shape]
    if calibration < max(needed):
        raise ValueError(
            f"ESPIRiT needs a calibration of at least {max(needed)}, not {calibration}. "
            'method="lowpass" works with less'
        )
    centre = Centre(fourier, data, calibration)
    if shortage := _shortage(centre, needed):
        raise ValueError(
            f"the centre of k-space has {shortage}, and ESPIRiT needs {_FEWEST_ESPIRIT_LINES}. "
            f"Use {LOWPASS_ADVICE}, which works with fewer, or a calibration scan"
        )
    block = centre.block()
    maps = espirit(block, fourier.shape, sets, threshold)
    if not maps[0].any():
        warn(
            f"the coil maps are all zero, since no eigenvalue is above the threshold, {threshold}. "
            + ("The data may be only noise" if block.any() else "The centre of k-space is empty"),
            stacklevel=3,
        )
    return maps


def suits_lowpass(fourier: Fourier, data: Array) -> bool:
    """Whether enough of the centre is fully sampled for the default maps."""
    return not _lowpass_shortage(fourier, data, _CALIBRATION)


def _lowpass_shortage(fourier: Fourier, data: Array, calibration: int) -> str:
    needed = [int(_LEAST_LOWPASS_SHARE * min(calibration, size)) for size in fourier.shape]
    # A block of the needed size may lie to one side, and a line may be missing from each side.
    return _shortage(Centre(fourier, data, 2 * max(needed) + 1), needed)


def _shortage(centre: Centre, needed: list[int]) -> str:
    """Words for the narrowest axis whose fully sampled part is less than `needed`, if any is."""
    short = [(size, axis) for axis, size in enumerate(centre.sizes) if size < needed[axis]]
    if not short:
        return ""
    size, axis = min(short)
    if size == 0:
        return "0 fully sampled lines (there is no sample at k = 0)"
    if centre.on_grid:
        return f"only {counted(size, 'fully sampled line')} along axis {axis}"
    return f"a fully sampled width of only {counted(size, 'cycle')} along axis {axis}"


def _cycles_from_centre(fourier: Fourier) -> Array:
    if isinstance(fourier, Cartesian):
        return np.asarray(np.sqrt(sum(axis**2 for axis in centred_indices(fourier.shape))))
    wrapped = (fourier.om / (2 * np.pi) + 0.5) % 1 - 0.5
    return np.asarray(np.linalg.norm(wrapped * fourier.shape, axis=1))
