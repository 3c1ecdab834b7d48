"""`OffResonance`: a Fourier transform during which each pixel's phase drifts."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from feedline._arguments import integer
from feedline.mri._arrays import Array, precision
from feedline.mri._checks import finite, non_negative, require_memory
from feedline.mri.operators._built_in import BuiltInOperator, one_by_one
from feedline.mri.operators._calls import checked_operator, data_shape
from feedline.mri.operators._frames import Frames
from feedline.mri.operators._operator import Operator
from feedline.mri.operators._sense import Sense

# Each cycle takes a segment. Real scans have a few, and times in milliseconds give thousands.
_MOST_CYCLES = 200
_TIMES_AT_ONCE = 1 << 14


class OffResonance(BuiltInOperator):
    """The operator of a scan in an uneven magnetic field, where each pixel's phase drifts.

    It takes images `(..., *shape)` to samples `(..., M)`. `forward(x)[m]` is
    `nufft.forward(x * exp(-2j * pi * field_map * times[m]))[m]`. That is computed as a weighted
    sum of the transforms for a few of the times, which are called segments.

    Args:
        nufft: The operator of one coil and one frame, such as a `NUFFT` or a `Cartesian`.
        field_map: Each pixel's frequency in Hz, in the image's shape.
        times: When each sample was taken, in seconds since its own excitation. The shape is
            `(M,)`, or for a `Cartesian` any that broadcasts to its grid. The image has the phase
            of time 0.
        eps: The relative error that the segmentation may add.
        segments: The most transforms to take for an image, even if `eps` needs more. None means
            as many as it needs. The attribute of this name says how many are taken.

    Raises:
        ValueError: If pixels drift apart by more than 200 cycles, which points to wrong units.

    Example:
        >>> nufft = fl.mri.NUFFT(fl.mri.spiral(1, 200, turns=8), (16, 16))
        >>> times = np.linspace(0, 0.01, 200)
        >>> drifting = fl.mri.OffResonance(nufft, np.full((16, 16), 50.0), times)
        >>> x = fl.mri.phantom((16, 16))
        >>> turn = drifting.forward(x)[-1] / nufft.forward(x)[-1]
        >>> round(float(turn.real), 2)  # In 10 ms, 50 Hz makes half a cycle.
        -1.0
    """

    def __init__(
        self,
        nufft: Operator,
        field_map: ArrayLike,
        times: ArrayLike,
        *,
        eps: float = 1e-5,
        segments: int | None = None,
    ) -> None:
        if isinstance(checked_operator(nufft, "nufft"), Sense | Frames):
            kind = type(nufft).__name__
            raise TypeError(f"nufft must be for one coil and one frame: put OffResonance in {kind}")
        if not 0 < non_negative("eps", eps) < 1:
            raise ValueError(f"eps must be above 0 and below 1, not {eps}")
        self.nufft, self.shape, self.dtype = nufft, tuple(nufft.shape), precision(nufft.dtype)
        self._data_shape = data_shape(nufft)
        frequencies, moments = _real("field_map", field_map), _real("times", times)
        if frequencies.shape != self.shape:
            raise ValueError(f"field_map must have shape {self.shape}, not {frequencies.shape}")
        try:
            moments = np.broadcast_to(moments, self._data_shape)
        except ValueError:
            raise ValueError(
                f"times must have shape {self._data_shape}, one for each sample, not "
                f"{moments.shape}. Repeat one readout's times with np.tile"
            ) from None
        most = None if segments is None else integer("segments", segments, 1)
        chosen, self._shares = _segmentation(frequencies, moments, eps, most, self.dtype)
        self.segments = len(chosen)
        # A segment's phases act as a coil's map does, so the segments go through together.
        phases = np.empty((self.segments, *self.shape), self.dtype)
        for segment, time in enumerate(chosen):
            phases[segment] = _drift(frequencies, time)
        self._by_segment = Sense.__new__(Sense)._join(nufft, phases)

    def __repr__(self) -> str:
        return f"OffResonance({self.nufft!r}, {self.segments} segments)"

    def _forward_stack(self, images: Array) -> Array:
        def forward(image: Array) -> Array:
            parts = self._by_segment.forward(image)
            parts *= self._shares
            return np.asarray(parts.sum(axis=0))

        return one_by_one(forward, images, self._data_shape)

    def _adjoint_stack(self, data: Array) -> Array:
        shares = self._shares.conj()
        return one_by_one(lambda y: self._by_segment.adjoint(shares * y), data, self.shape)

    def _require_plans(self) -> None:
        self._by_segment._require_plans()


def _real(name: str, values: ArrayLike) -> Array:
    array = finite(name, values)
    if array.dtype.kind == "c":
        raise TypeError(f"{name} must be real, not complex")
    return array.astype(np.float64)


def _drift(frequencies: Array, times: Any) -> Array:
    return np.asarray(np.exp(-2j * math.pi * np.multiply.outer(frequencies, times)))


def _segmentation(
    frequencies: Array, times: Array, eps: float, most: int | None, dtype: np.dtype[Any]
) -> tuple[Array, Array]:
    """The segments' times, and each one's share of each sample: `(segments, *times.shape)`.

    A pivoted QR picks the fewest times whose drifts span all others. That keeps the shares near
    1. Evenly spaced times would need large shares, which amplify the transform's own error.
    """
    import scipy.linalg

    if times.size == 0:
        return np.zeros(1), np.zeros((1, *times.shape), dtype)
    cycles = np.ptp(frequencies) * np.ptp(times)
    if cycles > _MOST_CYCLES:
        raise ValueError(
            f"field_map spans {np.ptp(frequencies):g} Hz and times span {np.ptp(times):g} s, so "
            f"pixels drift apart by {cycles:.0f} cycles, and the limit is {_MOST_CYCLES}. Check "
            "the units, and count each readout's times from its own excitation"
        )
    # Chebyshev's points crowd at the ends of a range, where a fit would otherwise be worst.
    points = (1 - np.cos(np.linspace(0, math.pi, 4 * math.ceil(cycles) + 32))) / 2
    band, candidates = (each.min() + np.ptp(each) * points for each in (frequencies, times))
    basis, triangle, order = scipy.linalg.qr(_drift(band, candidates), pivoting=True)
    errors = np.abs(triangle.diagonal()) / math.sqrt(len(band))
    count = int(np.count_nonzero(errors[:most] > max(eps, 1e-12) / 2))
    needed = count * (frequencies.size + times.size) * dtype.itemsize
    require_memory(2 * needed, f"{count} segments", "Pass a smaller number as segments.")

    distinct, places = np.unique(times, return_inverse=True)
    shares = np.empty((count, len(distinct)), dtype)
    for first in range(0, len(distinct), _TIMES_AT_ONCE):
        part = slice(first, first + _TIMES_AT_ONCE)
        projected = basis[:, :count].conj().T @ _drift(band, distinct[part])
        shares[:, part] = scipy.linalg.solve_triangular(triangle[:count, :count], projected)
    return candidates[order[:count]], shares.take(places.reshape(times.shape), axis=1)
