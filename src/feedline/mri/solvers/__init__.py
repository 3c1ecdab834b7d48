"""Images from k-space, for any operator and on any back end."""

from feedline.mri.solvers._gridding import gridding
from feedline.mri.solvers._least_squares import cg
from feedline.mri.solvers._regularised import tv, wavelet

__all__ = ["cg", "gridding", "tv", "wavelet"]
