"""Multi-coil MRI: the NUFFT, SENSE and reconstructions."""

from feedline.mri._coils import compress_coils, rss, whiten
from feedline.mri._density import density
from feedline.mri._fft import fft, ifft
from feedline.mri._maps import estimate_maps
from feedline.mri._phantom import phantom, simulate_maps
from feedline.mri._reconstruct import Reconstruct
from feedline.mri._simulate import Simulate
from feedline.mri._trajectories import golden_angle, propeller, radial, spiral
from feedline.mri._undersample import Undersample
from feedline.mri.backends.opencl._devices import Device, devices
from feedline.mri.operators._cartesian import Cartesian
from feedline.mri.operators._frames import Frames
from feedline.mri.operators._nufft import NUFFT
from feedline.mri.operators._off_resonance import OffResonance
from feedline.mri.operators._operator import Operator
from feedline.mri.operators._sense import Sense
from feedline.mri.solvers._callback import Iteration
from feedline.mri.solvers._gridding import gridding
from feedline.mri.solvers._least_squares import cg
from feedline.mri.solvers._regularised import tv, wavelet

__all__ = [
    "NUFFT",
    "Cartesian",
    "Device",
    "Frames",
    "Iteration",
    "OffResonance",
    "Operator",
    "Reconstruct",
    "Sense",
    "Simulate",
    "Undersample",
    "cg",
    "compress_coils",
    "density",
    "devices",
    "estimate_maps",
    "fft",
    "golden_angle",
    "gridding",
    "ifft",
    "phantom",
    "propeller",
    "radial",
    "rss",
    "simulate_maps",
    "spiral",
    "tv",
    "wavelet",
    "whiten",
]
