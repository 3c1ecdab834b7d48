from feedline.mri.solvers import cg, gridding, tv  # noqa
from feedline.mri.solvers._callback import Callback, Iteration  # noqa
