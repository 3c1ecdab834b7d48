"""The solvers' arithmetic on the processor."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from feedline._native import vectors as native
from feedline.mri._arrays import Array
from feedline.mri.backends._backend import Backend
from feedline.mri.backends._space import StoppingRule, Taps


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
        factors = np.array([factor], self._real) if scalars is None else factor * scalars
        native.add(target, source, factors)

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
        native.ascend_data(dual, predicted, measured, steps, limits, absolute)

    def put_taps(self, taps: Taps) -> Taps:
        return Taps(
            np.ascontiguousarray(taps.columns, np.int32), self.put(taps.weights), taps.length
        )

    def along_axis(
        self, taps: Taps, inner: int, source: Array, factor: float, onto: Array | None = None
    ) -> Array:
        entries = source.shape[1] // taps.length * len(taps.columns)
        target = np.empty((len(source), entries), self._dtype) if onto is None else onto
        native.along_axis(*taps, inner, source, factor, target, onto is not None)
        return target

    def clip(self, parts: Sequence[Array], limit: float) -> None:
        native.clip(parts, limit)

    def _shaped(self, images: Array) -> Array:
        return images.reshape(len(images), *self._shape)


def _rows(results: list[Array]) -> Array:
    # Stacking a single result would only copy it.
    stack = results[0] if len(results) == 1 else np.stack(results)
    return stack.reshape(len(results), math.prod(results[0].shape))
