"""The solvers' arithmetic in NumPy."""

import math
from collections.abc import Callable

import numpy as np

from feedline.mri._arrays import Array
from feedline.mri.backends._backend import Backend
from feedline.mri.backends._space import StoppingRule


class HostSpace:
    """A `Space` around any back end that works on host arrays."""

    on_host = True

    def __init__(
        self, backend: Backend, shape: tuple[int, ...], dtype: np.dtype, maps: Array | None
    ) -> None:
        self._backend, self._shape, self._dtype, self._maps = backend, shape, dtype, maps
        self._real = np.finfo(dtype).dtype

    def put(self, array: Array) -> Array:
        return np.array(array, self._dtype if array.dtype.kind == "c" else self._real, order="C")

    def fetch(self, values: Array) -> Callable[[], Array]:
        snapshot = values.copy()
        return lambda: snapshot

    def zeros(self, problems: int, entries: int) -> Array:
        return np.zeros((problems, entries), self._dtype)

    def copy(self, values: Array) -> Array:
        return values.copy()

    def forward(self, images: Array) -> Array:
        if (maps := self._maps) is None:
            return self._backend.forward(self._shaped(images))
        return _rows([self._backend.forward(x, maps) for x in self._shaped(images)])

    def adjoint(self, data: Array) -> Array:
        if (maps := self._maps) is None:
            return self._backend.adjoint(data).reshape(len(data), -1)
        return _rows([self._backend.adjoint(y.reshape(len(maps), -1), maps) for y in data])

    def normal(self, weights: Array | None) -> Callable[[Array], Array]:
        apply = self._backend.normal(self._maps, None if weights is None else self.put(weights))
        if self._maps is None:
            return lambda images: apply(self._shaped(images)).reshape(images.shape)
        return lambda images: _rows([apply(x) for x in self._shaped(images)])

    def inner(self, a: Array, b: Array) -> Array:
        # Not BLAS: its threads would compete with the transform's, and its sums vary with them.
        products = a.view(self._real) * b.view(self._real)
        return np.asarray(products.sum(axis=1))

    def ratio(self, above: Array, below: Array) -> Array:
        return np.asarray(np.divide(above, below, out=np.zeros_like(above), where=below > 0))

    def review(self, energy: Array, steps: Array, kept: Array, rule: StoppingRule) -> Array:
        trusted = kept > rule.doubt * rule.reference
        going = (energy > rule.done * rule.reference) & (steps > 0)
        going &= trusted | (energy < rule.growth * kept)
        np.copyto(kept, energy, where=trusted | (energy < kept))
        return np.where(going, energy, 0)

    def keep(self, target: Array, source: Array, kept: Array, energy: Array) -> None:
        np.copyto(target, source, where=(kept == energy)[:, None])

    def add(
        self, target: Array, source: Array, factor: float, scalars: Array | None = None
    ) -> None:
        parts = target.view(self._real)
        parts += source.view(self._real) * (
            factor if scalars is None else factor * scalars[:, None]
        )

    def multiply(self, vector: Array, factors: Array) -> Array:
        return np.asarray(vector * factors)

    def scale_and_add(self, target: Array, scalars: Array, source: Array) -> None:
        parts = target.view(self._real)
        parts *= scalars[:, None]
        target += source

    def ascend_data(
        self,
        dual: Array,
        predicted: Array,
        measured: Array,
        steps: Array,
        limits: Array,
        absolute: bool,
    ) -> None:
        coils = dual.reshape(-1, len(steps))
        change = (predicted - measured).reshape(coils.shape)
        change *= steps
        coils += change
        coils *= _shrinkage(np.abs(coils), limits) if absolute else limits

    def ascend_edges(self, field: Array, image: Array, step: float, limit: float) -> None:
        edges, pixels = self._by_axis(field), self._shaped(image)
        for axis, along in enumerate(edges):
            along[_lower(axis)] += step * np.diff(pixels, axis=axis + 1)
        edges *= _shrinkage(np.sqrt((edges.real**2 + edges.imag**2).sum(axis=0)), limit)

    def descend(self, image: Array, ahead: Array, pull: Array, field: Array, step: float) -> None:
        move = self._shaped(pull).copy()
        for axis, along in enumerate(self._by_axis(field)):
            move -= along
            move[_upper(axis)] += along[_lower(axis)]
        move = move.reshape(image.shape)
        move *= step
        image -= move
        np.subtract(image, move, out=ahead)

    def _shaped(self, images: Array) -> Array:
        return images.reshape(len(images), *self._shape)

    def _by_axis(self, field: Array) -> Array:
        return field.reshape(len(field), len(self._shape), *self._shape).swapaxes(0, 1)


def _rows(results: list[Array]) -> Array:
    # Stacking a single result would only copy it.
    stack = results[0] if len(results) == 1 else np.stack(results)
    return stack.reshape(len(results), math.prod(results[0].shape))


def _shrinkage(sizes: Array, limits: Array | float) -> Array:
    """The factors that bring `sizes` down to `limits`."""
    return np.asarray(np.divide(limits, sizes, out=np.ones_like(sizes), where=sizes > limits))


def _lower(axis: int) -> tuple[slice, ...]:
    """All but the last pixel along an image's `axis`, in a stack."""
    return (*[slice(None)] * (axis + 1), slice(None, -1))


def _upper(axis: int) -> tuple[slice, ...]:
    return (*[slice(None)] * (axis + 1), slice(1, None))
