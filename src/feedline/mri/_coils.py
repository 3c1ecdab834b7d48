"""Combining and compressing coils."""

from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from feedline._arguments import integer
from feedline.mri._checks import finite, numeric


def rss(images: ArrayLike, *, axis: int = 0) -> NDArray[np.floating[Any]]:
    """The root sum of squares over the coils' `axis`."""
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
    """Mix k-space with coils first into the `coils` virtual coils that keep the most energy.

    The strongest comes first. With `maps`, they are mixed in the same way, and the result is
    the pair `(y, maps)`.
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

    def mixed(array: NDArray[Any]) -> NDArray[Any]:
        mixing = vectors.conj().T.astype(np.result_type(array, np.complex64))
        return np.tensordot(mixing, array, 1)

    if maps is None:
        return mixed(data)
    sensitivities = finite("maps", maps)
    if sensitivities.shape[:1] != data.shape[:1]:
        raise ValueError(
            f"maps must have y's {len(data)} coils on the first axis, not {sensitivities.shape}"
        )
    return mixed(data), mixed(sensitivities)
