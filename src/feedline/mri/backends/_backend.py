"""What `NUFFT` and `Cartesian` ask of a device.

Every array that crosses this line is on the host, C-contiguous, of the plan's precision and of the
right shape: the caller has checked. Inputs may be read-only and are never changed, and results
are new arrays. Stacks and trajectories may be empty. Any method may be called from several
threads at once.
"""

from collections.abc import Callable
from typing import Protocol

from feedline.mri._arrays import Array


class Backend(Protocol):
    """A planned transform A between images of `shape` and M samples.

    The samples of a `Cartesian` are the cells where its mask is true, in C order.
    """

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
