"""PyNUFFT 2020.1.2's interface, with its coils, on `feedline.mri`.

Change `from pynufft import NUFFT` to `from feedline.compat.pynufft import NUFFT`.
"""

from feedline.compat.pynufft import helper
from feedline.compat.pynufft._nufft import NUFFT, NUFFT_cpu, NUFFT_hsa, NUFFT_hsa_legacy

__all__ = ["NUFFT", "NUFFT_cpu", "NUFFT_hsa", "NUFFT_hsa_legacy", "helper"]
