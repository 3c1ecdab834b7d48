"""The solvers' arithmetic on the device."""

import math
from collections.abc import Sequence
from functools import partial

from feedline.mri._arrays import Array
from feedline.mri.backends._space import StoppingRule, Taps
from feedline.mri.backends.opencl._programs import GROUP, INDEX
from feedline.mri.backends.opencl._runtime import OpenClArray
from feedline.mri.backends.opencl._transform import DeviceTransform

# Entries that a work-group sums: enough groups to fill a GPU, and short sums that stay exact.
_ENTRIES_PER_GROUP = 16 * GROUP


class DeviceSpace:
    """A `Space` whose vectors and scalars stay in the device's memory."""

    on_host = False

    def __init__(self, transform: DeviceTransform, maps: Array | None) -> None:
        self._runtime = runtime = transform.runtime
        on_device = None if maps is None else runtime.put(maps)
        self.forward = partial(transform.forward, maps=on_device)
        self.adjoint = partial(transform.adjoint, maps=on_device)
        self.normal = partial(transform.normal, on_device)
        self._run, self.zeros, self.copy = runtime.run, runtime.zeros, runtime.copy
        self.put, self.fetch = runtime.put, runtime.fetch

    def inner(self, a: OpenClArray, b: OpenClArray) -> OpenClArray:
        problems, length = a.shape
        parts = math.ceil(length / _ENTRIES_PER_GROUP)
        sums, totals = self._reals(problems * parts), self._reals(problems)
        self._run("inner_parts", sums.size * GROUP, a, b, sums, length, parts)
        self._run("inner_total", problems, sums, totals, parts)
        return totals

    def ratio(self, above: OpenClArray, below: OpenClArray) -> OpenClArray:
        out = self._reals(above.size)
        self._run("ratio", out.size, above, below, out)
        return out

    def review(
        self, energy: OpenClArray, steps: OpenClArray, kept: OpenClArray, rule: StoppingRule
    ) -> OpenClArray:
        out = self._reals(energy.size)
        self._run("review", out.size, energy, steps, kept, out, *rule)
        return out

    def keep(
        self, target: OpenClArray, source: OpenClArray, kept: OpenClArray, energy: OpenClArray
    ) -> None:
        self._run("keep", target.size, target, source, kept, energy, target.shape[1])

    def add(
        self,
        target: OpenClArray,
        source: OpenClArray,
        factor: float,
        scalars: OpenClArray | None = None,
    ) -> None:
        self._run("add", target.size, target, source, factor, scalars, target.shape[1])

    def multiply(self, vector: OpenClArray, factors: OpenClArray) -> OpenClArray:
        out = self._runtime.empty(*vector.shape)
        self._run("multiply", out.size, vector, factors, out, factors.size)
        return out

    def scale_and_add(self, target: OpenClArray, scalars: OpenClArray, source: OpenClArray) -> None:
        self._run("scale_and_add", target.size, target, scalars, source, target.shape[1])

    def ascend_data(
        self,
        dual: OpenClArray,
        predicted: OpenClArray,
        measured: OpenClArray,
        steps: OpenClArray,
        limits: OpenClArray,
        absolute: bool,
    ) -> None:
        arguments = (dual, predicted, measured, steps, limits, steps.size, absolute)
        self._run("ascend_data", dual.size, *arguments)

    def put_taps(self, taps: Taps) -> Taps:
        return Taps(self.put(taps.columns, INDEX), self.put(taps.weights), taps.length)

    def along_axis(
        self,
        taps: Taps,
        inner: int,
        source: OpenClArray,
        factor: float,
        onto: OpenClArray | None = None,
    ) -> OpenClArray:
        (problems, entries), (rows, each) = source.shape, taps.columns.shape
        out = self._runtime.empty(problems, entries // taps.length * rows) if onto is None else onto
        geometry = (rows, each, taps.length, inner, factor, onto is not None)
        self._run("along_axis", out.size, source, out, taps.columns, taps.weights, *geometry)
        return out

    def clip(self, parts: Sequence[OpenClArray], limit: float) -> None:
        self._run("clip", parts[0].size, *parts, *[None] * (3 - len(parts)), limit)

    def _reals(self, count: int) -> OpenClArray:
        return self._runtime.empty(count, dtype=self._runtime.real)
