"""Combining, compressing and whitening coils."""

from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from feedline._arguments import integer
from feedline._errors import counted, warn
from feedline.mri._checks import finite, numeric

# With fewer noise samples than this for each coil, chance correlations would be amplified.
_SAMPLES_PER_COIL = 4
# A coil whose noise is below this fraction of the noisiest one's is dead.
_DEAD = 1e-5
# A mix of coils with less than this fraction of their noise repeats other coils.
_REDUNDANT = 1e-3


def rss(images: ArrayLike, *, axis: int = 0) -> NDArray[np.floating[Any]]:
    """Combine the coils' images into one magnitude image, by the root sum of squares.

    Args:
        images: Real or complex images, such as `(coils, *shape)`.
        axis: The axis of the coils.

    Returns:
        A real array without that axis.

    Example:
        >>> fl.mri.rss([[3, 0], [4j, 1]]).tolist()
        [5.0, 1.0]
    """
    array = numeric("images", images)
    size = np.abs(array.astype(np.result_type(array, np.float32), copy=False))
    # In single precision the squares of very large or very small values would be lost.
    total = np.square(size, dtype=np.float64).sum(axis)
    return np.asarray(np.sqrt(total), size.dtype)


@overload
def compress_coils(y: ArrayLike, coils: int) -> NDArray[Any]: ...
@overload
def compress_coils(
    y: ArrayLike, coils: int, *, maps: ArrayLike
) -> tuple[NDArray[Any], NDArray[Any]]: ...
def compress_coils(
    y: ArrayLike, coils: int, *, maps: ArrayLike | None = None
) -> NDArray[Any] | tuple[NDArray[Any], NDArray[Any]]:
    """Mix the coils into fewer virtual coils that keep as much of the signal as possible.

    Solvers then have less work to do. The strongest virtual coil comes first.

    Args:
        y: K-space with the coils on its first axis, such as `(coils, M)`.
        coils: How many virtual coils to keep.
        maps: Sensitivity maps to mix in the same way, `(coils, *shape)` or
            `(sets, coils, *shape)`. None means that there are none.

    Returns:
        K-space with `coils` entries on its first axis, or with `maps` the pair `(y, maps)`.

    Example:
        >>> y = fl.mri.fft(fl.mri.simulate_maps((32, 32), coils=8) * fl.mri.phantom((32, 32)))
        >>> fewer = fl.mri.compress_coils(y, 4)
        >>> fewer.shape, round(float(np.linalg.norm(fewer) / np.linalg.norm(y)), 2)
        ((4, 32, 32), 0.98)
    """
    data = finite("y", y)
    if data.ndim < 2:
        raise ValueError(f"y must have shape (coils, samples...), not {data.shape}")
    if integer("coils", coils, 1) > len(data):
        raise ValueError(f"cannot compress to {coils} coils: y has {len(data)}, on its first axis")
    rows = data.reshape(len(data), -1).astype(np.complex128)
    if rows.shape[0] > rows.shape[1]:
        raise ValueError(
            f"y of shape {data.shape} has more coils than samples. "
            "Coils seem to be on the last axis: pass np.moveaxis(y, -1, 0)"
        )
    vectors = np.linalg.eigh(rows @ rows.conj().T).eigenvectors[:, ::-1][:, :coils]
    # An eigenvector's phase is arbitrary, and would otherwise depend on the LAPACK in use.
    vectors = vectors * np.exp(-1j * np.angle(vectors[abs(vectors).argmax(0), range(coils)]))
    return _mixed(vectors.conj().T, data, maps)


@overload
def whiten(y: ArrayLike, noise: ArrayLike) -> NDArray[Any]: ...
@overload
def whiten(
    y: ArrayLike, noise: ArrayLike, *, maps: ArrayLike
) -> tuple[NDArray[Any], NDArray[Any]]: ...
def whiten(
    y: ArrayLike, noise: ArrayLike, *, maps: ArrayLike | None = None
) -> NDArray[Any] | tuple[NDArray[Any], NDArray[Any]]:
    """Mix the coils so that their noise is uncorrelated, and has a variance of 1 in each.

    A coil without noise counts as dead, and becomes zero. With fewer than four noise samples for
    each coil, whitening is only partial, and a warning says so.

    Args:
        y: K-space with the coils on its first axis, such as `(coils, M)`.
        noise: A scan without signal from the same coils, `(coils, ...)`.
        maps: Sensitivity maps to mix in the same way, `(coils, *shape)` or
            `(sets, coils, *shape)`. None means that there are none.

    Returns:
        Complex k-space in the shape of `y`, or with `maps` the pair `(y, maps)`.

    Example:
        >>> noise = [[1, 0], [2, 3]] @ np.random.default_rng(0).standard_normal((2, 1000))
        >>> white = fl.mri.whiten(noise, noise)
        >>> abs(white @ white.conj().T / 1000).round(3).tolist()
        [[1.0, 0.0], [0.0, 1.0]]
    """
    data, samples = finite("y", y), finite("noise", noise)
    if data.ndim < 2:
        raise ValueError(f"y must have shape (coils, samples...), not {data.shape}")
    if samples.ndim < 2 or len(samples) != len(data):
        raise ValueError(
            "y and noise must both have the coils on the first axis, and samples after it, "
            f"but their shapes are {data.shape} and {samples.shape}"
        )
    if not samples.any():
        raise ValueError(f"noise, of shape {samples.shape}, is empty or all zero")
    rows = samples.reshape(len(data), -1).astype(np.complex128)
    scale = np.abs(rows).max()
    levels = rss(rows / scale, axis=1)
    live = levels > _DEAD * levels.max()
    if lost := [int(coil) for coil in np.flatnonzero(~live) if data[coil].any()]:
        warn(f"the noise scan is empty for coils {lost}, so their data is set to zero")
    mixing = np.zeros((len(data), len(data)), np.complex128)
    mixing[np.ix_(live, live)] = _whitening(rows[live] / scale) / scale
    return _mixed(mixing, data, maps)


def _whitening(noise: NDArray[Any]) -> NDArray[Any]:
    """The matrix that whitens `noise`, `(coils, samples)`, and keeps each coil most like itself."""
    coils, count = noise.shape
    covariance = noise @ noise.conj().T / count
    if count < (needed := _SAMPLES_PER_COIL * coils):
        warn(
            f"{counted(count, 'noise sample')} cannot give the covariance of "
            f"{counted(coils, 'coil')}, so whitening is only partial. Pass at least {needed}",
            stacklevel=3,
        )
        # White noise stands in for the missing samples.
        white = np.eye(coils) * covariance.trace() / coils
        covariance = (count * covariance + (needed - count) * white) / needed
    levels = np.sqrt(covariance.diagonal().real)
    variances, vectors = np.linalg.eigh(covariance / np.outer(levels, levels))
    kept = variances > _REDUNDANT**2
    vectors = vectors[:, kept]
    return np.asarray((vectors / np.sqrt(variances[kept])) @ vectors.conj().T / levels)


def _mixed(
    mixing: NDArray[Any], data: NDArray[Any], maps: ArrayLike | None
) -> NDArray[Any] | tuple[NDArray[Any], NDArray[Any]]:
    """`mixing` applied to the coils of `data`, and of `maps` with or without sets."""

    def mixed(array: NDArray[Any]) -> NDArray[Any]:
        return np.tensordot(mixing.astype(np.result_type(array, np.complex64)), array, 1)

    if maps is None:
        return mixed(data)
    given, coils = finite("maps", maps), len(data)
    has_sets = given.ndim > 2 and 0 < len(given) < coils == given.shape[1]
    # Two sets of two coils look like a volume of two planes, which no scan is.
    has_sets |= given.ndim > 3 and given.shape[:2] == (2, 2) and coils == data.ndim == 2
    if has_sets or (given.ndim > 3 and given.shape[1:] == data.shape):
        return mixed(data), np.stack([mixed(each) for each in given])
    if given.shape[:1] != (coils,):
        raise ValueError(
            f"maps must have y's {coils} coils on the first axis, or after the sets, "
            f"not {given.shape}"
        )
    return mixed(data), mixed(given)
