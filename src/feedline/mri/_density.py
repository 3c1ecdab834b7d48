"""Sampling density, and the coil maps that follow from gridding the centre of k-space."""

import functools
import math
import weakref

import numpy as np

from feedline._arguments import integer
from feedline.mri._arrays import Array
from feedline.mri._coils import rss
from feedline.mri._frequencies import centred_indices
from feedline.mri.operators._cartesian import Cartesian
from feedline.mri.operators._frames import Frames
from feedline.mri.operators._nufft import NUFFT
from feedline.mri.operators._off_resonance import OffResonance
from feedline.mri.operators._operator import Operator

_ITERATIONS = 15
# Past this many pixels the doubled field of view is too costly, and 1.5 times has to do.
_LARGEST_DOUBLED = 1 << 19
# Gridding, maps and `tv` all need a plan's weights, often for one example after another.
# They are kept by the size of the field of view that they suit.
_known: weakref.WeakKeyDictionary[NUFFT, dict[tuple[int, ...], Array]] = weakref.WeakKeyDictionary()
# Streaks and noise may put this share of the energy outside an object that counts as small.
_STRAY = 0.1


def density(nufft: Operator, *, iterations: int = _ITERATIONS) -> Array:
    """Compute weights that make up for uneven sampling of k-space.

    Samples that lie close together get small weights, so that `adjoint(weights * forward(x))` is
    about `x`. The weights come from Pipe and Menon's iteration, which suits any trajectory.

    No sample stands for more than one cell of the image's k-space. So to grid an undersampled
    object that is smaller than the image, take the weights of a `NUFFT` of the object's size.

    Args:
        nufft: A `NUFFT` or a `Cartesian`, or a `Frames` or an `OffResonance` of those.
        iterations: How many times to refine the weights.

    Returns:
        Real weights, `(M,)` for a `NUFFT` and in the grid's shape for a `Cartesian`. `Frames` adds
        a first axis for the frames.

    Example:
        >>> nufft = fl.mri.NUFFT(fl.mri.radial(52, 64), (32, 32))
        >>> spoke = fl.mri.density(nufft)[:64]
        >>> int(spoke.argmin())  # All spokes cross at their middle sample.
        32
    """
    integer("iterations", iterations, 1)
    if isinstance(nufft, Frames):
        return np.stack([density(frame, iterations=iterations) for frame in nufft.operators])
    if isinstance(nufft, OffResonance):
        return density(nufft.nufft, iterations=iterations)
    if not isinstance(nufft, NUFFT | Cartesian):
        raise TypeError(
            "density needs a trajectory: a NUFFT, a Cartesian, or Frames or OffResonance of those, "
            f"not {type(nufft).__name__}"
        )
    if isinstance(nufft, Cartesian):
        return np.asarray(nufft.mask / nufft.mask.size, np.finfo(nufft.dtype).dtype)
    if iterations != _ITERATIONS:
        return _pipe_menon(nufft, iterations)
    known = _known.setdefault(nufft, {})
    if nufft.shape not in known:
        known[nufft.shape] = _pipe_menon(nufft, iterations)
    return known[nufft.shape].copy()


def sharper_density(nufft: Operator, images: Array) -> Array | None:
    """Better weights than `density`'s, if `images` gridded with those show a small object.

    A sample can stand for as much of k-space as the object's size allows. Scanners oversample,
    so that is often half of the field of view, and `density` then blurs undersampled data.
    """
    if not isinstance(nufft, NUFFT):
        return None
    energy = rss(images.reshape(-1, *nufft.shape)).astype(np.float64) ** 2
    shape = tuple(
        size // 2 if (energy * (abs(axis) > size / 4)).sum() < _STRAY * energy.sum() else size
        for size, axis in zip(nufft.shape, centred_indices(nufft.shape), strict=True)
    )
    if shape == nufft.shape or 0 in shape:
        return None
    cycles = nufft.om * nufft.shape / (2 * np.pi)
    if np.abs(cycles - cycles.round()).max() < 1e-3:
        return None  # missing lines of a grid are filled with zeros, as by `Cartesian`
    known = _known.setdefault(nufft, {})
    if shape not in known:
        with NUFFT(nufft.om, shape, 1e-3, nufft.dtype, nufft.device, threads=nufft.threads) as half:
            known[shape] = density(half)
    # With no gaps to fill, the weights for the whole field of view are the more exact.
    return known[shape] if known[shape].sum() > 1.2 * density(nufft).sum() else None


def _pipe_menon(nufft: NUFFT, iterations: int) -> Array:
    """Divide the weights by their own convolution with a kernel, until that is 1 at each sample.

    The kernel is the spectrum of a triangle that spans every distance between two pixels. It is
    never negative, and makes the weights exact for a Cartesian grid.
    """
    growth = 2 if math.prod(nufft.shape) <= _LARGEST_DOUBLED else 1.5
    wide = tuple(2 * math.ceil(size * growth / 2) for size in nufft.shape)
    sides = [1 - np.abs(axis) / (axis.size / 2) for axis in centred_indices(wide)]
    triangle = functools.reduce(np.multiply, [side.astype(np.float32) for side in sides])
    peak = math.prod(float(side.sum()) for side in sides)
    weights = np.ones(nufft.points, np.float32)
    with NUFFT(nufft.om, wide, 1e-3, nufft.dtype, nufft.device, threads=nufft.threads) as plan:
        for _ in range(iterations):
            blurred = plan.forward(triangle * plan.adjoint(weights)).real
            # A sample's own share is a bound that rounding errors must not undercut.
            weights = weights / np.maximum(blurred, peak * weights)
    return np.asarray(weights / _gain(nufft, weights), np.finfo(nufft.dtype).dtype)


def _gain(nufft: NUFFT, weights: Array) -> float:
    """What gridding does to the size of a ball with a soft edge, which stands for any object."""
    radius = sum((axis / (0.35 * axis.size)) ** 2 for axis in centred_indices(nufft.shape))
    ball = np.exp(-(np.asarray(radius) ** 4))
    gain = float(np.sum(weights * np.abs(nufft.forward(ball)) ** 2) / np.sum(ball**2))
    # Any more is due to gaps near the centre of k-space, which no one factor can fill.
    return gain if 0.85 < gain < 1.15 else 1.0
