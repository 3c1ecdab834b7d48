"""Problems too large for the direct sum, against FINUFFT in double precision."""

import numpy as np
import pytest

from feedline import mri
from support.direct_sum import noise, relative_error
from support.peers import peer

finufft = peer("finufft")

PROBLEMS = {
    "propeller": (mri.propeller, (256, 256)),
    "odd radial": (lambda: mri.golden_angle(300, 400), (301, 190)),
    "volume": (lambda: mri.radial(400, 64, ndim=3), (40, 45, 32)),
}


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize(("dtype", "eps"), [("c8", 1e-3), ("c8", 1e-5), ("c16", 1e-10)])
def test_agrees_with_finufft(name, dtype, eps):
    trajectory, shape = PROBLEMS[name]
    om, rng = trajectory(), np.random.default_rng(0)
    theirs = finufft.Plan(2, shape, 3, eps / 1000, -1, nthreads=1)
    theirs.setpts(*np.ascontiguousarray(om.T))
    ours = mri.NUFFT(om, shape, eps, dtype)
    # Noise, and then smooth data, whose samples crowd into the centre.
    x = noise(rng, (3, *shape), complex)
    y = noise(rng, (3, len(om)), complex)
    for images, samples in [(x, y), (np.ones_like(x), np.ones_like(y))]:
        assert relative_error(ours.forward(images), theirs.execute(images)) <= eps
        assert relative_error(ours.adjoint(samples), theirs.execute_adjoint(samples)) <= eps
