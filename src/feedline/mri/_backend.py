"""What `NUFFT` asks of a device.

Every array that crosses this line is on the host, C-contiguous, of the plan's precision and of the
right shape: the caller has checked. Inputs may be read-only and are never changed, and results
are new arrays. Stacks and trajectories may be empty. Any method may be called from several
threads at once.
"""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias, runtime_checkable

from numpy.typing import NDArray

from feedline.mri._space import Space

Array: TypeAlias = NDArray[Any]


class Backend(Protocol):
    """A planned transform A between images of `shape` and M samples."""

    def forward(self, images: Array) -> Array:
        """`(count, *shape)` to `(count, M)`."""

    def adjoint(self, samples: Array) -> Array:
        """`(count, M)` to `(count, *shape)`."""

    def sense_forward(self, image: Array, maps: Array) -> Array:
        """`forward(maps * image)`: `shape` and `(coils, *shape)` to `(coils, M)`."""

    def sense_adjoint(self, samples: Array, maps: Array) -> Array:
        """`sum(conj(maps) * adjoint(samples), axis=0)`: `(coils, M)` to `shape`."""

    def normal(self, maps: Array | None, weights: Array | None) -> Callable[[Array], Array]:
        """Prepare the operator that a solver calls in each iteration.

        With maps it takes an image to `sense_adjoint(weights * sense_forward(image))`. Without,
        it takes a stack `(count, *shape)` to `adjoint(weights * forward(images))`. `weights` is
        real and `(M,)`; None stands for ones.
        """


@runtime_checkable
class DeviceBackend(Backend, Protocol):
    """A back end that holds memory on a device, and whose solves stay there."""

    # False for a device that is the processor, whose arrays take the host's memory.
    has_own_memory: bool

    def space(self, maps: Array | None) -> Space:
        """Return the space for SENSE with these `maps`, or without them for the bare transform."""

    def release(self) -> None:
        """Free what the plan holds on its device. Nothing is called after this."""
