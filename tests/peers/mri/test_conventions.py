"""Every row of the table of other libraries in docs/reference/nufft.md."""

import numpy as np
import pytest

from feedline import mri
from support.bart import bart, pics, trajectory
from support.direct_sum import noise, relative_error
from support.peers import peer

SHAPE, PIXELS = (16, 20), 320
rng = np.random.default_rng(0)
# Away from the edges of k-space, where BART is less exact.
OM = rng.uniform(-2.3, 2.3, (900, 2))
X, Y = noise(rng, SHAPE), noise(rng, len(OM))
NUFFT = mri.NUFFT(OM, SHAPE)
SENSE = mri.Sense(NUFFT, mri.simulate_maps(SHAPE, 3))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("shape", [SHAPE, (15, 20)], ids=str)
def test_pynufft(shape):
    theirs, ours, x = peer("pynufft").NUFFT(), mri.NUFFT(OM, shape), X[: shape[0]]
    theirs.plan(OM, shape, (32, 40), (6, 6))
    shift = np.exp(0.5j * OM @ (np.array(shape) % 2))
    assert relative_error(theirs.forward(x), ours.forward(x) * shift) < 1e-4
    assert relative_error(theirs.adjoint(Y), ours.adjoint(Y / shift) / (32 * 40)) < 1e-4


@pytest.mark.parametrize("shape", [SHAPE, (15, 20)], ids=str)
def test_finufft(shape):
    finufft, ours, x = peer("finufft"), mri.NUFFT(OM, shape), X[: shape[0]].astype(complex)
    assert relative_error(finufft.nufft2d2(*OM.T.copy(), x, isign=-1), ours.forward(x)) < 2e-5
    theirs = finufft.nufft2d1(*OM.T.copy(), Y.astype(complex), shape, isign=1)
    assert relative_error(theirs, ours.adjoint(Y)) < 2e-5


@pytest.mark.filterwarnings("ignore")
def test_sigpy():
    sigpy, coord = peer("sigpy"), OM * SHAPE / (2 * np.pi)
    assert relative_error(sigpy.nufft(X, coord), NUFFT.forward(X) / PIXELS**0.5) < 0.02
    theirs = sigpy.nufft_adjoint(Y, coord, SHAPE)
    assert relative_error(theirs, NUFFT.adjoint(Y) / PIXELS**0.5) < 0.02
    y, lamda = SENSE.forward(X), 0.7
    recon = peer("sigpy.mri").app.SenseRecon(
        y, SENSE.maps, lamda, coord=coord, max_iter=4, show_pbar=False
    )
    matrix = SENSE.forward(np.eye(PIXELS).reshape(-1, *SHAPE)).reshape(PIXELS, -1)
    l2 = lamda * PIXELS / np.linalg.norm(matrix, 2) ** 2
    assert relative_error(recon.run(), mri.cg(SENSE, y, 4, l2) * PIXELS**0.5) < 0.02


def test_bart(tmp_path):
    points = trajectory(OM, SHAPE)
    assert relative_error(bart(tmp_path, "nufft", points, X), NUFFT.forward(X) / PIXELS**0.5) < 5e-3
    theirs = bart(tmp_path, "nufft -a -d 16:20:1", points, Y[None])
    assert relative_error(theirs, NUFFT.adjoint(Y) / PIXELS**0.5) < 5e-3
    y = SENSE.forward(X)
    assert relative_error(pics(tmp_path, SENSE, y, 8), mri.cg(SENSE, y, 8) * PIXELS**0.5) < 5e-3
    assert relative_error(bart(tmp_path, "fft -u 3", X[:15]), mri.fft(X[:15])) < 1e-5
