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

    def forward(self, images: Array, maps: Array | None = None) -> Array:
        """`(count, *shape)` to `(count, M)`.

        With `(coils, *shape)` maps, `images` is one image, and this transforms `maps * images`.
        """

    def adjoint(self, samples: Array, maps: Array | None = None) -> Array:
        """`(count, M)` to `(count, *shape)`.

        With maps, the result is one image: `sum(conj(maps) * adjoint(samples), axis=0)`.
        """

    def normal(self, maps: Array | None, weights: Array | None) -> Callable[[Array], Array]:
        """Prepare `adjoint(weights * forward(images, maps), maps)`, which solvers call often.

        `weights` is real and `(M,)`; None stands for ones.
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
