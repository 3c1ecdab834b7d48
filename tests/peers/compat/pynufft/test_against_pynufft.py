import warnings

import numpy as np
import pytest

from feedline import mri
from feedline.compat import pynufft as ours
from support.direct_sum import noise, relative_error
from support.peers import peer

theirs = peer("pynufft")


def their(call, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return call(*arguments, **options)


def both(om, Nd):
    plans = their(theirs.NUFFT), ours.NUFFT()
    for plan in plans:
        their(plan.plan, om, Nd, tuple(2 * n for n in Nd), (6,) * len(Nd))
    return plans


@pytest.mark.parametrize("Nd", [(40,), (32, 32), (31, 24), (12, 11, 10)])
def test_transforms_agree(Nd):
    rng = np.random.default_rng(0)
    om = rng.uniform(-np.pi, np.pi, (500, len(Nd)))
    peer_plan, plan = both(om, Nd)
    x, y = noise(rng, Nd), noise(rng, 500)
    pixels = np.indices(Nd).reshape(len(Nd), -1).T - np.array(Nd) / 2
    own_error = relative_error(their(peer_plan.forward, x), np.exp(-1j * om @ pixels.T) @ x.ravel())
    assert own_error < 1e-3  # it grows on small images
    for name, values in (("forward", x), ("adjoint", y), ("selfadjoint", x)):
        expected = their(getattr(peer_plan, name), values)
        assert relative_error(getattr(plan, name)(values), expected) < 2 * own_error + 1e-5


@pytest.mark.parametrize(
    ("solver", "options"),
    [
        ("cg", {"maxiter": 50}),
        ("lsmr", {"maxiter": 50}),
        ("lsqr", {"iter_lim": 50}),
        ("bicgstab", {"maxiter": 30}),
        ("dc", {"maxiter": 2}),
        ("L1TVOLS", {"maxiter": 50, "rho": 2}),
    ],
)
def test_solvers_come_at_least_as_close(solver, options):
    image = mri.phantom((32, 32))
    peer_plan, plan = both(mri.propeller(8, 8, 32), image.shape)
    y = plan.forward(image)
    expected = their(peer_plan.solve, y, solver, **options)
    assert relative_error(plan.solve(y, solver, **options), image) <= relative_error(
        expected, image
    )


@pytest.mark.parametrize("margin", [0, 12])
@pytest.mark.parametrize("solver", ["cg", "lsmr", "bicgstab"])
def test_least_squares_is_as_close_with_far_too_few_spokes(solver, margin):
    image = np.pad(mri.phantom((48 - 2 * margin,) * 2), margin)
    peer_plan, plan = both(mri.radial(12, 96), image.shape)
    y = plan.forward(image)
    limit = relative_error(their(peer_plan.solve, y, solver, maxiter=30), image)
    assert relative_error(plan.solve(y, solver, maxiter=30), image) <= limit


@pytest.mark.parametrize("Nd", [(40,), (24, 21), (12, 12, 12)])
def test_damping_is_as_strong(Nd):
    om = np.random.default_rng(0).uniform(-np.pi, np.pi, (np.prod(Nd), len(Nd)))
    peer_plan, plan = both(om, Nd)
    y, damp = plan.forward(mri.phantom(Nd)), 10 * 2 ** len(Nd)
    expected = their(peer_plan.solve, y, "lsmr", damp=damp)
    assert relative_error(plan.solve(y, "lsmr", damp=damp), expected) < 0.1
