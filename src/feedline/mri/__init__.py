"""Multi-coil MRI: the NUFFT, SENSE and reconstructions."""

from feedline.mri._cartesian import Cartesian, fft, ifft
from feedline.mri._coils import compress_coils, rss
from feedline.mri._density import density, estimate_maps
from feedline.mri._nufft import NUFFT
from feedline.mri._opencl import Device, devices
from feedline.mri._phantom import phantom, simulate_maps
from feedline.mri._reconstruct import Reconstruct
from feedline.mri._sense import Sense
from feedline.mri._simulate import Simulate
from feedline.mri._solvers import Iteration, cg, gridding, tv
from feedline.mri._trajectories import golden_angle, propeller, radial, spiral

__all__ = [
    "NUFFT",
    "Cartesian",
    "Device",
    "Iteration",
    "Reconstruct",
    "Sense",
    "Simulate",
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
]
