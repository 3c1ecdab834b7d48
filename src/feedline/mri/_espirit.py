"""ESPIRiT (Uecker et al., Magn Reson Med 71:990, 2014): maps from a fully sampled block.

The small patches of the block span a subspace. In the image, projecting onto that subspace is a
`(coils, coils)` matrix at each pixel, whose eigenvectors with eigenvalues near 1 are the maps.

A "series" here is a Fourier series: an array `(*terms, ...)` whose first axes go with the
image's. The constant term is at `terms // 2`.
"""

import functools
import math
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from feedline.mri._arrays import Array
from feedline.mri._checks import require_memory
from feedline.mri._frequencies import centred_indices

_KERNEL = 6
# Singular values of the patches below this fraction of the largest count as noise.
_SIGNAL = 0.02
# Virtual coils below this fraction of the strongest are left out, since they add only noise.
_WEAK_COIL = 0.004
# SciPy finds part of a matrix's eigenvectors sooner than NumPy finds all. But its BLAS has threads
# of its own, which go on spinning against NumPy's, and that costs more than a small matrix saves.
_LARGEST_FOR_NUMPY = 512
_STEPS = 6
# The steps suppress eigenvalues below this fraction of the one that they look for.
_SUPPRESSED = 0.6
# The grid on which the maps' phase is chosen, and the terms of each blur that smooths it.
_COARSE = 20
_BLURS = (1, 1, 1, 3, 3, 5, 5, 7, 7, 11)
# Pixels' matrices are made and used this many bytes at a time, so that they stay in the cache.
_PIECE_BYTES = 1 << 20
_FEWER_COILS = "Use fewer coils: see compress_coils."


def espirit(block: Array, shape: tuple[int, ...], sets: int, threshold: float) -> Array:
    """Maps `(sets, coils, *shape)` from `block`, a fully sampled `(coils, *sizes)` of k-space."""
    size = (sets, len(block), *shape)
    require_memory(math.prod(size) * block.itemsize, f"making maps of shape {size}", _FEWER_COILS)
    maps = np.zeros(size, block.dtype)
    if not block.any():
        return maps
    mixing, virtual = _virtual_coils(block, sets)
    matrices = _matrix_series(_patches(virtual, shape))
    guides = _smooth_guides(matrices, virtual, sets)
    flat = maps.reshape(sets, len(block), -1)
    for pixels, (matrix, guide) in _evaluate(shape, matrices, guides):
        vectors, values = _eigenvectors(matrix, guide)
        vectors *= values[..., None] > threshold
        np.matmul(mixing, vectors.mT, out=flat[..., pixels])
    return maps


def _virtual_coils(block: Array, least: int) -> tuple[Array, Array]:
    """The block's strong principal components at unit scale, and what mixes them into coils."""
    rows = block.reshape(len(block), -1).astype(np.complex128)
    rows /= np.abs(rows).max()
    energy, vectors = np.linalg.eigh(rows @ rows.conj().T)
    count = max(least, int((energy > _WEAK_COIL**2 * energy[-1]).sum()))
    mixing = vectors[:, ::-1][:, :count]
    # An eigenvector's phase is arbitrary, and would otherwise depend on the LAPACK in use.
    mixing = mixing * _unit_phase(_first_large(mixing.T)).conj()
    virtual = (mixing.conj().T @ rows).reshape(count, *block.shape[1:])
    return mixing.astype(block.dtype), virtual.astype(block.dtype)


def _patches(block: Array, shape: tuple[int, ...]) -> Array:
    """A view of every patch: `(*places, coils, *kernel)`."""
    sizes = block.shape[1:]
    kernel = [
        min(_KERNEL, size if size == whole else size // 2)
        for size, whole in zip(sizes, shape, strict=True)
    ]
    # K-space is periodic, so the patches of an axis that is all there go round its end.
    extra = [(0, (k - 1) * (n == whole)) for k, n, whole in zip(kernel, sizes, shape, strict=True)]
    padded = np.pad(block, [(0, 0), *extra], "wrap")
    windows = sliding_window_view(padded, kernel, tuple(range(1, block.ndim)))
    return np.moveaxis(windows, 0, len(shape))


def _matrix_series(patches: Array) -> Array:
    """The series `(*terms, coils, coils)` of the pixels' matrices."""
    ndim = patches.ndim // 2
    coils, *kernel = patches.shape[ndim:]
    length = coils * math.prod(kernel)
    needed = (patches.size + 3 * length**2) * patches.itemsize
    require_memory(needed, f"calibrating {coils} coils", _FEWER_COILS)
    basis = _signal_basis(patches.reshape(-1, length))
    projector = (basis @ basis.conj().T).reshape(coils, *kernel, coils, *kernel)
    # The entry for two places in a patch belongs to the term for their difference.
    entries = np.moveaxis(projector, (0, ndim + 1), (-2, -1))
    series = np.zeros((*(2 * k - 1 for k in kernel), coils, coils), patches.dtype)
    for place in np.ndindex(*kernel):
        terms = tuple(slice(k - 1 - p, 2 * k - 1 - p) for k, p in zip(kernel, place, strict=True))
        series[terms] += entries[(slice(None),) * ndim + place]
    return series / math.prod(kernel)


def _signal_basis(rows: Array) -> Array:
    """Orthonormal columns that span the `rows`, apart from their noise."""
    few_rows = rows.shape[0] < rows.shape[1]
    gram = rows.conj() @ rows.T if few_rows else rows.T @ rows.conj()
    if len(gram) <= _LARGEST_FOR_NUMPY:
        energy, vectors = np.linalg.eigh(gram)
    else:
        import scipy.linalg

        # The norm of a column is a lower bound of the largest eigenvalue.
        floor = _SIGNAL**2 * float(np.linalg.norm(gram, axis=0).max())
        energy, vectors = scipy.linalg.eigh(gram, subset_by_value=(floor, np.inf))
    kept = energy > _SIGNAL**2 * energy[-1]
    basis = rows.T @ (vectors[:, kept] / np.sqrt(energy[kept])) if few_rows else vectors[:, kept]
    return np.asarray(basis)


def _smooth_guides(matrices: Array, block: Array, sets: int) -> Array:
    """A series `(*terms, sets, coils)` that is close to the maps, and has a smooth phase.

    An eigenvector's phase is free at each pixel. No one coil can fix it, since any coil may be
    blind somewhere. So each set is turned again and again to agree with a blurred copy of itself.
    """
    coarse = tuple(_COARSE if terms > 1 else 1 for terms in matrices.shape[:-2])
    coils, ndim = len(block), len(coarse)
    # Where eigenvalues are equal, the first set stays what the blurred coil images show.
    images = np.moveaxis(block * _window(block.shape[1:]).astype(block.real.dtype), 0, -1)
    fields = np.empty((sets, math.prod(coarse), coils), block.dtype)
    for pixels, (matrix, image) in _evaluate(coarse, matrices, images[..., None, :]):
        vectors, values = _eigenvectors(matrix, image, sets)
        fields[:, pixels] = vectors * values[..., None] ** 4
    guides = []
    for field in fields:
        guide = np.linalg.eigh(field.T @ field.conj()).eigenvectors[:, -1]
        guide = guide * _unit_phase(_first_large(guide[None])).conj()
        for terms in _BLURS:
            field = field * _unit_phase(np.vecdot(field, guide))[:, None]
            series = field.reshape(*coarse, coils)
            waves = [_waves(size, min(terms, size), field.dtype) for size in coarse]
            series = _along_axes([wave.conj().T / len(wave) for wave in waves], series)
            series *= _window(series.shape[:ndim])[..., None]
            guide = _along_axes(waves, series).reshape(-1, coils)
        guides.append(series)
    return np.stack(guides, axis=-2)


def _eigenvectors(matrices: Array, starts: Array, sets: int = 0) -> tuple[Array, Array]:
    """The leading eigenvectors `(sets, pixels, coils)` and eigenvalues of Hermitian `matrices`.

    `starts` is `(pixels, sets, coils)`, and each result has the phase of its start. Further
    `sets` start from a column of the matrix. `matrices` is overwritten.
    """
    count = max(sets, starts.shape[1])
    vectors = np.empty((count, *matrices.shape[:2]), matrices.dtype)
    values = np.empty(vectors.shape[:2], matrices.real.dtype)
    for index in range(count):
        if index < starts.shape[1]:
            start = starts[:, index]
        else:
            largest = matrices.diagonal(0, 1, 2).real.argmax(axis=1)
            start = matrices[np.arange(len(matrices)), :, largest]
        vector = _chebyshev_steps(matrices, start)
        for earlier in vectors[:index]:
            vector -= earlier * np.vecdot(earlier, vector)[:, None]
        vector = vectors[index] = _normalised(vector)[0]
        product = _times(matrices, vector)
        values[index] = np.vecdot(vector, product).real
        if index + 1 < count:
            matrices -= product[:, :, None] * _divided(product.conj(), values[index])[:, None]
    return vectors, values


def _chebyshev_steps(matrices: Array, start: Array) -> Array:
    """Like power steps, but a Chebyshev polynomial suppresses small eigenvalues much sooner."""
    previous = _normalised(_times(matrices, start))[0]
    product = _times(matrices, previous)
    # The floor keeps a poor start's polynomial from overflowing.
    bound = _SUPPRESSED * np.maximum(_normalised(product)[1], 0.05)
    factor = np.repeat(4 / bound, start.shape[1]).reshape(start.shape).astype(start.dtype)
    current = product * factor / 2 - previous
    for _ in range(_STEPS - 1):
        following = _times(matrices, current)
        following *= factor
        following -= 2 * current + previous
        previous, current = current, following
    return np.asarray(current)


def _evaluate(shape: tuple[int, ...], *series: Array) -> Iterator[tuple[slice, list[Array]]]:
    """Runs of an image's pixels, and each series' values `(pixels, ...)` there."""
    ndim, width = len(shape), shape[-1]
    pixel_bytes = series[0].itemsize * math.prod(series[0].shape[ndim:])
    step = max(1, _PIECE_BYTES // (width * pixel_bytes))
    if ndim == 1:
        values = [_along_axes([_waves(width, len(each), each.dtype)], each) for each in series]
        yield slice(0, width), values
        return
    waves = [
        [_waves(size, terms, each.dtype) for size, terms in zip(shape, each.shape, strict=False)]
        for each in series
    ]
    for number, plane in enumerate(np.ndindex(*shape[:-2])):
        planes = [
            np.tensordot(wave[0][plane[0]], each, 1) if plane else each
            for wave, each in zip(waves, series, strict=True)
        ]
        for top in range(0, shape[-2], step):
            values = [
                _along_axes([wave[-2][top : top + step], wave[-1]], each).reshape(
                    -1, *each.shape[2:]
                )
                for wave, each in zip(waves, planes, strict=True)
            ]
            first = (number * shape[-2] + top) * width
            yield slice(first, first + len(values[0])), values


def _waves(size: int, terms: int, dtype: np.dtype[np.generic]) -> Array:
    """The `(size, terms)` matrix that gives a series' values along one axis."""
    places, frequencies = centred_indices((size, terms))
    return np.asarray(np.exp(2j * np.pi / size * places * frequencies), dtype)


def _along_axes(matrices: list[Array], array: Array) -> Array:
    """Multiply `array`'s first axes by a matrix each."""
    for axis, matrix in enumerate(matrices):
        before, after = array.shape[:axis], array.shape[axis + 1 :]
        product = matrix @ array.reshape(math.prod(before), array.shape[axis], -1)
        array = product.reshape(*before, len(matrix), *after)
    return array


def _window(sizes: tuple[int, ...]) -> Array:
    """A cosine window for a series of `sizes` terms."""
    sides = [np.cos(np.pi * axis / (axis.size + 1)) for axis in centred_indices(sizes)]
    return np.asarray(functools.reduce(np.multiply, sides))


def _times(matrices: Array, vectors: Array) -> Array:
    return np.asarray((matrices @ vectors[..., None])[..., 0])


def _normalised(vectors: Array) -> tuple[Array, Array]:
    """`vectors` at length 1, or 0 if they have none, and their lengths."""
    lengths = np.sqrt(np.vecdot(vectors, vectors).real)
    return _divided(vectors, lengths), lengths


def _divided(vectors: Array, divisors: Array) -> Array:
    return np.asarray(vectors * (1 / np.where(divisors > 1e-15, divisors, np.inf))[:, None])


def _unit_phase(values: Array) -> Array:
    return np.asarray(np.where(values == 0, 1, np.sign(values)))


def _first_large(rows: Array) -> Array:
    """Each row's first entry of nearly the largest size, so that rounding does not break ties."""
    size = np.abs(rows)
    places = (size > 0.9 * size.max(axis=1, keepdims=True)).argmax(axis=1)
    return np.asarray(rows[np.arange(len(rows)), places])
