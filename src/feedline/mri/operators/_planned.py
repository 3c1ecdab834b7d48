"""What `NUFFT` and `Cartesian` share: a plan on a device, and how long it lives."""

from abc import abstractmethod
from typing import Any, Self, TypeGuard

from numpy.typing import ArrayLike

from feedline._arguments import integer
from feedline.mri._arrays import Array
from feedline.mri._checks import sample_weights
from feedline.mri.backends._backend import Backend
from feedline.mri.backends.opencl._backend import OpenClBackend
from feedline.mri.backends.opencl._devices import DeviceLike
from feedline.mri.operators._built_in import BuiltInOperator, StackFunction, overrides
from feedline.mri.operators._operator import Operator


class PlannedOperator(BuiltInOperator):
    """An operator whose work a back end does."""

    _planned: Backend | None
    _released: bool

    def release(self) -> None:
        """Free the operator's memory now, on the host and the device. It cannot be used again.

        Leaving a `with` block does the same.

        Example:
            >>> nufft = fl.mri.NUFFT(fl.mri.radial(4, 16), (8, 8))
            >>> nufft.release()
            >>> nufft.forward(np.ones((8, 8)))
            Traceback (most recent call last):
            ValueError: this NUFFT has been released; make a new one
        """
        planned, self._planned, self._released, self._prepared = self._planned, None, True, None
        # A plan on the processor is freed with its last user, so another thread can still finish.
        if isinstance(planned, OpenClBackend):
            planned.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def __getstate__(self) -> dict[str, Any]:
        # The copy plans again on first use, in the process that uses it.
        return {**super().__getstate__(), "_planned": None}

    def _start(self, device: DeviceLike, threads: int | None) -> None:
        self.device = device
        self.threads = None if threads is None else integer("threads", threads, 1)
        self._released = False
        self._planned = self._plan()

    @abstractmethod
    def _plan(self) -> Backend: ...

    @property
    def _on_processor(self) -> bool:
        return isinstance(self.device, str) and self.device == "cpu"

    @property
    def _backend(self) -> Backend:
        planned = self._planned
        self._require_plans()
        if planned is None:
            planned = self._planned = self._plan()
        return planned

    def _require_plans(self) -> None:
        if self._released:
            raise ValueError(f"this {type(self).__name__} has been released; make a new one")

    def _to_samples(self, data: Array) -> Array:
        """A stack of k-spaces as the back end's `(count, M)`, which holds only what is measured."""
        return data

    def _to_data(self, samples: Array) -> Array:
        """The reverse of `_to_samples`."""
        return samples

    def _forward_stack(self, images: Array, maps: Array | None = None) -> Array:
        return self._to_data(self._backend.forward(images, maps))

    def _adjoint_stack(self, data: Array, maps: Array | None = None) -> Array:
        return self._backend.adjoint(self._to_samples(data), maps)

    def _prepare_normal(self, weights: Array | None, maps: Array | None = None) -> StackFunction:
        factors = None if weights is None else self._to_samples(weights[None].copy())[0]
        return self._backend.normal(maps, factors)

    def _checked_weights(self, weights: ArrayLike) -> Array:
        return sample_weights(weights, self._data_shape).reshape(self._data_shape)


def is_plain_plan(operator: Operator) -> TypeGuard[PlannedOperator]:
    """Whether the operator is a plan with none of its methods replaced."""
    return isinstance(operator, PlannedOperator) and not overrides(operator)
