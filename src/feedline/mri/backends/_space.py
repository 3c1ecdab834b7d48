"""What the solvers need of a place to compute: the host's memory or a device's."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from numpy.typing import NDArray

# Only their own space can read these arrays, except for `shape`. A vector is complex, (problems,
# entries), and holds independent problems that are solved together. Scalars are real, (problems,).
Vector: TypeAlias = Any
Scalars: TypeAlias = Any


class StoppingRule(NamedTuple):
    """When conjugate gradients stop. `done` and `doubt` are fractions of `reference`."""

    reference: Scalars
    done: float
    doubt: float
    growth: float


class Taps(NamedTuple):
    """A sparse real matrix: row i has `weights[i, k]` in column `columns[i, k]`, for each k."""

    columns: Any  # int32 (rows, taps), each below `length`
    weights: Any  # real, of the same shape
    length: int  # the number of columns


class Space(Protocol):
    """An operator A and the arithmetic around it, with nothing that has to wait for a device.

    Images are (problems, pixels) and k-space is (problems, coils * samples).
    """

    # Whether `fetch` costs nothing. If not, iterations must do without it.
    on_host: bool

    def put(self, array: NDArray[Any], /) -> Any:
        """A copy of a complex or real array, in the operator's precision."""

    def fetch(self, values: Any, /) -> Callable[[], NDArray[Any]]:
        """Start to copy `values` as they are now. The function waits for them."""

    def zeros(self, problems: int, entries: int, /) -> Vector: ...

    def copy(self, values: Any, /) -> Any: ...

    def forward(self, images: Vector) -> Vector: ...

    def adjoint(self, data: Vector) -> Vector: ...

    def normal(self, weights: NDArray[Any] | None) -> Callable[[Vector], Vector]:
        """The function from x to A^H (weights * A x)."""

    def inner(self, a: Vector, b: Vector) -> Scalars:
        """The real part of each problem's inner product."""

    def ratio(self, above: Scalars, below: Scalars) -> Scalars:
        """above / below where `below` is positive, and 0 elsewhere."""

    def review(self, energy: Scalars, steps: Scalars, kept: Scalars, rule: StoppingRule) -> Scalars:
        """Judge an iterate of conjugate gradients by its residual's `energy`.

        It is worth keeping unless the `kept` energy is in doubt and lower; if so, `kept` is set
        to it. Returns `energy`, but zero for a problem that must stop: it is done, its step was
        zero, or it was in doubt and has grown too far.
        """

    def keep(self, target: Vector, source: Vector, kept: Scalars, energy: Scalars) -> None:
        """Copy the problems whose `kept` equals their `energy`."""

    def add(
        self, target: Vector, source: Vector, factor: float, scalars: Scalars | None = None
    ) -> None:
        """target += factor * scalars * source."""

    def multiply(self, vector: Vector, factors: Any) -> Vector:
        """A new vector: each problem times real `factors`, one for each entry."""

    def scale_and_add(self, target: Vector, scalars: Scalars, source: Vector) -> None:
        """target = source + scalars * target."""

    def ascend_data(
        self,
        dual: Vector,
        predicted: Vector,
        measured: Vector,
        steps: Any,
        limits: Any,
        absolute: bool,
    ) -> None:
        """dual += steps * (predicted - measured), with one step and limit for each sample.

        Then its size is clipped to `limits` if `absolute`, and multiplied by them if not.
        """

    def put_taps(self, taps: Taps) -> Taps:
        """A copy of `taps` that `along_axis` takes."""

    def along_axis(
        self, taps: Taps, inner: int, source: Vector, factor: float, onto: Vector | None = None
    ) -> Vector:
        """Multiply one axis of `source` by `factor * taps`.

        Each problem is read as (outer, taps.length, inner), and gives (outer, rows, inner). The
        result is a new vector, or is added to `onto`, which is then returned.
        """

    def clip(self, parts: Sequence[Vector], limit: float) -> None:
        """Shorten each entry to at most `limit`, in place.

        An entry's length is the root sum of squares over the 1 to 3 `parts`, of equal shape.
        """
